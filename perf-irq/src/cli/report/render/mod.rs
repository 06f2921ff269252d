//! One module for each format.

mod csv;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod folded;
mod json;
mod pprof;
mod text;

use super::args::{Args, Format, Key};
use super::profile::Profile;
use crate::exit;
use crate::output::Output;

/// Refuses before the output file is emptied.
pub fn check(profile: &Profile, args: &Args) -> anyhow::Result<()> {
    match (args.format(), profile.stacks.is_empty()) {
        #[cfg(feature = "flamegraph")]
        (Format::Svg, true) => Err(exit::usage("there are no samples to draw")),
        _ => Ok(()),
    }
}

/// Leaves out what the format has no place for, and adds a warning of it.
pub fn fit(profile: &mut Profile, args: &Args) {
    if !matches!(args.format(), Format::Text | Format::Json) {
        keep_first_event(profile);
    }
}

/// The warnings have gone to standard error. A format with room for them repeats them, since
/// files are passed on without it.
pub fn write(out: &mut Output, profile: Profile, args: &Args) -> anyhow::Result<()> {
    match args.format() {
        Format::Text => text::write(out, &profile, args)?,
        Format::Json => json::write(out, &profile, args)?,
        Format::Csv => csv::write(out, profile, args)?,
        Format::Folded => folded::write(out, &profile, args)?,
        #[cfg(feature = "flamegraph")]
        Format::Svg => flamegraph::write(out, &profile, args)?,
        Format::Pprof => pprof::write(out, &profile, args)?,
    }
    Ok(())
}

/// For the formats that have no place for an event's name.
fn keep_first_event(profile: &mut Profile) {
    let Some(first) = profile.stacks.iter().map(|stack| stack.origin().event).min() else { return };
    let before = profile.stacks.len();
    profile.stacks.retain(|stack| stack.origin().event == first);
    if profile.stacks.len() < before {
        let name = &profile.events[first as usize].name;
        let warning = format!("this format holds one event, here {name}; choose with --event");
        profile.warnings.push(warning);
    }
}

fn heading(key: Key) -> &'static str {
    match key {
        Key::Context => "Context",
        Key::Comm => "Command",
        Key::Pid => "PID",
        Key::Tid => "TID",
        Key::Cpu => "CPU",
        Key::Symbol => "Function",
        Key::Dso => "Module",
        Key::File => "File",
    }
}
