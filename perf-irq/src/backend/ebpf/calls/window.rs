//! Reads the moving window: the calls, task switches and timer interrupts of a given time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use perf_ebpf::Words;
use perf_ebpf::layout::{
    Cpu, FOREIGN_IDS, Loss, SWITCH_RING, TimerInterrupt, Window, WindowRecord, mode,
};
use perf_ebpf::ring::{Record, Ring};

use super::decoder::{Decoder, task};
use crate::backend::clock;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::sizes::{LATE_WAKEUPS, TIMER_INTERRUPTS};
use crate::backend::ebpf::load::table::Table;
use crate::model::activity::{self, Activity};
use crate::{Context, Error, Switch};

/// The losses that leave a call out of the window. A missed part's time is still in its call.
const LOSSES: [Loss; 3] = [Loss::Unpaired, Loss::TableFull, Loss::Interrupted];
/// How many times with losses are kept apart for each CPU. Older ones are merged.
const LOSS_SPANS: usize = 256;
/// A record can take a little while to arrive from another CPU.
const READ_ATTEMPTS: usize = 16;

pub(crate) struct Windows {
    windows: Table<Window>,
    records: Table<WindowRecord>,
    timer_interrupts: Table<TimerInterrupt>,
    /// By CPU: its losses at the last look, and the times in which they grew.
    losses: BTreeMap<u32, (u64, VecDeque<Range<u64>>)>,
    looked_ns: u64,
}

impl Windows {
    /// Gives each CPU its rings. Call it before any program is attached.
    pub fn new(probe: &Probe) -> Result<Self, Error> {
        let windows: Table<Window> = probe.object.table("WINDOWS")?;
        for number in 0..=probe.plan.cpu_numbers {
            if let Some(cpu) = probe.cpu(number) {
                cpu.window.set(number.into());
            }
            if let Some(window) = windows.get(number.into()) {
                window.cpu.set(number.into());
            }
        }
        let mut first = 1;
        for (place, (number, _)) in (0..).zip(probe.cpus()) {
            let Some(window) = windows.get(number.into()) else { continue };
            for (ring, length) in window.rings.iter().zip(probe.sizes.window_lengths) {
                ring.lay_out(first, length);
                first += length;
            }
            window.timer_interrupts.lay_out(place * TIMER_INTERRUPTS, TIMER_INTERRUPTS);
            window.late_wakeups.lay_out(place * LATE_WAKEUPS, LATE_WAKEUPS);
            window.late_threshold.set(u64::MAX);
        }
        Ok(Self {
            windows,
            records: probe.object.table("WINDOW_RECORDS")?,
            timer_interrupts: probe.object.table("TIMER_IRQS")?,
            losses: BTreeMap::new(),
            looked_ns: 0,
        })
    }

    /// A loss has no timestamp, so records may be missing from any time since the last look.
    pub fn look_for_losses(&mut self, probe: &Probe) {
        let (before_ns, skipped) = (clock::now_ns(), probe.skipped());
        for (number, cpu) in probe.cpus() {
            let counters =
                cpu.lost.iter().flat_map(|layer| LOSSES.map(|it| layer[it as usize].get()));
            let count = counters.sum::<u64>() + skipped.calls;
            let (known, missing) = self.losses.entry(number).or_insert((u64::MAX, VecDeque::new()));
            if std::mem::replace(known, count) != count {
                missing.push_back(self.looked_ns..clock::now_ns());
            }
            if missing.len() > LOSS_SPANS {
                missing[1].start = 0;
                missing.pop_front();
            }
        }
        self.looked_ns = before_ns;
    }

    /// What a CPU did in a time that ended before the last [`look_for_losses`](Self::look_for_losses).
    pub fn activity(&self, decoder: &mut Decoder, number: u32, span: &Range<u64>) -> Activity {
        let mut activity = Activity::default();
        let cpu = decoder.probe.cpu(number).zip(self.windows.get(number.into()));
        let Some(((cpu, window), (_, missing))) = cpu.zip(self.losses.get(&number)) else {
            activity.missing.push(0..u64::MAX);
            return activity;
        };
        activity.missing.extend(missing.iter().filter(|it| it.end > span.start).cloned());
        activity.missing.extend(open_since(cpu).map(|start_ns| start_ns..u64::MAX));
        let mut records = Vec::new();
        for ring in &window.rings[..SWITCH_RING] {
            let mut oldest_ns = u64::MAX;
            let is_whole = walk_back(ring, &self.records, |record| {
                let (start, end) = (record.start.get(), record.end.get());
                oldest_ns = end;
                if end >= span.start {
                    decoder.learn(record.what.get());
                }
                // A thread's call may be recorded only when its next one begins, and so out of order.
                let context =
                    decoder.namer.get(record.what.get()).map(|it| it.identity.source.context);
                let goes_on =
                    end >= span.start || matches!(context, Some(Context::Thread | Context::Napi));
                if start < span.end && end >= span.start {
                    records.push(record);
                }
                goes_on
            });
            if !is_whole {
                activity.missing.push(0..oldest_ns);
            }
        }
        decoder.add_calls(number, &records, &mut activity);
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
        let is_whole = walk_back(&window.rings[SWITCH_RING], &self.records, |record| {
            let (key, start_ns) = (record.what.get(), record.end.get());
            if start_ns <= span.end {
                let is_ours = probe.plan.settings.pid_namespace_inode == 0 || key == 0;
                let next = task(key, if is_ours { key } else { own_ids }, &record.details);
                if record.details[3].is_set() {
                    activity.passed_over.push(start_ns..oldest_ns);
                }
                if let Some(later) = activity.switches.last_mut() {
                    later.prev = Some(next.clone());
                }
                activity.switches.push(Switch { start_ns, cpu, next, ..Switch::default() });
            }
            (own_ids, oldest_ns) = (record.start.get(), start_ns);
            start_ns >= span.start
        });
        if !is_whole {
            activity.missing.push(0..oldest_ns);
        }
        activity.switches.reverse();
    }
}

/// Hands over the records, newest first, while `take` asks for more. False if it came to one that
/// had been overwritten.
fn walk_back<R: Record + Words>(
    ring: &Ring,
    table: &Table<R>,
    mut take: impl FnMut(R) -> bool,
) -> bool {
    for position in (0..ring.head.get()).rev() {
        let read = |_| ring.get(|index| table.get(index), 0, position);
        let Some(record) = (0..READ_ATTEMPTS).find_map(read) else { return false };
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
        [(&cpu.hard_depth, &hard.mode, &hard.entered), (&soft.open, &soft.mode, &soft.entered)];
    // A frame opens before its start is written, so a start counts only if it stays.
    let starts = || {
        frames.map(|(open, frame_mode, entered)| {
            (open.is_set() && frame_mode.get() == mode::COUNTED).then(|| entered.at.get())
        })
    };
    let first = starts();
    first.iter().flatten().next()?;
    std::thread::sleep(std::time::Duration::from_micros(50));
    first.into_iter().zip(starts()).filter_map(|(a, b)| a.filter(|_| a == b)).min()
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
