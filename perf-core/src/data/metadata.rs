//! Lays out everything but the records: ids, attrs and feature sections.

use std::collections::{BTreeMap, BTreeSet};

use super::format::{ATTR_LEN, FORMAT_VERSION, OWN_MAGIC, OwnEvent, OwnFeature, feature};
use super::{Event, Header};
use crate::sampling::abi::{kind, misc};
use crate::sampling::encode::{self, Put};

pub(super) type Features = BTreeMap<u8, Vec<u8>>;

/// One self-contained block: a spare feature map and table, ids, attrs, and the features' bodies.
#[derive(Default)]
pub(super) struct Block {
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Their offset and length in the file.
    pub attrs: (u64, u64),
    pub feature_map: [u64; 4],
    /// What perf expects straight after the last record.
    pub table: Vec<u8>,
}

impl Block {
    pub fn build(offset: u64, events: &[Event], features: &Features) -> Self {
        let start = offset + 40 + 16 * features.len() as u64;
        let (mut body, mut attrs, mut table) = (Vec::new(), Vec::new(), Vec::new());
        for event in events {
            put_attr(&mut attrs, event).u64(start + body.len() as u64);
            attrs.u64(8 * event.ids.len() as u64);
            body.words(&event.ids);
        }
        let attr_section = (start + body.len() as u64, attrs.len() as u64);
        body.put(&attrs);
        let mut feature_map = [0; 4];
        for (id, section) in features {
            feature_map[usize::from(id / 64)] |= 1 << (id % 64);
            table.u64(start + body.len() as u64).u64(section.len() as u64);
            body.put(section);
        }
        let mut bytes = Vec::new();
        bytes.u64(OWN_MAGIC).words(&feature_map).put(&table).put(&body);
        Self { offset, bytes, attrs: attr_section, feature_map, table }
    }

    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

fn put_attr<'a>(out: &'a mut Vec<u8>, event: &Event) -> &'a mut Vec<u8> {
    let rest = event.attr.get(8..).unwrap_or_default();
    out.u32(event.layout.type_).u32(ATTR_LEN as u32).fixed(rest, ATTR_LEN - 8)
}

fn put_string<'a>(out: &'a mut Vec<u8>, text: &str) -> &'a mut Vec<u8> {
    // perf assumes this padding, and without it misses the ids that end the topology.
    let len = (text.len() + 1).next_multiple_of(64);
    out.u32(len as u32).fixed(text.as_bytes(), len)
}

fn strings<S: AsRef<str>>(texts: impl ExactSizeIterator<Item = S>) -> Vec<u8> {
    let mut out = Vec::new();
    out.u32(texts.len() as u32);
    for text in texts {
        put_string(&mut out, text.as_ref());
    }
    out
}

/// The sections that describe this machine and this process.
pub(super) fn machine_features() -> Features {
    let system = rustix::system::uname();
    let mut features = Features::new();
    for (id, text) in [
        (feature::HOSTNAME, system.nodename().to_string_lossy()),
        (feature::OS_RELEASE, system.release().to_string_lossy()),
        (feature::ARCH, system.machine().to_string_lossy()),
        (feature::VERSION, writer_name().into()),
    ] {
        put_string(features.entry(id).or_default(), &text);
    }
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    features.insert(feature::CMDLINE, strings(arguments));

    let read = |path: &str| {
        let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/{path}")).ok()?;
        Some(text.trim().to_owned())
    };
    let last_cpu = read("present").and_then(|list| list.rsplit([',', '-']).next()?.parse().ok());
    let cpus = 0..last_cpu.unwrap_or(0u32) + 1;
    let of_each = |name: &str| -> Vec<_> {
        cpus.clone().map(|cpu| read(&format!("cpu{cpu}/topology/{name}"))).collect()
    };
    let mut topology = Vec::new();
    for name in ["core_siblings_list", "thread_siblings_list"] {
        let lists: BTreeSet<_> = of_each(name).into_iter().flatten().collect();
        topology.put(&strings(lists.iter()));
    }
    let cores = of_each("core_id");
    for id in cores.iter().zip(&of_each("physical_package_id")).flat_map(<[_; 2]>::from) {
        topology.u32(id.as_ref().and_then(|id| id.parse().ok()).unwrap_or(u32::MAX));
    }
    let online = cores.iter().flatten().count().max(1) as u32;
    features.entry(feature::CPU_COUNT).or_default().u32(cpus.end).u32(online);
    features.insert(feature::CPU_TOPOLOGY, topology);
    features
}

fn writer_name() -> String {
    format!("perf-irq {}", env!("CARGO_PKG_VERSION"))
}

/// Brings the sections that change during a recording up to date.
pub(super) fn update_features(features: &mut Features, header: &Header, finished: bool) {
    let events = &header.events;
    let (mut names, mut groups, mut group_count) = (Vec::new(), Vec::new(), 0);
    names.u32(events.len() as u32).u32(ATTR_LEN as u32);
    for (index, event) in events.iter().enumerate() {
        put_string(put_attr(&mut names, event).u32(event.ids.len() as u32), &event.name);
        names.words(&event.ids);
        if event.group_size > 1 {
            put_string(&mut groups, "{anon_group}").u32(index as u32).u32(event.group_size);
            group_count += 1u32;
        }
    }
    features.insert(feature::EVENT_DESC, names);
    if group_count > 0 {
        features.insert(feature::GROUP_DESC, [&group_count.to_ne_bytes()[..], &groups].concat());
    }
    if header.is_stat {
        features.insert(feature::STAT, Vec::new());
    }
    let build_ids = header.build_ids.iter().flat_map(|(path, id)| {
        let mode = if id.kernel { misc::KERNEL } else { misc::USER };
        encode::record(kind::HEADER_BUILD_ID, mode | misc::BUILD_ID_SIZE, |out| {
            out.u32(u32::MAX).fixed(&id.bytes, 20).put(&[id.bytes.len().min(20) as u8, 0, 0, 0]);
            out.text(path.as_bytes())
        })
    });
    if !header.build_ids.is_empty() {
        features.insert(feature::BUILD_ID, build_ids.collect());
    }
    let own_event =
        |event: &Event| OwnEvent { event: event.base_name().to_owned(), label: event.label() };
    let own = OwnFeature {
        version: FORMAT_VERSION,
        writer: writer_name(),
        finished,
        events: events.iter().map(own_event).collect(),
        extra: header.extra.clone(),
    };
    features.insert(feature::OWN, serde_json::to_vec(&own).expect("all keys are strings"));
}
