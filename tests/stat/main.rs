//! End-to-end tests of `stat` and `list irqs`.

mod comparisons;
mod counting;
mod from_proc;
mod hybrid;
mod library;
mod list;
mod parts;
mod pastes;
mod perf_habits;
mod questions;
mod readme;
mod robustness;
mod stored;
mod unbound;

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
        stored::tests(),
        comparisons::tests(),
        questions::tests(),
        parts::tests(),
        hybrid::tests(),
        library::tests(),
    ])
}
