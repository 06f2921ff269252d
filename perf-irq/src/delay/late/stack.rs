//! Reads from a timer interrupt's stack whether interrupts had been off until it came.
//!
//! No stock kernel traces that. But a pending interrupt is taken the moment that they are switched
//! on, so it then lands just behind the instruction that does so.

use perf_core::internal::Arch;

use crate::model::activity::TimerInterrupt;

/// The starts of the names of the kernel's entry code for interrupts.
const ENTRIES: [&str; 6] = [
    "asm_sysvec_",
    "asm_common_interrupt",
    "asm_fred_entrypoint_",
    "el1h_64_irq",
    "el0t_64_irq",
    "el1_irq",
];
/// Parts of the names of functions that do little but switch interrupts on.
const ENABLERS: [&str; 4] = ["spin_unlock_irq", "irq_restore", "irq_enable", "finish_task_switch"];
/// No function is longer than this. An address that seems to be is a BPF program's or a trampoline's.
const LONGEST_FUNCTION: u64 = 1 << 16;

/// Where an interrupt landed.
#[derive(Debug, PartialEq)]
pub(super) enum Landing {
    /// In user mode, or anywhere else that interrupts had been on.
    Open,
    /// Where they were being switched on, with the stack from there.
    Enabling(Vec<String>),
    Unknown,
}

/// The kernel's functions, packed, since there are over 100,000.
#[derive(Default)]
pub(super) struct Functions {
    /// Each address, in order, with where its name starts and ends in `names`.
    starts: Vec<(u64, u32, u32)>,
    names: String,
}

impl FromIterator<(u64, String)> for Functions {
    fn from_iter<T: IntoIterator<Item = (u64, String)>>(functions: T) -> Self {
        let (mut starts, mut names) = (Vec::new(), String::new());
        for (address, name) in functions {
            starts.push((address, names.len() as u32, (names.len() + name.len()) as u32));
            names += &name;
        }
        starts.sort_unstable();
        Self { starts, names }
    }
}

impl Functions {
    fn name(&self, address: u64) -> &str {
        let before = &self.starts[..self.starts.partition_point(|(start, ..)| *start <= address)];
        let found = before.last().filter(|(start, ..)| address - start < LONGEST_FUNCTION);
        found.map_or("[unknown]", |(_, from, to)| &self.names[*from as usize..*to as usize])
    }

    /// An interrupt can land in a softirq that ends another. `in_task` asks for where that one landed.
    pub fn landing(&self, interrupt: &TimerInterrupt, in_task: bool) -> Landing {
        let names: Vec<_> =
            interrupt.frames.iter().map(|(address, _)| self.name(*address)).collect();
        let is_entry = |name: &&str| {
            ENTRIES.iter().any(|start| name.starts_with(start)) && !name.ends_with("_handler")
        };
        let entry = if in_task {
            names.iter().rposition(is_entry)
        } else {
            names.iter().position(is_entry)
        };
        let Some(place) = entry.map(|entry| entry + 1) else { return Landing::Unknown };
        match interrupt.frames.get(place) {
            Some((_, code))
                if enables(*code) || ENABLERS.iter().any(|it| names[place].contains(it)) =>
            {
                Landing::Enabling(names[place..].iter().map(|name| (*name).into()).collect())
            }
            None if names.len() == perf_ebpf::layout::STACK_FRAMES => Landing::Unknown,
            _ => Landing::Open,
        }
    }
}

fn enables(code: [u8; 8]) -> bool {
    match Arch::of_kernel() {
        Arch::X86 | Arch::X86_64 => enables_on_x86(code),
        Arch::Arm => enables_on_arm(code),
        Arch::Arm64 => enables_on_arm64(code),
        Arch::Riscv64 | Arch::Other => false,
    }
}

/// `sti` lets one more instruction run, and `popf` none.
fn enables_on_x86(code: [u8; 8]) -> bool {
    const STI: u8 = 0xfb;
    const POPF: u8 = 0x9d;
    // After these opcodes the same byte names a register, and before 0xff it is part of an offset.
    const WITH_OPERAND: [u8; 9] = [0x01, 0x29, 0x31, 0x39, 0x63, 0x81, 0x83, 0x89, 0x8b];
    let is_sti = |at: usize| {
        code[at] == STI
            && code[at + 1] != 0xff
            && (at == 0 || !WITH_OPERAND.contains(&code[at - 1]))
    };
    (0..7).any(is_sti) || code[7] == POPF
}

/// `cpsie i` or `msr cpsr_c, Rn`, as Arm code or as Thumb code.
fn enables_on_arm(code: [u8; 8]) -> bool {
    let mut words = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let last = (u64::from_le_bytes(code) >> 32) as u32;
    words.any(|word| word & !0x140 == 0xf108_0080 || word & !0xf == 0xe121_f000)
        || last >> 16 & !5 == 0xb662
        || last & !0xf == 0x8100_f380
}

/// `msr daifclr, #mask`, `msr daif, Xn`, or with pseudo-NMIs `msr icc_pmr_el1, Xn`.
fn enables_on_arm64(code: [u8; 8]) -> bool {
    code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).any(|word| {
        word & 0xffff_f2ff == 0xd503_42ff || [0xd51b_4220, 0xd518_4600].contains(&(word & !0x1f))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm_code_and_thumb_code_that_enable_interrupts_are_known() {
        // Each follows a `nop`, as GNU as encodes them.
        let enables = |code: u64| enables_on_arm(code.to_le_bytes());
        let [cpsie, msr, cpsid] = [0xf108_0080, 0xe121_f004, 0xf10c_0080];
        assert_eq!(
            [cpsie, msr, cpsid].map(|it| enables(it << 32 | 0xe320_f000)),
            [true, true, false]
        );
        let [cpsie, msr, cpsid] = [0xb662_bf00, 0x8100_f384, 0xb672_bf00];
        assert_eq!(
            [cpsie, msr, cpsid].map(|it| enables(it << 32 | 0xbf00_bf00)),
            [true, true, false]
        );
    }

    #[test]
    fn only_instructions_that_switch_interrupts_on_count() {
        // sti; nopl 0(%rax,%rax), then mov %rdi,%rbx; a call; and cli.
        assert!(enables_on_x86([0x74, 0x06, 0xfb, 0x0f, 0x1f, 0x44, 0, 0]));
        assert!(!enables_on_x86([0x53, 0x48, 0x89, 0xfb, 0x48, 0x85, 0xc0, 0x90]));
        assert!(!enables_on_x86([0x90, 0xe8, 0x12, 0xfb, 0xff, 0xff, 0xfa, 0x90]));
        let arm64 =
            |word: u32| enables_on_arm64((u64::from(word) << 32 | 0xd503_201f).to_le_bytes());
        // msr daifclr, #3; msr daif, x19; msr daifset, #3; mrs x19, daif.
        assert_eq!(
            [0xd503_43ff, 0xd51b_4233, 0xd503_43df, 0xd53b_4233].map(arm64),
            [true, true, false, false]
        );
    }

    #[test]
    fn the_frame_after_the_entry_code_is_where_it_landed() {
        let names = [
            "hrtimer_interrupt",
            "asm_sysvec_apic_timer_interrupt",
            "_raw_spin_unlock_irqrestore",
            "poll [nic]",
        ];
        let functions =
            Functions::from_iter((1..).zip(names).map(|(at, name)| (at << 8, name.into())));
        let landing = |frames: &[u64]| {
            let frames = frames.iter().map(|at| ((at << 8) + 4, [0; 8])).collect();
            functions.landing(&TimerInterrupt { frames, ..TimerInterrupt::default() }, true)
        };
        assert_eq!(
            landing(&[1, 2, 3, 4]),
            Landing::Enabling(vec![names[2].into(), names[3].into()])
        );
        assert_eq!(
            [landing(&[1, 2]), landing(&[1, 2, 4]), landing(&[1])],
            [Landing::Open, Landing::Open, Landing::Unknown]
        );
    }
}
