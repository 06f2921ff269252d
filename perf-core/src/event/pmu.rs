//! A PMU as sysfs describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{EventClass, Instance};
use crate::system::{file_names, read_trimmed};
use crate::{Attr, CpuSet, Root};

pub(super) const DEVICES: &str = "/sys/bus/event_source/devices";
pub(super) const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];
/// PMUs that write a trace to an AUX buffer and count nothing.
const TRACING: [&str; 5] = ["intel_pt", "intel_bts", "cs_etm", "arm_spe", "hisi_ptt"];

#[derive(Debug)]
pub(super) struct Pmu {
    pub name: String,
    pub type_: u32,
    pub is_core: bool,
    pub class: EventClass,
    pub cpus: Option<CpuSet>,
    dir: PathBuf,
    formats: OnceLock<BTreeMap<String, Format>>,
    alias_names: OnceLock<Vec<String>>,
}

/// The bits that a term fills, such as `config:0-7,32-35`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// An index into [`CONFIG_WORDS`].
    pub word: usize,
    pub mask: u64,
}

/// A name for a set of terms, from sysfs or a vendor's table.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Alias {
    pub terms: String,
    pub scale: Option<f64>,
    pub unit: Option<String>,
    pub per_package: bool,
    pub gauge: bool,
}

impl Pmu {
    /// Every PMU under `root`, with `imc_2` before `imc_10`.
    pub fn all(root: &Root) -> Vec<Self> {
        let devices = root.path(DEVICES);
        let names = file_names(&devices).into_iter();
        let mut pmus: Vec<Self> = names.filter_map(|name| Self::read(&devices, name)).collect();
        pmus.sort_by_cached_key(|pmu| (family(&pmu.name).to_owned(), pmu.name.len()));
        pmus
    }

    fn read(devices: &Path, name: String) -> Option<Self> {
        let dir = devices.join(&name);
        let type_ = read_trimmed(&dir.join("type")).ok()?.parse().ok()?;
        let cpu_list = |file| read_trimmed(&dir.join(file)).ok()?.parse::<CpuSet>().ok();
        let (own_cpus, readers) = (cpu_list("cpus"), cpu_list("cpumask"));
        let is_core = own_cpus.is_some() || ["cpu", "cpum_cf"].contains(&name.as_str());
        let class = match name.as_str() {
            _ if is_core => EventClass::Hardware,
            "software" | "tracepoint" | "breakpoint" | "kprobe" | "uprobe" => {
                EventClass::Occurrence
            }
            "msr" => EventClass::Clock,
            _ if readers.is_some() || name.starts_with("uncore_") => EventClass::PackageWide,
            _ => EventClass::Hardware,
        };
        let (formats, alias_names) = Default::default();
        let cpus = own_cpus.or(readers);
        Some(Self { name, type_, is_core, class, cpus, dir, formats, alias_names })
    }

    pub fn instance(&self, attr: Attr) -> Instance {
        Instance { pmu: self.name.clone(), attr, cpus: self.cpus.clone() }
    }

    /// Whether `name` means this PMU, with or without its `uncore_` and its instance number.
    pub fn answers_to(&self, name: &str) -> bool {
        self.spellings().any(|spelling| spelling == name || family(spelling) == name)
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.name.strip_prefix("uncore_"))
    }

    /// The name that the PMUs whose counts add up have in common.
    pub fn family(&self) -> &str {
        if self.is_core { "cpu" } else { family(&self.name) }
    }

    pub fn formats(&self) -> &BTreeMap<String, Format> {
        self.formats.get_or_init(|| {
            let dir = self.dir.join("format");
            let read = |name: String| {
                let format = Format::parse(&read_trimmed(&dir.join(&name)).ok()?)?;
                Some((name, format))
            };
            file_names(&dir).into_iter().filter_map(read).collect()
        })
    }

    pub fn alias_names(&self) -> &[String] {
        self.alias_names.get_or_init(|| {
            let mut names = file_names(&self.dir.join("events"));
            let details = [".scale", ".unit", ".per-pkg", ".snapshot"];
            names.retain(|name| !details.iter().any(|suffix| name.ends_with(suffix)));
            names
        })
    }

    /// The event that sysfs lists under this name, in any case.
    pub fn alias(&self, name: &str) -> Option<Alias> {
        let name = self.alias_names().iter().find(|alias| alias.eq_ignore_ascii_case(name))?;
        let read = |suffix| read_trimmed(&self.dir.join(format!("events/{name}{suffix}"))).ok();
        Some(Alias {
            terms: read("")?,
            scale: read(".scale").and_then(|s| s.parse().ok()).filter(|s: &f64| s.is_finite()),
            unit: read(".unit").filter(|unit| !unit.is_empty()),
            per_package: read(".per-pkg").is_some(),
            gauge: read(".snapshot").is_some(),
        })
    }

    /// Intel's top-down metrics are event 0 with these unit masks, on cores that have `slots`.
    pub fn is_topdown_metric(&self, attr: &Attr) -> bool {
        self.is_core
            && attr.type_ == self.type_
            && attr.config & 0xf0ff == 0x8000
            && self.alias_names().iter().any(|name| name == "slots")
    }
}

pub(super) fn is_tracing(name: &str) -> bool {
    TRACING.iter().any(|tracing| name.starts_with(tracing))
}

/// A PMU's name without its instance number: `_3`, `3`, or an address such as `_1ff000`.
fn family(name: &str) -> &str {
    let is_number = |suffix: &str| {
        suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
            && suffix.bytes().any(|byte| byte.is_ascii_digit())
    };
    match name.rsplit_once('_') {
        Some((family, suffix)) if is_number(suffix) => family,
        _ if name.starts_with("uncore_") => name.trim_end_matches(|c: char| c.is_ascii_digit()),
        _ => name,
    }
}

impl Format {
    fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let word = CONFIG_WORDS.iter().position(|name| *name == word)?;
        let bits: CpuSet = ranges.parse().ok()?;
        let mask = bits.iter().try_fold(0, |mask, bit| Some(mask | 1u64.checked_shl(bit)?))?;
        (mask != 0).then_some(Self { word, mask })
    }

    pub fn largest(self) -> u64 {
        u64::MAX >> (64 - self.mask.count_ones())
    }

    /// Deposits the value's bits into the mask's, lowest first.
    pub fn spread(self, value: u64) -> u64 {
        let places = (0..64).filter(|place| self.mask >> place & 1 == 1);
        places.enumerate().fold(0, |bits, (index, place)| bits | (value >> index & 1) << place)
    }
}
