//! The `perf-irq` command.

mod doctor;
mod explain;
mod list;
mod record;
mod report;
mod script;
mod serve;
mod stat;
mod top;
mod trace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "perf-irq", version)]
enum Command {
    Stat(stat::Args),
    List(list::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Top(top::Args),
    Trace(trace::Args),
    Serve(serve::Args),
    Record(record::Args),
    Report(report::Args),
    Script(script::Args),
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Stat(args) => stat::run(args),
        Command::List(args) => list::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Top(args) => top::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(args),
        Command::Script(args) => script::run(args),
    }
}
