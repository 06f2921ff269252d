//! Bounds-checked reading of native-endian, possibly unaligned bytes.

/// A record or section that is shorter than its own fields say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is shorter than its fields")]
pub struct Malformed;

/// The unread rest of a byte slice.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Malformed> {
        let len = usize::try_from(len).map_err(|_| Malformed)?;
        let (taken, rest) = self.0.split_at_checked(len).ok_or(Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_ne_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_ne_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_ne_bytes)
    }

    /// A word that is there only when `present`.
    #[inline]
    pub fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Malformed> {
        if present { self.u64().map(Some) } else { Ok(None) }
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Malformed> {
        Ok(Words(self.take(count.checked_mul(8).ok_or(Malformed)?)?.as_chunks().0))
    }

    /// Text up to the next NUL, which is consumed too, or up to the end.
    pub fn c_string(&mut self) -> &'a [u8] {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        let text = &self.0[..len];
        self.0 = self.0.get(len + 1..).unwrap_or_default();
        text
    }

    /// NUL-padded text in a field of `len` bytes.
    pub fn padded_text(&mut self, len: u64) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(Cursor(self.take(len)?).c_string()).into_owned())
    }
}

/// An array of `u64` inside a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_ne_bytes)
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + 'a {
        self.0.iter().copied().map(u64::from_ne_bytes)
    }

    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0.as_flattened()
    }
}
