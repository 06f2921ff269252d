//! How the live views name what they show.

use crate::Victim;

use super::{escape, number};

/// `comm (pid)`, safe for a terminal.
pub fn victim(victim: &Victim) -> String {
    let comm = escape::terminal(victim.comm.as_deref().unwrap_or(number::MISSING));
    match victim.pid {
        Some(pid @ 1..) => format!("{comm} ({pid})"),
        _ => comm.into_owned(),
    }
}
