//! Writes Python's pickle protocol 4, whose instructions build values and call functions.

use rustc_hash::FxHashMap;

const PROTOCOL: [u8; 2] = [0x80, 4];
const FRAME: u8 = 0x95;
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const POP: u8 = b'0';
const NONE: u8 = b'N';
const TRUE: u8 = 0x88;
const FALSE: u8 = 0x89;
const BYTE: u8 = b'K';
const INT32: u8 = b'J';
const LONG: u8 = 0x8a;
const TEXT: u8 = b'X';
const BYTES: u8 = b'B';
const TUPLE: u8 = b't';
const LIST: u8 = b'l';
const DICT: u8 = b'd';
const GLOBAL: u8 = 0x93;
const CALL: u8 = b'R';
const REMEMBER: u8 = 0x94;
const RECALL: u8 = b'j';
const RECALL_EARLY: u8 = b'h';

/// Past this many, texts are sent each time, so that memory stays flat at both ends.
const MAX_TEXTS: usize = 1 << 16;

/// A value that the reader keeps, to be used again without being built again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Memo(u32);

/// Containers are written as `open()`, their items, then `tuple()`, `list()` or `dict()`.
#[derive(Default)]
pub struct Pickle {
    pending: Vec<u8>,
    begun: bool,
    remembered: u32,
    texts: FxHashMap<Box<str>, Memo>,
}

impl Pickle {
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// What was written since the last time, as one frame.
    pub fn take_frame(&mut self) -> Vec<u8> {
        let mut frame = Vec::with_capacity(self.pending.len() + 16);
        if !std::mem::replace(&mut self.begun, true) {
            frame.extend(PROTOCOL);
        }
        frame.push(FRAME);
        frame.extend((self.pending.len() as u64).to_le_bytes());
        frame.append(&mut self.pending);
        frame
    }

    fn put(&mut self, instruction: u8, operand: &[u8]) -> &mut Self {
        self.pending.push(instruction);
        self.pending.extend_from_slice(operand);
        self
    }

    fn put_counted(&mut self, instruction: u8, bytes: &[u8]) -> &mut Self {
        self.put(instruction, &(bytes.len() as u32).to_le_bytes()).pending.extend_from_slice(bytes);
        self
    }

    pub fn none(&mut self) -> &mut Self {
        self.put(NONE, &[])
    }

    /// The value as `write` writes it, or `None`.
    pub fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self, value),
            None => self.none(),
        }
    }

    pub fn boolean(&mut self, value: bool) -> &mut Self {
        self.put(if value { TRUE } else { FALSE }, &[])
    }

    /// Any signed or unsigned integer of up to 64 bits.
    pub fn int(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        match (u8::try_from(value), i32::try_from(value)) {
            (Ok(byte), _) => self.put(BYTE, &[byte]),
            (_, Ok(word)) => self.put(INT32, &word.to_le_bytes()),
            _ => self.put(LONG, &[]).put(9, &value.to_le_bytes()[..9]),
        }
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.put_counted(TEXT, text.as_bytes())
    }

    /// A text that is likely to come again: a key, a comm or a symbol.
    pub fn name(&mut self, text: &str) -> &mut Self {
        if let Some(&memo) = self.texts.get(text) {
            return self.recall(memo);
        }
        self.text(text);
        if self.texts.len() < MAX_TEXTS {
            let memo = self.remember();
            self.texts.insert(text.into(), memo);
        }
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.put_counted(BYTES, bytes)
    }

    pub fn open(&mut self) -> &mut Self {
        self.put(MARK, &[])
    }

    pub fn tuple(&mut self) -> &mut Self {
        self.put(TUPLE, &[])
    }

    pub fn list(&mut self) -> &mut Self {
        self.put(LIST, &[])
    }

    /// Its items are keys and values in turn.
    pub fn dict(&mut self) -> &mut Self {
        self.put(DICT, &[])
    }

    /// Looks a function up, once.
    pub fn function(&mut self, module: &str, name: &str) -> Memo {
        let memo = self.text(module).text(name).put(GLOBAL, &[]).remember();
        self.discard();
        memo
    }

    /// Begins a call. Its arguments follow, and then `call()`.
    pub fn prepare(&mut self, function: Memo) -> &mut Self {
        self.recall(function).open()
    }

    /// The result takes the place of the function and its arguments.
    pub fn call(&mut self) -> &mut Self {
        self.tuple().put(CALL, &[])
    }

    pub fn discard(&mut self) {
        self.put(POP, &[]);
    }

    /// Keeps the latest value, and leaves it in place.
    pub fn remember(&mut self) -> Memo {
        self.put(REMEMBER, &[]).remembered += 1;
        Memo(self.remembered - 1)
    }

    pub fn recall(&mut self, Memo(index): Memo) -> &mut Self {
        match u8::try_from(index) {
            Ok(index) => self.put(RECALL_EARLY, &[index]),
            Err(_) => self.put(RECALL, &index.to_le_bytes()),
        }
    }

    /// Ends the stream, whose value is the latest one.
    pub fn stop(&mut self) {
        self.put(STOP, &[]);
    }
}
