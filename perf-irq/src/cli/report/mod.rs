//! `perf-irq report`: a recording or an address trace becomes a [`Profile`], which is filtered
//! and then rendered.

mod args;
mod collect;
mod contexts;
mod filter;
mod histogram;
mod losses;
mod profile;
mod render;
mod trace;

use std::io::Write;
use std::process::ExitCode;

pub use args::Args;
pub use contexts::entered_through;
use filter::Filter;
pub use losses::{Losses, RECORDED_WARNINGS};
use profile::Profile;

use crate::exit;
use crate::output::Output;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.check()?;
    let filter = Filter::new(&args.filter)?;
    let mut profile: Profile = match &args.trace.trace {
        Some(path) => trace::read(path, &args.trace)?,
        None => collect::read(&args)?,
    };
    let filtered = filter.apply(&mut profile).map(|()| render::fit(&mut profile, &args));
    profile.warnings.iter().for_each(exit::warn);
    filtered?;
    render::check(&profile, &args)?;
    let mut out = Output::create(args.output.as_deref())?;
    render::write(&mut out, profile, &args)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
