//! Reads `SETTING=VALUE`, and finds the knobs that it names.

use std::ops::RangeInclusive;
use std::path::Path;
use std::{fs, io};

use perf_core::Root;
use perf_core::internal::did_you_mean;

use super::device::{NetDevice, no_such};
use super::knob::{DISKS, Knob, NO_CPUS, NetKnob, WORKQUEUES, disk_inode};
use super::sysctl::{self, SYSCTLS};
use super::task::Task;
use crate::namespace::Interrupts;
use crate::{Context, CpuSet, Error, Selector};

const SETTINGS: &str = "the settings are irq/SEL/cpus, thread/SEL/priority, workqueue/cpus, \
    disk/DEV/rq_affinity, sysctl/NAME, and net/DEV/ with rps, xps, threaded, gro, rx-usecs, \
    gro_flush_timeout or napi_defer_hard_irqs";

/// One word of the command line.
pub(super) struct Setting {
    /// As it was typed, without its values.
    pub name: String,
    pub knobs: Vec<Knob>,
    /// Each as it was typed, and as a knob spells it.
    pub values: Vec<(String, String)>,
}

enum Kind {
    Cpus,
    CpusOrNone,
    Priority,
    /// The words for off and on.
    Switch([&'static str; 2]),
    Number(RangeInclusive<i64>),
}

impl Setting {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let Some((name, values)) = text.rsplit_once('=') else {
            return Err(Error::usage(format!(
                "{text:?} is no SETTING=VALUE, such as net/eth0/rps=2-3; a workload goes after `--`"
            )));
        };
        let (knobs, kind) = resolve(name)?;
        let refuse = |why| Error::usage(format!("{}: {why}", text.escape_debug()));
        let mut setting = Self { name: name.into(), knobs, values: Vec::new() };
        for typed in values.split('/').map(str::trim) {
            let value = kind.spell(typed).map_err(refuse)?;
            if setting.values.iter().any(|(_, known)| *known == value) {
                return Err(refuse(format!("{typed} is given twice")));
            }
            if let ([Knob::Sysctl(name)], Ok(number)) = (&setting.knobs[..], value.parse())
                && sysctl::starves_threads(name, number)
            {
                return Err(refuse(
                    "that would starve the handlers' threads; give -1, or 100000 or more".into(),
                ));
            }
            setting.values.push((typed.into(), value));
        }
        Ok(setting)
    }
}

impl Kind {
    fn spell(&self, typed: &str) -> Result<String, String> {
        let number = |range: &RangeInclusive<i64>| {
            let number = typed.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| {
                format!("give a whole number from {} to {}", range.start(), range.end())
            })
        };
        match self {
            Self::CpusOrNone if typed == NO_CPUS => Ok(typed.into()),
            Self::CpusOrNone if typed.is_empty() => Err("give a list of CPUs, or none".into()),
            Self::Cpus | Self::CpusOrNone => online_cpus(typed).map_err(|error| error.to_string()),
            Self::Priority => Ok(match number(&(0..=99))? {
                0 => "other 0".into(),
                priority => format!("fifo {priority}"),
            }),
            Self::Switch([off, on]) => match typed {
                "off" | "0" => Ok((*off).into()),
                "on" | "1" => Ok((*on).into()),
                _ => Err("give on or off".into()),
            },
            Self::Number(range) => Ok(number(range)?.to_string()),
        }
    }
}

fn online_cpus(typed: &str) -> Result<String, Error> {
    let (cpus, online) = (typed.parse::<CpuSet>()?, CpuSet::online(&Root::new("/"))?);
    match cpus.difference(&online) {
        _ if cpus.is_empty() => Err(Error::usage("give a list of CPUs, such as 0-3,8")),
        missing if missing.is_empty() => Ok(cpus.to_string()),
        missing => Err(Error::usage(format!(
            "CPU {missing} is not online; give a list, never a mask, within {online}"
        ))),
    }
}

fn resolve(name: &str) -> Result<(Vec<Knob>, Kind), Error> {
    let unknown = || Error::usage(format!("there is no setting {name:?}; {SETTINGS}"));
    let (group, rest) = name.split_once('/').ok_or_else(unknown)?;
    // A handler's name may hold a slash.
    Ok(match (group, rest.rsplit_once('/').unwrap_or(("", rest))) {
        ("irq" | "thread" | "disk" | "net", ("", _)) => return Err(unknown()),
        ("irq", (selector, "cpus")) => (lines(selector)?, Kind::Cpus),
        ("thread", (selector, "priority")) => (threads(selector)?, Kind::Priority),
        ("workqueue", ("", "cpus")) => (vec![workqueues()?], Kind::Cpus),
        ("disk", (name, "rq_affinity")) => {
            let inode = disk_inode(name).map_err(|_| no_such("disk", name, DISKS))?;
            (vec![Knob::Disk { name: name.into(), inode }], Kind::Number(0..=2))
        }
        ("sysctl", _) => {
            let name = rest.replace('/', ".");
            let range = sysctl::range(&name).ok_or_else(|| unknown_sysctl(&name))?;
            (vec![Knob::Sysctl(name)], Kind::Number(range))
        }
        ("net", (place, knob)) => network(place, knob)?.ok_or_else(unknown)?,
        _ => return Err(unknown()),
    })
}

fn unknown_sysctl(name: &str) -> Error {
    let known = SYSCTLS.map(|(name, _)| name);
    let hint =
        did_you_mean(name, known).unwrap_or_else(|| format!("those are {}", known.join(", ")));
    Error::usage(format!("{name:?} is not among the sysctls that a trial may change; {hint}"))
}

fn lines(selector: &str) -> Result<Vec<Knob>, Error> {
    let interrupts = Interrupts::read("/".as_ref())?;
    let selection = Selector::new().hardirq(selector).resolve(&interrupts)?;
    let lines = interrupts.rows.iter().filter_map(|row| {
        row.irq.filter(|irq| !selection.actions_of(*irq, &row.actions).is_empty())
    });
    let knobs: Vec<_> = lines.map(Knob::Line).collect();
    if knobs.is_empty() {
        return Err(Error::usage(format!(
            "{selector:?} is no numbered line, and only those can be moved; see `perf-irq list irqs`"
        )));
    }
    Ok(knobs)
}

fn threads(selector: &str) -> Result<Vec<Knob>, Error> {
    let interrupts = Interrupts::read("/".as_ref())?;
    let selection = Selector::new().irq(selector).resolve(&interrupts)?;
    let threads = interrupts.threads().ok_or_else(|| {
        Error::machine(
            "kernel threads can't be seen from here; run the trial outside the container",
        )
    })?;
    let mut knobs = Vec::new();
    for thread in threads {
        let Some(line) = interrupts.line(thread.irq) else { continue };
        let is_selected = |action: &u32| {
            let name = &line.actions[*action as usize];
            selection.matches(Context::Thread, line.irq, Some(*action), name)
        };
        if thread.actions.iter().any(is_selected) {
            knobs.push(Knob::Thread(Task::new(thread.pid, thread.comm).map_err(Error::machine)?));
        }
    }
    if knobs.is_empty() {
        return Err(Error::usage(format!(
            "{selector:?} has no threaded handler, and so no priority"
        )));
    }
    Ok(knobs)
}

/// Isolated partitions narrow the mask that was asked for, and we could put back only the result.
fn workqueues() -> Result<Knob, Error> {
    let read = |file| fs::read(Path::new(WORKQUEUES).join(file)).ok();
    if read("cpumask_requested").is_some_and(|asked| Some(asked) != read("cpumask")) {
        return Err(Error::machine(
            "an isolated cpuset partition narrows workqueue/cpus, so it could not be put back; change the partition instead",
        ));
    }
    Ok(Knob::Workqueue)
}

/// `place` is `DEV`, or `DEV/rx-N` or `DEV/tx-N` for one queue.
fn network(place: &str, knob: &str) -> Result<Option<(Vec<Knob>, Kind)>, Error> {
    let (name, queue) = place.split_once('/').map_or((place, None), |(name, it)| (name, Some(it)));
    let device = NetDevice::find(name)?;
    let queues = |prefix: &str, knob: fn(u32) -> NetKnob| {
        let mut numbers =
            device.queues(prefix).map_err(|error: io::Error| Error::machine(error))?;
        numbers.retain(|number| queue.is_none_or(|queue| queue == format!("{prefix}{number}")));
        if numbers.is_empty() {
            let queue = queue.unwrap_or(prefix);
            return Err(Error::usage(format!("{name:?} has no queue {queue:?} for that setting")));
        }
        Ok(numbers.into_iter().map(knob).collect())
    };
    let number = Kind::Number(0..=i32::MAX.into());
    let (knobs, kind): (Vec<_>, _) = match (knob, queue) {
        ("rps", _) => (queues("rx-", NetKnob::Rps)?, Kind::CpusOrNone),
        ("xps", _) => (queues("tx-", NetKnob::Xps)?, Kind::CpusOrNone),
        ("threaded", None) => (vec![NetKnob::Threaded], Kind::Switch(["0", "1"])),
        ("gro", None) => (vec![NetKnob::Gro], Kind::Switch(["off", "on"])),
        ("rx-usecs", None) => (vec![NetKnob::RxUsecs], number),
        ("gro_flush_timeout", None) => (vec![NetKnob::GroFlushTimeout], number),
        ("napi_defer_hard_irqs", None) => (vec![NetKnob::DeferHardIrqs], number),
        _ => return Ok(None),
    };
    Ok(Some((knobs.into_iter().map(|knob| Knob::Net(device.clone(), knob)).collect(), kind)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refusal(text: &str) -> String {
        Setting::parse(text).err().unwrap_or_else(|| panic!("{text} was accepted")).to_string()
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, words) in [
            ("./bench", "after `--`"),
            ("irq/cpus=0", "the settings are"),
            ("/proc/sys/kernel/panic=1", "the settings are"),
            ("sysctl/kernel.core_pattern=1", "not among the sysctls"),
            ("sysctl/net.core.netdev_budgte=1", "'net.core.netdev_budget'"),
            ("sysctl/net.core.dev_weight=0", "from 1 to"),
            ("sysctl/net.core.dev_weight=8/08", "twice"),
            ("sysctl/kernel.sched_rt_runtime_us=0", "starve"),
            ("disk/../rq_affinity=1", "no disk"),
            ("net/../rps=0", "no network device"),
            ("net/lo/mtu=9", "the settings are"),
            ("net/lo/rx-9/rps=0", "no queue"),
            ("net/lo/rps=ff", "write a list"),
            ("net/lo/rps=60000", "not online"),
            ("net/lo/rps=", "or none"),
            ("net/lo/gro=maybe", "on or off"),
        ] {
            assert!(refusal(text).contains(words), "{text}: {}", refusal(text));
        }
    }

    proptest! {
        #[test]
        fn any_text_is_read_or_refused(text in "(net/lo|disk|sysctl|workqueue|irq)?[/=.,a-z0-9é-]{0,16}") {
            if let Ok(setting) = Setting::parse(&text) {
                prop_assert!(!setting.knobs.is_empty() && !setting.values.is_empty());
            }
        }
    }
}
