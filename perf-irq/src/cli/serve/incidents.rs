//! `--incidents`: keeps what ran around slow calls, unattended.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use perf_irq::{Builder, Incident, IncidentDir};

use crate::exit;
use crate::options::{Action, BreachArgs, duration};

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Incidents")]
#[command(mut_arg("on_breach", |arg| arg.requires("incidents").help_heading("Incidents")))]
pub struct IncidentArgs {
    /// Write a file into this directory for each slow call, with all that ran around it
    #[arg(long, value_name = "DIR")]
    incidents: Option<PathBuf>,

    /// How long a call must take for that
    #[arg(long, value_name = "TIME", default_value = "1ms", value_parser = duration::with_unit)]
    #[arg(requires = "incidents")]
    slower_than: Duration,

    /// How much to keep before and after it
    #[arg(long, value_name = "TIME", default_value = "5ms", value_parser = duration::with_unit)]
    #[arg(requires = "incidents")]
    around: Duration,

    /// Keep one incident in this time: the slowest
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = spacing)]
    #[arg(requires = "incidents")]
    incident_spacing: Duration,

    /// The most files to keep; the oldest go first
    #[arg(long, value_name = "N", default_value_t = 100, requires = "incidents")]
    max_incidents: usize,

    /// The most that they may take together, in MiB
    #[arg(long, value_name = "N", default_value_t = 64, requires = "incidents")]
    max_incident_mib: u32,

    #[command(flatten)]
    breach: BreachArgs,
}

fn spacing(text: &str) -> Result<Duration, String> {
    duration::at_least(duration::with_unit(text)?, Duration::from_millis(100), "the least is 100ms")
}

impl IncidentArgs {
    pub fn apply(&self, builder: Builder) -> Builder {
        match self.incidents {
            Some(_) => builder
                .trace(self.slower_than)
                .around(self.around)
                .incident_spacing(self.incident_spacing),
            None => builder,
        }
    }

    pub fn open(&self) -> anyhow::Result<Option<Keeper>> {
        let open = |path| {
            IncidentDir::open(path, self.max_incidents, u64::from(self.max_incident_mib) << 20)
        };
        let dir = self.incidents.as_ref().map(open).transpose()?;
        Ok(dir.map(|dir| Keeper {
            dir,
            action: self.breach.action().into(),
            written: 0.into(),
            replaced: 0.into(),
            failed: 0.into(),
        }))
    }
}

pub struct Keeper {
    pub dir: IncidentDir,
    action: Mutex<Action>,
    written: AtomicU64,
    /// Those that took the place of a less slow one.
    replaced: AtomicU64,
    failed: AtomicU64,
}

impl Keeper {
    /// Only the first failure is logged.
    pub fn keep(&self, incident: Incident) {
        let outcome = if incident.replaces.is_some() { &self.replaced } else { &self.written };
        let stored = self.dir.store(incident.clone());
        self.action().run(&incident, stored.as_deref().ok());
        match stored {
            Ok(_) => drop(outcome.fetch_add(1, Ordering::Relaxed)),
            Err(error) if self.failed.fetch_add(1, Ordering::Relaxed) == 0 => exit::warn(error),
            Err(_) => {}
        }
    }

    pub fn action(&self) -> MutexGuard<'_, Action> {
        self.action.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn outcomes(&self) -> [(&'static str, u64); 3] {
        [("written", &self.written), ("replaced", &self.replaced), ("failed", &self.failed)]
            .map(|(name, count)| (name, count.load(Ordering::Relaxed)))
    }
}
