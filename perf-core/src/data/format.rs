//! The container's constants, and what we add to it.
//!
//! perf skips all our additions. Two are feature sections with JSON. The other is the note: data in
//! the record stream, in a record type that perf retired in 3.12 and has ignored since.

use serde::{Deserialize, Serialize};

/// The version of what we add. It rises only when older releases would misread a file.
pub const FORMAT_VERSION: u32 = 1;

pub const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub const HEADER_LEN: u64 = 104;
pub const PIPE_HEADER_LEN: u64 = 16;
/// perf 6.1 refuses a longer attr.
pub const ATTR_LEN: usize = crate::sys::PERF_ATTR_SIZE_VER7 as usize;

/// Starts each note record, and the spare copy of the feature table.
pub const OWN_MAGIC: u64 = u64::from_le_bytes(*b"PERF-IRQ");
/// The most that a note, a feature section or the attrs may take: far above real use.
pub const MAX_SECTION: u64 = 256 << 20;

pub const IN_A_DIRECTORY: &str = "`perf record --threads` spreads its samples over a directory; \
    read them with `perf inject -i DIRECTORY -o - | perf-irq report -i -`";

pub mod feature {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_ID: u8 = 2;
    pub const HOSTNAME: u8 = 3;
    pub const OS_RELEASE: u8 = 4;
    pub const VERSION: u8 = 5;
    pub const ARCH: u8 = 6;
    pub const CPU_COUNT: u8 = 7;
    pub const CMDLINE: u8 = 11;
    pub const EVENT_DESC: u8 = 12;
    pub const CPU_TOPOLOGY: u8 = 13;
    pub const GROUP_DESC: u8 = 17;
    pub const STAT: u8 = 19;
    pub const DIR_FORMAT: u8 = 24;
    pub const CLOCK_DATA: u8 = 29;
    /// Far above perf's own, and those of simpleperf from 128.
    pub const OWN: u8 = 232;
    /// The functions of programs and libraries that the samples hit.
    pub const USER_SYMBOLS: u8 = 233;
}

/// The body of [`feature::OWN`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnFeature {
    pub version: u32,
    pub writer: String,
    pub finished: bool,
    /// In the order of the attrs.
    pub events: Vec<OwnEvent>,
    pub extra: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnEvent {
    pub event: String,
    #[serde(rename = "context")]
    pub label: Option<serde_json::Value>,
}
