//! The only code of perf-irq that changes the machine.
//!
//! A [`Plan`] checks every setting. [`Changes`] then holds the lock, starts a guardian and writes
//! the journal, all before its first write. It overwrites only values that it left itself.

mod command;
mod device;
mod ethtool;
mod guardian;
mod journal;
mod knob;
mod plan;
mod queues;
mod restore;
mod setting;
mod sysctl;
mod task;

use command::Command;
pub(super) use command::{ends_within, last_words};
use device::NetDevice;
use guardian::{Child, Guardian};
use journal::Journal;
pub(super) use journal::Lock;
pub use plan::Plan;
pub(crate) use plan::Planned;
pub use restore::Restoration;
use restore::{Purpose, read_ours, restore, set};

use crate::Error;

/// Puts back what a trial left because both it and its guardian were killed, or because a write
/// failed. A value that somebody else has set since then stays.
pub fn undo() -> Result<Restoration, Error> {
    let lock = Lock::take()?;
    let Some(mut journal) = Journal::load(&lock)? else {
        return Ok(Restoration { restored: true, ..Restoration::default() });
    };
    journal.check_place()?;
    restore(&mut journal, &|_| ())
}

/// The right to change the machine. Dropping it puts everything back.
pub(super) struct Changes {
    journal: Journal,
    /// The links that were up, and that a change may reset.
    links: Vec<NetDevice>,
    is_finished: bool,
    // The guardian must be gone before the next trial can write a journal.
    guardian: Guardian,
    _lock: Lock,
}

impl Changes {
    /// `plan` must have been made under `lock`, or its old values could be another trial's.
    pub fn begin(lock: Lock, plan: &Plan) -> Result<Self, Error> {
        let guardian = Guardian::start(&lock)?;
        let journal = Journal::create(&lock, plan.entries.clone(), plan.commands.clone())?;
        let links = plan.entries.iter().filter_map(|entry| entry.knob.resets());
        let links = links.filter(|device| device.has_carrier()).cloned().collect();
        Ok(Self { journal, links, is_finished: false, guardian, _lock: lock })
    }

    /// Gives the machine a candidate's values, or its own for `None`.
    pub fn switch(
        &mut self,
        to: Option<&Planned>,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<(), Error> {
        self.verify()?;
        if let Some(commands) = &self.journal.header.commands {
            return match (to, self.journal.is_applied()) {
                (Some(_), false) => self.run(Child::Apply, Command::apply(commands)?, goes_on),
                (None, true) => self.run(Child::Revert, Command::revert(commands)?, &mut || true),
                _ => Ok(()),
            };
        }
        // Old values go back last first, and then new ones are set in order.
        let entries = self.journal.header.entries.clone();
        let new =
            |index: usize| to.map(|it| &it.values[index]).filter(|it| **it != entries[index].old);
        let back = entries.iter().enumerate().rev();
        let back = back.filter(|(index, entry)| new(*index).is_none() && !entry.is_untouched());
        let back = back.map(|(index, entry)| (index, entry.home.as_ref().unwrap_or(&entry.old)));
        let forth = (0..entries.len()).filter_map(|index| Some((index, new(index)?)));
        for (index, value) in back.chain(forth) {
            set(&mut self.journal, index, value, Purpose::Try)
                .map_err(|fault| fault.into_error(&entries[index].knob))?;
        }
        Ok(())
    }

    fn run(
        &self,
        kind: Child,
        command: Command,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<(), Error> {
        self.guardian.announce(kind, command.process.pid());
        let outcome = command.run(goes_on);
        self.guardian.announce(Child::None, 0);
        outcome
    }

    /// Fails if somebody else has changed a setting, or if the guardian has died.
    pub fn verify(&self) -> Result<(), Error> {
        if !self.guardian.is_alive() {
            return Err(Error::machine(
                "the process that guards the trial was killed, so the trial stopped",
            ));
        }
        self.journal.header.entries.iter().try_for_each(|entry| {
            read_ours(entry).map(drop).map_err(|fault| fault.into_error(&entry.knob))
        })
    }

    /// The name of a link that a change has taken down.
    pub fn link_down(&self) -> Option<&str> {
        self.links.iter().find(|device| !device.has_carrier()).map(|device| &*device.name)
    }

    /// Has the guardian stop this workload, if we are killed.
    pub fn watch(&self, workload: Option<u32>) {
        self.guardian
            .announce(workload.map_or(Child::None, |_| Child::Workload), workload.unwrap_or(0));
    }

    pub fn finish(&mut self) -> Result<Restoration, Error> {
        let guardian = &self.guardian;
        let outcome = restore(&mut self.journal, &|pid| guardian.announce(Child::Revert, pid));
        self.is_finished = true;
        outcome
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        if !self.is_finished
            && let Err(error) = self.finish()
        {
            log::error!("{error}");
        }
    }
}
