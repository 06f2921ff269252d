//! The `TRACING_DATA` section, which carries tracepoint formats in the layout of trace.dat.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Header;
use crate::sampling::encode::Put;
use crate::sampling::{Cursor, Malformed};
use crate::system::arch::Arch;
use crate::tracepoint::Format;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const RING_HEADERS: [&str; 2] = ["header_page", "header_event"];

fn sized<'a>(c: &mut Cursor<'a>) -> Result<&'a [u8], Malformed> {
    let len = c.u64()?;
    c.take(len)
}

pub(super) fn read(c: &mut Cursor<'_>, header: &mut Header) -> Result<(), Malformed> {
    if c.take(MAGIC.len() as u64)? != MAGIC {
        return Err(Malformed);
    }
    let _version = c.c_string();
    let long_size = if c.take(2)?[1] == 4 { 4 } else { 8 };
    let _page_size = c.u32()?;
    for _ in RING_HEADERS {
        c.c_string();
        sized(c)?;
    }
    let mut read_system = |c: &mut Cursor<'_>, system: &str| {
        for _ in 0..c.u32()? {
            let text = String::from_utf8_lossy(sized(c)?);
            let format = Format::parse(system, &text, long_size);
            header.described.formats.extend(format.map(|format| (format.id, format)));
        }
        Ok(())
    };
    read_system(c, "ftrace")?;
    for _ in 0..c.u32()? {
        let system = String::from_utf8_lossy(c.c_string());
        read_system(c, &system)?;
    }
    let kallsyms_len = c.u32()?;
    c.take(kallsyms_len.into())?;
    let printk_len = c.u32()?;
    let printk = String::from_utf8_lossy(c.take(printk_len.into())?);
    header.printk_formats.extend(printk.lines().filter_map(|line| {
        let (address, text) = line.strip_prefix("0x")?.split_once(" : ")?;
        let text = text.strip_prefix('"')?.strip_suffix('"')?;
        Some((u64::from_str_radix(address, 16).ok()?, text.to_owned()))
    }));
    Ok(())
}

/// The ring headers answer only a read at offset 0, and `fs::read` begins with one of 32 bytes.
fn read_at_once(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut text) = (File::open(path)?, vec![0; 64 << 10]);
    let len = file.read(&mut text)?;
    text.truncate(len);
    file.read_to_end(&mut text)?;
    Ok(text)
}

/// The section for these tracepoints of the running kernel.
pub(super) fn build(tracefs: &Path, formats: &[Format]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    out.put(MAGIC).put(b"0.6\0");
    out.put(&[cfg!(target_endian = "big").into(), Arch::of_kernel().pointer_size() as u8]);
    out.u32(rustix::param::page_size() as u32);
    for name in RING_HEADERS {
        let text = read_at_once(&tracefs.join("events").join(name))?;
        out.put(name.as_bytes()).put(&[0]).u64(text.len() as u64).put(&text);
    }
    let mut systems: BTreeMap<&str, BTreeMap<u64, &str>> = BTreeMap::new();
    for format in formats {
        systems.entry(&format.system).or_default().insert(format.id, &format.text);
    }
    let put_system = |out: &mut Vec<u8>, texts: &BTreeMap<u64, &str>| {
        out.u32(texts.len() as u32);
        for text in texts.values() {
            out.u64(text.len() as u64).put(text.as_bytes());
        }
    };
    put_system(&mut out, &systems.remove("ftrace").unwrap_or_default());
    out.u32(systems.len() as u32);
    for (system, texts) in &systems {
        put_system(out.put(system.as_bytes()).put(&[0]), texts);
    }
    let printk = std::fs::read(tracefs.join("printk_formats")).unwrap_or_default();
    let (kallsyms_len, cmdlines_len) = (0, 0);
    out.u32(kallsyms_len).u32(printk.len() as u32).put(&printk).u64(cmdlines_len);
    Ok(out)
}
