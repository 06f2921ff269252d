//! A sentence that keeps the settings that it names apart from its text.

use std::fmt::{self, Write};

use crate::{Setting, Spelling};

/// Like `format!`, but keeps the settings that its arguments name.
#[macro_export]
macro_rules! message {
    ($($arguments:tt)*) => { $crate::Message::new(format_args!($($arguments)*)) };
}

/// What an error, a warning or a finding says, with each [`Setting`] that it names as data.
///
/// ```
/// use perf_core::Message;
///
/// let error = perf_core::formula::Formulas::new().add_metric("ipc").unwrap_err();
/// let text = Message::new(&error).spelled(|setting, _| format!("--{}", setting.name()));
/// assert!(text.starts_with("--metric:1:1: a metric needs a name"));
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Message(pub(crate) Vec<Piece>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Piece {
    Text(String),
    Setting(Setting, Option<String>),
}

impl Message {
    /// Takes down what `source` displays. Its settings survive `format_args!` and other errors that
    /// display it, but not a `String`: that is plain text, whatever it looks like.
    pub fn new(source: impl fmt::Display) -> Self {
        let mut writer = Writer::default();
        let _ = write!(writer, "{source}");
        Self(writer.pieces)
    }

    /// The settings that it names, each with the value that it suggests, if any.
    pub fn settings(&self) -> impl Iterator<Item = (Setting, Option<&str>)> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Setting(setting, value) => Some((*setting, value.as_deref())),
            Piece::Text(_) => None,
        })
    }

    /// The sentence, with each setting written as `spelling` says.
    pub fn spelled(&self, spelling: Spelling) -> String {
        let spell = |piece: &Piece| match piece {
            Piece::Setting(setting, value) => spelling(*setting, value.as_deref()),
            Piece::Text(text) => text.clone(),
        };
        self.0.iter().map(spell).collect()
    }

    /// All up to the first line break.
    pub(crate) fn first_line(mut self) -> Self {
        let has_break = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains('\n'));
        self.0.truncate(self.0.iter().position(has_break).map_or(usize::MAX, |at| at + 1));
        self.map_text(|text| text.lines().take(1).collect())
    }

    /// Changes the text between the settings.
    pub(crate) fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        for piece in &mut self.0 {
            if let Piece::Text(text) = piece {
                *text = change(text);
            }
        }
        self
    }
}

impl<T: AsRef<str>> From<T> for Message {
    fn from(text: T) -> Self {
        Self::new(text.as_ref())
    }
}

/// Settings have their Rust names, between backticks.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(text),
            Piece::Setting(setting, value) => setting.write(value.as_deref(), f),
        })
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

/// Collects pieces from the four writes of [`Setting::write`], and takes all others for text.
#[derive(Default)]
struct Writer {
    pieces: Vec<Piece>,
    /// How many writes of the last setting are still to come.
    pending: u8,
}

impl Write for Writer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match (self.pending, self.pieces.last_mut(), Setting::at_address(text)) {
            (2, Some(Piece::Setting(_, value)), _) if !text.is_empty() => {
                *value = Some(text.into())
            }
            (1.., ..) => {}
            (_, _, Some(setting)) => {
                self.pieces.push(Piece::Setting(setting, None));
                self.pending = 4;
            }
            (_, Some(Piece::Text(last)), _) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.into())),
        }
        self.pending = self.pending.saturating_sub(1);
        Ok(())
    }
}
