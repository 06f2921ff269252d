use globset::{GlobBuilder, GlobMatcher};

use crate::exit;

/// What the user is looking for.
pub struct Pattern {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str) -> anyhow::Result<Self> {
        const MAX_BYTES: usize = 1024;
        if text.len() > MAX_BYTES {
            return Err(exit::usage(format_args!("the pattern is longer than {MAX_BYTES} bytes")));
        }
        let glob = GlobBuilder::new(text).case_insensitive(true).build().ok();
        Ok(Self { text: text.to_lowercase(), glob: glob.map(|glob| glob.compile_matcher()) })
    }

    /// Whether it names a kind of entry, as in `perf list hw`.
    pub fn is(&self, kind: &str) -> bool {
        [(kind, kind), ("hw", "hardware"), ("sw", "software"), ("hwcache", "cache")]
            .contains(&(self.text.as_str(), kind))
    }

    pub fn matches(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.text)
            || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}
