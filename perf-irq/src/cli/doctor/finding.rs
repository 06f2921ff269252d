//! The result of one check, and the files that several checks read.

use std::fmt::Display;

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Ok,
    /// Interrupts can be measured, but some events or commands won't work.
    Limited,
    Failed,
    /// Another failure kept this from being checked.
    Unknown,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Limited => "limited",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}

pub struct Finding {
    pub status: Status,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn new(status: Status, text: impl Display) -> Self {
        Self { status, text: text.to_string(), fix: None }
    }

    pub fn ok(text: impl Display) -> Self {
        Self::new(Status::Ok, text)
    }

    pub fn limited(text: impl Display, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..Self::new(Status::Limited, text) }
    }

    pub fn failed(text: impl Display, fix: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::limited(text, fix) }
    }

    /// The library's messages end in their fix.
    pub fn from_error(status: Status, error: impl Display) -> Self {
        let message = crate::flags::in_message(error);
        match message.rsplit_once("; ").or_else(|| message.rsplit_once(": ")) {
            Some((text, fix)) => Self { status, ..Self::limited(text, fix) },
            None => Self::new(status, message),
        }
    }
}

/// A small file of this machine's, if it can be read.
pub fn read(path: &str) -> Option<String> {
    perf_core::Root::host().read(path).ok()
}

pub fn booted_with(is_wanted: impl Fn(&str) -> bool) -> bool {
    read("/proc/cmdline").is_some_and(|line| line.split_whitespace().any(is_wanted))
}
