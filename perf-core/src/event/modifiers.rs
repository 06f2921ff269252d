//! The letters after an event's colon.

use super::mistake::{Mistake, quoted};
use crate::Attr;

/// Every letter but `p`, which alone may repeat.
const LETTERS: &str = "ukhIGHPSDWebRX";
const MOST_PRECISE: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Modifiers {
    /// One bit for each of [`LETTERS`].
    letters: u16,
    precise: u8,
}

impl Modifiers {
    pub fn parse(text: &str) -> Result<Self, Mistake<'_>> {
        let mut modifiers = Self::default();
        for (at, letter) in text.char_indices() {
            let span = &text[at..at + letter.len_utf8()];
            modifiers = match letter {
                'p' => modifiers.plus(Self { letters: 0, precise: 1 }, span)?,
                _ if modifiers.has(letter) => {
                    return Err(Mistake::at(
                        span,
                        format_args!("the modifier {letter} is repeated"),
                    ));
                }
                _ if bit(letter) != 0 => modifiers.with(letter),
                _ => {
                    let known = "u k h I G H p P S D W e b R X";
                    let message = format!("unknown modifier {}; there are {known}", quoted(span));
                    return Err(Mistake::at(span, message));
                }
            };
        }
        Ok(modifiers)
    }

    pub fn has(self, letter: char) -> bool {
        self.letters & bit(letter) != 0
    }

    pub fn with(self, letter: char) -> Self {
        Self { letters: self.letters | bit(letter), ..self }
    }

    /// What a group's modifiers give to a member. Only the leader is pinned or exclusive.
    pub fn for_member(self) -> Self {
        Self { letters: self.letters & !bit('D') & !bit('e'), ..self }
    }

    pub fn plus(self, other: Self, span: &str) -> Result<Self, Mistake<'_>> {
        match self.precise + other.precise {
            precise @ 0..=MOST_PRECISE => {
                Ok(Self { letters: self.letters | other.letters, precise })
            }
            _ => {
                Err(Mistake::at(span, "the highest precision is :ppp; :P takes the best on offer"))
            }
        }
    }

    pub fn apply(self, attr: &mut Attr) {
        // Naming one of `u`, `k` and `h` excludes the others.
        let excludes = |letter, set: &str| !self.has(letter) && set.chars().any(|l| self.has(l));
        attr.exclude_user = excludes('u', "ukh");
        attr.exclude_kernel = excludes('k', "ukh");
        attr.exclude_hv = excludes('h', "ukh");
        attr.exclude_host = excludes('H', "GH");
        attr.exclude_guest = excludes('G', "GH") || (self.precise > 0 && !self.has('G'));
        attr.exclude_idle = self.has('I');
        attr.pinned = self.has('D');
        attr.exclusive = self.has('e');
        attr.precise_ip = self.precise;
    }
}

fn bit(letter: char) -> u16 {
    LETTERS.find(letter).map_or(0, |index| 1 << index)
}

/// Whether the text is made of modifier letters, in whatever number.
pub(crate) fn are_modifiers(text: &str) -> bool {
    text.chars().all(|letter| letter == 'p' || bit(letter) != 0)
}
