//! Making records: those that describe what existed before sampling began, and those of stat files.

use super::abi::{field, kind, misc};
use super::{Comm, CpuMode, EventUpdate, Ksymbol, Mmap, SampleId, Stat, StatConfig, StatRound};
use crate::Attr;

/// The most bytes that one record holds, its header included.
pub const MAX_RECORD: usize = 65528;

/// Appends native-endian fields to a buffer.
pub trait Put {
    fn put(&mut self, bytes: &[u8]) -> &mut Self;

    fn u16(&mut self, value: u16) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.put(&value.to_ne_bytes())
    }

    fn words(&mut self, values: &[u64]) -> &mut Self {
        self.put(zerocopy::IntoBytes::as_bytes(values))
    }

    /// `bytes`, cut or padded with NULs to `len`.
    fn fixed(&mut self, bytes: &[u8], len: usize) -> &mut Self {
        let kept = bytes.len().min(len);
        self.put(&bytes[..kept]).put(&vec![0; len - kept])
    }

    /// Text of at most a path's length, a NUL, and padding to a whole word.
    fn text(&mut self, text: &[u8]) -> &mut Self {
        let text = &text[..text.len().min(4095)];
        self.fixed(text, (text.len() + 1).next_multiple_of(8))
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// A record with the body that `fill` appends, padded to a whole word.
///
/// # Panics
/// If it would be longer than [`MAX_RECORD`].
pub fn record(kind: u32, misc: u16, fill: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    fill(out.u32(kind).u16(misc).u16(0));
    out.resize(out.len().next_multiple_of(8), 0);
    let size = u16::try_from(out.len()).expect("a record fits in 64 KiB");
    out[6..8].copy_from_slice(&size.to_ne_bytes());
    out
}

/// The `sample_id` trailer that `layout` calls for. Missing fields are 0.
pub fn trailer(layout: &Attr, id: &SampleId) -> Vec<u8> {
    let mut out = Vec::new();
    let wanted = |field| layout.sample_id_all && layout.has(field);
    if wanted(field::TID) {
        out.u32(id.pid.unwrap_or(0)).u32(id.tid.unwrap_or(0));
    }
    for (field, value) in
        [(field::TIME, id.time), (field::ID, id.id), (field::STREAM_ID, id.stream_id)]
    {
        if wanted(field) {
            out.u64(value.unwrap_or(0));
        }
    }
    if wanted(field::CPU) {
        out.u32(id.cpu.unwrap_or(0)).u32(0);
    }
    if wanted(field::IDENTIFIER) {
        out.u64(id.id.unwrap_or(0));
    }
    out
}

/// `MMAP2` if the mapping has a build id or an inode, else `MMAP`.
pub fn mmap(map: &Mmap<'_>, trailer: &[u8]) -> Vec<u8> {
    let mut flags = if map.mode == CpuMode::Kernel { misc::KERNEL } else { misc::USER };
    let mut details = Vec::new();
    if !map.build_id.is_empty() {
        flags |= misc::MMAP_BUILD_ID;
        details.put(&[map.build_id.len().min(20) as u8, 0, 0, 0]).fixed(map.build_id, 20);
    } else if let Some((major, minor, inode, generation)) = map.inode {
        details.u32(major).u32(minor).u64(inode).u64(generation);
    }
    let kind = if details.is_empty() { kind::MMAP } else { kind::MMAP2 };
    if kind == kind::MMAP2 {
        details.u32(map.prot).u32(map.flags);
    }
    record(kind, flags | if map.executable { 0 } else { misc::MMAP_DATA }, |out| {
        out.u32(map.pid).u32(map.tid).u64(map.start).u64(map.len).u64(map.pgoff);
        out.put(&details).text(map.path).put(trailer)
    })
}

pub fn comm(comm: &Comm<'_>, trailer: &[u8]) -> Vec<u8> {
    record(kind::COMM, if comm.exec { misc::COMM_EXEC } else { 0 }, |out| {
        out.u32(comm.pid).u32(comm.tid).text(comm.name).put(trailer)
    })
}

pub fn ksymbol(symbol: &Ksymbol<'_>, trailer: &[u8]) -> Vec<u8> {
    const TYPE_BPF: u16 = crate::sys::PERF_RECORD_KSYMBOL_TYPE_BPF as u16;
    record(kind::KSYMBOL, 0, |out| {
        out.u64(symbol.addr).u32(symbol.len).u16(TYPE_BPF).u16(symbol.unregister.into());
        out.text(symbol.name).put(trailer)
    })
}

pub fn cgroup(id: u64, path: &[u8], trailer: &[u8]) -> Vec<u8> {
    record(kind::CGROUP, 0, |out| out.u64(id).text(path).put(trailer))
}

pub fn lost(id: u64, lost: u64, trailer: &[u8]) -> Vec<u8> {
    record(kind::LOST, 0, |out| out.u64(id).u64(lost).put(trailer))
}

/// Promises that no later record is older than the newest one before the previous round.
pub fn finished_round() -> Vec<u8> {
    record(kind::FINISHED_ROUND, 0, |out| out)
}

pub fn stat(stat: &Stat) -> Vec<u8> {
    record(kind::STAT, 0, |out| {
        out.u64(stat.id).u32(stat.cpu).u32(stat.thread);
        out.u64(stat.value).u64(stat.enabled).u64(stat.running)
    })
}

pub fn stat_round(round: &StatRound) -> Vec<u8> {
    record(kind::STAT_ROUND, 0, |out| out.u64(round.is_final.into()).u64(round.time))
}

/// perf needs [`thread_map`] and [`cpu_map`] before it.
pub fn stat_config(config: &StatConfig) -> Vec<u8> {
    record(kind::STAT_CONFIG, 0, |out| {
        out.u64(3).u64(0).u64(config.aggregation).u64(1).u64(config.interval_ms);
        out.u64(2).u64(config.scale.into())
    })
}

/// -1 is "any CPU". It holds up to 32,000 CPUs, four times what Linux does.
pub fn cpu_map(cpus: &[i32]) -> Vec<u8> {
    record(kind::CPU_MAP, 0, |out| put_cpus(out, cpus))
}

fn put_cpus<'a>(out: &'a mut Vec<u8>, cpus: &[i32]) -> &'a mut Vec<u8> {
    cpus.iter().fold(out.u16(0).u16(cpus.len() as u16), |out, &cpu| out.u16(cpu as u16))
}

/// -1 is "every thread". It holds up to 2,700 threads.
pub fn thread_map(threads: &[(i32, &str)]) -> Vec<u8> {
    record(kind::THREAD_MAP, 0, |out| {
        threads.iter().fold(out.u64(threads.len() as u64), |out, (tid, name)| {
            out.u64(i64::from(*tid) as u64).fixed(name.as_bytes(), 15).put(&[0])
        })
    })
}

pub fn event_update(id: u64, update: &EventUpdate) -> Vec<u8> {
    record(kind::EVENT_UPDATE, 0, |out| match update {
        EventUpdate::Unit(unit) => out.u64(0).u64(id).text(unit.as_bytes()),
        EventUpdate::Scale(scale) => out.u64(1).u64(id).u64(scale.to_bits()),
        EventUpdate::Name(name) => out.u64(2).u64(id).text(name.as_bytes()),
        EventUpdate::Cpus(cpus) => put_cpus(out.u64(3).u64(id), cpus),
        EventUpdate::Other => out.u64(u64::MAX).u64(id),
    })
}
