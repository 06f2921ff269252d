//! Takes the recorded waits from the kernel, explains them, and keeps those that are to be listed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::aside::Aside;
use super::builder::LateBuilder;
use super::explain::{self, Evidence, HOLD_NS, Timelines};
use super::ranking::Ranking;
use super::report::{FirstLink, Start, Wakeup};
use super::stack::Functions;
use super::throttle::Doubts;
use crate::analysis::worst::Worst;
use crate::backend::clock::{self, Steps};
use crate::backend::ebpf::{Meter, Wakeups, quota_holder, run_time_ns};
use crate::backend::lock;
use crate::delay::runner::Collector;
use crate::model::activity::{Chain, Limit, Wait};
use crate::namespace::Steal;
use crate::{Context, ContextId, Share, Source};

/// Readings of the steal time are kept for waits of up to some 20 s.
const STEAL_READINGS: usize = 1024;
/// The most that wait to be fetched.
const MAX_WAITING: usize = 100_000;
/// The paths of cgroups are looked up afresh once this many are known.
const MAX_CGROUPS: usize = 4096;

pub(super) struct State {
    pub wakeups: Wakeups,
    functions: Functions,
    aside: Arc<Mutex<Aside>>,
    steal: VecDeque<(u64, Steal)>,
    cgroups: HashMap<u64, Option<String>>,
    doubts: Doubts,
    threshold_ns: u64,
    /// Waits that ended less than [`HOLD_NS`] ago.
    held: Vec<Wait>,
    pub done: Vec<Wakeup>,
    worst: Option<Worst<Wakeup>>,
    lists_no_preemptions: bool,
    pub ranking: Ranking,
    alert_ns: u64,
    pub alert: Option<Wakeup>,
    /// Waits that were dropped because `done` was full.
    pub unfetched: u64,
    is_finished: bool,
}

impl State {
    pub fn new(
        wakeups: Wakeups,
        functions: Functions,
        aside: Arc<Mutex<Aside>>,
        options: &LateBuilder,
    ) -> Self {
        let ns = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        let state = Self {
            wakeups,
            functions,
            aside,
            steal: Steal::read().map(|steal| (clock::now_ns(), steal)).into_iter().collect(),
            cgroups: HashMap::new(),
            doubts: Doubts::default(),
            threshold_ns: ns(options.slower_than),
            alert_ns: options.alert_at.map_or(u64::MAX, ns),
            alert: None,
            held: Vec::new(),
            done: Vec::new(),
            worst: options.worst.map(Worst::new),
            lists_no_preemptions: options.lists_no_preemptions,
            ranking: Ranking::default(),
            unfetched: 0,
            is_finished: false,
        };
        state.publish_thresholds();
        state
    }

    /// Once the list of the worst is full, the kernel need not record each wait that can't get in.
    fn publish_thresholds(&self) {
        let bar =
            |worst: &Worst<_>| if worst.limit() == 0 { Some(u64::MAX) } else { worst.bar_ns() };
        let bar_ns = self.worst.as_ref().and_then(bar).unwrap_or(0);
        self.wakeups
            .set_thresholds(self.threshold_ns.max(bar_ns).min(self.alert_ns), self.threshold_ns);
    }

    /// Call it once the programs are stopped, with the waits that were `open` after that. It gives
    /// what is to be listed, and all the waits that were open at the stop.
    pub fn finish(&mut self, meter: &mut Meter, mut open: Vec<Wait>) -> (Vec<Wakeup>, Vec<Wait>) {
        self.is_finished = true;
        let run_time = |wait: &Wait| run_time_ns(wait.task.tid?);
        let mut before = Vec::from_iter(open.iter().map(run_time)).into_iter();
        std::thread::sleep(Duration::from_nanos(HOLD_NS));
        // One that runs now either gets a record, or has had its CPU since a switch that no probe saw.
        open.retain(|wait| {
            let times = before.next().flatten().zip(run_time(wait));
            times.is_none_or(|(before, now)| now < before + HOLD_NS / 10)
        });
        let mut waits = std::mem::take(&mut self.held);
        waits.extend(self.wakeups.drain());
        // One that has ended since has a record, which knows more.
        let ended: Vec<_> = waits.extract_if(.., |wait| wait.unfinished).collect();
        let keys: HashSet<_> = ended.iter().map(|wait| wait.task.key).collect();
        open.retain(|wait| !keys.contains(&wait.task.key));
        open.extend(ended);
        let least_ns = self.threshold_ns.min(self.alert_ns);
        waits.extend(open.iter().filter(|wait| wait.late_ns() >= least_ns).cloned());
        self.look_again(meter);
        self.explain(meter, waits);
        let done = std::mem::take(&mut self.done);
        (self.worst.take().map_or(done, Worst::slowest_first), open)
    }

    fn look_again(&mut self, meter: &mut Meter) {
        meter.maintain();
        if !self.steal.is_empty() {
            self.steal.extend(Steal::read().map(|steal| (clock::now_ns(), steal)));
            self.steal.drain(..self.steal.len().saturating_sub(STEAL_READINGS));
        }
    }

    fn explain(&mut self, meter: &mut Meter, mut waits: Vec<Wait>) {
        if !meter.sees_throttling() {
            waits.iter_mut().for_each(|wait| self.doubts.mark(wait));
        }
        waits.sort_by_key(|wait| wait.due_ns);
        let Some((first, last_ns)) = waits.first().zip(waits.iter().map(|it| it.ran_ns).max())
        else {
            return;
        };
        if self.cgroups.len() > MAX_CGROUPS {
            self.cgroups.clear();
        }
        for throttle in waits.iter().filter_map(|wait| wait.throttle) {
            if let Limit::Quota { cgroup } = throttle.limit {
                self.cgroups.entry(cgroup).or_insert_with(|| quota_holder(cgroup));
            }
        }
        // Other CPUs' timer interrupts and the call that woke the task can end a little later.
        let (span, cpus) = (first.due_ns..last_ns + HOLD_NS / 2, meter.cpus());
        let mut read = |cpu| meter.activity(cpu, &span);
        let evidence = Evidence {
            timelines: &Timelines::new(cpus, &mut read),
            functions: &self.functions,
            steal: &self.steal,
            cgroups: &self.cgroups,
        };
        let parts: Vec<_> = waits.iter().map(|wait| evidence.explain(wait)).collect();
        let steps = Steps::update();
        for (wait, parts) in waits.into_iter().zip(parts) {
            let (late_ns, wakeup) = (wait.late_ns(), || wakeup(meter, &steps, &wait, &parts));
            if late_ns >= self.alert.as_ref().map_or(self.alert_ns, |it| it.late_ns) {
                self.alert = Some(wakeup());
            }
            if late_ns < self.threshold_ns {
                continue;
            }
            self.ranking.add(&parts);
            if self.lists_no_preemptions && wait.was_preempted {
                continue;
            }
            match &mut self.worst {
                Some(worst) if worst.has_room_for(late_ns) => worst.offer(late_ns, wakeup()),
                Some(_) => {}
                None if self.done.len() < perf_core::internal::within_memory(MAX_WAITING, 1024) => {
                    self.done.push(wakeup())
                }
                None => self.unfetched += 1,
            }
        }
        self.publish_thresholds();
    }
}

impl Collector for State {
    fn collect(&mut self, meter: &mut Meter) {
        if self.is_finished {
            return;
        }
        let now_ns = clock::now_ns();
        lock(&self.aside).step(self.wakeups.sums(), now_ns);
        self.held.extend(self.wakeups.drain());
        self.look_again(meter);
        let waits = self.held.extract_if(.., |it| it.ran_ns + HOLD_NS <= now_ns).collect();
        self.explain(meter, waits);
    }
}

fn wakeup(meter: &Meter, steps: &Steps, wait: &Wait, parts: &[Share]) -> Wakeup {
    let incomplete = Source::unexplained(Source::INCOMPLETE);
    Wakeup {
        schema: crate::model::SCHEMA,
        at: steps.wall_time(wait.due_ns),
        due_ns: wait.due_ns,
        from: match wait {
            Wait { timer: Some(_), .. } => Start::Timer,
            Wait { chain: Some(_), .. } => Start::Interrupt,
            Wait { was_preempted: true, .. } => Start::Preemption,
            _ => Start::Wakeup,
        },
        interrupt: wait.chain.as_ref().and_then(|chain| first_link(meter, chain)),
        timer: wait.timer.is_some(),
        cpu: wait.cpu,
        late_ns: wait.late_ns(),
        unfinished: wait.unfinished,
        incomplete: parts.iter().any(|part| part.source == incomplete),
        explanation: explain::sentence(wait, parts),
        task: wait.task.clone(),
        parts: parts.into(),
    }
}

fn first_link(meter: &Meter, Chain { row, device, .. }: &Chain) -> Option<FirstLink> {
    let id = match row {
        Some(row) => meter.context_of(*row)?.clone(),
        None => ContextId::new(Context::Napi, device.clone().unwrap_or_default()),
    };
    let (name, device) = (id.name().map(Into::into), device.clone());
    Some(FirstLink { context: id.context, irq: id.irq, action: id.action, name, device })
}
