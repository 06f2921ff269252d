//! The options that shape text output.

#[derive(Clone, Copy)]
pub struct Style {
    /// The width at which notes are wrapped and tables continue below.
    pub columns: usize,
    /// The width past which a table's names are cut.
    pub table_columns: usize,
    /// No report has been printed before this one.
    pub is_first: bool,
    /// A long group of rows lists only its busiest.
    pub fold: bool,
    /// perf-style counts have thousands separators.
    pub big_numbers: bool,
    /// Timestamps are times of day, and not `CLOCK_MONOTONIC`.
    pub wall_clock: bool,
}

/// As the command writes to a pipe or a file, with no options.
impl Default for Style {
    fn default() -> Self {
        Self {
            columns: 100,
            table_columns: usize::MAX,
            is_first: true,
            fold: true,
            big_numbers: true,
            wall_clock: false,
        }
    }
}
