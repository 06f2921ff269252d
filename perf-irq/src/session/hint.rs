//! Points to the split that would answer the question.

use crate::backend::Request;
use crate::{Setting, Snapshot, Split, Warning, WarningKind, message};

/// The contexts whose work is nearly all in timers' callbacks.
const TIMERS: [&str; 4] = ["LOC", "arch_timer", "TIMER", "HRTIMER"];

/// Whether the request asks for functions, in a way that does not show callbacks.
pub(super) fn misses_callbacks(request: &Request) -> bool {
    request.splits_by(Split::Function)
        && !request.splits_by(Split::Callback)
        && request.inside.is_empty()
}

pub(super) fn callbacks(snapshot: &Snapshot) -> Option<Warning> {
    let has_row = |name: &&str| snapshot.rows.iter().any(|row| row.name.as_deref() == Some(name));
    let timers: Vec<_> = TIMERS.into_iter().filter(has_row).collect();
    let message =
        message!("{} shows which timers ran in {}", Setting::SplitByCallback, timers.join(" and "));
    let hint = Warning::new(WarningKind::Hint, message).about(Setting::SplitByCallback.name());
    (!timers.is_empty()).then_some(hint)
}
