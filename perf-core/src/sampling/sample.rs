//! The body of a sample record.

use super::abi::{field, read};
use super::{Cursor, Malformed, Words};
use crate::Attr;

/// The privilege level that an address belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuMode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl CpuMode {
    #[inline]
    pub fn from_misc(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            3 => Self::Hypervisor,
            4 => Self::GuestKernel,
            5 => Self::GuestUser,
            _ => Self::Unknown,
        }
    }

    /// The mode that a call chain entry switches to, if it is a marker and not an address.
    #[inline]
    pub fn from_marker(entry: u64) -> Option<Self> {
        use crate::sys;
        Some(match entry {
            sys::PERF_CONTEXT_HV => Self::Hypervisor,
            sys::PERF_CONTEXT_KERNEL => Self::Kernel,
            sys::PERF_CONTEXT_USER => Self::User,
            sys::PERF_CONTEXT_GUEST_KERNEL => Self::GuestKernel,
            sys::PERF_CONTEXT_GUEST_USER => Self::GuestUser,
            sys::PERF_CONTEXT_GUEST => Self::Unknown,
            _ => return None,
        })
    }
}

/// Whether a call chain's entry is a marker that is followed by something other than addresses, or
/// by we don't know what.
#[inline]
fn ends_chain(entry: u64) -> bool {
    entry >= crate::sys::PERF_CONTEXT_MAX && CpuMode::from_marker(entry).is_none()
}

/// Who, when and where: the fields that samples share with the trailer of other records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    pub cpu: Option<u32>,
}

impl SampleId {
    pub(super) fn decode_trailer(mut c: Cursor<'_>, layout: &Attr) -> Result<Self, Malformed> {
        let (pid, tid) = pair_if(&mut c, layout.has(field::TID))?.unzip();
        let time = c.u64_if(layout.has(field::TIME))?;
        let id = c.u64_if(layout.has(field::ID))?;
        let stream_id = c.u64_if(layout.has(field::STREAM_ID))?;
        let cpu = pair_if(&mut c, layout.has(field::CPU))?.map(|(cpu, _)| cpu);
        let id = c.u64_if(layout.has(field::IDENTIFIER))?.or(id);
        Ok(Self { pid, tid, time, id, stream_id, cpu })
    }
}

#[inline]
fn pair_if(c: &mut Cursor<'_>, present: bool) -> Result<Option<(u32, u32)>, Malformed> {
    Ok(if present { Some((c.u32()?, c.u32()?)) } else { None })
}

/// One counter's value in a sample or a read record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadValue {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

/// The counters read with a sample: one, or a whole group with its leader first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadValues<'a> {
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    format: u64,
    /// Outside a group the times lie between the value and its id, so the value is kept apart.
    single: Option<u64>,
    words: Words<'a>,
}

impl<'a> ReadValues<'a> {
    /// Decodes the layout of `read(2)`, which samples share.
    pub fn decode(c: &mut Cursor<'a>, format: u64) -> Result<Self, Malformed> {
        if format >= 2 * read::LOST {
            return Err(Malformed);
        }
        let first = c.u64()?;
        let time_enabled = c.u64_if(format & read::ENABLED != 0)?;
        let time_running = c.u64_if(format & read::RUNNING != 0)?;
        let extras = u64::from((format & (read::ID | read::LOST)).count_ones());
        let (single, words) = match format & read::GROUP {
            0 => (Some(first), c.words(extras)?),
            _ => (None, c.words(first.checked_mul(1 + extras).ok_or(Malformed)?)?),
        };
        Ok(Self { time_enabled, time_running, format, single, words })
    }

    pub fn iter(&self) -> impl Iterator<Item = ReadValue> + use<'a> {
        let format = self.format;
        let mut words = self.single.into_iter().chain(self.words.iter());
        std::iter::from_fn(move || {
            let value = words.next()?;
            let mut next_if = |bit| if format & bit != 0 { words.next() } else { None };
            Some(ReadValue { value, id: next_if(read::ID), lost: next_if(read::LOST) })
        })
    }
}

/// A sample. What the event did not record is `None` or empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    pub mode: CpuMode,
    pub ip: Option<u64>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub addr: Option<u64>,
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    pub cpu: Option<u32>,
    /// The recorded period, else the event's fixed period, else 1.
    pub period: u64,
    pub read: Option<ReadValues<'a>>,
    /// Leaf first, with mode markers; see [`Sample::frames`].
    pub callchain: Words<'a>,
    pub raw: &'a [u8],
    /// Three words a branch: from, to and flags.
    pub branches: Words<'a>,
    /// The registers' ABI and their values, in the order of the mask's bits.
    pub regs_user: Option<(u64, Words<'a>)>,
    pub weight: Option<u64>,
    pub data_src: Option<u64>,
    pub transaction: Option<u64>,
    pub regs_intr: Option<(u64, Words<'a>)>,
    pub phys_addr: Option<u64>,
    /// The id of the running task's cgroup.
    pub cgroup: Option<u64>,
}

const BRANCH_HW_INDEX: u64 = crate::sys::PERF_SAMPLE_BRANCH_HW_INDEX as u64;
const BRANCH_COUNTERS: u64 = crate::sys::PERF_SAMPLE_BRANCH_COUNTERS as u64;

impl<'a> Sample<'a> {
    #[inline]
    pub(super) fn decode(body: &'a [u8], misc: u16, layout: &Attr) -> Result<Self, Malformed> {
        let c = &mut Cursor(body);
        let mut s = Self { mode: CpuMode::from_misc(misc), ..Self::default() };
        s.id = c.u64_if(layout.has(field::IDENTIFIER))?;
        s.ip = c.u64_if(layout.has(field::IP))?;
        (s.pid, s.tid) = pair_if(c, layout.has(field::TID))?.unzip();
        s.time = c.u64_if(layout.has(field::TIME))?;
        s.addr = c.u64_if(layout.has(field::ADDR))?;
        s.id = s.id.or(c.u64_if(layout.has(field::ID))?);
        s.stream_id = c.u64_if(layout.has(field::STREAM_ID))?;
        s.cpu = pair_if(c, layout.has(field::CPU))?.map(|(cpu, _)| cpu);
        let fixed_period = if layout.freq { 1 } else { layout.sample_period.max(1) };
        s.period = c.u64_if(layout.has(field::PERIOD))?.unwrap_or(fixed_period);
        if layout.has(field::READ) {
            s.read = Some(ReadValues::decode(c, layout.read_format)?);
        }
        if let Some(depth) = c.u64_if(layout.has(field::CALLCHAIN))? {
            s.callchain = c.words(depth)?;
        }
        if layout.has(field::RAW) {
            let len = c.u32()?;
            s.raw = c.take(len.into())?;
        }
        if layout.has(!(field::BRANCH_STACK - 1) & !field::IDENTIFIER) {
            s.decode_rare_fields(c, layout)?;
        }
        Ok(s)
    }

    fn decode_rare_fields(&mut self, c: &mut Cursor<'a>, layout: &Attr) -> Result<(), Malformed> {
        let registers = |c: &mut Cursor<'a>, field, mask: u64| match c.u64_if(layout.has(field))? {
            None | Some(0) => Ok(None),
            Some(abi) => Ok(Some((abi, c.words(mask.count_ones().into())?))),
        };
        if let Some(count) = c.u64_if(layout.has(field::BRANCH_STACK))? {
            c.u64_if(layout.branch_sample_type & BRANCH_HW_INDEX != 0)?;
            self.branches = c.words(count.checked_mul(3).ok_or(Malformed)?)?;
            if layout.branch_sample_type & BRANCH_COUNTERS != 0 {
                c.words(count)?;
            }
        }
        self.regs_user = registers(c, field::REGS_USER, layout.sample_regs_user)?;
        if let Some(reserved @ 1..) = c.u64_if(layout.has(field::STACK_USER))? {
            let stack = c.take(reserved)?;
            let _used = Cursor(stack).take(c.u64()?)?;
        }
        self.weight = c.u64_if(layout.has(field::WEIGHT | field::WEIGHT_STRUCT))?;
        self.data_src = c.u64_if(layout.has(field::DATA_SRC))?;
        self.transaction = c.u64_if(layout.has(field::TRANSACTION))?;
        self.regs_intr = registers(c, field::REGS_INTR, layout.sample_regs_intr)?;
        self.phys_addr = c.u64_if(layout.has(field::PHYS_ADDR))?;
        self.cgroup = c.u64_if(layout.has(field::CGROUP))?;
        // Nothing shows the remaining fields, but a record that lacks them is damaged.
        c.take(layout.size_of(field::DATA_PAGE_SIZE | field::CODE_PAGE_SIZE) as u64)?;
        if let Some(len) = c.u64_if(layout.has(field::AUX))? {
            c.take(len)?;
        }
        Ok(())
    }

    /// The call chain's addresses, leaf first, each with its mode and without the markers.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = (CpuMode, u64)> + use<'a> {
        let mut mode = self.mode;
        let entries = self.callchain.iter().take_while(|entry| !ends_chain(*entry));
        entries.filter_map(move |entry| match CpuMode::from_marker(entry) {
            Some(next) => {
                mode = next;
                None
            }
            None => Some((mode, entry)),
        })
    }

    /// The marker at which [`frames`](Self::frames) stops short, if there is one.
    #[inline]
    pub fn unread_marker(&self) -> Option<u64> {
        self.callchain.iter().find(|entry| ends_chain(*entry))
    }

    #[inline]
    pub fn sample_id(&self) -> SampleId {
        let Self { pid, tid, time, id, stream_id, cpu, .. } = *self;
        SampleId { pid, tid, time, id, stream_id, cpu }
    }
}
