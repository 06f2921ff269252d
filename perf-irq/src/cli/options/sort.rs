//! `--sort`: what tells a profile's rows apart.

pub use perf_irq::internal::format::sort_keys::heading;
use perf_irq::internal::format::sort_keys::key;
use perf_irq::profile::{Key, Options};

#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub struct SortArgs {
    /// What tells rows apart: context, comm, pid, tid, cgroup, cpu, symbol, dso, file, layer (of the
    /// network or block stack), or a tracepoint's field as field:NAME
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<String>,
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
