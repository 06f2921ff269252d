//! Tests that run inside the guests of `cargo xtask lab`, against the module in tests/module.
//!
//! They take CPUs offline and load modules, so they refuse to run anywhere else.

/// Makes the tests that apply to this guest. A failure shows the last measurement.
///
/// ```ignore
/// on![
///     guest.rt => [on_each_ordinary_rt_guest],
///     Variant::Poll => [on_each_guest_of_that_variant],
///     (Variant::Poll, !guest.old) => [on_some_of_them],
/// ]
/// ```
macro_rules! on {
    ($($applies:expr => [$($function:ident),* $(,)?]),* $(,)?) => {{
        let mut tests = Vec::new();
        $(if $crate::machine::Applies::here($applies) {
            tests.extend(perf_irq_tests::tests![$($function),*]);
        })*
        tests.into_iter().map(|test| test.explain($crate::measure::last_run)).collect()
    }};
}

mod around;
mod boards;
mod calibration;
mod callbacks;
mod changes;
mod counters;
mod counting;
mod diagnosis;
mod disks;
#[path = "../../xtask/src/bench/empty_pair.rs"]
mod empty_pair;
mod exactness;
mod idle_cpus;
mod incidents;
mod inside;
mod kernel_log;
mod lab;
mod late;
mod layers;
mod long_runs;
mod machine;
mod measure;
mod module;
mod native;
mod nesting;
mod network;
mod noise;
mod owners;
mod parallel;
mod probe_cost;
mod questions;
#[allow(unsafe_code)]
mod raw;
mod recording;
mod rights;
mod sampling;
mod survey;
mod threads;
mod trials;
mod untimed;
mod untraced;
mod veth;
mod waits;
mod work_items;

use std::env;
use std::process::ExitCode;

use machine::Guest;
use perf_irq_tests::{Test, run_tests};

/// What CI runs a second time with BTF hidden. The soak runs all of them again.
const AGAIN_WITHOUT_BTF: [&str; 6] = [
    "counting::a_shared_line_calls_every_action_and_one_handles_it",
    "threads::a_thread_that_sleeps_makes_one_call_and_is_not_charged_meanwhile",
    "exactness::the_corrected_count_is_near_the_true_length",
    "questions::one_slow_call_trips_the_budget",
    "late::three_causes_are_each_named_with_their_length",
    "waits::throttling_and_a_long_tasklet_are_named",
];

fn main() -> ExitCode {
    let Some(guest) = Guest::detect() else {
        eprintln!("the guest tests run under `cargo xtask lab`");
        return ExitCode::SUCCESS;
    };
    // Some tests need a helper process, and this is the only program of ours in the guest.
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.split_first() {
        Some((helper, rest)) if helper == around::SPIN => around::spin(rest),
        Some((helper, rest)) if helper == rights::AS_USER => rights::as_user(rest),
        Some((helper, rest)) if helper == native::WITHOUT_BPF => native::without_bpf(rest),
        _ => run(guest),
    }
}

fn tests_of(guest: Guest) -> Vec<Test> {
    let groups: [Vec<Test>; _] = [
        lab::tests(guest),
        boards::tests(guest),
        parallel::tests(),
        survey::tests(guest),
        counting::tests(guest),
        threads::tests(guest),
        nesting::tests(guest),
        exactness::tests(guest),
        probe_cost::tests(guest),
        calibration::tests(guest),
        counters::tests(guest),
        around::tests(guest),
        questions::tests(guest),
        callbacks::tests(guest),
        work_items::tests(guest),
        inside::tests(guest),
        noise::tests(guest),
        late::tests(guest),
        incidents::tests(guest),
        native::tests(),
        sampling::tests(guest),
        recording::tests(guest),
        rights::tests(guest),
        untimed::tests(),
        changes::tests(guest),
        long_runs::tests(guest),
        idle_cpus::tests(guest),
        diagnosis::tests(guest),
        // These leave drivers and counts of NMIs behind, which the others don't expect.
        network::tests(guest),
        layers::tests(guest),
        waits::tests(guest),
        untraced::tests(guest),
        disks::tests(guest),
        owners::tests(guest),
        trials::tests(guest),
    ];
    groups.into_iter().flatten().collect()
}

fn run(guest: Guest) -> ExitCode {
    kernel_log::watch().expect("the kernel's log can be read");
    if guest.preempts_programs() && guest.variant.is_none() {
        raw::level_softirq_threads().expect("root can set priorities");
    }
    // The lab names those that passed before it had to boot the guest again.
    let passed = env::var("PERF_IRQ_PASSED").unwrap_or_default();
    let is_due = |test: &Test| !passed.split(' ').any(|name| name == test.name());
    // To save CI's time, it can name guests whose tests this one leaves out.
    let others = env::var("PERF_IRQ_COVERED_BY").unwrap_or_default();
    let covered: Vec<_> =
        others.split_terminator(',').map(Guest::named).flat_map(tests_of).collect();
    let is_own = |test: &Test| {
        !guest.btf && AGAIN_WITHOUT_BTF.contains(&test.name())
            || covered.iter().all(|other| other.name() != test.name())
    };
    let tests = tests_of(guest).into_iter().filter(is_due).filter(is_own);
    run_tests([tests.map(|test| test.then(kernel_log::check)).collect()])
}
