//! Giving up rights. In Linux they belong to each thread.

use rustix::thread::{self, CapabilitySet, CapabilitySets, Gid, Uid};

use crate::Error;

pub(crate) const NOBODY: u32 = 65534;

/// Leaves the calling thread no capability beyond `needed`, and makes root `nobody`.
pub(crate) fn keep_only(needed: CapabilitySet) -> Result<(), Error> {
    change(needed).map_err(|error| {
        Error::machine(format!("can't drop privileges: {error}"))
            .with_source(std::io::Error::from(error))
    })
}

fn change(needed: CapabilitySet) -> rustix::io::Result<()> {
    let held = thread::capabilities(None)?;
    thread::set_no_new_privs(true)?;
    if rustix::process::geteuid().is_root()
        && held.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID)
    {
        let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        thread::set_keep_capabilities(true)?;
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
    }
    let kept = held.permitted & needed;
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )
}
