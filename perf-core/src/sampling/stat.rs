//! The records that perf makes in user space to describe counts, CPUs and threads.

use super::{Cursor, Malformed};

/// One reading of one counter. With intervals, the values are totals since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub id: u64,
    /// The CPU's number, or -1 for any. Before perf 5.17, an index into the CPU map.
    pub cpu: u32,
    /// An index into the thread map.
    pub thread: u32,
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

/// The end of one interval, or of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatRound {
    pub is_final: bool,
    /// Nanoseconds since the start.
    pub time: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatConfig {
    /// 0 is per CPU and 1 is global; perf versions disagree on the rest.
    pub aggregation: u64,
    pub interval_ms: u64,
    pub scale: bool,
}

/// Something about an event that its attr can't say.
#[derive(Clone, Debug, PartialEq)]
pub enum EventUpdate {
    Unit(String),
    Scale(f64),
    Name(String),
    Cpus(Vec<i32>),
    Other,
}

impl Stat {
    pub(super) fn decode(c: &mut Cursor<'_>) -> Result<Self, Malformed> {
        let (id, cpu, thread) = (c.u64()?, c.u32()?, c.u32()?);
        Ok(Self { id, cpu, thread, value: c.u64()?, enabled: c.u64()?, running: c.u64()? })
    }
}

impl StatConfig {
    pub(super) fn decode(c: &mut Cursor<'_>) -> Result<Self, Malformed> {
        let mut config = Self::default();
        for _ in 0..c.u64()? {
            match (c.u64()?, c.u64()?) {
                (0, value) => config.aggregation = value,
                (1, value) => config.interval_ms = value,
                (2, value) => config.scale = value != 0,
                _ => {}
            }
        }
        Ok(config)
    }
}

impl EventUpdate {
    pub(super) fn decode(kind: u64, c: &mut Cursor<'_>) -> Result<Self, Malformed> {
        Ok(match kind {
            0 => Self::Unit(String::from_utf8_lossy(c.c_string()).into_owned()),
            1 => Self::Scale(f64::from_bits(c.u64()?)),
            2 => Self::Name(String::from_utf8_lossy(c.c_string()).into_owned()),
            3 => Self::Cpus(decode_cpu_map(c)?),
            _ => Self::Other,
        })
    }
}

/// CPU numbers; -1 stands for "any CPU".
pub(super) fn decode_cpu_map(c: &mut Cursor<'_>) -> Result<Vec<i32>, Malformed> {
    let number = |cpu: u16| if cpu == u16::MAX { -1 } else { i32::from(cpu) };
    match c.u16()? {
        0 => (0..c.u16()?).map(|_| c.u16().map(number)).collect(),
        1 => {
            let (count, word_size) = (c.u16()?, c.u16()?);
            let wide = word_size == 8;
            c.take(if wide { 4 } else { 0 })?;
            let bits = if wide { 64 } else { 32 };
            let mut cpus = Vec::new();
            for index in 0..i32::from(count) {
                let word = if wide { c.u64()? } else { c.u32()?.into() };
                cpus.extend((0..bits).filter(|bit| word >> bit & 1 != 0).map(|b| index * bits + b));
            }
            Ok(cpus)
        }
        2 => {
            let any = (c.take(2)?[0] != 0).then_some(-1);
            let (first, last) = (number(c.u16()?), number(c.u16()?));
            Ok(any.into_iter().chain(first.max(0)..=last).collect())
        }
        _ => Err(Malformed),
    }
}

/// Thread ids with their names; -1 stands for "every thread".
pub(super) fn decode_thread_map(c: &mut Cursor<'_>) -> Result<Vec<(i32, String)>, Malformed> {
    (0..c.u64()?).map(|_| Ok((c.u64()? as i32, c.padded_text(16)?))).collect()
}
