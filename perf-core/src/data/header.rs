//! What a file says about itself, and reading that from its start.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::format::{HEADER_LEN, MAX_SECTION, OWN_MAGIC, OwnEvent};
use super::{Error, Event};
use crate::Attr;
use crate::sampling::{Cursor, Malformed};
use crate::tracepoint::Format;

/// A file's events and features. A piped file's header grows as it is read.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub events: Vec<Event>,
    pub hostname: Option<String>,
    pub os_release: Option<String>,
    pub arch: Option<String>,
    /// The version of the tool that wrote the file.
    pub version: Option<String>,
    pub cmdline: Vec<String>,
    /// The number of possible CPUs, and of online ones.
    pub cpu_count: Option<(u32, u32)>,
    /// Indexed by CPU number; empty if the file does not say.
    pub topology: Vec<Topology>,
    /// By path; the kernel's is under `[kernel.kallsyms]`.
    pub build_ids: BTreeMap<String, BuildId>,
    /// Whether it holds counts rather than samples.
    pub is_stat: bool,
    /// What the writer stored with `Writer::set_extra`.
    pub extra: serde_json::Map<String, serde_json::Value>,
    /// The kernel's constant strings by address, for tracepoint fields that point to one.
    pub printk_formats: BTreeMap<u64, String>,
    /// The wall-clock time of the recording's start, which perf stores only with `-k`.
    pub started_at: Option<SystemTime>,
    /// The copy of /proc/kallsyms that `perf record --kcore` left beside the file.
    pub(crate) kallsyms: Option<PathBuf>,
    /// The section that `symbols::carry_user_symbols` wrote, if any.
    pub(crate) user_symbols: Vec<u8>,
    pub(super) defers_stacks: bool,
    pub(super) by_id: FxHashMap<u64, usize>,
    pub(super) described: Described,
    pub(super) warnings: Vec<String>,
}

/// What features say about events. In a pipe they can come before the events do.
#[derive(Clone, Debug, Default)]
pub(super) struct Described {
    /// By the event's first id, and by its position.
    pub names: Vec<(Option<u64>, String)>,
    /// By config, from files before 3.12.
    pub legacy_names: FxHashMap<u64, String>,
    /// The leader's position and the group's size.
    pub groups: Vec<(u32, u32)>,
    pub formats: FxHashMap<u64, Format>,
    pub own: Vec<OwnEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub core: u32,
    pub socket: u32,
}

/// The id that the linker gave a binary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildId {
    pub bytes: Vec<u8>,
    pub kernel: bool,
}

impl Header {
    /// The index of the event with this id.
    #[inline]
    pub fn event_index(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// Returns the event's index.
    pub fn add_event(&mut self, event: Event) -> usize {
        let index = self.events.len();
        self.defers_stacks |= event.layout.defer_callchain;
        self.by_id.extend(event.ids.iter().map(|&id| (id, index)));
        self.events.push(event);
        index
    }

    /// Gives the events their names, groups, formats and labels.
    pub(super) fn describe_events(&mut self) {
        let Described { names, legacy_names, groups, formats, own } = &self.described;
        for (position, (id, name)) in names.iter().enumerate() {
            let index = id.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(position);
            if let Some(event) = self.events.get_mut(index) {
                event.name.clone_from(name);
            }
        }
        let count = self.events.len() as u32;
        for &(leader, size) in groups.iter().filter(|(leader, _)| *leader < count) {
            self.events[leader as usize].group_size = size.min(count - leader);
        }
        for (event, own) in self.events.iter_mut().zip(own) {
            event.labelled = own.label.clone().map(|label| (own.event.clone(), label));
        }
        for event in &mut self.events {
            let Attr { type_, config, .. } = event.layout;
            if type_ == Attr::TYPE_TRACEPOINT {
                event.tracepoint = formats.get(&config).cloned();
            }
            if event.name.is_empty() {
                let legacy = legacy_names.get(&config).cloned();
                event.name = legacy.unwrap_or_else(|| event.fallback_name());
            }
        }
    }

    /// Reads the header of a seekable file, and returns where its records are.
    pub(super) fn read(file: &File) -> Result<(Self, Range<u64>), Error> {
        let file = Sections { file, len: file.metadata()?.len() };
        let damaged =
            |_| Error::format("the file's header or list of events is cut off or damaged");
        let start = file.read(0, HEADER_LEN).map_err(damaged)?;
        let words: Vec<u64> = Cursor(&start).words(9).map_err(damaged)?.iter().collect();
        let (entry_len, attrs, data, types) = (words[2], &words[3..5], &words[5..7], &words[7..9]);
        let mut header = Self::default();
        header.read_attrs(&file, attrs[0], attrs[1], entry_len).map_err(damaged)?;
        if let Ok(entries) = file.read(types[0], types[1]) {
            entries.chunks_exact(72).for_each(|entry| header.add_legacy_name(entry));
        }

        let mut records = data[0]..data[0].saturating_add(data[1]);
        // Our writer keeps a copy of the feature table where a kill or a cut leaves it whole.
        let spare = file.read(types[0], 40).ok().filter(|b| b[..8] == OWN_MAGIC.to_ne_bytes());
        if let Some(spare) = &spare {
            header.read_features(&file, &spare[8..], types[0] + 40)?;
        } else if data[1] == 0 {
            header.warnings.push("the recording was not finished; reading what is there".into());
            records.end = file.len;
        } else {
            header.read_features(&file, &start[72..], records.end)?;
        }
        if records.start < HEADER_LEN || records.start > file.len {
            return Err(Error::format("the file is cut off before its first record"));
        }
        header.describe_events();
        Ok((header, records))
    }

    fn read_attrs(
        &mut self,
        file: &Sections<'_>,
        offset: u64,
        len: u64,
        entry_len: u64,
    ) -> Result<(), Malformed> {
        if !(64 + 16..=4096).contains(&entry_len) {
            return Err(Malformed);
        }
        // Every id takes eight bytes of the file, unless damaged entries share them.
        let mut id_bytes_left = file.len;
        for entry in file.read(offset, len)?.chunks_exact(entry_len as usize) {
            let (attr, section) = entry.split_at(entry.len() - 16);
            let mut section = Cursor(section);
            let ids = file.read(section.u64()?, section.u64()?)?;
            id_bytes_left = id_bytes_left.checked_sub(ids.len() as u64).ok_or(Malformed)?;
            let ids = Cursor(&ids).words(ids.len() as u64 / 8)?.iter().collect();
            self.add_event(Event::new("", attr, ids));
        }
        Ok(())
    }

    pub(super) fn add_legacy_name(&mut self, entry: &[u8]) {
        let mut entry = Cursor(entry);
        if let Ok(config) = entry.u64() {
            let name = String::from_utf8_lossy(entry.c_string()).into_owned();
            self.described.legacy_names.insert(config, name);
        }
    }

    fn read_features(&mut self, file: &Sections<'_>, map: &[u8], table: u64) -> Result<(), Error> {
        let map: Vec<u64> = map.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let present = (0..=u8::MAX).filter(|bit| map[usize::from(bit / 64)] >> (bit % 64) & 1 != 0);
        let mut missing = false;
        for (position, feature) in present.enumerate() {
            let body =
                file.read(table.saturating_add(16 * position as u64), 16).and_then(|entry| {
                    let mut entry = Cursor(&entry);
                    file.read(entry.u64()?, entry.u64()?)
                });
            match body {
                Ok(body) => self.add_feature(feature, &body)?,
                Err(Malformed) => missing = true,
            }
        }
        if missing {
            let warning = "part of the file's description (event names, build ids) is missing";
            self.warnings.push(warning.into());
        }
        Ok(())
    }
}

/// Reads only ranges that lie inside the file, so that no field of it sizes an allocation.
struct Sections<'a> {
    file: &'a File,
    len: u64,
}

impl Sections<'_> {
    fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>, Malformed> {
        if len > MAX_SECTION || (len > 0 && offset.saturating_add(len) > self.len) {
            return Err(Malformed);
        }
        let mut bytes = vec![0; len as usize];
        self.file.read_exact_at(&mut bytes, offset).map_err(|_| Malformed)?;
        Ok(bytes)
    }
}
