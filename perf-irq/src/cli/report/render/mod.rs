//! One module for each format.

mod csv;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod folded;
mod json;
mod pprof;
mod text;

use perf_irq::profile::Profile;

use super::args::{Args, Format};
use crate::exit;
use crate::output::Output;

/// Refuses before the output file is emptied.
pub fn check(profile: &Profile, args: &Args) -> anyhow::Result<()> {
    match (args.format(), profile.is_empty()) {
        #[cfg(feature = "flamegraph")]
        (Format::Svg, true) => Err(exit::usage("there are no samples to draw")),
        _ => Ok(()),
    }
}

/// Fits the profile to the format. Returns a warning if that leaves samples out.
pub fn fit(profile: &mut Profile, args: &Args) -> Option<String> {
    match args.format() {
        Format::Text | Format::Json => return None,
        Format::Csv => profile.use_binaries_as_files(),
        _ => {}
    }
    let name = &profile.keep_first_event()?.name;
    Some(format!("this format holds one event, here {name}; choose with --event"))
}

/// The warnings have gone to standard error. A format with room for them repeats them, since
/// files are passed on without it.
pub fn write(
    out: &mut Output,
    profile: &Profile,
    warnings: &[String],
    args: &Args,
) -> anyhow::Result<()> {
    match args.format() {
        Format::Text => text::write(out, profile, warnings, args)?,
        Format::Json => json::write(out, profile, warnings, args)?,
        Format::Csv => csv::write(out, profile, args)?,
        Format::Folded => folded::write(out, profile, args)?,
        #[cfg(feature = "flamegraph")]
        Format::Svg => flamegraph::write(out, profile, warnings, args)?,
        Format::Pprof => pprof::write(out, profile, warnings, args)?,
    }
    Ok(())
}
