//! The audit of CPUs that should be left alone.

use super::advice::{move_lines, spare_cpus, with_trial};
use super::culprits::{top_callback, top_sender};
use super::floods::{is_ipis, is_timers};
use super::{Outcome, unless_partial};
use crate::CpuSet;
use crate::diagnosis::evidence::{Isolation, Line, PerCpu, Thread, sum};
use crate::diagnosis::facts::{Facts, cpu_names, percent, plural, ranked, some_of, time_of};
use crate::diagnosis::finding::{Advice, Finding, FindingKind, Severity};

/// What comes this often each second is a problem. Less is a notice.
const OFTEN: u64 = 10;

pub(super) fn audit(facts: &Facts) -> Outcome {
    if facts.audited.is_empty() {
        return Err(match facts.settings.isolation {
            Some(_) => "no CPU is isolated; -C names some to audit",
            None => "no CPU is known to be isolated; -C names some to audit",
        }
        .into());
    }
    let mut found = lines(facts);
    found.extend([tasks(facts), ipis(facts), tick(facts), set_up(facts)].into_iter().flatten());
    unless_partial(found, facts.rate(0).is_some(), facts.lacks_rates())
}

fn finding(severity: Severity, summary: String) -> Finding {
    Finding::new(FindingKind::IsolatedCpuDisturbed, severity, summary)
}

/// Counts since boot hold the time before the CPUs were isolated, so only rates make a problem.
fn severity(facts: &Facts, count: u64) -> Option<Severity> {
    Severity::of(facts.is_busy(count, OFTEN, u64::MAX), count > 0 && !facts.span.since_boot)
}

fn look(cpu: u32) -> String {
    format!("stat --backend proc -C {cpu} --duration 10s")
}

fn lines(facts: &Facts) -> Vec<Finding> {
    let audited = &facts.audited;
    let is_there = |line: &&Line| {
        let is_aimed = line.cpus.is_empty() || !line.cpus.intersection(audited).is_empty();
        line.is_devices()
            && line.counts.within(audited).total() > 0
            && (is_aimed || !facts.span.since_boot)
    };
    let of_device = |device: &crate::diagnosis::evidence::Device| {
        let mut lines: Vec<_> =
            facts.lines_of(&device.lines).into_iter().filter(is_there).collect();
        // A shared line is told once, for one of its devices.
        lines.retain(|line| facts.device_of(line.irq).is_some_and(|it| std::ptr::eq(it, device)));
        lines.sort_by_key(|line| std::cmp::Reverse(line.counts.within(audited).total()));
        let counts =
            PerCpu::from_iter(lines.iter().flat_map(|line| line.counts.iter())).within(audited);
        let ((cpu, _), total, first) = (counts.busiest()?, counts.total(), lines[0]);
        let since_boot = Severity::of(total >= 10_000 && !first.cpus.is_empty(), total >= 1000);
        let severity = if facts.span.since_boot { since_boot } else { severity(facts, total) }?;
        let rows = lines.iter().flat_map(|line| facts.rows_of(line.irq)).copied();
        let time_ns = time_of(rows.filter(|row| row.cpu.is_some_and(|cpu| audited.contains(cpu))));
        let mut advice = move_lines(facts, &lines, audited);
        if lines.iter().any(|line| line.is_managed) && !has_flag(facts, "isolcpus=", "managed_irq")
        {
            advice = advice.then(format_args!(
                "Booting with isolcpus=managed_irq,domain,{audited} keeps other CPUs' I/O away."
            ));
        }
        let summary = format!(
            "{} interrupted the isolated {} {}.",
            device.label,
            cpu_names(&counts.cpus()),
            facts.often(total)
        );
        let each = lines.iter().map(|line| {
            format!(
                "{} ({}{})",
                line.irq,
                line.name(),
                if line.is_managed { ", managed" } else { "" }
            )
        });
        let finding = finding(severity, summary)
            .about(Some(first.irq), first.name())
            .on_cpu(cpu)
            .cost(match time_ns {
                0 => "Each stops the task there, for some microseconds or more.".into(),
                ns => format!("It took {} of a CPU from the task there.", percent(facts.share(ns))),
            })
            .shown_by(format!("They came on line {}.", some_of(each, 3)))
            .advise(advice)
            .more(look(cpu));
        Some(finding.weight(total))
    };
    facts.devices.iter().filter_map(of_device).collect()
}

/// The threads that ran on a CPU, with the one that it is there for first.
fn runners<'a>(facts: &'a Facts, cpu: u32) -> Vec<&'a Thread> {
    let mut threads: Vec<_> =
        facts.residents.iter().filter(|it| it.cpu == cpu && it.has_run()).collect();
    threads.sort_by_key(|it| {
        (it.is_kernels, !it.is_realtime, std::cmp::Reverse((it.ticks, it.switches())))
    });
    threads
}

fn tasks(facts: &Facts) -> Option<Finding> {
    // One task may sleep and wake as it likes. It is the others that disturb it.
    let by_others = |cpu| {
        let threads = runners(facts, cpu);
        let own = threads.first().filter(|it| !it.is_kernels).map_or(0, |it| it.switches());
        let seen = sum(threads.iter().map(|it| it.switches()));
        // A switch to idle and back counts twice there. Far more are those of tasks that came and went.
        let unseen = facts.traced.switches.on(cpu).saturating_sub(seen.saturating_mul(4)) / 2;
        (cpu, (seen - own).saturating_add(if unseen >= 100 { unseen } else { 0 }))
    };
    let switches: PerCpu = facts.audited.iter().map(by_others).collect();
    let (cpu, count) = switches.busiest()?;
    let threads = runners(facts, cpu);
    let is_shared = threads.iter().filter(|it| !it.is_kernels && it.ticks > 0).count() > 1;
    let severity = if facts.span.since_boot {
        Severity::of(false, is_shared)
    } else {
        severity(facts, count)
    }?;
    let guests = &threads[usize::from(threads.first().is_some_and(|it| !it.is_kernels))..];
    let worst = guests.iter().max_by_key(|it| it.switches());
    let each = threads
        .iter()
        .map(|it| format!("{}/{} ({})", it.comm, it.tid, plural(it.switches(), "turn")));
    let elsewhere: CpuSet = spare_cpus(facts, &CpuSet::default(), None).into_iter().collect();
    let fix = match worst {
        Some(it) if it.is_kernels => format!(
            "{} is the kernel's, and runs there for an interrupt, a timer or a system call of that CPU. Move that away.",
            it.comm
        ),
        Some(it) if !elsewhere.is_empty() => format!(
            "Leave one task to each isolated CPU. This moves {}: taskset -pc {elsewhere} {}",
            it.comm, it.tid
        ),
        _ => "Leave one task to each isolated CPU, and start the others elsewhere.".into(),
    };
    let others = switches.cpus().difference(&CpuSet::from_iter([cpu]));
    let finding = finding(
        severity,
        format!("Tasks share the isolated CPU {cpu}: others took it {}.", facts.often(count)),
    )
    .about(None, worst.map_or("tasks", |it| &it.comm))
    .on_cpu(cpu)
    .cost("Each context switch stops the task that the CPU is there for, and empties its caches.")
    .shown_by(if threads.is_empty() {
        "They ended too soon to be named.".into()
    } else {
        format!("There ran {}.", some_of(each, 4))
    })
    .shown_by((!others.is_empty()).then(|| format!("It happens on {} too.", cpu_names(&others))))
    .fix(fix);
    Some(Finding {
        more: Some(format!("ps -eLo psr,tid,class,comm | awk '$1 == {cpu}'")),
        ..finding.weight(count)
    })
}

fn ipis(facts: &Facts) -> Option<Finding> {
    let (plain, tlb) =
        (facts.vectors.ipis.as_ref()?, facts.vectors.tlb.clone().unwrap_or_default());
    // Waking a task there takes an IPI. Whether it belongs there is another finding.
    let wakeups = |cpu| sum(runners(facts, cpu).iter().map(|it| it.sleeps));
    let beyond =
        |cpu| (cpu, plain.on(cpu).saturating_sub(wakeups(cpu)).saturating_add(tlb.on(cpu)));
    let (cpu, count) = PerCpu::from_iter(facts.audited.iter().map(beyond)).busiest()?;
    let all = plain.on(cpu).saturating_add(tlb.on(cpu));
    let severity = severity(facts, count).filter(|_| count >= all / 4)?;
    let rows = facts.rows_where(|row| is_ipis(row) && row.cpu == Some(cpu));
    let sender = top_sender(&rows);
    let who = sender.as_ref().map_or("their sender".into(), ToString::to_string);
    let finding = finding(severity, format!("Other CPUs interrupted the isolated CPU {cpu} {}.", facts.often(all)))
        .about(None, sender.as_ref().map_or("IPI", |it| &it.comm))
        .on_cpu(cpu)
        .of_process(sender.as_ref().and_then(|it| it.pid))
        .cost("Each stops the task there, for a microsecond or more.")
        .shown_by(format!("Of {}, {} flushed its TLB.", plural(all, "IPI"), tlb.on(cpu)))
        .shown_by(sender.as_ref().map(|it| format!("{it} sent {} of them.", percent(it.share))))
        .shown_by(top_callback(&rows).map(|(function, share)| format!("{} of the remote calls ran {function}.", percent(share))))
        .fix(match tlb.on(cpu) > all / 2 {
            true => format!("A process with a thread there changes its memory map. Have {who} allocate and lock its memory at the start."),
            false => format!("Stop {who} from reaching that CPU. Monitors that read its counters, MSRs or frequency are the usual ones."),
        })
        .more(format_args!("stat -C {cpu} --by cause,callback sleep 5"));
    Some(finding.weight(count))
}

fn tick(facts: &Facts) -> Option<Finding> {
    let (timer, isolation) = (facts.vectors.timer.as_ref()?, facts.settings.isolation.as_ref()?);
    // A task's own timers interrupt it too, once for each sleep.
    let beyond = |cpu| {
        (cpu, timer.on(cpu).saturating_sub(sum(runners(facts, cpu).iter().map(|it| it.sleeps))))
    };
    let (cpu, count) = PerCpu::from_iter(isolation.nohz_full.iter().map(beyond)).busiest()?;
    if !facts.is_busy(count, 50, u64::MAX) || count < timer.on(cpu) / 10 {
        return None;
    }
    let reasons = ranked(
        facts.traced.tick_reasons.iter().map(|(reason, counts)| (reason.as_str(), counts.on(cpu))),
    );
    let is_shared =
        runners(facts, cpu).iter().filter(|it| it.preemptions > 0 && it.ticks > 0).count() > 1;
    let fix = match reasons.first().map(|(reason, _)| *reason).or(is_shared.then_some("SCHED")) {
        Some("SCHED") => {
            "More than one task wants that CPU, or its task has a CPU quota. Leave it one task, with no quota."
        }
        Some("POSIX_TIMER") => {
            "Its task has a timer or a limit on CPU time. Remove that, or `ulimit -t`."
        }
        Some("PERF_EVENTS") => {
            "A perf event there samples by frequency, or takes turns with others. Stop that tool."
        }
        Some("CLOCK_UNSTABLE") => {
            "The kernel does not trust the scheduler's clock. Give it a stable TSC; in a VM, an invariant one."
        }
        Some(_) => {
            "RCU waits for that CPU, whose task stays in the kernel for long. Have it make fewer system calls."
        }
        None if facts.rows.is_empty() => "Probes would tell why: name the isolated CPUs with -C.",
        None => {
            "Nothing asked for the tick, so these are timers that were armed there. Move what arms them."
        }
    };
    let rows = facts.rows_where(|row| is_timers(row) && row.cpu == Some(cpu));
    let finding =
        finding(
            Severity::Problem,
            format!(
                "The timer interrupted CPU {cpu} {}, in spite of nohz_full.",
                facts.often(timer.on(cpu))
            ),
        )
        .about(None, "tick")
        .on_cpu(cpu)
        .cost("Each tick stops the task there, for some microseconds.")
        .shown_by(format!(
            "Its tasks' own sleeps explain {} of {}.",
            timer.on(cpu) - count,
            plural(timer.on(cpu), "interrupt")
        ))
        .shown_by(reasons.first().map(|(reason, times)| {
            format!("timer:tick_stop gave the reason {reason}, {}.", plural(*times, "time"))
        }))
        .shown_by(top_callback(&rows).map(|(function, share)| {
            format!("{} of the callbacks were {function}.", percent(share))
        }))
        .fix(fix)
        .more(format_args!("stat -C {cpu} --by callback sleep 5"));
    // Where tasks share the CPU, they are the cause, and come first.
    Some(finding.weight(if is_shared { 0 } else { count }))
}

fn has_flag(facts: &Facts, option: &str, flag: &str) -> bool {
    let words = facts.settings.command_line.iter().flat_map(|line| line.split_whitespace());
    words
        .filter_map(|word| word.strip_prefix(option))
        .any(|value| value.split(',').any(|it| it == flag))
}

/// What has not disturbed the CPUs yet, and is set up so that it can.
fn set_up(facts: &Facts) -> Option<Finding> {
    let (audited, Isolation { domain, nohz_full, workqueues, new_lines }) =
        (&facts.audited, facts.settings.isolation.as_ref()?);
    let rest: CpuSet = facts.cpus.iter().copied().filter(|cpu| !audited.contains(*cpu)).collect();
    let (mut gaps, mut flags, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    let mut gap = |cpus: CpuSet, what: &str| {
        gaps.extend((!cpus.is_empty()).then(|| format!("{what} {}.", cpu_names(&cpus))));
        !cpus.is_empty()
    };
    if gap(audited.difference(domain), "The scheduler may put any task on") {
        flags.push(format!("isolcpus=managed_irq,domain,{audited}"));
    }
    if gap(audited.difference(nohz_full), "The tick never stops for a task on") {
        flags.push(format!("nohz_full={audited}"));
    }
    if gap(audited.intersection(new_lines), "New lines may be sent to") {
        flags.push(format!("irqaffinity={rest}"));
    }
    let has_work = gap(audited.intersection(workqueues), "Unbound work items may run on");
    if has_work {
        changes
            .push(format!("Limit /sys/devices/virtual/workqueue/cpumask to {}.", cpu_names(&rest)));
    }
    let is_aimed = |line: &&Line| {
        line.is_devices()
            && !line.cpus.intersection(audited).is_empty()
            && line.counts.within(audited).total() == 0
    };
    let (managed, movable): (Vec<_>, Vec<_>) =
        facts.lines.iter().filter(is_aimed).partition(|line| line.is_managed);
    if !movable.is_empty() {
        let lines = some_of(movable.iter().map(|line| line.irq.to_string()), 6);
        gaps.push(format!("Lines that were silent are aimed there: {lines}."));
        changes.push(format!("Move those lines to {}.", cpu_names(&rest)));
    }
    // A managed queue of an isolated CPU alone fires only for that CPU's own I/O.
    if !managed.is_empty()
        && facts.settings.command_line.is_some()
        && !has_flag(facts, "isolcpus=", "managed_irq")
    {
        gaps.push(format!("The kernel aims {} there.", plural(managed.len(), "managed line")));
        if audited.difference(domain).is_empty() {
            flags.push(format!("isolcpus=managed_irq,domain,{audited}"));
        }
    }
    if gaps.is_empty() {
        return None;
    }
    changes.extend((!flags.is_empty()).then(|| format!("Boot with {}.", flags.join(" "))));
    let advice = match changes.join(" ") {
        _ if rest.is_empty() => {
            Advice::plain("Leave at least one CPU out, for the kernel's own work.")
        }
        text if has_work => with_trial(facts, text, [format!("workqueue/cpus={rest}")]),
        text => Advice::plain(text),
    };
    let finding = finding(
        Severity::Notice,
        format!("The isolation of {} has {}.", cpu_names(audited), plural(gaps.len(), "gap")),
    )
    .about(None, "set-up")
    .on_cpu(audited.iter().next())
    .cost("Each lets something interrupt a task there, sooner or later.")
    .advise(advice);
    Some(Finding { evidence: gaps, ..finding })
}
