//! The programs that are attached to functions: each once for fentry and once for kprobes.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{fentry, fexit, kprobe, kretprobe};
use aya_ebpf::programs::{FEntryContext, FExitContext, ProbeContext, RetProbeContext};
use perf_ebpf::accounting::{hard, lose, nested, part};
use perf_ebpf::layout::{CALIBRATING_PARTS, Cpu, Kind, Layer, Loss, Mechanism, Way};
use perf_ebpf::settings::Configured;

use crate::kernel::{FULL, pointer};
use crate::{calibration_state, is_wanted_vector};

/// What a program can learn of the call that it is attached to.
trait Probed {
    const MECHANISM: Mechanism;

    /// An address on the stack that is the same at the call's entry and at its return.
    fn token(&self) -> u64;
}

trait Entered: Probed {
    /// An address at or near the function's start.
    fn function(&self) -> u64;
    fn first_argument(&self) -> u64;
}

/// One trampoline runs both programs, and gives them the same place on its stack.
impl Probed for FEntryContext {
    const MECHANISM: Mechanism = Mechanism::Fentry;

    #[inline(always)]
    fn token(&self) -> u64 {
        self.as_ptr() as u64
    }
}

impl Probed for FExitContext {
    const MECHANISM: Mechanism = Mechanism::Fentry;

    #[inline(always)]
    fn token(&self) -> u64 {
        self.as_ptr() as u64
    }
}

impl Entered for FEntryContext {
    #[inline(always)]
    fn function(&self) -> u64 {
        FULL.traced_function(self.as_ptr())
    }

    #[inline(always)]
    fn first_argument(&self) -> u64 {
        self.arg(0)
    }
}

#[inline(always)]
fn register(context: &impl EbpfContext, offset: u64) -> u64 {
    pointer(context.as_ptr() as u64 + offset)
}

impl Probed for ProbeContext {
    const MECHANISM: Mechanism = Mechanism::Kprobe;

    #[inline(always)]
    fn token(&self) -> u64 {
        register(self, FULL.regs_stack())
    }
}

impl Probed for RetProbeContext {
    const MECHANISM: Mechanism = Mechanism::Kprobe;

    #[inline(always)]
    fn token(&self) -> u64 {
        register(self, FULL.regs_stack()) - FULL.return_pop()
    }
}

impl Entered for ProbeContext {
    #[inline(always)]
    fn function(&self) -> u64 {
        register(self, FULL.regs_instruction())
    }

    #[inline(always)]
    fn first_argument(&self) -> u64 {
        register(self, FULL.regs_argument())
    }
}

/// Declares the four programs of a function, which get the state that `$cpu` finds.
macro_rules! probes {
    ($fentry:ident $fexit:ident $kprobe:ident $kretprobe:ident: $cpu:expr, $enter:expr, $exit:expr) => {
        probes!(@one fentry $fentry FEntryContext, $cpu, $enter);
        probes!(@one fexit $fexit FExitContext, $cpu, $exit);
        probes!(@one kprobe $kprobe ProbeContext, $cpu, $enter);
        probes!(@one kretprobe $kretprobe RetProbeContext, $cpu, $exit);
    };
    (@one $kind:ident $name:ident $context:ty, $cpu:expr, $run:expr) => {
        #[$kind]
        pub fn $name(context: $context) -> u32 {
            if let Some(cpu) = ($cpu)(&context) {
                ($run)(cpu, &context);
            }
            0
        }
    };
}

#[inline(always)]
fn this_cpu(_: &impl Probed) -> Option<&'static Cpu> {
    FULL.this_cpu()
}

#[inline(always)]
fn calibration<C: Probed>(_: &C) -> Option<&'static Cpu> {
    calibration_state(CALIBRATING_PARTS * (1 + C::MECHANISM as u64))
}

#[inline(always)]
fn enter_function<C: Entered>(cpu: &Cpu, context: &C) {
    part::enter_function(FULL, cpu, C::MECHANISM, || (context.function(), context.token()));
}

#[inline(always)]
fn exit_function(cpu: &Cpu, context: &impl Probed) {
    part::exit_function(FULL, cpu, || context.token());
}

probes!(part_fentry part_fexit part_kprobe part_kretprobe: this_cpu, enter_function, exit_function);
probes!(cal_fentry cal_fexit cal_kprobe cal_kretprobe: calibration, enter_function, exit_function);

#[inline(always)]
fn enter_nested<C: Entered>(cpu: &Cpu, context: &C) {
    let irq = context.first_argument() as u32;
    nested::enter(FULL, cpu, C::MECHANISM, irq, context.token());
}

#[inline(always)]
fn exit_nested(cpu: &Cpu, context: &impl Probed) {
    nested::exit(FULL, cpu, context.token());
}

probes!(nested_fentry nested_fexit nested_kprobe nested_kretprobe: this_cpu, enter_nested, exit_nested);

#[inline(never)]
fn enter_vector(cpu: &Cpu, vector: u32) {
    hard::enter_vector(FULL, cpu, vector, is_wanted_vector(FULL, vector));
}

#[inline(never)]
fn exit_vector(cpu: &Cpu, vector: u32) {
    if !hard::exit(FULL, cpu, Way::Vector, vector.into(), || true) {
        lose(FULL, cpu, Layer::Hard, Loss::Unpaired, Kind::Vector.context(vector));
    }
}

/// The vectors of x86 that have no tracepoints.
macro_rules! vector {
    ($vector:literal: $($program:ident)*) => {
        probes!($($program)*: this_cpu, |cpu, _| enter_vector(cpu, $vector), |cpu, _| exit_vector(cpu, $vector));
    };
}

vector!(0xed: hvs_fentry hvs_fexit hvs_kprobe hvs_kretprobe);
vector!(0xee: hre_fentry hre_fexit hre_kprobe hre_kretprobe);
vector!(0xf1: piw_fentry piw_fexit piw_kprobe piw_kretprobe);
vector!(0xf3: hyp_fentry hyp_fexit hyp_kprobe hyp_kretprobe);
