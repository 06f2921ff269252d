//! How far a trial has come: a bar on a terminal, and otherwise a line now and then.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perf_irq::trial::Progress;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::exit;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

pub struct Display {
    bar: Option<ProgressBar>,
    /// The round that the last line was about, and when that was.
    last_line: Option<(usize, Instant)>,
}

impl Display {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        let bar =
            || ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar: io::stderr().is_terminal().then(bar), last_line: None }
    }

    pub fn show(&mut self, progress: Progress) {
        // A reader that has stalled must not hold the trial up with its change in place.
        if poll(&mut [PollFd::new(&io::stderr(), PollFlags::OUT)], Some(&Timespec::default()))
            != Ok(1)
        {
            return;
        }
        let is_due = |(round, at): (usize, Instant)| {
            round != progress.round && at.elapsed() >= BETWEEN_LINES
        };
        if let Some(bar) = &self.bar {
            bar.set_length(progress.runs as u64);
            bar.set_position(progress.runs_done as u64);
            bar.set_message(words(progress));
        } else if progress.time_left.is_some() && self.last_line.is_none_or(is_due) {
            exit::say("note", words(progress));
            self.last_line = Some((progress.round, Instant::now()));
        }
    }
}

fn words(progress: Progress) -> String {
    let stage = match progress.round {
        0 => "warming up".into(),
        round => format!("round {round} of {}", progress.rounds),
    };
    match progress.time_left.map(|left| left.as_secs().saturating_add(1)) {
        Some(seconds @ ..120) => format!("{stage}, about {seconds} s left"),
        Some(seconds) => format!("{stage}, about {} min left", seconds.div_ceil(60)),
        None => stage,
    }
}
