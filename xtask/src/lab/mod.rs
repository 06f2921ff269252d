//! The guest lab: real kernels under QEMU, with a module whose handlers have known costs.

mod boot;
mod debian;
mod drivers;
mod guest;
mod initramfs;
mod kernel;
mod newest_perf;
mod own_kernel;
mod packages;
mod programs;
mod progress;
mod suite;

use std::sync::Mutex;
use std::time::Duration;
use std::{env, fmt, process};

use anyhow::{Result, bail, ensure};

use self::boot::{Boot, quote};
use self::guest::Guest;
use self::kernel::Kernel;
pub use self::newest_perf::newest_perf;
pub use self::packages::{check_on_a_board, check_package};
use self::suite::Suite;
use crate::arch::Arch;
use crate::shell::which;
use crate::tally::Tally;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    task: Option<Task>,
    /// The guests to test [default: those of CI]
    #[arg(value_parser = Guest::parse)]
    guests: Vec<Guest>,
    /// Fail, not skip, when a guest can't be had
    #[arg(long)]
    no_skip: bool,
    /// Arguments for the test program, such as a part of a test's name
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Run one command in a guest, in the current directory, with the test module loaded
    Run(RunArgs),
    /// Test sampling inside hardirq handlers, on a kernel that takes 15 CPU minutes to build once
    Nmi,
    /// Test the native ABI, on the same kernel
    Native,
    /// Show the instructions that perf-irq and its peers add to an interrupt, and fail if they grew by over 5%
    Cost,
}

#[derive(clap::Args)]
struct RunArgs {
    #[arg(value_parser = Guest::parse)]
    guest: Guest,
    /// Copy one of this machine's programs into an x86 guest
    #[arg(long, value_name = "PROGRAM")]
    with: Vec<String>,
    /// Kill the guest after this many seconds
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    timeout: u32,
    /// The command. The guest has perf-irq and busybox
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let (guests, arguments, no_skip) = match args.task {
        Some(Task::Run(args)) => process::exit(run_command(&args)?),
        Some(Task::Nmi) => (vec![guest::NMI], vec![], true),
        Some(Task::Native) => (vec![guest::NATIVE], vec![], true),
        Some(Task::Cost) => {
            let guests = ["arm64-6.1", "arm64-6.12"].map(Guest::parse).into_iter().flatten();
            (guests.collect(), vec!["probe_cost::".into()], true)
        }
        None if args.guests.is_empty() => (guest::STOCK.into(), args.arguments, args.no_skip),
        None => (args.guests, args.arguments, args.no_skip),
    };
    Suite { guests: &guests, arguments: &arguments, no_skip }.run().conclude()
}

/// Builds and fetches what [`test`] needs, at the lowest priority, which the thread then keeps.
///
/// It drops errors, because `test` meets them again and reports them.
pub fn prepare_when_idle() {
    // On Linux this sets the priority of one thread, and of the programs that it starts.
    let _ = rustix::process::nice(19);
    for arch in Arch::ALL.into_iter().filter(|arch| guest::STOCK.iter().any(|it| it.user == *arch))
    {
        if need_host(arch).and_then(|()| programs::user_space(arch)).is_ok() {
            for guest in guest::STOCK.iter().filter(|guest| guest.user == arch) {
                let _ = Kernel::get(guest).and_then(|kernel| kernel.test_module());
            }
        }
    }
}

/// Runs the tests of the guests that CI boots. One core is left alone while `core` is locked.
pub fn test(arguments: &[String], no_skip: bool, core: &Mutex<()>) -> Tally {
    Suite { guests: &guest::STOCK, arguments, no_skip }.run_beside(core)
}

/// Runs the guests that CI has no time for, and in full those that it runs in part.
pub fn soak() -> Result<()> {
    let partial = guest::STOCK.into_iter().filter(|guest| guest.covered_by.is_some());
    let guests = Vec::from_iter(guest::SOAK.into_iter().chain(partial.map(Guest::in_full)));
    let tally = Suite { guests: &guests, arguments: &[], no_skip: true }.run();
    ensure!(tally.failed == 0, "{} tests failed in the guests", tally.failed);
    Ok(())
}

fn run_command(args: &RunArgs) -> Result<i32> {
    let guest = &args.guest;
    ensure!(args.with.is_empty() || guest.arch == Arch::X86, "--with needs an x86 guest");
    need_host(guest.arch).and(need_host(guest.user))?;
    let kernel = &Kernel::get(guest)?;
    let mut user_space = programs::user_space(guest.user)?;
    for program in &args.with {
        programs::add_host_program(&mut user_space, program)?;
    }
    user_space.add("usr/local/bin/lab", include_bytes!("lab.sh"));
    let module = kernel.test_module()?;
    let load = if module.is_some() { "insmod /lab/irq_lab.ko && " } else { "" };
    let script = format!("{load}{}", quote(&args.command));
    let (share, timeout) = (env::current_dir()?, Duration::from_secs(args.timeout.into()));
    let (module, share) = (module.as_deref(), Some(share.as_path()));
    Boot { guest, kernel, module, user_space, script, share, timeout }
        .run(|line| println!("{line}"))
}

/// Something that a guest needs can't be had on this machine. It is a skip, not a failure.
#[derive(Debug)]
struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn need_host(arch: Arch) -> Result<()> {
    if env::consts::ARCH != "x86_64" {
        bail!(Unavailable("the lab needs an x86-64 machine".into()));
    }
    need_tools(&arch.guest_tools())
}

/// Takes pairs of a program and its Debian package.
pub fn need_tools(tools: &[(&str, &str)]) -> Result<()> {
    let missing = tools.iter().filter(|(program, _)| which(program).is_none());
    let packages: Vec<_> = missing.map(|(_, package)| *package).collect();
    if !packages.is_empty() {
        bail!(Unavailable(format!("needs the Debian packages {}", packages.join(" "))));
    }
    Ok(())
}
