//! Reads the moving window: the calls and task switches of a given time, and late wake-ups.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use perf_ebpf::Word;
use perf_ebpf::Words;
use perf_ebpf::layout::{
    Cpu, FOREIGN_IDS, LateWakeup, Loss, MOVES, Moment, SWITCH_RING, TimerInterrupt, Window, mode,
};
use perf_ebpf::ring::{Record, Ring};

use crate::backend::clock;
use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::cost::charge::{CallProbes, Charge, Probes};
use crate::backend::ebpf::cost::correction::Correction;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::sizes::{LATE_WAKEUPS, TIMER_INTERRUPTS};
use crate::backend::ebpf::load::table::Table;
use crate::backend::ebpf::rows::identity::{Known, Namer};
use crate::backend::ebpf::rows::names;
use crate::model::activity::{self, Activity, Alarm, Call, Wait};
use crate::{Context, Error, Histogram, Switch, Task};

/// The losses that leave a call out of the window. A missed part's time is still in its call.
const LOSSES: [Loss; 3] = [Loss::Unpaired, Loss::TableFull, Loss::Interrupted];
/// Older doubts are merged.
const DOUBTS_KEPT: usize = 256;
const MAX_RT_PRIORITY: i32 = 99;

pub(crate) struct Windows {
    windows: Table<Window>,
    moments: Table<Moment>,
    timer_interrupts: Table<TimerInterrupt>,
    late_wakeups: Table<LateWakeup>,
    /// By CPU: its losses at the last look, and the times in which they grew.
    losses: BTreeMap<u32, (u64, VecDeque<Range<u64>>)>,
    looked_ns: u64,
    /// Late wake-ups that were overwritten before they were read.
    overwritten: u64,
}

/// What it takes to name and correct a window's records.
pub(crate) struct Decoder<'a> {
    pub probe: &'a Probe,
    pub namer: &'a mut Namer,
    pub correction: &'a Correction,
    pub calibration: &'a Calibration,
}

impl Windows {
    /// Gives each CPU its rings. Call it before any program is attached.
    pub fn new(probe: &Probe) -> Result<Self, Error> {
        let windows: Table<Window> = probe.object.table("WINDOWS")?;
        for number in 0..=probe.plan.cpu_numbers {
            probe.cpu(number).into_iter().for_each(|cpu| cpu.window.set(number.into()));
        }
        let lay_out = |ring: &Ring, first: u32, length: u32| {
            ring.first.set(if length == 0 { 0 } else { first.into() });
            ring.mask.set(length.saturating_sub(1).into());
        };
        let mut first = 1;
        for (place, (number, _)) in (0..).zip(probe.cpus()) {
            let Some(window) = windows.get(number.into()) else { continue };
            for (ring, length) in window.moments.iter().zip(probe.sizes.moment_lengths) {
                lay_out(ring, first, length);
                first += length;
            }
            lay_out(&window.timer_interrupts, place * TIMER_INTERRUPTS, TIMER_INTERRUPTS);
            lay_out(&window.late_wakeups, place * LATE_WAKEUPS, LATE_WAKEUPS);
            window.late_threshold.set(u64::MAX);
        }
        Ok(Self {
            windows,
            moments: probe.object.table("MOMENTS")?,
            timer_interrupts: probe.object.table("TIMER_IRQS")?,
            late_wakeups: probe.object.table("LATE_WAKEUPS")?,
            losses: BTreeMap::new(),
            looked_ns: 0,
            overwritten: 0,
        })
    }

    fn each<'a>(&'a self, probe: &'a Probe) -> impl Iterator<Item = (u32, &'a Window)> {
        probe.cpus().filter_map(|(number, _)| Some((number, self.windows.get(number.into())?)))
    }

    /// A loss has no time, so it casts doubt on all the time since the last look. The first look
    /// casts it on all that came before.
    pub fn look_for_losses(&mut self, probe: &Probe) {
        let (before_ns, skipped) = (clock::now_ns(), probe.skipped());
        for (number, cpu) in probe.cpus() {
            let counters =
                cpu.lost.iter().flat_map(|layer| LOSSES.map(|it| layer[it as usize].get()));
            let count = counters.sum::<u64>() + skipped.calls;
            let (known, doubts) = self.losses.entry(number).or_insert((u64::MAX, VecDeque::new()));
            if std::mem::replace(known, count) != count {
                doubts.push_back(self.looked_ns..clock::now_ns());
            }
            if doubts.len() > DOUBTS_KEPT {
                doubts[1].start = 0;
                doubts.pop_front();
            }
        }
        self.looked_ns = before_ns;
    }

    /// What a CPU did in a time that ended before the last [`look_for_losses`](Self::look_for_losses).
    pub fn activity(&self, decoder: &mut Decoder, number: u32, span: &Range<u64>) -> Activity {
        let mut activity = Activity::default();
        let cpu = decoder.probe.cpu(number).zip(self.windows.get(number.into()));
        let Some(((cpu, window), (_, doubts))) = cpu.zip(self.losses.get(&number)) else {
            activity.doubts.push(0..u64::MAX);
            return activity;
        };
        activity.doubts.extend(doubts.iter().filter(|it| it.end > span.start).cloned());
        activity.doubts.extend(open_since(cpu).map(|start_ns| start_ns..u64::MAX));
        let mut moments = Vec::new();
        for ring in &window.moments[..SWITCH_RING] {
            let mut oldest_ns = u64::MAX;
            let is_whole = walk_back(ring, &self.moments, |moment| {
                let (start, end) = (moment.start.get(), moment.end.get());
                oldest_ns = end;
                if decoder.namer.get(moment.what.get()).is_none() && end >= span.start {
                    decoder.namer.update(decoder.probe);
                }
                let goes_on = end >= span.start || decoder.may_be_recorded_late(&moment);
                if start < span.end && end >= span.start {
                    moments.push(moment);
                }
                goes_on
            });
            activity.doubts.extend((!is_whole).then_some(0..oldest_ns));
        }
        decoder.add_calls(number, &moments, &mut activity);
        self.read_switches(decoder.probe, number, window, span, &mut activity);
        walk_back(&window.timer_interrupts, &self.timer_interrupts, |record| {
            activity.timer_interrupts.push(timer_interrupt(&record));
            record.at.get() >= span.start
        });
        activity.timer_interrupts.reverse();
        activity
    }

    fn read_switches(
        &self,
        probe: &Probe,
        cpu: u32,
        window: &Window,
        span: &Range<u64>,
        activity: &mut Activity,
    ) {
        // In a pid namespace, a task's ids are known only from the switch at which it leaves.
        let (mut own_ids, mut oldest_ns) = (FOREIGN_IDS, u64::MAX);
        let is_whole = walk_back(&window.moments[SWITCH_RING], &self.moments, |moment| {
            let (key, start_ns) = (moment.what.get(), moment.end.get());
            if start_ns <= span.end {
                let is_ours = probe.plan.settings.pid_namespace_inode == 0 || key == 0;
                let next = task(key, if is_ours { key } else { own_ids }, &moment.details);
                if let Some(later) = activity.switches.last_mut() {
                    later.prev = Some(next.clone());
                }
                activity.switches.push(Switch { start_ns, cpu, next, ..Switch::default() });
            }
            (own_ids, oldest_ns) = (moment.start.get(), start_ns);
            start_ns >= span.start
        });
        activity.doubts.extend((!is_whole).then_some(0..oldest_ns));
        activity.switches.reverse();
    }

    pub fn set_late_threshold(&self, probe: &Probe, threshold_ns: u64) {
        self.each(probe).for_each(|(_, window)| window.late_threshold.set(threshold_ns));
    }

    /// The late wake-ups since the last time.
    pub fn take_waits(&mut self, probe: &Probe) -> Vec<Wait> {
        let (mut waits, mut overwritten) = (Vec::new(), 0);
        for (cpu, Window { late_wakeups: ring, .. }) in self.each(probe) {
            let (tail, head) = (ring.tail.get(), ring.head.get());
            let (positions, before) =
                (tail.max(head.saturating_sub(LATE_WAKEUPS.into()))..head, waits.len());
            waits.extend(
                positions.filter_map(|at| Some(wait(cpu, &get(ring, &self.late_wakeups, at)?))),
            );
            overwritten += head - tail - (waits.len() - before) as u64;
            ring.tail.set(head);
        }
        self.overwritten += overwritten;
        waits
    }

    /// How late all wake-ups were, and how many are missing from the list of late ones.
    pub fn lateness(&self, probe: &Probe) -> (Histogram, u64) {
        let (mut all, mut lost) = (Histogram::default(), self.overwritten);
        for (_, Window { lateness, collisions, .. }) in self.each(probe) {
            let counts = lateness.buckets.iter().map(Word::get);
            all = all.plus(&Histogram::from_counts(counts, lateness.sum.get(), lateness.max.get()));
            lost += collisions.get();
        }
        (all, lost)
    }

    /// Forgets the wake-ups of the time in which the programs were attached and calibrated.
    pub fn forget_lateness(&self, probe: &Probe) {
        for (_, Window { lateness, .. }) in self.each(probe) {
            lateness.buckets.iter().chain([&lateness.sum, &lateness.max]).for_each(|it| it.set(0));
        }
    }
}

/// A record can take a moment to arrive from another CPU.
fn get<R: Record + Words>(ring: &Ring, table: &Table<R>, position: u64) -> Option<R> {
    (0..16).find_map(|_| ring.get(|index| table.get(index), position))
}

/// Hands over the records, newest first, while `take` asks for more. False if it came to one that
/// had been overwritten.
fn walk_back<R: Record + Words>(
    ring: &Ring,
    table: &Table<R>,
    mut take: impl FnMut(R) -> bool,
) -> bool {
    for position in (0..ring.head.get()).rev() {
        let Some(record) = get(ring, table, position) else { return false };
        if !take(record) {
            break;
        }
    }
    true
}

/// When the handler or softirq began that is running now, and so has no record yet.
fn open_since(cpu: &Cpu) -> Option<u64> {
    let (hard, soft) = (&cpu.hard[0], &cpu.task.soft);
    let frames =
        [(&cpu.hard_depth, &hard.mode, &hard.beginning), (&soft.open, &soft.mode, &soft.beginning)];
    // A frame opens before its start is written, so a start counts only if it stays.
    let starts = || {
        frames.map(|(open, frame_mode, beginning)| {
            (open.is_set() && frame_mode.get() == mode::COUNTED).then(|| beginning.at.get())
        })
    };
    let first = starts();
    first.iter().flatten().next()?;
    std::thread::sleep(std::time::Duration::from_micros(50));
    first.into_iter().zip(starts()).filter_map(|(a, b)| a.filter(|_| a == b)).min()
}

impl Decoder<'_> {
    fn add_calls(&self, cpu: u32, moments: &[Moment], activity: &mut Activity) {
        let named = moments.iter().filter_map(|it| Some((it, self.namer.get(it.what.get())?)));
        let mut parts: Vec<_> = named.filter(|(_, known)| known.identity.part.is_some()).collect();
        parts.sort_by_key(|(part, _)| part.start.get());
        let usual_part = self.probe.usual_part();
        for moment in moments {
            let (start, end) = (moment.start.get(), moment.end.get());
            let Some(known) = self.namer.get(moment.what.get()) else {
                activity.doubts.push(start..end);
                continue;
            };
            if known.selected {
                let later = &parts[parts.partition_point(|(part, _)| part.start.get() < start)..];
                let within = later.iter().take_while(|(part, _)| part.start.get() < end);
                let own = within.filter(|(_, part)| part.identity.source == known.identity.source);
                let longest = own.max_by_key(|(part, _)| part.details[0].get());
                let of_parts = longest.map_or(usual_part, |(_, part)| part.probes);
                activity.calls.push(self.call(cpu, moment, known, of_parts));
            }
        }
    }

    fn call(&self, cpu: u32, moment: &Moment, known: &Known, of_parts: Probes) -> Call {
        let [raw_time_ns, nested_pairs, pairs, parts] = moment.details.each_ref().map(Word::get);
        let cost = self.calibration.costs(cpu).first().copied().flatten();
        let probes = CallProbes { own: known.probes, pairs, nested_pairs, of_parts, parts };
        let charge = Charge::of_call(cost, probes);
        Call {
            context: known.identity.source.clone(),
            part: known.identity.part.as_ref().and_then(|_| known.identity.to_row().part()),
            span: moment.start.get()..moment.end.get(),
            time_ns: self.correction.apply(raw_time_ns, charge),
            raw_time_ns,
            probe_ns: charge.inside + charge.around,
        }
    }

    /// A thread's call may be found to have ended only when its next one begins.
    fn may_be_recorded_late(&self, moment: &Moment) -> bool {
        let context = self.namer.get(moment.what.get()).map(|known| known.identity.source.context);
        matches!(context, Some(Context::Thread | Context::Napi))
    }
}

fn task(key: u64, own_ids: u64, details: &[Word]) -> Task {
    let own_ids = Some(own_ids).filter(|ids| *ids != FOREIGN_IDS);
    let comm = names::text(details[1..3].iter().map(Word::get));
    let priority = MAX_RT_PRIORITY - details[0].get() as i32;
    Task {
        pid: own_ids.map(|ids| (ids >> 32) as u32),
        tid: own_ids.map(|ids| ids as u32),
        comm: if key == 0 { "idle".into() } else { comm },
        priority: u32::try_from(priority).ok().filter(|priority| *priority > 0),
        key,
    }
}

fn timer_interrupt(record: &TimerInterrupt) -> activity::TimerInterrupt {
    let frames = record.frames.iter().zip(&record.code).take_while(|(frame, _)| frame.is_set());
    activity::TimerInterrupt {
        at_ns: record.at.get(),
        expiry_ns: Some(record.expiry.get()).filter(|expiry| *expiry != 0),
        idle_state: (record.idle_state.get() as u32).checked_sub(1),
        frames: frames.map(|(frame, code)| (frame.get(), code.get().to_ne_bytes())).collect(),
    }
}

fn wait(cpu: u32, record: &LateWakeup) -> Wait {
    let (wait, ran_ns) = (&record.wait, record.ran_at.get());
    let moves = wait.moves.iter().take(wait.move_count.get() as usize);
    let last = (wait.move_count.get() <= MOVES as u64).then_some(cpu);
    let alarm = &wait.alarm;
    Wait {
        task: task(record.ids.get(), record.own_ids.get(), &record.details),
        alarm: alarm.due.is_set().then(|| Alarm {
            due_ns: alarm.due.get(),
            expiry_ns: alarm.expiry.get(),
            noticed_ns: alarm.noticed_at.get(),
        }),
        waker_cpu: wait.waker_cpu.get() as u32,
        woken_ns: wait.woken_at.get(),
        legs: moves
            .map(|[at, cpu]| (Some(cpu.get() as u32), at.get()))
            .chain([(last, ran_ns)])
            .collect(),
        cpu,
        ran_ns,
    }
}
