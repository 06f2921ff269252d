//! Describes the threads, mappings and cgroups that existed before the kernel began to report them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::backend::ebpf::{cgroup_paths, pid_namespace};
use perf_core::internal::process_of;
use perf_core::internal::sampling::abi::{field, kind};
use perf_core::internal::sampling::{Comm, CpuMode, Cursor, Mmap, RawRecord, encode};
use perf_core::internal::symbols::file_build_id;
use perf_core::system::{cgroup_dir, threads_of};
use rustc_hash::FxHashMap;

use super::blank_trailer;
use crate::sample::stream::{Attachment, Stream};

/// Whatever exits or is hidden from us meanwhile is left out.
pub fn describe_tasks(stream: &Stream, store: &mut dyn FnMut(Vec<u8>)) {
    if stream.events.iter().any(|event| event.attr.has(field::CGROUP)) {
        for (id, path) in cgroup_dir("/").map(cgroup_paths).unwrap_or_default() {
            store(encode::cgroup(id, path.as_bytes(), &blank_trailer()));
        }
    }
    if !stream.tracks_tasks() {
        return;
    }
    let pids: BTreeSet<u32> = match &stream.attachment {
        Attachment::Workload(pid) => [*pid].into(),
        Attachment::Threads(threads) => threads.iter().filter_map(|&tid| process_of(tid)).collect(),
        Attachment::Cpus | Attachment::Cgroup(_) => {
            let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
        }
    };
    let (trailer, mut build_ids) = (blank_trailer(), FxHashMap::default());
    if pid_namespace().is_some() {
        let name = b"idle-or-outside";
        store(encode::comm(&Comm { pid: 0, tid: 0, name, exec: false }, &trailer));
    }
    for pid in pids {
        let Ok(threads) = threads_of(pid) else { continue };
        for tid in threads {
            if let Ok(name) = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")) {
                // perf keeps 15 bytes of a name, as the kernel does for all but its own threads.
                let name = name.strip_suffix(b"\n").unwrap_or(&name);
                store(encode::comm(
                    &Comm { pid, tid, name: &name[..name.len().min(15)], exec: false },
                    &trailer,
                ));
            }
        }
        if stream.kernel_only || matches!(stream.attachment, Attachment::Workload(_)) {
            continue;
        }
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        for map in maps.split(|&byte| byte == b'\n').filter_map(|line| code_mapping(pid, line)) {
            let id = build_ids.entry(map.inode).or_insert_with(|| {
                let mut path = PathBuf::from(format!("/proc/{pid}/root"));
                path.push(OsStr::from_bytes(map.path.strip_prefix(b"/")?));
                file_build_id(&path)
            });
            store(encode::mmap(
                &Mmap { build_id: id.as_deref().unwrap_or_default(), ..map },
                &trailer,
            ));
        }
    }
}

/// Tasks outside our pid namespace are all reported as 0, and would rename one another.
pub fn is_outside_namespace(raw: RawRecord<'_>) -> bool {
    matches!(raw.kind(), kind::COMM | kind::FORK | kind::EXIT | kind::MMAP | kind::MMAP2)
        && Cursor(raw.body()).u32() == Ok(0)
}

/// `55d0c4a00000-55d0c4a21000 r-xp 00002000 fe:01 1234   /usr/bin/cat`
fn code_mapping(pid: u32, line: &[u8]) -> Option<Mmap<'_>> {
    let mut words = line.splitn(6, |&byte| byte == b' ');
    let mut word = || str::from_utf8(words.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let ((start, end), rights, pgoff) = (word()?.split_once('-')?, word()?, hex(word()?)?);
    let ((major, minor), inode) = (word()?.split_once(':')?, word()?.parse().ok()?);
    let path = words.next().unwrap_or_default().trim_ascii_start();
    let has = |letter, bit: i32| if rights.contains(letter) { bit as u32 } else { 0 };
    rights.contains('x').then_some(Mmap {
        mode: CpuMode::User,
        pid,
        tid: pid,
        start: hex(start)?,
        len: hex(end)? - hex(start)?,
        pgoff,
        inode: Some((hex(major)? as u32, hex(minor)? as u32, inode, 0)),
        build_id: &[],
        prot: has('r', libc::PROT_READ) | has('w', libc::PROT_WRITE) | has('x', libc::PROT_EXEC),
        flags: has('s', libc::MAP_SHARED) | has('p', libc::MAP_PRIVATE),
        executable: true,
        path: if path.is_empty() { b"//anon" } else { path },
    })
}
