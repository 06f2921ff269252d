//! Shell completions and manual pages, both made from the options' own help.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::output::Output;

/// Print shell completions
///
/// Example:
///   source <(perf-irq completions bash)
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

/// Write the manual pages
#[derive(clap::Args)]
pub struct ManArgs {
    /// An existing directory
    directory: PathBuf,
}

pub fn completions(args: CompletionsArgs, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "perf-irq", &mut script);
    let mut out = Output::stdout();
    out.write_all(&script)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub fn man_pages(args: ManArgs, cli: clap::Command) -> anyhow::Result<ExitCode> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    write_pages(&cli, &args.directory)?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &clap::Command, directory: &Path) -> anyhow::Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    let mut out = Output::create(Some(&directory.join(page.get_filename())))?;
    page.render(&mut out)?;
    out.flush()?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, directory))
}
