//! The tables of /proc that have a line for each CPU.

/// One CPU's line of /proc/stat, in clock ticks.
pub(crate) struct CpuTicks {
    pub cpu: u32,
    pub total: u64,
    /// In hardirqs and softirqs.
    pub interrupts: u64,
    pub steal: u64,
}

pub(crate) fn cpu_ticks(stat: &str) -> impl Iterator<Item = CpuTicks> {
    stat.lines().filter_map(|line| {
        let (cpu, rest) = line.strip_prefix("cpu")?.split_once(char::is_whitespace)?;
        let columns: Vec<u64> = rest.split_whitespace().map_while(|it| it.parse().ok()).collect();
        // The columns after these are already in the first two.
        let ticks @ [.., hard, soft, steal] = *columns.first_chunk::<8>()?;
        let total = ticks.into_iter().fold(0, u64::saturating_add);
        Some(CpuTicks {
            cpu: cpu.parse().ok()?,
            total,
            interrupts: hard.saturating_add(soft),
            steal,
        })
    })
}

/// One CPU's line of /proc/net/softnet_stat.
pub(crate) struct SoftnetLine {
    pub cpu: u32,
    pub processed: u32,
    pub dropped: u32,
    pub squeezed: u32,
    pub steered: u32,
}

/// Before Linux 5.10 a line does not say its CPU, and there is one for each of those `online`.
pub(crate) fn softnet_lines(text: &str, online: &[u32]) -> impl Iterator<Item = SoftnetLine> {
    text.lines().enumerate().filter_map(move |(at, line)| {
        let columns = line.split_whitespace().map(|word| u32::from_str_radix(word, 16).ok());
        let columns: Vec<_> = columns.collect::<Option<_>>()?;
        let [processed, dropped, squeezed] = *columns.first_chunk()?;
        let (cpu, steered) =
            (*columns.get(12).or(online.get(at))?, columns.get(9).copied().unwrap_or(0));
        Some(SoftnetLine { cpu, processed, dropped, squeezed, steered })
    })
}
