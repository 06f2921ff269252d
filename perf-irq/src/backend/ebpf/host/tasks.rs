//! What /proc tells of a thread's place in the scheduler.

#[derive(Debug, PartialEq)]
pub(crate) struct ThreadState {
    pub comm: String,
    /// It has a CPU, or waits for one.
    pub is_runnable: bool,
    pub cpu_ticks: u64,
    /// As in [`Task`](crate::Task).
    pub priority: Option<u32>,
    pub cpu: u32,
}

impl ThreadState {
    pub fn read(tid: u32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{tid}/task/{tid}/stat")).ok()?;
        Self::parse(&String::from_utf8_lossy(&stat))
    }

    fn parse(stat: &str) -> Option<Self> {
        // The name may itself hold brackets and spaces.
        let (comm, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        // proc_pid_stat(5) numbers the fields from 1, and the state is the third.
        let number = |field: usize| fields.get(field - 3)?.parse::<i64>().ok();
        Some(Self {
            comm: comm.into(),
            is_runnable: *fields.first()? == "R",
            cpu_ticks: number(14)?.wrapping_add(number(15)?) as u64,
            priority: u32::try_from(!number(18)?).ok().filter(|priority| *priority > 0),
            cpu: number(39)?.try_into().ok()?,
        })
    }
}

/// For how long a thread has run, as of its last tick or switch.
pub(crate) fn run_time_ns(tid: u32) -> Option<u64> {
    let times = std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).ok()?;
    times.split(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_does_not_shift_the_fields() {
        let stat = |priority: i32| {
            let rest = "0 ".repeat(20);
            format!("7 (a) S (b) R 1 7 7 0 -1 0 0 0 0 0 30 12 0 0 {priority} {rest}5 80 1 0\n")
        };
        let (comm, priority) = ("a) S (b".into(), Some(80));
        let expected = ThreadState { comm, is_runnable: true, cpu_ticks: 42, priority, cpu: 5 };
        assert_eq!(ThreadState::parse(&stat(-81)), Some(expected));
        assert_eq!(ThreadState::parse(&stat(20)).unwrap().priority, None);
        assert_eq!(ThreadState::parse("7 (cut) R 1"), None);
    }
}
