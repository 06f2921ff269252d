//! Decodes the names that the BPF programs copy into `u64` words.

use perf_ebpf::Word;
use perf_ebpf::layout::{Key, Process};

use crate::Victim;

/// Some drivers poll on a dummy `net_device`, which has no name.
pub(crate) fn device_name(key: &Key) -> String {
    let name = text(key.name[..4].iter().map(Word::get));
    if name.is_empty() { "[unnamed]".into() } else { name }
}

pub(crate) fn text(words: impl IntoIterator<Item = u64>) -> String {
    let bytes: Vec<u8> =
        words.into_iter().flat_map(u64::to_ne_bytes).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn process(process: &Process) -> Victim {
    let (pid, comm) = (process.pid.get(), process.comm.iter().map(Word::get));
    let comm = if pid == 0 { "idle".into() } else { text(comm) };
    Victim { pid: (pid != Process::FOREIGN).then_some(pid as u32), comm: Some(comm), cgroup: None }
}

/// The name of a row that short-lived rows were folded into.
pub(crate) const OTHER: &str = "(other)";
