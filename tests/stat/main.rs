//! End-to-end tests of `stat` and `list irqs`.

#[allow(dead_code)]
#[path = "../../xtask/src/bench/loads.rs"]
mod bench_loads;
mod comparisons;
mod counting;
mod from_proc;
mod hybrid;
mod library;
mod list;
mod owners;
mod parts;
mod pastes;
mod perf_habits;
mod questions;
mod readme;
mod robustness;
mod stored;
mod unbound;
mod without_bpf;

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        list::tests(),
        pastes::tests(),
        readme::tests(),
        counting::tests(),
        from_proc::tests(),
        robustness::tests(),
        perf_habits::tests(),
        unbound::tests(),
        without_bpf::tests(),
        stored::tests(),
        comparisons::tests(),
        questions::tests(),
        parts::tests(),
        owners::tests(),
        hybrid::tests(),
        library::tests(),
    ])
}
