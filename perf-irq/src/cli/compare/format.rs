#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Json,
    Csv,
    /// One page, with a differential flame graph for recordings
    Html,
    /// Each stack of two recordings, with both its periods
    Folded,
    /// A differential flame graph of two recordings
    #[cfg(feature = "flamegraph")]
    Svg,
}
