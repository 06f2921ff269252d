//! Joins the kernel threads named `irq/N-NAME` and `irq/N-s-NAME` to their actions.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use super::InterruptRow;
use super::interrupts::read;

/// The kernel thread of a threaded handler.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IrqThread {
    /// Its process id.
    pub pid: u32,
    /// Its name.
    pub comm: String,
    /// Its line.
    pub irq: u32,
    /// The index of its action. There are several when actions share a name and the thread could
    /// be that of any of them.
    pub actions: Vec<u32>,
}

/// The process ids of the kernel's threads, by name; `None` where none can be seen.
pub(super) fn kernel_threads(root: &Path) -> Option<BTreeMap<String, Vec<u32>>> {
    let mut by_name = BTreeMap::<String, Vec<u32>>::new();
    for entry in fs::read_dir(root.join("proc")).ok()?.flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        let Some(comm) = kernel_thread_name(&entry.path()) else { continue };
        by_name.entry(comm).or_default().push(pid);
    }
    (!by_name.is_empty()).then_some(by_name)
}

/// Whether `root`/proc has the daemon that moves lines.
pub(crate) fn is_irqbalance_running(root: &Path) -> bool {
    let mut processes = fs::read_dir(root.join("proc")).into_iter().flatten().flatten();
    processes.any(|it| read(&it.path().join("comm")).is_some_and(|comm| comm == "irqbalance"))
}

pub(super) fn find(root: &Path, rows: &[InterruptRow]) -> Option<Vec<IrqThread>> {
    let by_name = kernel_threads(root)?;
    let lines: HashMap<u32, &[String]> =
        rows.iter().filter_map(|row| Some((row.irq?, row.actions.as_slice()))).collect();
    let mut threads = Vec::new();
    for (comm, mut pids) in by_name {
        let Some((irq, candidates)) = actions_of(&comm, &lines) else { continue };
        // Threads are made in the order in which their actions register.
        pids.sort_unstable();
        let one_each = pids.len() == candidates.len();
        threads.extend(pids.into_iter().enumerate().map(|(nth, pid)| {
            let actions = if one_each { vec![candidates[nth]] } else { candidates.clone() };
            IrqThread { pid, comm: comm.clone(), irq, actions }
        }));
    }
    threads.sort_by_key(|thread| (thread.irq, thread.pid));
    Some(threads)
}

/// Any process can call itself `irq/8-rtc0`, so the kernel's flag decides.
fn kernel_thread_name(process: &Path) -> Option<String> {
    const PF_KTHREAD: u64 = 0x0020_0000;
    let stat = read(&process.join("stat"))?;
    let (comm, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let flags: u64 = fields.split_whitespace().nth(6)?.parse().ok()?;
    (flags & PF_KTHREAD != 0).then(|| comm.into())
}

fn actions_of(comm: &str, lines: &HashMap<u32, &[String]>) -> Option<(u32, Vec<u32>)> {
    let (irq, name) = comm.strip_prefix("irq/")?.split_once('-')?;
    let irq = irq.parse().ok()?;
    let actions = *lines.get(&irq)?;
    // Older kernels cut the name at 15 bytes, newer ones at 63.
    let may_be_cut = comm.len() == 15 || comm.len() >= 63;
    let named = |name: &str| -> Vec<u32> {
        let fits = |action: &String| action == name || (may_be_cut && action.starts_with(name));
        (0..).zip(actions).filter(|(_, action)| fits(action)).map(|(index, _)| index).collect()
    };
    let mut candidates = named(name);
    if candidates.is_empty() {
        candidates = named(name.strip_prefix("s-")?);
    }
    (!candidates.is_empty()).then_some((irq, candidates))
}
