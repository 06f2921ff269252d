//! Finds the offsets of struct members on a kernel that has no BTF.
//!
//! A thread of ours sets something up, such as its name or a timer's time, and looks for that value
//! in the kernel's struct. A member that has no such value is taken from its place between members
//! that have, and checked against what it must hold. What fails its check is left out.
//!
//! Reading a device's registers can hang a board, so a word is followed only where the kernel keeps
//! pointers to its own memory.

mod action;
mod callbacks;
mod members;
mod memory;
mod task;

use std::sync::Mutex;
use std::thread;

pub(crate) use members::Members;
use memory::Memory;

use crate::Error;
use crate::backend::lock;
use crate::thread::{affinity, priority, signal};

/// A task can exit, or a handler go, while it is being read.
const ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Extent {
    /// Tasks and interrupt handlers.
    Contexts,
    /// Also timers, work items, polls and packets. It sends a few datagrams to itself, over loopback.
    Callbacks,
}

/// The kernel does not change, so what one session has found serves the next.
pub(crate) fn members(extent: Extent) -> Result<Members, Error> {
    static FOUND: Mutex<Option<(Extent, Members)>> = Mutex::new(None);
    if let Some((_, members)) = lock(&FOUND).as_ref().filter(|(done, _)| *done >= extent) {
        return Ok(members.clone());
    }
    let thread = thread::Builder::new().name(task::NAME.into()).spawn(move || survey(extent));
    let thread =
        thread.map_err(|error| Error::machine(format!("can't start a thread: {error}")))?;
    let (members, is_whole) =
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    log::info!("found without BTF: {members}");
    if is_whole {
        *lock(&FOUND) = Some((extent, members.clone()));
    }
    Ok(members)
}

/// It changes the calling thread for good. The flag says whether all that a plain run needs was found.
fn survey(extent: Extent) -> Result<(Members, bool), Error> {
    signal::block_all();
    // A real-time task has another `prio`, and no timer slack.
    let _ = priority::set(0);
    let mut memory = Memory::open()?;
    let mut members = Members::new(memory.pointer_size() as u64);
    let home = rustix::thread::sched_getcpu() as u32;
    if extent == Extent::Callbacks {
        task::find_cpu(&memory, &mut members);
    }
    affinity::pin(home);
    let is_whole = (0..ATTEMPTS).any(|_| {
        let tasks = task::find(&memory, &mut members);
        tasks.and_then(|tasks| action::find(&mut memory, &tasks, &mut members)).is_some()
    });
    if extent == Extent::Callbacks {
        callbacks::find(&mut memory, &mut members);
    }
    Ok((members, is_whole))
}
