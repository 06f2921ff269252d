//! `perf-irq diagnose`.

mod page;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::CpuSet;
use perf_irq::diagnosis::{Diagnosis, Evidence, Examination, ExaminationBuilder};
use perf_irq::internal::format::diagnosis::{Screen, write_text};

use crate::exit;
use crate::options::{Run, RunArgs, Wake, cpu_list};
use crate::output::{NestedFormat, Output, OutputArgs, escape, number};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);

/// Say what is wrong with this machine's interrupts, and what to change
///
/// It only looks, for ten seconds or while a workload runs. It exits with 3 if it finds a problem.
///
/// Examples:
///   perf-irq diagnose                             the whole machine
///   perf-irq diagnose -p 4711                     what holds one process up
///   perf-irq diagnose -C 2-3                      whether these CPUs are left alone
///   perf-irq diagnose --root sosreport            another machine, from its files
///   perf-irq diagnose --format html -o irq.html   a page for a bug report
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(mut_arg("duration", |it| it.help("Look for this long [default: 10s, or while the workload runs]; with --before, how far apart the copies are")))]
#[command(mut_arg("workload", |it| it.help("A command to run meanwhile, which brings the trouble on")))]
pub struct Args {
    /// Ask what holds these processes up
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Ask what holds the processes of these cgroups up
    #[arg(short = 'G', long, value_name = "CGROUP", value_delimiter = ',')]
    cgroup: Vec<String>,

    /// Audit these CPUs as isolated ones, and allow the IPIs that attaching probes sends them
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    cpu: Vec<CpuSet>,

    /// Judge DIR/proc and DIR/sys: a sosreport, a pasted proc/interrupts, or what --save kept
    #[arg(long, value_name = "DIR", conflicts_with_all = ["workload", "backend"])]
    root: Option<PathBuf>,

    /// An earlier copy of the same machine, which turns the counts of --root into rates
    #[arg(long, value_name = "DIR", requires = "root")]
    before: Option<PathBuf>,

    /// Keep the evidence in this new directory, for --root
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,

    /// Tell every finding in full, even past one screen
    #[arg(long)]
    all: bool,

    /// How to look; auto attaches probes where it may, and proc reads /proc and /sys alone
    #[arg(long, value_name = "KIND")]
    backend: Option<Backend>,

    #[command(flatten)]
    out: OutputArgs<NestedFormat>,

    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Backend {
    Auto,
    Proc,
}

impl Args {
    fn builder(&self) -> ExaminationBuilder {
        let mut builder = Examination::builder().spelling(crate::flags::spell);
        builder = self.cpu.iter().fold(builder, ExaminationBuilder::cpus);
        builder = self.pid.iter().copied().fold(builder, ExaminationBuilder::pid);
        builder = self.cgroup.iter().fold(builder, ExaminationBuilder::cgroup);
        if self.backend == Some(Backend::Proc) { builder.without_probes() } else { builder }
    }

    /// Only once the usage is known to be good may a file be replaced.
    fn open(&self) -> anyhow::Result<Output> {
        self.save.as_deref().map_or(Ok(()), Evidence::prepare_directory)?;
        let is_inside = |(file, directory): (&Path, &Path)| {
            file.parent().is_some_and(|it| crate::options::is_same_file(it, directory))
        };
        if self.out.file().zip(self.save.as_deref()).is_some_and(is_inside) {
            return Err(exit::usage(
                "the directory of --save holds the evidence alone; give -o a file outside it",
            ));
        }
        self.out.create()
    }

    fn read(&self, root: &Path) -> anyhow::Result<Evidence> {
        Ok(match (&self.before, self.run.duration) {
            (Some(before), apart) => self.builder().read_between(before, root, apart)?,
            (None, None) => self.builder().read(root)?,
            (None, Some(_)) => {
                return Err(exit::usage(
                    "files have no duration; to say how far apart two copies are, add --before",
                ));
            }
        })
    }

    /// It gives the workload's status too.
    fn watch(&self) -> anyhow::Result<(Evidence, Output, u8)> {
        let duration =
            self.run.duration.or(self.run.workload.is_empty().then_some(DEFAULT_DURATION));
        let mut run = Run::hold(&RunArgs { duration, ..self.run.clone() })?;
        let examination = self.builder().start()?;
        let out = self.open()?;
        if let Some(time) = duration.filter(|_| std::io::stderr().is_terminal()) {
            let time = number::time(time.as_nanos().try_into().unwrap_or(u64::MAX));
            exit::say("note", format_args!("looking for {time}; Ctrl-C ends that sooner"));
        }
        run.follow(&self.pid);
        run.start(None)?;
        while run.wait()? != Wake::Done {}
        let evidence = examination.finish()?;
        Ok((evidence, out, run.finish()?))
    }

    fn write(&self, out: &mut Output, diagnosis: &Diagnosis) -> anyhow::Result<()> {
        match self.out.format {
            NestedFormat::Text => write_text(out, diagnosis, &self.screen())?,
            NestedFormat::Json => escape::json_line(out, diagnosis)?,
            NestedFormat::Html => page::page(diagnosis).write(out)?,
        }
        Ok(out.flush()?)
    }

    fn screen(&self) -> Screen {
        let mut screen = Screen::default();
        let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok();
        if let Some(size) = size.filter(|size| self.out.is_terminal() && size.ws_col > 0) {
            screen.columns = usize::from(size.ws_col).clamp(40, 110);
            // The command and the next prompt take a line each.
            screen.lines = usize::from(size.ws_row).saturating_sub(2);
            screen.has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        }
        Screen { lines: if self.all { usize::MAX } else { screen.lines }, ..screen }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (evidence, mut out, status) = match &args.root {
        Some(root) => (args.read(root)?, args.open()?, 0),
        None => args.watch()?,
    };
    let diagnosis = evidence.judge();
    // Either may fail, and the other still gets the results.
    let written = exit::unless_closed_pipe(args.write(&mut out, &diagnosis));
    if let Some(directory) = &args.save {
        evidence.save(directory, args.root.as_deref().unwrap_or(Path::new("/")))?;
    }
    written?;
    Ok(if diagnosis.has_problem() { exit::OVER_BUDGET } else { status }.into())
}
