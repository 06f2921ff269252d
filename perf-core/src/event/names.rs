//! The event names that are built into perf. In each table the index is the kernel's number, and
//! the first spelling is the usual one.

use super::Tool;
use crate::Attr;

type Spellings = &'static [&'static str];

pub(crate) const HARDWARE: [Spellings; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

pub(crate) const SOFTWARE: [Spellings; 12] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

pub(super) const TOOLS: [(&str, Tool); 3] =
    [("duration_time", Tool::Duration), ("user_time", Tool::User), ("system_time", Tool::System)];

/// Facts about the machine that perf offers as events, since its metrics use them.
pub(super) fn constants() -> impl Iterator<Item = &'static str> {
    // `slots` is a real event.
    crate::formula::literals::NAMES.into_iter().filter(|name| *name != "slots")
}

const CACHES: [Spellings; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];
/// Singular and plural come first.
const OPERATIONS: [Spellings; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [Spellings; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// Nothing writes to an instruction cache, and the iTLB and branch unit are only read.
fn cache_can(cache: u64, operation: u64) -> bool {
    match CACHES[cache as usize][0] {
        "L1-icache" => OPERATIONS[operation as usize][0] != "store",
        "iTLB" | "branch" => operation == 0,
        _ => true,
    }
}

/// The attr of a hardware, software or cache event. An error is a cache event that can't be.
pub(super) fn built_in(name: &str) -> Option<Result<Attr, String>> {
    let find = |table: &[Spellings], type_| {
        let config = table
            .iter()
            .position(|spellings| spellings.iter().any(|it| it.eq_ignore_ascii_case(name)))?;
        Some(Ok(Attr::new(type_, config as u64)))
    };
    find(&HARDWARE, Attr::TYPE_HARDWARE)
        .or_else(|| find(&SOFTWARE, Attr::TYPE_SOFTWARE))
        .or_else(|| cache_event(name))
}

/// `CACHE[-OPERATION][-RESULT]`, the last two in either order.
fn cache_event(name: &str) -> Option<Result<Attr, String>> {
    let (cache, mut rest) = take(&CACHES, name)?;
    let (mut operation, mut result) = (None, None);
    while !rest.is_empty() {
        let part = rest.strip_prefix('-')?;
        let (slot, (index, after)) = match take(&OPERATIONS, part) {
            Some(found) => (&mut operation, found),
            None => (&mut result, take(&RESULTS, part)?),
        };
        if slot.replace(index).is_some() {
            return None;
        }
        rest = after;
    }
    let (operation, result) = (operation.unwrap_or(0), result.unwrap_or(0));
    Some(if cache_can(cache, operation) {
        Ok(Attr::new(Attr::TYPE_HW_CACHE, cache | operation << 8 | result << 16))
    } else {
        let (cache, operation) = (CACHES[cache as usize][0], OPERATIONS[operation as usize][1]);
        Err(format!("{cache} has no {operation}; try {cache}-loads or {cache}-load-misses"))
    })
}

/// The entry that `text` starts with, up to a hyphen or the end, and what follows it.
fn take<'a>(table: &[Spellings], text: &'a str) -> Option<(u64, &'a str)> {
    (0..).zip(table).find_map(|(index, spellings)| {
        let mut rests = spellings.iter().filter_map(|spelling| {
            let (start, rest) = text.split_at_checked(spelling.len())?;
            start.eq_ignore_ascii_case(spelling).then_some(rest)
        });
        Some((index, rests.find(|rest| rest.is_empty() || rest.starts_with('-'))?))
    })
}

/// The usual spelling of each cache event.
pub(super) fn cache_names() -> impl Iterator<Item = String> {
    let pairs = (0..CACHES.len()).flat_map(|c| (0..OPERATIONS.len()).map(move |o| (c, o)));
    pairs.filter(|(c, o)| cache_can(*c as u64, *o as u64)).flat_map(|(c, o)| {
        let (cache, operation) = (CACHES[c][0], OPERATIONS[o]);
        [format!("{cache}-{}", operation[1]), format!("{cache}-{}-misses", operation[0])]
    })
}

/// Every name to suggest.
pub(super) fn all() -> impl Iterator<Item = String> {
    let plain = HARDWARE.into_iter().chain(SOFTWARE).flatten().copied();
    plain
        .chain(TOOLS.map(|(name, _)| name))
        .chain(constants())
        .map(str::to_owned)
        .chain(cache_names())
}

/// The hexadecimal digits of `rNNN`.
pub(super) fn raw_digits(name: &str) -> Option<&str> {
    let digits = name.strip_prefix("r0x").or_else(|| name.strip_prefix('r'))?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}
