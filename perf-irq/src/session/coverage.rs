//! What a request covers, for a later comparison.

use perf_core::internal::Target;
use perf_core::{CpuSet, Root};

use crate::backend::{Request, Scope};
use crate::model::{Coverage, CoveredTask};

impl Request {
    pub(crate) fn coverage(&self) -> Coverage {
        let (mut coverage, selectors) = (Coverage::default(), &self.selectors);
        for (kind, lists) in [
            ("hardirq", &selectors.hardirq),
            ("irq-thread", &selectors.thread),
            ("softirq", &selectors.softirq),
            ("napi", &selectors.napi),
            ("workqueue", &selectors.workqueue),
        ] {
            lists.iter().for_each(|list| coverage.select(kind, list));
        }
        match self.scope {
            Scope::Contexts => {}
            Scope::Outside => _ = coverage.contexts.insert("outside-irq".into()),
            Scope::Unbound => _ = coverage.contexts.insert("unbound".into()),
        }
        let is_all = |cpus: &CpuSet| CpuSet::present(&Root::host()).is_ok_and(|all| all == *cpus);
        coverage.cpus = self.cpus.as_ref().filter(|cpus| !is_all(cpus)).map(ToString::to_string);
        for (ids, is_thread) in [(&self.pids, false), (&self.tids, true)] {
            for &id in ids {
                let comm = std::fs::read_to_string(format!("/proc/{id}/comm"));
                let comm = comm.ok().map(|comm| comm.trim_end().to_owned());
                coverage.tasks.push(CoveredTask { id, is_thread, comm });
            }
        }
        self.cgroups.iter().for_each(|name| coverage.add_cgroup(name));
        coverage.workload_only =
            self.scope != Scope::Contexts && matches!(self.target(), Target::Workload(_));
        coverage
    }
}
