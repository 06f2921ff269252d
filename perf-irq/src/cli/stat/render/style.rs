//! The choices that shape a text report.

pub struct Style {
    pub columns: usize,
    /// The width past which names are cut.
    pub table_columns: usize,
    /// No report has been printed before this one.
    pub is_first: bool,
    pub fold: bool,
    pub big_numbers: bool,
    pub wall_clock: bool,
}
