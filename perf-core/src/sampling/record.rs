//! The one decoder for records, whether they come from a ring or from a file.

use super::abi::{field, kind, misc};
use super::stat::{decode_cpu_map, decode_thread_map};
use super::{
    CpuMode, Cursor, EventUpdate, Malformed, ReadValues, Sample, SampleId, Stat, StatConfig,
    StatRound,
};
use crate::Attr;

/// The bytes of one record, its 8-byte header included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawRecord<'a> {
    bytes: &'a [u8],
    kind: u32,
    misc: u16,
}

/// A decoded record. It borrows its text and arrays.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "samples are the common case and must not allocate")]
pub enum Record<'a> {
    Sample(Sample<'a>),
    /// `MMAP` or `MMAP2`.
    Mmap(Mmap<'a>),
    Comm(Comm<'a>),
    Fork(Task),
    Exit(Task),
    /// Records dropped because the ring was full.
    Lost {
        id: u64,
        lost: u64,
    },
    /// Samples that the hardware dropped; from perf 6.1 on also a closing total of `Lost`.
    LostSamples {
        lost: u64,
    },
    Throttle(Throttle),
    Unthrottle(Throttle),
    /// `other` is the next or previous task's pid and tid, for CPU-wide events.
    Switch {
        out: bool,
        preempted: bool,
        other: Option<(u32, u32)>,
    },
    Read {
        pid: u32,
        tid: u32,
        values: ReadValues<'a>,
    },
    Ksymbol(Ksymbol<'a>),
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    Stat(Stat),
    StatRound(StatRound),
    StatConfig(StatConfig),
    /// CPU numbers; -1 is "any CPU".
    CpuMap(Vec<i32>),
    /// Thread ids and names; -1 is "every thread".
    ThreadMap(Vec<(i32, String)>),
    EventUpdate {
        id: u64,
        update: EventUpdate,
    },
    /// Data of our own, from `Writer::note`. Only a file's reader yields it.
    Note {
        tag: u32,
        bytes: &'a [u8],
    },
    /// Any other type; [`RawRecord`] has its bytes.
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mmap<'a> {
    pub mode: CpuMode,
    pub pid: u32,
    pub tid: u32,
    pub start: u64,
    pub len: u64,
    pub pgoff: u64,
    /// Major, minor, inode and its generation, where `MMAP2` has no build id.
    pub inode: Option<(u32, u32, u64, u64)>,
    /// Empty when unknown.
    pub build_id: &'a [u8],
    pub prot: u32,
    pub flags: u32,
    pub executable: bool,
    pub path: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comm<'a> {
    pub pid: u32,
    pub tid: u32,
    pub name: &'a [u8],
    pub exec: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub ppid: u32,
    pub tid: u32,
    pub ptid: u32,
    pub time: u64,
    /// A fork that perf made up for a task that was already running: it inherits no mappings.
    pub synthetic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttle {
    pub time: u64,
    pub id: u64,
    pub stream_id: u64,
}

/// Kernel code made at run time, such as a BPF program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    pub addr: u64,
    pub len: u32,
    pub unregister: bool,
    pub name: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// The record at the start of `bytes`, if all of it is there.
    #[inline]
    pub fn first_in(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut c = Cursor(bytes);
        let (kind, misc, size) = (c.u32()?, c.u16()?, c.u16()?);
        let bytes = bytes.get(..size.into()).filter(|_| size >= 8).ok_or(Malformed)?;
        Ok(Self { bytes, kind, misc })
    }

    /// One of [`kind`].
    #[inline]
    pub fn kind(self) -> u32 {
        self.kind
    }

    #[inline]
    pub fn misc(self) -> u16 {
        self.misc
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn body(self) -> &'a [u8] {
        &self.bytes[8..]
    }

    #[inline]
    fn word_at(self, offset: usize) -> Option<u64> {
        Cursor(self.body().get(offset..)?).u64().ok()
    }

    /// The id of the event that wrote this. All events of a ring or file keep it in the same
    /// place, so the layout of any of them will do.
    #[inline]
    pub fn event_id(self, layout: &Attr) -> Option<u64> {
        let has_identifier = layout.has(field::IDENTIFIER);
        match self.kind {
            kind::SAMPLE if has_identifier => self.word_at(0),
            kind::SAMPLE if layout.has(field::ID) => {
                self.word_at(layout.size_of(field::IP | field::TID | field::TIME | field::ADDR))
            }
            kind::SAMPLE => None,
            kind::STAT => self.word_at(0),
            kind::EVENT_UPDATE => self.word_at(8),
            kind::FIRST_USER.. => None,
            _ if has_identifier && layout.sample_id_all => {
                self.word_at(self.body().len().checked_sub(8)?)
            }
            _ => self.trailer(layout).id,
        }
    }

    /// The timestamp, without decoding the rest.
    #[inline]
    pub fn time(self, layout: &Attr) -> Option<u64> {
        match self.kind {
            kind::SAMPLE if layout.has(field::TIME) => {
                self.word_at(layout.size_of(field::IDENTIFIER | field::IP | field::TID))
            }
            _ => self.trailer(layout).time,
        }
    }

    /// The `sample_id` trailer of a kernel record that is no sample; empty for any other.
    pub fn trailer(self, layout: &Attr) -> SampleId {
        if self.kind == kind::SAMPLE || self.kind >= kind::FIRST_USER || !layout.sample_id_all {
            return SampleId::default();
        }
        let body = self.body();
        use field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        let len = layout.size_of(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let start = body.len().checked_sub(len);
        let id = start.and_then(|at| SampleId::decode_trailer(Cursor(&body[at..]), layout).ok());
        id.unwrap_or_default()
    }

    /// Decodes the record with the layout of the event that wrote it.
    #[inline]
    pub fn decode(self, layout: &Attr) -> Result<Record<'a>, Malformed> {
        match self.kind {
            kind::SAMPLE => Sample::decode(self.body(), self.misc, layout).map(Record::Sample),
            _ => self.decode_other(layout),
        }
    }

    fn decode_other(self, layout: &Attr) -> Result<Record<'a>, Malformed> {
        let c = &mut Cursor(self.body());
        let flag = |bit| self.misc & bit != 0;
        Ok(match self.kind {
            kind::MMAP | kind::MMAP2 => Record::Mmap(self.decode_mmap()?),
            kind::COMM => {
                let (pid, tid) = (c.u32()?, c.u32()?);
                Record::Comm(Comm { pid, tid, name: c.c_string(), exec: flag(misc::COMM_EXEC) })
            }
            kind::FORK | kind::EXIT => {
                let (pid, ppid, tid, ptid) = (c.u32()?, c.u32()?, c.u32()?, c.u32()?);
                let synthetic = flag(misc::FORK_EXEC);
                let task = Task { pid, ppid, tid, ptid, time: c.u64()?, synthetic };
                if self.kind == kind::FORK { Record::Fork(task) } else { Record::Exit(task) }
            }
            kind::LOST => Record::Lost { id: c.u64()?, lost: c.u64()? },
            kind::LOST_SAMPLES => Record::LostSamples { lost: c.u64()? },
            kind::THROTTLE | kind::UNTHROTTLE => {
                let throttle = Throttle { time: c.u64()?, id: c.u64()?, stream_id: c.u64()? };
                match self.kind {
                    kind::THROTTLE => Record::Throttle(throttle),
                    _ => Record::Unthrottle(throttle),
                }
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Record::Switch {
                out: flag(misc::SWITCH_OUT),
                preempted: flag(misc::SWITCH_PREEMPT),
                other: if self.kind == kind::SWITCH { None } else { Some((c.u32()?, c.u32()?)) },
            },
            kind::READ => {
                let (pid, tid) = (c.u32()?, c.u32()?);
                Record::Read { pid, tid, values: ReadValues::decode(c, layout.read_format)? }
            }
            kind::KSYMBOL => {
                let (addr, len, _type, flags) = (c.u64()?, c.u32()?, c.u16()?, c.u16()?);
                let unregister = flags & 1 != 0;
                Record::Ksymbol(Ksymbol { addr, len, unregister, name: c.c_string() })
            }
            kind::CGROUP => Record::Cgroup { id: c.u64()?, path: c.c_string() },
            kind::STAT => Record::Stat(Stat::decode(c)?),
            kind::STAT_ROUND => {
                Record::StatRound(StatRound { is_final: c.u64()? == 1, time: c.u64()? })
            }
            kind::STAT_CONFIG => Record::StatConfig(StatConfig::decode(c)?),
            kind::CPU_MAP => Record::CpuMap(decode_cpu_map(c)?),
            kind::THREAD_MAP => Record::ThreadMap(decode_thread_map(c)?),
            kind::EVENT_UPDATE => {
                let (what, id) = (c.u64()?, c.u64()?);
                Record::EventUpdate { id, update: EventUpdate::decode(what, c)? }
            }
            _ => Record::Other,
        })
    }

    fn decode_mmap(self) -> Result<Mmap<'a>, Malformed> {
        let c = &mut Cursor(self.body());
        let mut map = Mmap {
            mode: CpuMode::from_misc(self.misc),
            pid: c.u32()?,
            tid: c.u32()?,
            start: c.u64()?,
            len: c.u64()?,
            pgoff: c.u64()?,
            executable: self.misc & misc::MMAP_DATA == 0,
            ..Mmap::default()
        };
        if self.kind == kind::MMAP2 {
            if self.misc & misc::MMAP_BUILD_ID != 0 {
                let len = usize::from(c.take(4)?[0]);
                map.build_id = &c.take(20)?[..len.min(20)];
            } else {
                map.inode = Some((c.u32()?, c.u32()?, c.u64()?, c.u64()?));
            }
            (map.prot, map.flags) = (c.u32()?, c.u32()?);
        }
        map.path = c.c_string();
        Ok(map)
    }
}
