//! Measures what the probe itself adds, on each kind of core.
//!
//! The real entry and exit programs are attached back to back to `signal_generate`. A thread fires
//! that by sending itself a signal: `__send_signal_locked` runs with interrupts off, as a handler
//! does. Whatever the pair measures between its two readings is its own cost.
//!
//! The system call is also timed from outside, with none, two and four programs attached. That
//! gives the whole cost of the programs, and the cost of passing through a tracepoint, which a real
//! call pays twice.
//!
//! fentry and kprobes are measured likewise, on the function of a system call that does next to nothing.

use std::thread;
use std::time::{Duration, Instant};

use perf_core::internal::Arch;
use perf_core::{CpuSet, Root};
use perf_ebpf::layout::Mechanism;

use super::charge::{Cost, PairCost};
use super::firing::{self, Firing, Pair, Trigger};
use crate::backend::ebpf::host::clock_source::Clock;
use crate::backend::ebpf::host::cores;
use crate::backend::ebpf::host::symbols::Symbol;
use crate::backend::ebpf::load::counters::Counters;
use crate::backend::ebpf::load::function_probe::{self, Attacher};
use crate::backend::ebpf::load::probe::Probe;
use crate::thread::affinity;
use crate::{Error, Warning, WarningKind};

/// About as long as a typical handler's name, since the programs read it in place of one.
const THREAD_NAME: &str = "perf-irq-cal";
const TRACEPOINT: &str = "signal_generate";
/// Long enough for a core to leave its idle state and raise its clock.
const WARM_UP: Duration = Duration::from_millis(2);
/// A core's speed changes with its load and temperature, so a long run measures again this often.
const PERIOD: Duration = Duration::from_secs(60);

/// The time's cost, then each event's by slot; `None` for what is not corrected.
pub(crate) type Costs = Vec<Option<Cost>>;

#[derive(Default)]
pub(crate) struct Calibration {
    kinds: Vec<CoreKind>,
    pub clock: Clock,
    /// Those of the plan's ways of probing functions that work.
    pub mechanisms: Vec<Mechanism>,
    /// Why the others don't.
    pub refusals: Vec<String>,
    due: Option<Instant>,
}

#[derive(Default)]
struct CoreKind {
    cpus: CpuSet,
    /// Where the calibration runs.
    representative: u32,
    costs: Costs,
    /// The costs at the start. `gaps` is what the handler pair measured between its two readings
    /// then; later measurements scale the costs by its change.
    first_costs: Costs,
    gaps: Vec<Option<u64>>,
    dispatches: Vec<Dispatch>,
}

/// What it takes to get to a pair of programs, which a firing with them idle has paid already.
#[derive(Clone, Copy, Default)]
struct Dispatch {
    /// Passing one tracepoint.
    tracepoint: u64,
    two_programs: u64,
}

impl Dispatch {
    fn pair(self, idle: Firing, at_work: Firing) -> Option<PairCost> {
        // A real CPU runs the tracepoints' own instructions beside the handler's, so they add less
        // time than they do to a system call. Subtracting it would leave a short handler nothing.
        let inside = at_work.gap? + if at_work.repeats { self.tracepoint } else { 0 };
        let whole =
            at_work.whole?.saturating_sub(idle.whole?) + self.two_programs + 2 * self.tracepoint;
        Some(PairCost { inside, around: whole.saturating_sub(inside) })
    }

    /// The cost of one program that takes no readings.
    fn single(self, idle: Firing, at_work: Firing) -> Option<PairCost> {
        let work = at_work.whole?.saturating_sub(idle.whole?);
        Some(PairCost { inside: 0, around: work + self.two_programs / 2 + self.tracepoint })
    }
}

impl Cost {
    /// Works the cost out from five firings: with no programs, with two and with four that return
    /// at once, with the handler pair at work, and with the softirq pair at work.
    fn from_firings([none, two, four, handler, softirq]: [Firing; 5]) -> Option<(Self, Dispatch)> {
        let (gap, four_idle) = (handler.gap?, four.whole?);
        let two_programs = four_idle.saturating_sub(two.whole?);
        // Capped, so that noise can't inflate it: subtracting too much is worse than too little.
        let tracepoint = two.whole?.saturating_sub(none.whole? + two_programs).min(gap / 3);
        let dispatch = Dispatch { tracepoint, two_programs };
        let (noise, handler) = (handler.noise, dispatch.pair(four, handler)?);
        let softirq = dispatch.pair(four, softirq).unwrap_or(handler);
        Some((Self { handler, softirq, noise, ..Self::default() }, dispatch))
    }

    /// The cost on a core that now takes `gap` where it took `gap_before`.
    fn scaled(&self, gap: u64, gap_before: u64) -> Self {
        let scale =
            |cost: u64| (cost as f64 * gap as f64 / gap_before.max(1) as f64).round() as u64;
        let pair =
            |pair: PairCost| PairCost { inside: scale(pair.inside), around: scale(pair.around) };
        let parts = self.parts.map(pair);
        Self { handler: pair(self.handler), softirq: pair(self.softirq), parts, noise: self.noise }
    }
}

impl Calibration {
    /// Measures the cost. The programs stay attached afterwards, because detaching or attaching one
    /// patches kernel code, which sends every CPU IPIs.
    pub fn start(
        probe: &mut Probe,
        counters: &mut Counters,
        attacher: &mut Attacher,
    ) -> Result<Self, Error> {
        firing::prepare(probe);
        let mut calibration =
            Self { kinds: kinds(probe), clock: Clock::probe(), ..Self::default() };
        calibration.run(probe, counters, |calibration, probe, counters| {
            calibration.measure(probe, counters)?;
            calibration.measure_parts(probe, counters, attacher)
        })?;
        for kind in &mut calibration.kinds {
            kind.costs.clone_from(&kind.first_costs);
            log::info!("the probe's cost on CPU {}: {:?}", kind.cpus, kind.costs);
        }
        Ok(calibration)
    }

    /// `measure` gets a thread of its own, always with the same name, and counters wherever it runs.
    fn run(
        &mut self,
        probe: &mut Probe,
        counters: &mut Counters,
        measure: impl FnOnce(&mut Self, &mut Probe, &Counters) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        self.due = Some(Instant::now() + PERIOD);
        let borrowed =
            counters.borrow_cpus(probe, self.kinds.iter().map(|kind| kind.representative))?;
        let result = thread::scope(|scope| {
            let thread = thread::Builder::new().name(THREAD_NAME.into());
            let thread =
                thread.spawn_scoped(scope, || measure(self, probe, counters)).map_err(|error| {
                    Error::machine(format!("can't start a thread: {error}; raise `ulimit -u`"))
                        .with_source(error)
                })?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        counters.give_back(probe, borrowed).and(result)
    }

    fn measure(&mut self, probe: &mut Probe, counters: &Counters) -> Result<(), Error> {
        let steps: [(&[&str], Pair); 5] = [
            (&[], Pair::Neither),
            // Programs run in the order that they were attached.
            (&["cal_hard_entry", "cal_hard_exit"], Pair::Neither),
            (&["cal_soft_entry", "cal_soft_exit"], Pair::Neither),
            (&[], Pair::Handler),
            (&[], Pair::Softirq),
        ];
        // Loading takes long enough for a core to change its speed, so it comes before any measuring.
        for program in steps.iter().flat_map(|(programs, _)| *programs) {
            probe.object.load(program, TRACEPOINT)?;
        }
        let mut firings = vec![
            vec![[Firing::default(); 5]; 1 + probe.plan.settings.events as usize];
            self.kinds.len()
        ];
        for (step, (programs, pair)) in steps.into_iter().enumerate() {
            for program in programs {
                if !probe.hook(program, TRACEPOINT)? {
                    return Ok(());
                }
            }
            for (kind, firings) in self.kinds.iter().zip(&mut firings) {
                let warms_up = step == 0 || self.kinds.len() > 1;
                let fired = self.fire_on(
                    probe,
                    counters,
                    kind.representative,
                    (Trigger::Signal, pair),
                    warms_up,
                );
                firings.iter_mut().zip(fired).for_each(|(steps, firing)| steps[step] = firing);
            }
        }
        for (kind, firings) in self.kinds.iter_mut().zip(firings) {
            kind.gaps = firings.iter().map(|[.., handler, _]| handler.gap).collect();
            let costs = firings.into_iter().map(|firings| Cost::from_firings(firings).unzip());
            (kind.first_costs, kind.dispatches) =
                costs.map(|(cost, dispatch)| (cost, dispatch.unwrap_or_default())).unzip();
        }
        Ok(())
    }

    fn measure_parts(
        &mut self,
        probe: &mut Probe,
        counters: &Counters,
        attacher: &mut Attacher,
    ) -> Result<(), Error> {
        let settings = probe.plan.settings;
        if settings.by_callback | settings.by_device | settings.by_owner | settings.tasklet_calls
            != 0
            && probe.hook("cal_part_entry", TRACEPOINT)?
            && probe.hook("cal_part_exit", TRACEPOINT)?
        {
            let idle = self.fire_on_each(probe, counters, (Trigger::Signal, Pair::Neither));
            self.measure_part(probe, counters, Mechanism::Tracepoint, idle);
        }
        let tally = if settings.by_owner == 0 { "cal_tally" } else { "cal_readable" };
        if settings.by_device | settings.by_owner != 0 && probe.hook(tally, TRACEPOINT)? {
            let idle = self.fire_on_each(probe, counters, (Trigger::Signal, Pair::Neither));
            self.measure_part(probe, counters, Mechanism::Tally, idle);
        }
        let function = Symbol { name: priority_max_function().into(), module: None };
        for mechanism in probe.plan.mechanisms.clone() {
            let idle = self.fire_on_each(probe, counters, (Trigger::PriorityMax, Pair::Neither));
            match attacher.attach(&mut probe.object, "cal", &function, mechanism) {
                Ok(_attached) => {
                    self.measure_part(probe, counters, mechanism, idle);
                    self.mechanisms.push(mechanism);
                }
                Err(error) => {
                    log::info!("{mechanism:?} can't be used: {error}");
                    self.refusals.push(function_probe::refusal(mechanism, &error));
                }
            }
        }
        Ok(())
    }

    fn measure_part(
        &mut self,
        probe: &Probe,
        counters: &Counters,
        by: Mechanism,
        idle: Vec<Vec<Firing>>,
    ) {
        let is_tracepoint = matches!(by, Mechanism::Tracepoint | Mechanism::Tally);
        let trigger = if is_tracepoint { Trigger::Signal } else { Trigger::PriorityMax };
        let at_work = self.fire_on_each(probe, counters, (trigger, Pair::Part(by)));
        for (kind, (idle, at_work)) in self.kinds.iter_mut().zip(idle.into_iter().zip(at_work)) {
            let costs = kind.first_costs.iter_mut().zip(&kind.dispatches);
            for ((cost, dispatch), (idle, at_work)) in costs.zip(idle.into_iter().zip(at_work)) {
                // Without its probes, a function has nothing that could be idle.
                let dispatch = if is_tracepoint { *dispatch } else { Dispatch::default() };
                let measure =
                    if by == Mechanism::Tally { Dispatch::single } else { Dispatch::pair };
                if let Some(cost) = cost {
                    cost.parts[by as usize] = measure(dispatch, idle, at_work).unwrap_or_default();
                }
            }
        }
    }

    fn fire_on_each(
        &self,
        probe: &Probe,
        counters: &Counters,
        what: (Trigger, Pair),
    ) -> Vec<Vec<Firing>> {
        let fire = |kind: &CoreKind| self.fire_on(probe, counters, kind.representative, what, true);
        self.kinds.iter().map(fire).collect()
    }

    fn fire_on(
        &self,
        probe: &Probe,
        counters: &Counters,
        cpu: u32,
        what: (Trigger, Pair),
        warms_up: bool,
    ) -> Vec<Firing> {
        if !affinity::pin(cpu) {
            return Vec::new();
        }
        let started = Instant::now();
        while warms_up && started.elapsed() < WARM_UP {}
        firing::fire(probe, counters, &self.clock, cpu, what)
    }

    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    /// Measures again, to follow changes in the cores' speed.
    pub fn renew(&mut self, probe: &mut Probe, counters: &mut Counters) -> Result<(), Error> {
        self.run(probe, counters, Self::measure_again)
    }

    fn measure_again(&mut self, probe: &mut Probe, counters: &Counters) -> Result<(), Error> {
        for place in 0..self.kinds.len() {
            let cpu = self.kinds[place].representative;
            // A CPU that was asked for by number is disturbed only before the run.
            if probe.plan.has_chosen_cpus && probe.plan.cpus.contains(cpu) {
                continue;
            }
            let fired = self.fire_on(probe, counters, cpu, (Trigger::Signal, Pair::Handler), true);
            let kind = &mut self.kinds[place];
            let Some(gap_ns) = fired.first().and_then(|time| time.gap) else { continue };
            for (slot, firing) in fired.into_iter().enumerate() {
                if let (Some(Some(first)), Some(Some(before)), Some(gap)) =
                    (kind.first_costs.get(slot), kind.gaps.get(slot), firing.gap)
                {
                    kind.costs[slot] = Some(first.scaled(gap, *before));
                }
            }
            log::info!("the probe's gap on CPU {} is now {gap_ns} ns: {:?}", kind.cpus, kind.costs);
        }
        Ok(())
    }

    /// What probing costs, for each mechanism among those of the chosen functions.
    pub fn notes(&self, used: &[Mechanism]) -> Vec<Warning> {
        let note = |mechanism: Mechanism| {
            let (name, count) = (
                function_probe::name(mechanism),
                used.iter().filter(|it| **it == mechanism).count(),
            );
            let pair = self
                .least_costs()
                .first()
                .copied()
                .flatten()
                .map(|it| it.parts[mechanism as usize]);
            let cost = pair.map(|it| it.inside + it.around).filter(|cost| *cost != 0);
            let functions = if count == 1 { "function is" } else { "functions are" };
            let (kind, cost) = match cost {
                Some(cost) => (
                    WarningKind::FunctionProbeCost,
                    format!(
                        "at {cost} ns a call, which is taken off the rows; calls elsewhere pay part of that"
                    ),
                ),
                None => (
                    WarningKind::ProbeCostUnknown,
                    "whose cost could not be measured and is still in the rows".into(),
                ),
            };
            (count != 0).then(|| {
                Warning::new(kind, format!("{count} {functions} probed by {name}, {cost}"))
                    .about(name)
            })
        };
        Mechanism::ALL.into_iter().filter_map(note).collect()
    }

    /// A kind of core that could not be measured gets the least costs.
    pub fn costs(&self, cpu: u32) -> &[Option<Cost>] {
        let own = self.kinds.iter().find(|kind| kind.cpus.contains(cpu) && kind.time().is_some());
        own.map_or(self.least_costs(), |kind| &kind.costs)
    }

    /// The costs on the fastest kind of core.
    pub fn least_costs(&self) -> &[Option<Cost>] {
        let measured =
            self.kinds.iter().filter_map(|kind| Some((kind.time()?.handler.inside, &kind.costs)));
        measured.min_by_key(|(inside, _)| *inside).map_or(&[], |(_, costs)| costs)
    }
}

impl CoreKind {
    fn time(&self) -> Option<Cost> {
        *self.costs.first()?
    }
}

/// The kinds of core that are measured. Each is calibrated on a CPU that is not isolated, and if
/// possible on one that is not measured either.
fn kinds(probe: &Probe) -> Vec<CoreKind> {
    let (root, plan) = (Root::host(), &probe.plan);
    let (allowed, here) = (affinity::allowed(), rustix::thread::sched_getcpu() as u32);
    let online = CpuSet::online(&root).unwrap_or_default();
    let kind = |cpus: CpuSet| {
        let usable = cpus.iter().filter(|cpu| !plan.isolated.contains(*cpu));
        let representative = usable
            .min_by_key(|cpu| (!allowed.contains(*cpu), plan.cpus.contains(*cpu), *cpu != here))?;
        Some(CoreKind { cpus, representative, ..CoreKind::default() })
    };
    let is_needed = |kind: &CoreKind| {
        kind.cpus.contains(here) || !kind.cpus.intersection(&plan.cpus).is_empty()
    };
    cores::kinds(&root, &online).into_iter().filter_map(kind).filter(is_needed).collect()
}

/// The kernel's function for [`Trigger::PriorityMax`].
fn priority_max_function() -> &'static str {
    match Arch::of_kernel() {
        Arch::X86_64 if cfg!(target_pointer_width = "64") => "__x64_sys_sched_get_priority_max",
        Arch::X86_64 | Arch::X86 => "__ia32_sys_sched_get_priority_max",
        Arch::Arm64 => "__arm64_sys_sched_get_priority_max",
        Arch::Riscv64 => "__riscv_sys_sched_get_priority_max",
        Arch::Arm | Arch::Other => "sys_sched_get_priority_max",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(inside: u64) -> Cost {
        let pair = PairCost { inside, around: 2 * inside };
        Cost { handler: pair, softirq: pair, ..Cost::default() }
    }

    #[test]
    fn the_cost_of_a_tracepoint_is_told_from_that_of_its_programs() {
        // A system call of 1000, a tracepoint of 30, programs that return at once of 100 each, and
        // a pair that takes 400 more when it works.
        let firing = |whole, gap| Firing { whole: Some(whole), gap, noise: 0, repeats: true };
        let idle = [1000, 1230, 1430].map(|whole| firing(whole, None));
        let (cost, _) = Cost::from_firings([
            idle[0],
            idle[1],
            idle[2],
            firing(1830, Some(250)),
            firing(1430, None),
        ])
        .unwrap();
        assert_eq!(cost.handler, PairCost { inside: 280, around: 400 + 200 + 2 * 30 - 280 });
        assert_eq!(cost.scaled(500, 250).handler.inside, 560);
    }

    #[test]
    fn each_cpu_gets_the_cost_of_its_own_kind() {
        let kind = |cpus: &str, costs| CoreKind {
            cpus: cpus.parse().unwrap(),
            costs,
            ..CoreKind::default()
        };
        let kinds = vec![
            kind("0-1", vec![Some(cost(90))]),
            kind("2", vec![Some(cost(40))]),
            kind("3", vec![None]),
        ];
        let calibration = Calibration { kinds, ..Calibration::default() };
        let inside = |cpu| calibration.costs(cpu)[0].unwrap().handler.inside;
        assert_eq!([0, 1, 2, 3, 4].map(inside), [90, 90, 40, 40, 40]);
    }
}
