//! The closer look at what stands out: for whom the work is done, and in which layer.
//!
//! Its probes take a while to load, so it has a thread of its own and never holds up the end of the watch.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::diagnosis::evidence::{Closer, Probed};
use crate::diagnosis::{Finding, FindingKind};
use crate::profile::Layers;
use crate::{Session, Split};

/// For each of the two. Their probes add to the main figures for that long.
const LOOK: Duration = Duration::from_secs(1);
/// Fewer samples can't rank the layers.
const LEAST_SAMPLES: u64 = 50;

pub(super) struct CloserLook {
    stop: mpsc::Sender<()>,
    worker: JoinHandle<Closer>,
}

impl CloserLook {
    /// `None` if no finding would gain from one.
    pub fn start(findings: &[Finding]) -> Option<Self> {
        use FindingKind::*;
        let has =
            |kinds: &[FindingKind]| findings.iter().any(|finding| kinds.contains(&finding.kind));
        let is_load = has(&[CpuSaturated, KsoftirqdSpill, TimeSqueeze, BacklogDrops, ReceiveDrops]);
        if !is_load && !has(&[TimerFlood, TlbShootdowns, IpiFlood]) {
            return None;
        }
        let (stop, stopped) = mpsc::channel();
        let worker = thread::Builder::new()
            .name("perf-irq-closer".into())
            .spawn(move || look(is_load, &stopped));
        Some(Self { stop, worker: worker.ok()? })
    }

    pub fn finish(self) -> Closer {
        drop(self.stop);
        self.worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// What can't be had here is left out, and the findings then name less.
fn look(has_layers: bool, stopped: &mpsc::Receiver<()>) -> Closer {
    let mut closer = Closer::default();
    let goes_on = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    if let Ok(mut session) =
        Session::builder().no_events().split(Split::Cpu).split(Split::Owner).start()
        && goes_on(Duration::ZERO)
    {
        goes_on(LOOK);
        let mut probed = Probed::default();
        session.snapshot().iter().for_each(|snapshot| probed.add(snapshot));
        closer.owners = probed.rows;
    }
    if has_layers && goes_on(Duration::ZERO) {
        let layers = Layers::sample(Session::builder().softirq("NET_RX").napi("all"), LOOK)
            .unwrap_or_default();
        // Once the watch has ended, the load may have too.
        if layers.total.samples >= LEAST_SAMPLES && goes_on(Duration::ZERO) {
            closer.layers = layers
                .rows
                .iter()
                .map(|(layer, weight)| (layer.to_string(), weight.samples))
                .collect();
            closer.samples = layers.total.samples;
        }
    }
    closer
}
