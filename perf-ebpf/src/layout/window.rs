//! The moving window: what each CPU has done lately. Its rings always overwrite their oldest record,
//! and user space reads them only for the times that it asks about.

use super::{Chain, Distribution, LAYERS, Links};
use crate::Word;
use crate::ring::{Record, Ring};

/// The rings of [`WindowRecord`]s are those of each layer's calls, then of each layer's parts, then this.
pub const SWITCH_RING: usize = 2 * LAYERS;
pub const WINDOW_RINGS: usize = SWITCH_RING + 1;

pub const STACK_FRAMES: usize = 32;
/// A wake-up can be followed through this many migrations.
pub const MOVES: usize = 2;
/// The entries of the table of [`Sleepers`]. A thread's id, modulo this, is its place.
pub const SLEEPERS: u32 = 1 << 12;
/// The ids of a task outside our pid namespace.
pub const FOREIGN_IDS: u64 = u64::MAX;

/// A call or a part that has ended, or a task switch.
#[derive(Default)]
#[repr(C)]
pub struct WindowRecord {
    pub checksum: Word,
    /// The row. For a switch, the next task's thread id below its process id.
    pub what: Word,
    /// For a switch, the previous task's ids in our pid namespace.
    pub start: Word,
    pub end: Word,
    /// Of a call: its own time, its nested probe pairs, its slices and its parts.
    /// Of a switch: the next task's priority and name, and [`Window::holds_real_time`].
    pub details: [Word; 4],
}

/// A timer interrupt that came late, or that may have: the due time of a soft timer is not known yet.
#[derive(Default)]
#[repr(C)]
pub struct TimerInterrupt {
    pub checksum: Word,
    pub at: Word,
    /// When it had to come; 0 if unknown.
    pub expiry: Word,
    /// As in [`Window`], if it found the CPU idle.
    pub idle_state: Word,
    /// The kernel stack, innermost first, up to a 0. It is empty if the CPU was idle.
    pub frames: [Word; STACK_FRAMES],
    /// The eight bytes of code before each frame's address.
    pub code: [Word; STACK_FRAMES],
}

/// The hrtimer that woke a task.
#[derive(Default)]
#[repr(C)]
pub struct ArmedTimer {
    /// When it was asked for, and when its slack ran out. `due` is 0 if there is none.
    pub due: Word,
    pub expiry: Word,
    /// A time within the interrupt that noticed it.
    pub noticed_at: Word,
}

/// The values of [`Throttle::limit`].
pub mod limit {
    pub const NONE: u64 = 0;
    pub const QUOTA: u64 = 1;
    pub const REAL_TIME: u64 = 2;
    pub const DEADLINE: u64 = 3;
}

/// How the scheduler has held a waiting task back.
#[derive(Default)]
#[repr(C)]
pub struct Throttle {
    pub limit: Word,
    /// The `struct cfs_rq` whose throttled time is being followed, or 0.
    pub queue: Word,
    /// For how long the task was held. It is known once the wait is over, and never for the real-time limit.
    pub time: Word,
    /// When the task was first found to be held; 0 if that came later in the wait.
    pub at: Word,
    /// The throttled time of `queue` when the task began to wait there.
    pub base: Word,
    /// The id of the cgroup that was over its quota, or of one below it.
    pub cgroup: Word,
}

/// A task's wait for a CPU.
#[derive(Default)]
#[repr(C)]
pub struct Wait {
    /// When it was woken or preempted; 0 if the task is not waiting.
    pub woken_at: Word,
    pub was_preempted: Word,
    pub waker_cpu: Word,
    pub move_count: Word,
    pub timer: ArmedTimer,
    pub throttle: Throttle,
    pub chain: Chain,
    /// With a chain: the name of the network device whose packet woke the task, or zeros.
    pub device: [Word; 2],
    /// When each migration was, and the CPU that had held the task up until then.
    pub moves: [[Word; 2]; MOVES],
}

/// A watched task. The scheduler's locks on the task keep its writers apart.
#[derive(Default)]
#[repr(C)]
pub struct Sleeper {
    pub ids: Word,
    /// The same in our pid namespace.
    pub own_ids: Word,
    /// When it last left a CPU.
    pub slept_at: Word,
    /// It is known to be on a run queue, so a wake-up does not begin its wait.
    pub is_runnable: Word,
    /// When it got a CPU only to be throttled; else 0.
    pub paused_at: Word,
    pub wait: Wait,
}

impl Sleeper {
    /// Gives the entry to a task of which nothing is known, or with 0 to none.
    #[inline(always)]
    pub fn reset(&self, ids: u64, own_ids: u64) {
        for word in [&self.wait.woken_at, &self.slept_at, &self.is_runnable, &self.paused_at] {
            word.set(0);
        }
        self.own_ids.set(own_ids);
        self.ids.set(ids);
    }

    /// When the task should have been running, in a run that began at `since`. A timer that was set
    /// for the past, and an interrupt that came while the task ran, count from when it went to sleep.
    #[inline(always)]
    pub fn due(&self, since: u64) -> u64 {
        let (wait, woken_at) = (&self.wait, self.wait.woken_at.get());
        // A wait has a timer or a chain, and never both.
        let cause = wait.timer.due.get() | wait.chain.started_at.get();
        let due = if cause == 0 { woken_at } else { cause.max(self.slept_at.get()).min(woken_at) };
        due.max(since)
    }
}

/// The watched tasks that have one place in the table.
#[derive(Default)]
#[repr(C)]
pub struct Sleepers(pub [Sleeper; 4]);

impl Sleepers {
    #[inline(always)]
    pub fn find(&self, ids: u64) -> Option<&Sleeper> {
        self.0.iter().find(|sleeper| sleeper.ids.get() == ids)
    }

    /// The task's entry, or else the one to give it: an unused one, or that of the task which has
    /// slept longest. A task that waits for a CPU is the last to lose its own.
    #[inline(always)]
    pub fn find_or_spare(&self, ids: u64) -> Option<&Sleeper> {
        let (mut spare, mut least) = (0, u64::MAX);
        for (index, sleeper) in (0..).zip(&self.0) {
            if sleeper.ids.get() == ids {
                return Some(sleeper);
            }
            let waits = u64::from(sleeper.wait.woken_at.is_set());
            let rank = waits << 63 | sleeper.slept_at.get();
            if rank < least {
                (spare, least) = (index, rank);
            }
        }
        crate::element(&self.0, spare)
    }
}

#[derive(Default)]
#[repr(C)]
pub struct LateWakeup {
    pub checksum: Word,
    pub due: Word,
    pub ran_at: Word,
    /// The run ended first, so it is in no histogram.
    pub is_unfinished: Word,
    pub ids: Word,
    pub own_ids: Word,
    /// As in a switch's [`WindowRecord`].
    pub details: [Word; 3],
    pub wait: Wait,
}

/// The hrtimer whose callback is running.
#[repr(C)]
pub struct RunningTimer {
    /// 0 if there is none.
    pub address: Word,
    /// The ids of the task that it runs in.
    pub task: Word,
    pub timer: ArmedTimer,
}

/// One CPU's window.
#[repr(C, align(64))]
pub struct Window {
    pub rings: [Ring; WINDOW_RINGS],
    pub timer_interrupts: Ring,
    pub late_wakeups: Ring,
    /// Set by user space: the CPU's number, and the time in which waits that end here are counted.
    pub cpu: Word,
    pub since: Word,
    pub until: Word,
    /// Also set by user space. Waits of the first length are recorded, and those of the second while
    /// there are few. The others are only counted.
    pub late_threshold: Word,
    pub rank_threshold: Word,
    /// The ids of the running task.
    pub current: Word,
    /// A runnable real-time task has given way to a lower class, and none has run since.
    pub holds_real_time: Word,
    /// A hard timer, then a soft one.
    pub timers: [RunningTimer; 2],
    /// When the HRTIMER softirq was last raised, and when a [`TimerInterrupt`] was last written.
    pub raised_at: Word,
    pub noted_at: Word,
    /// One more than the last idle state that the CPU entered; 0 if unknown.
    pub idle_state: Word,
    /// Waits that were lost: more tasks waited than one place among the sleepers holds, or no probe
    /// saw their end.
    pub untimed: Word,
    /// How many of the waits in `lateness` began with a preemption.
    pub preemptions: Word,
    pub links: Links,
    pub lateness: Distribution,
}

macro_rules! visit {
    ($visit:ident, $a:ident, $b:ident: $($word:ident)*; $($array:ident)*) => {{
        $($visit(&$a.$word, &$b.$word);)*
        $($a.$array.iter().zip(&$b.$array).for_each(|(a, b)| $visit(a, b));)*
    }};
}

/// Implements [`Record`] from a type's words, its arrays of words, and its members that have a `zip`.
macro_rules! record {
    ($name:ident: $($word:ident)*; $($array:ident)*; $($member:ident)*) => {
        impl Record for $name {
            #[inline(always)]
            fn checksum(&self) -> &Word {
                &self.checksum
            }

            #[inline(always)]
            fn zip(&self, other: &Self, _: u64, visit: &mut impl FnMut(&Word, &Word)) {
                visit!(visit, self, other: $($word)*; $($array)*);
                $(self.$member.zip(&other.$member, visit);)*
            }
        }
    };
}

impl ArmedTimer {
    #[inline(always)]
    pub fn zip(&self, other: &Self, visit: &mut impl FnMut(&Word, &Word)) {
        visit!(visit, self, other: due expiry noticed_at;);
    }
}

impl Wait {
    #[inline(always)]
    pub fn zip(&self, other: &Self, visit: &mut impl FnMut(&Word, &Word)) {
        self.timer.zip(&other.timer, visit);
        self.chain.zip(&other.chain, visit);
        let (ours, theirs) = (&self.throttle, &other.throttle);
        visit!(visit, ours, theirs: limit time at cgroup;);
        visit!(visit, self, other: woken_at was_preempted waker_cpu move_count; device);
        let moves = self.moves.as_flattened().iter().zip(other.moves.as_flattened());
        moves.for_each(|(a, b)| visit(a, b));
    }
}

record!(WindowRecord: what start end; details;);
record!(TimerInterrupt: at expiry idle_state; frames code;);
record!(LateWakeup: due ran_at is_unfinished ids own_ids; details; wait);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_with_one_place_keep_their_own_waits() {
        let sleepers = Sleepers::default();
        let ids = |task: u64| 7 + task * (1 << 14);
        for task in 0..4 {
            let sleeper = sleepers.find_or_spare(ids(task)).unwrap();
            sleeper.ids.set(ids(task));
            sleeper.slept_at.set(10 + task);
            sleeper.wait.woken_at.set(if task == 2 { 0 } else { 100 + task });
        }
        let woken_at = |task| sleepers.find(ids(task)).map(|it| it.wait.woken_at.get());
        assert_eq!([0, 1, 2, 3, 4].map(woken_at), [Some(100), Some(101), Some(0), Some(103), None]);
        assert_eq!(sleepers.find_or_spare(ids(4)).unwrap().ids.get(), ids(2));
    }
}
