//! The names and headings of the keys that tell a profile's rows apart.

use crate::profile::Key;

/// Each sort key with its names and its column's heading.
const KEYS: [(Key, &[&str], &str); 11] = [
    (Key::Context, &["context"], "Context"),
    (Key::Comm, &["comm"], "Command"),
    (Key::Pid, &["pid"], "PID"),
    (Key::Tid, &["tid", "thread"], "TID"),
    (Key::Cgroup, &["cgroup"], "Cgroup"),
    (Key::Cpu, &["cpu"], "CPU"),
    (Key::Symbol, &["symbol", "sym", "function"], "Function"),
    (Key::Dso, &["dso", "module"], "Module"),
    (Key::File, &["file", "srcfile"], "File"),
    (Key::Layer, &["layer"], "Layer"),
    (Key::Field, &["field"], "Field"),
];

pub fn heading(key: Key) -> &'static str {
    KEYS.iter().find(|known| known.0 == key).map_or("", |known| known.2)
}

pub fn name(key: Key) -> &'static str {
    KEYS.iter().find(|known| known.0 == key).map_or("", |known| known.1[0])
}

/// As in perf, any other word is a field.
pub fn key(word: &str) -> Key {
    KEYS.iter().find(|known| known.1.contains(&word)).map_or(Key::Field, |known| known.0)
}
