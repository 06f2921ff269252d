//! Of several names for one address, we show the one that perf shows. The recordings are made up,
//! with a sample in every function, so that nothing depends on where a timer happens to fire.

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_core::Attr;
use perf_core::internal::data::{Event, Writer};
use perf_core::internal::sampling::abi::{field, kind, misc};
use perf_core::internal::sampling::encode::{self, Put};
use perf_core::internal::sampling::{CpuMode, Mmap};
use perf_core::internal::symbols::{Elf, address_in_kallsyms};
use perf_irq_tests::{Cmd, Context, Result, Test, need, skip, tests};

use crate::support::Lab;

pub fn tests() -> Vec<Test> {
    tests![in_the_c_library_and_the_loader, of_every_binding_and_size, in_the_kernel]
}

/// Returns the names, one a line.
fn names_agree(map: Mmap<'_>, addresses: impl Iterator<Item = u64>) -> Result<String> {
    let lab = Lab::empty()?;
    let mut writer = Writer::new(File::create(lab.path("perf.data"))?);
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    (attr.sample_type, attr.sample_period) = (field::IP | field::TID, 1);
    writer.add_event(Event::new("cpu-clock", &attr.to_bytes(128), vec![1]));
    writer.write(&encode::mmap(&Mmap { pid: 7, tid: 7, executable: true, ..map }, &[]));
    let mode = if map.mode == CpuMode::Kernel { misc::KERNEL } else { misc::USER };
    for address in addresses {
        writer.write(&encode::record(kind::SAMPLE, mode, |out| out.u64(address).u32(7).u32(7)));
    }
    writer.finish()?;
    lab.same("-F ip,sym")
}

fn names_agree_in(path: &Path) -> Result<String> {
    const BASE: u64 = 0x7f00_0000_0000;
    let (elf, len) = (Elf::open(path)?, path.metadata()?.len());
    let path = path.as_os_str().as_bytes();
    let map = Mmap { mode: CpuMode::User, start: BASE, len, path, ..Mmap::default() };
    let functions = elf.symbols.iter().filter(|symbol| symbol.end > symbol.start);
    names_agree(map, functions.map(|symbol| BASE + symbol.start))
}

/// With their debug files installed, these have versioned names such as `clock_gettime@GLIBC_2.2.5`.
fn in_the_c_library_and_the_loader() -> Result {
    let maps = fs::read_to_string("/proc/self/maps")?;
    for (name, function) in [("/libc.so", "clock_gettime"), ("/ld-linux", "__tls_get_addr")] {
        let Some(path) = maps.split_whitespace().find(|word| word.contains(name)) else {
            return skip("needs the GNU C library");
        };
        assert!(names_agree_in(Path::new(path))?.contains(function));
    }
    Ok(())
}

/// Every ordered pair of these kinds of name shares an address.
fn of_every_binding_and_size() -> Result {
    let mut kinds = Vec::new();
    for binding in ["globl", "weak", "local"] {
        for prefix in ["f", "_f", "longer"] {
            kinds.extend([true, false].map(|sized| (binding, prefix, sized)));
        }
    }
    let pairs = kinds.iter().flat_map(|a| kinds.iter().map(move |b| [a, b]));
    let mut source = String::from(".text\n");
    for (number, pair) in pairs.enumerate() {
        for (side, (binding, prefix, sized)) in pair.into_iter().enumerate() {
            let name = format!("{prefix}{number}_{side}");
            writeln!(source, ".{binding} {name}\n.type {name}, %function\n{name}:")?;
            if *sized {
                writeln!(source, ".size {name}, 16")?;
            }
        }
        source += ".skip 16\n";
    }
    let lab = Lab::empty()?;
    lab.write("aliases.s", &source)?;
    for (file, flags) in [("full.so", ""), ("stripped.so", "-s")] {
        let cc = Cmd::new(need::tool("cc")?).words("-shared -nostdlib aliases.s -o").arg(file);
        cc.words(flags).dir(lab.path("")).run()?.ok()?;
        assert!(names_agree_in(&lab.path(file))?.lines().count() > 150);
    }
    Ok(())
}

fn in_the_kernel() -> Result {
    need::root()?;
    let text = fs::read_to_string("/proc/kallsyms")?;
    let address =
        |name| address_in_kallsyms(&text, name).context("kallsyms lacks the text's bounds");
    let (start, end) = (address("_stext")?, address("_etext")?);
    if start == 0 {
        return skip("needs kernel.kptr_restrict below 2");
    }
    let addresses: Vec<u64> =
        text.lines().filter_map(|line| u64::from_str_radix(line.get(..16)?, 16).ok()).collect();
    let shared = addresses.chunk_by(u64::eq).filter(|names| names.len() > 1).map(|names| names[0]);
    let (mode, path) = (CpuMode::Kernel, b"[kernel.kallsyms]_stext");
    let map = Mmap { mode, start, len: end - start, pgoff: start, path, ..Mmap::default() };
    let names = names_agree(map, shared.filter(|address| (start..end).contains(address)))?;
    assert!(names.lines().count() > 10 && !names.contains("[unknown]"), "{names}");
    Ok(())
}
