//! The sysctls that a trial may change. Each is one number, and setting it back undoes it.

use std::ops::RangeInclusive;

const MAX: i64 = i32::MAX as i64;

/// The ranges leave out what would stop the network, such as a weight of 0.
pub(super) const SYSCTLS: [(&str, RangeInclusive<i64>); 18] = [
    ("kernel.nmi_watchdog", 0..=1),
    ("kernel.numa_balancing", 0..=3),
    ("kernel.sched_rt_runtime_us", -1..=MAX),
    ("kernel.timer_migration", 0..=1),
    ("net.core.busy_poll", 0..=MAX),
    ("net.core.busy_read", 0..=MAX),
    ("net.core.dev_weight", 1..=65_536),
    ("net.core.dev_weight_rx_bias", 1..=1024),
    ("net.core.dev_weight_tx_bias", 1..=1024),
    ("net.core.gro_normal_batch", 1..=MAX),
    ("net.core.netdev_budget", 1..=MAX),
    ("net.core.netdev_budget_usecs", 1..=MAX),
    ("net.core.netdev_max_backlog", 1..=MAX),
    ("net.core.netdev_tstamp_prequeue", 0..=1),
    ("net.core.rmem_default", 4096..=MAX),
    ("net.core.rmem_max", 4096..=MAX),
    ("net.core.rps_sock_flow_entries", 0..=1 << 24),
    ("vm.stat_interval", 1..=86_400),
];

/// `None` unless it is in the list.
pub(super) fn range(name: &str) -> Option<RangeInclusive<i64>> {
    SYSCTLS.iter().find(|(known, _)| *known == name).map(|(_, range)| range.clone())
}

/// With less real-time runtime than this, the handlers' threads would hardly run.
pub(super) fn starves_threads(name: &str, value: i64) -> bool {
    name == "kernel.sched_rt_runtime_us" && (0..100_000).contains(&value)
}
