//! Text that people write: its encoding, and mistyped names.

use std::io::{BufReader, Read};

/// Reads `bytes` as UTF-8, unless a byte order mark says UTF-16. The mark is dropped, and invalid
/// bytes become U+FFFD.
pub fn decode_text(bytes: impl Read) -> impl Read {
    // The decoder starts with a read of 3 bytes, and a sysctl gives its number only to the first read.
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(BufReader::new(bytes))
}
