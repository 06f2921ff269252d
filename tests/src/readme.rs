//! The commands that README.md and the tutorial show.

use crate::{Cmd, Context, Result, binary};

const TEXT: &str = include_str!("../../README.md");
const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

/// The README's commands.
pub fn commands() -> Vec<String> {
    commands_in(TEXT)
}

/// The tutorial's commands.
pub fn tutorial_commands() -> Vec<String> {
    commands_in(TUTORIAL)
}

/// Each command line of perf-irq in the blocks and the tables, in order, without its `sudo`.
fn commands_in(page: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for line in page.lines() {
        if line.starts_with('|') {
            let code = line.split('`').skip(1).step_by(2);
            commands.extend(code.filter(|it| it.starts_with("perf-irq ")).map(String::from));
        } else if let Some(line) = line.trim_start_matches("$ ").strip_prefix("sudo ") {
            commands.push(line.trim_start_matches("~/.cargo/bin/").into());
        }
    }
    commands
}

/// The first command that holds `text`.
pub fn command_with(text: &str) -> Result<String> {
    let found = commands().into_iter().find(|command| command.contains(text));
    found.with_context(|| format!("README.md has no command with {text}"))
}

/// A command line as a shell runs it, with its seconds shortened.
pub fn typed(command: &str) -> Cmd {
    let short = [("sleep 5", "sleep 0.3"), (" 5s", " 300ms"), (" 10s", " 300ms")];
    let command =
        short.iter().fold(command.to_owned(), |it, (long, short)| it.replace(long, short));
    let (command, comment) = command.split_once('#').unwrap_or((&command, ""));
    let is_default = command.trim_end().ends_with(" diagnose");
    let command =
        format!("{command}{} #{comment}", if is_default { " --duration 300ms" } else { "" });
    let script = command.replacen("perf-irq", "exec \"$0\"", 1);
    Cmd::new("sh").arg("-c").arg(script).arg(binary())
}
