use perf_core::internal::symbols::SearchPaths;

use super::{Key, TimeRange};

/// What a [`Profile`](super::Profile) keeps of each sample. By default that is its context and
/// its function. The more it keeps, the more memory it takes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) keys: Vec<Key>,
    pub(super) callers: bool,
    pub(super) full_stacks: bool,
    pub(super) search: SearchPaths,
    pub(super) fields: Vec<String>,
    pub(super) time: Option<TimeRange>,
}

impl Options {
    /// Also keeps these, for histograms and filters to use.
    pub fn keep(mut self, keys: impl IntoIterator<Item = Key>) -> Self {
        self.keys.extend(keys);
        self
    }

    /// Keeps the callers, up to the function through which the kernel entered the context.
    pub fn callers(self) -> Self {
        Self { callers: true, ..self }
    }

    /// Keeps all callers, including those of the code that was interrupted.
    pub fn full_stacks(self) -> Self {
        Self { callers: true, full_stacks: true, ..self }
    }

    /// Also keeps this field of a tracepoint, as [`Key::Field`]. A pointer to a function becomes its name.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.fields.push(name.into());
        self
    }

    /// Keeps only the samples of this time.
    pub fn time(self, range: TimeRange) -> Self {
        Self { time: Some(range), ..self }
    }

    /// Where to look for the symbols of a file that was recorded elsewhere.
    pub fn search_paths(self, search: SearchPaths) -> Self {
        Self { search, ..self }
    }
}
