//! The limit on open descriptors. Each event needs one on each CPU.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Error;

/// Room for what the process opens besides counters.
const HEADROOM: u64 = 64;

static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();

/// The limit as it was before we first raised it, which is what a workload must get.
pub(crate) fn original_descriptor_limit() -> Option<Rlimit> {
    ORIGINAL.get().copied()
}

/// Makes sure that `count` more descriptors can be opened. Opening a counter raises the limit by
/// itself; this is for refusing early, and for descriptors of other kinds.
pub fn reserve_descriptors(count: usize) -> Result<(), Error> {
    let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let needed = (open as u64).saturating_add(count as u64);
    let limit = raise_to(needed.saturating_add(HEADROOM));
    if limit >= needed {
        return Ok(());
    }
    Err(Error::machine(format_args!(
        "this needs {needed} open files and the limit is {limit}; raise it with \
             `ulimit -n {}`, or choose fewer events or CPUs",
        needed.saturating_add(HEADROOM)
    )))
}

/// Doubles the limit, or goes as far as it may. Returns whether it rose.
pub(crate) fn raise_descriptor_limit() -> bool {
    let before = soft_limit();
    raise_to(before.saturating_mul(2).max(HEADROOM)) > before
}

fn soft_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Returns the limit that holds afterwards.
fn raise_to(wanted: u64) -> u64 {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|soft| soft < wanted) {
        ORIGINAL.get_or_init(|| limit);
        let maximum = limit.maximum.map(|hard| hard.max(wanted));
        // Passing the hard limit takes CAP_SYS_RESOURCE; without it, stop there.
        if setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_err() {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        }
    }
    soft_limit()
}
