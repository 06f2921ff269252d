//! Text that people write: its encoding.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// Reads `bytes` as UTF-8, unless a byte order mark says UTF-16. The mark is dropped, and invalid
/// bytes become U+FFFD.
pub fn decode_text(bytes: impl Read) -> impl Read {
    // The decoder starts with a read of 3 bytes, and a sysctl gives its number only to the first read.
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(BufReader::new(bytes))
}

/// A file's text, cut off after `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(128);
    decode_text(File::open(path)?).take(limit).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
