//! All that a trial would change, checked before anything is.

use std::collections::HashSet;
use std::io;

use serde::Serialize;

use super::journal::{Commands, Entry};
use super::knob::{Knob, NetKnob};
use super::setting::Setting;
use super::{queues, task};
use crate::namespace::is_irqbalance_running;
use crate::{CpuSet, Error, ErrorKind};

const MAX_CANDIDATES: usize = 16;

/// What a trial changes. It prints as `perf-irq try --dry-run` does.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(super) entries: Vec<Entry>,
    pub(super) commands: Option<Commands>,
    pub(crate) candidates: Vec<Planned>,
    cautions: Vec<String>,
}

/// One set of values to try.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Planned {
    pub name: String,
    /// One for each of the plan's entries.
    #[serde(skip)]
    pub values: Vec<String>,
    /// Those that differ from today's.
    pub writes: Vec<Write>,
    #[serde(skip)]
    pub for_boots: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Write {
    pub setting: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub command: String,
}

impl Plan {
    /// What the user should know before it starts, such as that a link may go down.
    pub fn cautions(&self) -> &[String] {
        &self.cautions
    }

    pub(crate) fn of_commands(apply: &str, revert: &str) -> Result<Self, Error> {
        if [apply, revert].iter().any(|it| it.trim().is_empty() || it.contains('\0')) {
            return Err(Error::usage(
                "give a command that applies the change, and one that reverts it",
            ));
        }
        let directory = std::env::current_dir().map_err(|error| {
            Error::machine(format!("cannot find the working directory: {error}"))
        })?;
        let commands =
            Commands { apply: apply.into(), revert: revert.into(), directory: directory.into() };
        let writes =
            vec![Write { setting: "apply".into(), from: None, to: None, command: apply.into() }];
        let candidates = vec![Planned { name: apply.into(), writes, ..Planned::default() }];
        Ok(Self { commands: Some(commands), candidates, ..Self::default() })
    }

    /// Every value of each setting is tried with every value of the others.
    pub(crate) fn of_settings(texts: &[String]) -> Result<Self, Error> {
        let settings: Vec<_> =
            texts.iter().map(|it| Setting::parse(it)).collect::<Result<_, _>>()?;
        let count = settings.iter().fold(1usize, |all, it| all.saturating_mul(it.values.len()));
        if count > MAX_CANDIDATES {
            return Err(Error::usage(format!(
                "that makes {count} sets of values, and a trial ranks at most {MAX_CANDIDATES}; give fewer"
            )));
        }
        let mut plan = Self { candidates: vec![Planned::default()], ..Self::default() };
        let mut seen = HashSet::new();
        for setting in &settings {
            let first = plan.entries.len();
            for knob in &setting.knobs {
                if !seen.insert(knob) {
                    return Err(Error::usage(format!(
                        "{knob} is set twice; to rank several values, write them as A/B"
                    )));
                }
                plan.entries.push(check(knob)?);
            }
            let entries = &plan.entries[first..];
            let extended = plan.candidates.iter().flat_map(|candidate| {
                setting.values.iter().map(|(typed, value)| {
                    candidate.with(&format!("{}={typed}", setting.name), entries, value)
                })
            });
            plan.candidates = extended.collect();
        }
        plan.cautions = plan.find_cautions();
        Ok(plan)
    }

    pub(crate) fn revert_command(&self) -> Option<&str> {
        Some(&self.commands.as_ref()?.revert)
    }

    /// The network devices and disks whose settings it changes.
    pub(crate) fn devices(&self) -> Vec<&str> {
        let names = self.entries.iter().filter_map(|entry| match &entry.knob {
            Knob::Net(device, _) => Some(&*device.name),
            Knob::Disk { name, .. } => Some(name),
            _ => None,
        });
        names.collect()
    }

    pub(crate) fn changes_network(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.knob, Knob::Net(..)))
    }

    pub(crate) fn changes_disk(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.knob, Knob::Disk { .. }))
    }

    fn find_cautions(&self) -> Vec<String> {
        let mut cautions = Vec::new();
        for candidate in self.candidates.iter().filter(|it| it.writes.is_empty()) {
            cautions.push(format!("{} is what the machine has now", candidate.name));
        }
        let mut moves_lines = false;
        for (index, Entry { knob, old, home, .. }) in self.entries.iter().enumerate() {
            let mut values =
                self.candidates.iter().map(|it| &it.values[index]).filter(|it| *it != old);
            if values.clone().next().is_none() {
                continue;
            }
            moves_lines |= matches!(knob, Knob::Line(_));
            if let Some(device) = knob.resets() {
                cautions.push(format!(
                    "many drivers reset the link to change {knob}, so {} may lose packets, and your connection over it, in every round",
                    device.name
                ));
            }
            let cpu = home.as_ref().unwrap_or(old).parse::<u32>().ok();
            let has_it = |list: &&String| {
                list.parse::<CpuSet>()
                    .is_ok_and(|it| it.len() > 1 && cpu.is_some_and(|cpu| it.contains(cpu)))
            };
            if let (Knob::Line(irq), Some(cpu), Some(list)) = (knob, cpu, values.find(has_it)) {
                cautions.push(format!(
                    "line {irq} may stay on CPU {cpu} under {list}: most machines deliver a line to one CPU of its list"
                ));
            }
        }
        if moves_lines && is_irqbalance_running("/".as_ref()) {
            cautions.push(
                "irqbalance is running, and the trial stops if it moves one of these lines".into(),
            );
        }
        cautions
    }
}

impl Planned {
    fn with(&self, name: &str, entries: &[Entry], value: &str) -> Self {
        let mut more = self.clone();
        more.name = format!("{} {name}", self.name).trim_start().into();
        for Entry { knob, old, .. } in entries {
            // A thread keeps the real-time policy that it has.
            let value =
                if old.starts_with("rr ") { value.replace("fifo", "rr") } else { value.into() };
            if value != *old {
                more.for_boots.extend(knob.command_for_boots(&value));
                more.writes.push(Write {
                    setting: knob.to_string(),
                    from: Some(old.clone()),
                    to: Some(value.clone()),
                    command: knob.command(&value),
                });
            }
            more.values.push(value);
        }
        more
    }
}

/// Reads a knob's value, and makes sure that it could be changed and put back.
fn check(knob: &Knob) -> Result<Entry, Error> {
    let lacking = || {
        Error::machine(match knob {
            Knob::Net(device, NetKnob::Xps(_)) => {
                format!("{} has no XPS, which takes several transmit queues", device.name)
            }
            Knob::Net(device, NetKnob::RxUsecs) => {
                format!(
                    "the driver of {} has no rx-usecs; gro_flush_timeout coalesces in software",
                    device.name
                )
            }
            _ => format!("this kernel, or this namespace, has no {knob}"),
        })
    };
    let old = match knob.read() {
        Ok(value) => value.ok_or_else(lacking)?,
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP)) => {
            return Err(lacking());
        }
        Err(error) => {
            return Err(Error::machine(format!("cannot read {knob}: {error}")).with_source(error));
        }
    };
    if matches!(knob, Knob::Thread(_)) && task::parse(&old).is_none() {
        return Err(Error::machine(format!(
            "{knob} is a deadline or the like, which could not be put back"
        )));
    }
    if let Knob::Net(device, setting) = knob {
        let odd = queues::odd_one(device, *setting, &old).map_err(|error| {
            Error::machine(format!("cannot read {knob} for single queues: {error}"))
                .with_source(error)
        })?;
        if let Some(odd) = odd {
            return Err(Error::machine(format!(
                "{knob} is written for all queues, whose own values could not be put back: {odd}; \
                 give them one value first, or try a change of your own with a command that reverts it"
            )));
        }
    }
    // Anybody may see a plan. Only root can run one.
    if rustix::process::geteuid().is_root() {
        knob.check_writable().map_err(|error| unwritable(knob, error))?;
    }
    let allowed: CpuSet = old.parse().unwrap_or_default();
    let home =
        knob.effective_cpus().filter(|it| *it != allowed && it.difference(&allowed).is_empty());
    Ok(Entry::new(knob.clone(), old, home.map(|cpus| cpus.to_string())))
}

fn unwritable(knob: &Knob, error: io::Error) -> Error {
    match (knob, error.raw_os_error()) {
        (Knob::Line(irq), Some(libc::EIO | libc::EPERM | libc::EACCES)) => Error::machine(format!(
            "line {irq} can't be moved: the kernel manages its CPUs, or its controller has no choice; \
             leave it out, or keep managed lines off a CPU with isolcpus=managed_irq"
        )),
        _ => Error::new(
            ErrorKind::Permission,
            format!("cannot write {knob}: {error}; run the trial outside any container or namespace"),
        ),
    }
    .with_source(error)
}
