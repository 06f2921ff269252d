//! Puts the records of several CPUs' rings in time order, in bounded memory.

/// Past this size, the oldest half is released without waiting for the round to end.
const MAX_QUEUED_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
struct Entry {
    time: u64,
    offset: u32,
    len: u16,
    follows_loss: bool,
}

/// A round is one pass over all rings. No record of a later round can be older than the newest
/// of the round before last, so everything up to that time is safe to hand out.
#[derive(Default)]
pub struct Sorter {
    bytes: Vec<u8>,
    spare: Vec<u8>,
    entries: Vec<Entry>,
    /// `entries[next..released]` are sorted and waiting to be handed out.
    next: usize,
    released: usize,
    newest: u64,
    newest_of_last_round: u64,
}

impl Sorter {
    /// Call it only when `pop` has nothing.
    #[inline]
    pub fn push(&mut self, time: u64, record: &[u8], follows_loss: bool) {
        if self.released > 0 {
            self.compact();
        }
        self.newest = self.newest.max(time);
        self.entries.push(Entry {
            time,
            offset: self.bytes.len() as u32,
            // A record states its size in 16 bits.
            len: record.len() as u16,
            follows_loss,
        });
        self.bytes.extend_from_slice(record);
        if self.bytes.len() > MAX_QUEUED_BYTES {
            self.entries.sort_by_key(|entry| entry.time);
            self.released = self.entries.len().div_ceil(2);
        }
    }

    pub fn end_round(&mut self) {
        let limit = std::mem::replace(&mut self.newest_of_last_round, self.newest);
        self.release_up_to(limit);
    }

    pub fn release_up_to(&mut self, limit: u64) {
        let waiting = &mut self.entries[self.released..];
        waiting.sort_by_key(|entry| entry.time);
        self.released += waiting.partition_point(|entry| entry.time <= limit);
    }

    /// Moves to the next released record.
    #[inline]
    pub fn pop(&mut self) -> bool {
        let any = self.next < self.released;
        if any {
            self.next += 1;
        }
        any
    }

    #[inline]
    pub fn current(&self) -> &[u8] {
        let entry = self.entries[self.next - 1];
        &self.bytes[entry.offset as usize..][..entry.len as usize]
    }

    #[inline]
    pub fn current_follows_loss(&self) -> bool {
        self.entries[self.next - 1].follows_loss
    }

    fn compact(&mut self) {
        self.entries.drain(..self.released);
        (self.next, self.released) = (0, 0);
        self.spare.clear();
        for entry in &mut self.entries {
            let record = &self.bytes[entry.offset as usize..][..entry.len as usize];
            entry.offset = self.spare.len() as u32;
            self.spare.extend_from_slice(record);
        }
        std::mem::swap(&mut self.bytes, &mut self.spare);
    }
}
