//! The parts of a sample that perf words the same way in its text and for scripts.

use perf_core::internal::Arch;
use perf_core::internal::data::Header;
use perf_core::internal::sampling::abi::field;
use perf_core::internal::sampling::{Sample, Words};

use super::sample_info::SampleInfo;

/// `   AX:0x1    IP:0x2 `: the registers that `mask` selects.
pub fn registers(header: &Header, mask: u64, values: Words<'_>) -> String {
    const X86: &str = "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS";
    let arch = header.arch.as_deref().map_or_else(Arch::of_kernel, Arch::named);
    let name = |bit: usize| match (arch, bit) {
        (Arch::X86_64 | Arch::X86, ..16) => X86.split(' ').nth(bit).unwrap_or_default().into(),
        (Arch::X86_64, 16..24) => format!("R{}", bit - 8),
        (Arch::Arm64, ..30) => format!("x{bit}"),
        (Arch::Arm64, 30..33) => ["lr", "sp", "pc"][bit - 30].into(),
        (Arch::Arm, ..11) => format!("r{bit}"),
        (Arch::Arm, 11..16) => ["fp", "ip", "sp", "lr", "pc"][bit - 11].into(),
        _ => format!("#{bit}"),
    };
    let bits = (0..64).filter(|bit| mask >> bit & 1 != 0);
    bits.zip(values.iter()).map(|(bit, value)| format!("{:>5}:{value:#x} ", name(bit))).collect()
}

/// The weight, and the instruction latency that newer processors pack beside it.
pub fn weights(info: &SampleInfo<'_>) -> (u64, u64) {
    let weight = info.sample.weight.unwrap_or(0);
    if info.event.layout.has(field::WEIGHT_STRUCT) {
        (weight & 0xffff_ffff, weight >> 32 & 0xffff)
    } else {
        (weight, 0)
    }
}

/// `perf_mem_data_src` in words: `|OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No|BLK  N/A`.
pub fn data_source(source: u64) -> String {
    // Each part is a set of bits, of which the first means "not available".
    let set = |shift: u32, names: &[&'static str]| -> Vec<&str> {
        let names = names.iter().zip(shift + 1..).filter(|(_, bit)| source >> bit & 1 != 0);
        names.map(|(name, _)| *name).collect()
    };
    let or = |names: Vec<&str>| if names.is_empty() { "N/A".into() } else { names.join(" or ") };
    let outcome = |shift| set(shift, &[" hit", " miss"]).concat();

    let mut levels = set(7, &["L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)"]);
    levels.extend(set(13, &["Remote RAM (2 hops)", "Remote Cache (1 hop)"]));
    levels.extend(set(15, &["Remote Cache (2 hops)", "I/O", "Uncached"]));
    if levels.is_empty() {
        levels.extend(match source >> 33 & 15 {
            number @ 1..=4 => Some(["L1", "L2", "L3", "L4"][number as usize - 1]),
            number @ 9..=14 => {
                Some(["CXL", "I/O", "Any cache", "LFB/MAB", "RAM", "PMEM"][number as usize - 9])
            }
            _ => None,
        });
    }
    format!(
        "|OP {}|LVL {}{}{}|SNP {}|TLB {}{}|LCK {}|BLK  {}",
        or(set(0, &["LOAD", "STORE", "PFETCH", "EXEC"])),
        if source >> 37 & 1 != 0 { "Remote " } else { "" },
        or(levels),
        outcome(5),
        or([set(19, &["None", "Hit", "Miss", "HitM"]), set(37, &["Fwd", "Peer"])].concat()),
        or(set(28, &["L1", "L2", "Walker", "Fault"])),
        outcome(26),
        ["No", "N/A", "Yes", "N/A"][(source >> 24 & 3) as usize],
        or(set(40, &["Data", "Addr"])),
    )
}

pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub mispredicted: bool,
    pub predicted: bool,
    pub in_transaction: bool,
    pub aborted: bool,
    pub cycles: u16,
}

impl Branch {
    /// The prediction, the transaction and its abort, each as a letter or `-`.
    pub fn letters(&self) -> [&'static str; 3] {
        let letter = |set, letter| if set { letter } else { "-" };
        let prediction = if self.mispredicted { "M" } else { letter(self.predicted, "P") };
        [prediction, letter(self.in_transaction, "X"), letter(self.aborted, "A")]
    }
}

pub fn branches<'a>(sample: &Sample<'a>) -> impl Iterator<Item = Branch> + use<'a> {
    sample.branches.as_bytes().as_chunks::<8>().0.as_chunks::<3>().0.iter().map(|words| {
        let [from, to, flags] = words.map(u64::from_ne_bytes);
        let [mispredicted, predicted, in_transaction, aborted] =
            [0, 1, 2, 3].map(|bit| flags >> bit & 1 != 0);
        let cycles = (flags >> 4) as u16;
        Branch { from, to, mispredicted, predicted, in_transaction, aborted, cycles }
    })
}
