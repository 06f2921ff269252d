//! The event loop of the live view. It sleeps until a refresh is due or a message comes.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use perf_irq::Session;
use ratatui::crossterm::event::{self, Event};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::detail::{Breakdown, Inspector};
use super::screen;
use super::state::{Request, State};
use super::terminal::Screen;
use crate::options::{MeasureArgs, Run, Wake};

/// The first figures come sooner than a refresh would bring them.
const FIRST_LOOK: Duration = Duration::from_millis(250);

enum Message {
    Input(Event),
    HungUp,
    /// A breakdown, with the number of the detail view that asked for it.
    Breakdown(usize, Breakdown),
}

/// A channel that can be polled together with the run's other descriptors.
#[derive(Clone)]
struct Mailbox {
    messages: mpsc::Sender<Message>,
    bell: Arc<PipeWriter>,
}

impl Mailbox {
    fn post(&self, message: Message) -> bool {
        self.messages.send(message).is_ok() && (&*self.bell).write_all(&[0]).is_ok()
    }
}

fn listen_to_terminal(mailbox: &Mailbox) -> io::Result<()> {
    let (keys, hang_up) = (mailbox.clone(), mailbox.clone());
    thread::Builder::new().name("input".into()).spawn(move || {
        while event::read().is_ok_and(|event| keys.post(Message::Input(event))) {}
        keys.post(Message::HungUp);
    })?;
    // `event::read` spins for ever on a terminal that is gone, and SIGHUP may be ignored.
    thread::Builder::new().name("hang-up".into()).spawn(move || {
        let stdin = io::stdin();
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], None));
        hang_up.post(Message::HungUp);
    })?;
    Ok(())
}

pub fn run(
    run: &mut Run,
    source: &mut Session,
    mut state: State,
    measure: &MeasureArgs,
    period: Duration,
) -> anyhow::Result<()> {
    let ((sender, messages), (mut bell, ringer)) = (mpsc::channel(), io::pipe()?);
    let mailbox = Mailbox { messages: sender, bell: Arc::new(ringer) };
    let mut screen = Screen::take()?;
    listen_to_terminal(&mailbox)?;

    let (mut inspector, mut inspections, mut was_inspected) = (None, 0, false);
    run.start(Some(FIRST_LOOK.min(period)))?;
    loop {
        screen.draw(|frame| screen::draw(frame.buffer_mut(), &mut state))?;
        match run.wait_with(&[bell.as_fd()])? {
            Wake::Done => return Ok(()),
            Wake::Tick => {
                if state.stats.total_ns == 0 {
                    run.set_tick(Some(period));
                }
                state.stats.add(source.interval()?);
                if std::mem::replace(&mut was_inspected, inspector.is_some()) {
                    state.stats.inspected_until_ns = Some(state.stats.total_ns);
                }
            }
            Wake::Readable => drop(bell.read(&mut [0; 256])?),
        }
        for message in messages.try_iter() {
            let request = match message {
                Message::Input(Event::Key(key)) if key.is_press() => state.press(key),
                // A resize needs only the next draw.
                Message::Input(_) => None,
                Message::HungUp => Some(Request::Quit),
                Message::Breakdown(nth, breakdown) => {
                    let is_wanted = nth == inspections && state.paused.is_none();
                    if let Some(detail) = state.detail.as_mut().filter(|_| is_wanted) {
                        detail.breakdown = breakdown;
                    }
                    None
                }
            };
            match request {
                Some(Request::Quit) => return Ok(()),
                Some(Request::Suspend) => screen.suspend()?,
                Some(Request::Repaint) => screen.repaint()?,
                Some(Request::Inspect(members)) => {
                    (inspections, was_inspected) = (inspections + 1, true);
                    state.paused = None;
                    let (mailbox, nth) = (mailbox.clone(), inspections);
                    let report = move |found| _ = mailbox.post(Message::Breakdown(nth, found));
                    inspector = Some(Inspector::start(measure, members, period, report)?);
                }
                None => {}
            }
            inspector.take_if(|_| state.detail.is_none());
        }
    }
}
