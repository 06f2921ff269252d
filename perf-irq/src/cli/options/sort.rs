//! `--sort`: what tells a profile's rows apart.

use perf_irq::profile::{Key, Options};

/// Each sort key with its names and its column's heading.
const KEYS: [(Key, &[&str], &str); 9] = [
    (Key::Context, &["context"], "Context"),
    (Key::Comm, &["comm"], "Command"),
    (Key::Pid, &["pid"], "PID"),
    (Key::Tid, &["tid", "thread"], "TID"),
    (Key::Cpu, &["cpu"], "CPU"),
    (Key::Symbol, &["symbol", "sym", "function"], "Function"),
    (Key::Dso, &["dso", "module"], "Module"),
    (Key::File, &["file", "srcfile"], "File"),
    (Key::Field, &["field"], "Field"),
];

#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub struct SortArgs {
    /// What tells rows apart: context, comm, pid, tid, cpu, symbol, dso, file, or a tracepoint's
    /// field as field:NAME
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<String>,
}

pub fn heading(key: Key) -> &'static str {
    KEYS.iter().find(|known| known.0 == key).map_or("", |known| known.2)
}

pub fn name(key: Key) -> &'static str {
    KEYS.iter().find(|known| known.0 == key).map_or("", |known| known.1[0])
}

/// As in perf, any other word is a field.
fn key(word: &str) -> Key {
    KEYS.iter().find(|known| known.1.contains(&word)).map_or(Key::Field, |known| known.0)
}

impl SortArgs {
    pub fn is_empty(&self) -> bool {
        self.sort.is_empty()
    }

    /// `fixed`, and then those that were asked for or else `default`.
    pub fn keys(&self, fixed: &[Key], default: &[Key]) -> Vec<Key> {
        let (mut keys, typed) = (fixed.to_vec(), self.sort.iter().map(|word| key(word)));
        for key in typed.chain(default.iter().copied().filter(|_| self.is_empty())) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    pub fn with_fields(&self, options: Options) -> Options {
        let fields = self.sort.iter().filter(|word| key(word) == Key::Field);
        fields.map(|word| word.strip_prefix("field:").unwrap_or(word)).fold(options, Options::field)
    }
}
