//! One module for each format.

mod csv;
mod html;
mod json;
mod pprof;
mod text;

use std::io::Write;

use perf_irq::profile::Profile;

use super::args::{Args, Format};
use crate::exit;
use crate::output::Output;
use crate::output::folded::Folded;

/// Fits the profile to the format. Returns a warning if that leaves samples out.
pub fn fit(profile: &mut Profile, args: &Args) -> Option<String> {
    match args.format() {
        Format::Text | Format::Json | Format::Html => return None,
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
    let event = || profile.stacks().next().map(|stack| stack.event);
    let folded = || event().map(|event| Folded::new(profile, event, args.roots()));
    match args.format() {
        Format::Text => text::write(out, profile, warnings, args)?,
        Format::Json => json::write(out, profile, warnings, args)?,
        Format::Csv => csv::write(out, profile, args)?,
        Format::Html => html::page(profile, warnings, args).write(out)?,
        Format::Folded => {
            let Some(folded) = folded() else { return Ok(()) };
            if !folded.counts_samples() {
                exit::say("note", "the period varies, so the numbers count events and not samples");
            }
            folded.stacks().text().try_for_each(|line| out.write_all(line.as_bytes()))?;
        }
        #[cfg(feature = "flamegraph")]
        Format::Svg => {
            use crate::output::{flamegraph, number, origin};
            let Some((event, folded)) = event().zip(folded()) else { return Ok(()) };
            let title = format!("{}: {} samples", event.name, number::count(folded.total.samples));
            let origin = origin::line(profile.provenance(), profile.started_at());
            flamegraph::write(out, folded.stacks(), &title, &[origin], warnings)?;
        }
        Format::Pprof => pprof::write(out, profile, warnings, args)?,
    }
    Ok(())
}
