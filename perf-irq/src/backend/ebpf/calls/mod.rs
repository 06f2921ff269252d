//! From the rings to single calls, task switches, incidents and late wake-ups.
//!
//! A [`trace`] drains the calls that passed its threshold. It can also keep a moving [`window`] of all
//! calls, which is read for [`incidents`], `noise` and `late`. The [`decoder`] names and corrects both.

pub(super) mod decoder;
mod incidents;
pub(super) mod trace;
pub(super) mod wakeups;
mod window;
