//! The tasks and code that were there when the overwrite window begins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use perf_core::Attr;
use perf_core::internal::data::Event;
use perf_core::internal::sampling::{Comm, CpuMode, Ksymbol, Mmap, RawRecord, Record, encode};
use perf_core::internal::symbols::{AddressSpace, Tasks};
use rustc_hash::FxHashMap;

use super::blank_trailer;

/// The kernel does not report the end of a cgroup, so past this many the oldest lose their paths.
const MOST_CGROUPS: usize = 1 << 16;

/// The record that announced a mapping or a BPF program, with its sequence number.
type Code = (u64, Arc<[u8]>);

/// It holds only the live tasks and mappings, so it does not grow with the number of records.
#[derive(Clone, Default)]
pub struct History {
    tasks: Tasks<Code>,
    kernel_code: AddressSpace<Code>,
    cgroups: BTreeMap<u64, Arc<[u8]>>,
    numbered: u64,
}

impl History {
    /// Give it the records in time order.
    pub fn absorb(&mut self, raw: RawRecord<'_>) {
        self.numbered += 1;
        let code = || (self.numbered, raw.bytes().into());
        match raw.decode(&Attr::default()) {
            Ok(Record::Mmap(map)) => {
                self.tasks.map(map.pid, map.start..map.start.saturating_add(map.len), code());
            }
            Ok(Record::Comm(comm)) => self.tasks.rename(&comm),
            Ok(Record::Fork(task)) => self.tasks.fork(&task),
            Ok(Record::Exit(task)) => self.tasks.exit(&task),
            Ok(Record::Ksymbol(Ksymbol { addr, len, .. })) => {
                self.kernel_code.cover(addr..addr.saturating_add(len.into()), code());
            }
            Ok(Record::Cgroup { id, path }) => {
                self.cgroups.insert(id, path.into());
                if self.cgroups.len() > MOST_CGROUPS {
                    self.cgroups.pop_first();
                }
            }
            _ => {}
        }
    }

    /// The records to put before `window`, so that its samples' threads and addresses have names.
    pub fn preface<'a>(
        &self,
        window: impl Iterator<Item = RawRecord<'a>>,
        events: &[Event],
    ) -> Vec<u8> {
        let layouts = events.iter().flat_map(|e| e.ids.iter().map(|&id| (id, &e.layout)));
        let (layouts, plain) = (layouts.collect::<FxHashMap<_, _>>(), Attr::default());
        // A task that is forked inside the window has its name and code from an older one.
        let mut older_threads = FxHashMap::<u32, (u32, u32)>::default();
        let mut older_processes = FxHashMap::<u32, u32>::default();
        let (mut threads, mut code) = (BTreeSet::new(), BTreeMap::new());
        let mut cgroups = BTreeSet::new();
        for raw in window {
            let id = events.first().and_then(|first| raw.event_id(&first.layout));
            let layout = id.and_then(|id| layouts.get(&id).copied()).unwrap_or(&plain);
            let thread = |pid, tid| older_threads.get(&tid).copied().unwrap_or((pid, tid));
            let process = |pid| older_processes.get(&pid).copied().unwrap_or(pid);
            match raw.decode(layout) {
                Ok(Record::Fork(task)) => {
                    let (thread, process) = (thread(task.ppid, task.ptid), process(task.ppid));
                    older_threads.insert(task.tid, thread);
                    older_processes.insert(task.pid, process);
                }
                Ok(Record::Sample(sample)) => {
                    cgroups.extend(sample.cgroup);
                    let Some((pid, tid)) = sample.pid.zip(sample.tid) else { continue };
                    threads.insert(thread(pid, tid));
                    let leaf = sample.ip.map(|ip| (sample.mode, ip));
                    for (mode, address) in leaf.into_iter().chain(sample.frames()) {
                        let (owner, found) = match mode {
                            CpuMode::User => {
                                (process(pid), self.tasks.mapping(process(pid), address))
                            }
                            _ => (0, self.kernel_code.at(address)),
                        };
                        code.extend(found.map(|(_, (number, record))| ((*number, owner), record)));
                    }
                }
                _ => {}
            }
        }

        let (mut preface, trailer) = (Vec::new(), blank_trailer());
        for (id, path) in cgroups.iter().filter_map(|id| self.cgroups.get_key_value(id)) {
            preface.extend(encode::cgroup(*id, path, &trailer));
        }
        for (pid, tid) in threads {
            let Some(name) = self.tasks.name(tid).map(str::as_bytes) else { continue };
            preface.extend(encode::comm(&Comm { pid, tid, name, exec: false }, &trailer));
        }
        for ((_, pid), record) in code {
            match RawRecord::first_in(record).and_then(|raw| raw.decode(&plain)) {
                Ok(Record::Mmap(map)) => {
                    preface.extend(encode::mmap(&Mmap { pid, tid: pid, ..map }, &trailer));
                }
                Ok(Record::Ksymbol(symbol)) => preface.extend(encode::ksymbol(&symbol, &trailer)),
                _ => {}
            }
        }
        preface
    }
}
