//! Which programs a run attaches, and to what.

use perf_ebpf::layout::{Mechanism, softirq};

use super::function_probe::{self, Attacher};
use super::probe::Probe;
use crate::Setting::Btf;
use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::host::symbols::Symbol;
use crate::backend::ebpf::host::vectors;
use crate::{Context, Error, Message, Warning, WarningKind, message};

/// More functions than this take long enough to attach that the user is told first.
const MANY_FUNCTIONS: usize = 256;

/// What a split can tell apart, and the tracepoint that this takes.
pub(crate) const PARTS: [(&str, &str); 7] = [
    ("hrtimers", "hrtimer_expire_entry"),
    ("timers", "timer_expire_entry"),
    ("remote calls", "csd_function_entry"),
    ("tasklets", "tasklet_entry"),
    ("work items", "workqueue_execute_start"),
    ("network devices", "napi_poll"),
    ("disks", "block_rq_complete"),
];

/// Attaches exits before entries, and inner layers before outer ones, so that no frame is
/// opened without a program to close it.
pub(crate) fn attach(probe: &mut Probe) -> Result<(), Error> {
    let settings = probe.plan.settings;
    let (softirqs, is_x86) = (settings.tracked_softirqs != 0, probe.plan.interrupts.is_x86());
    if probe.plan.watches_from_exec {
        require(probe, &[("task_rename", "task_rename")])?;
    }
    if settings.watch_processes | settings.watch_threads != 0 {
        require(probe, &[("task_fork", "sched_process_fork")])?;
    }
    // A handler can run inside any other context, a vector included.
    require(
        probe,
        &[("handler_exit", "irq_handler_exit"), ("handler_entry", "irq_handler_entry")],
    )?;
    for (vector, label, stem) in vectors::X86.into_iter().filter(|_| is_x86) {
        if (softirqs || settings.vectors >> (vector % 64) & 1 != 0)
            && !(probe.plan.is_worth_attaching(label)
                && hook_pair(probe, ["vector_entry", "vector_exit"], stem)?)
        {
            probe.blind_vectors.push(label);
        }
    }
    if settings.threads | settings.preemptible_softirqs != 0 {
        require(probe, &[("task_switch", "sched_switch")])?;
    }
    if softirqs {
        require(probe, &[("softirq_exit", "softirq_exit"), ("softirq_entry", "softirq_entry")])?;
    }
    if softirqs && settings.by_cause | settings.latency != 0 {
        require(probe, &[("softirq_raise", "softirq_raise")])?;
    }
    if settings.threads & settings.latency | settings.napi & settings.by_cause != 0 {
        require(probe, &[("task_waking", "sched_waking")])?;
    }
    if settings.work_items & (settings.latency | settings.by_cause) != 0 {
        require(probe, &[("work_queued", "workqueue_queue_work")])?;
    }
    if settings.work_items != 0 {
        if probe.plan.selection.picks_work_items() {
            crate::backend::ebpf::host::symbols::require_addresses()?;
        }
        let (end, start) = ("workqueue_execute_end", "workqueue_execute_start");
        require(probe, &[("work_end", end), ("work_start", start)])?;
    }
    attach_details(probe)?;
    attach_parts(probe)?;
    attach_owners(probe)?;
    attach_scheduling(probe)?;
    probe.object.tracepoint_btf = None;
    Ok(())
}

fn attach_scheduling(probe: &mut Probe) -> Result<(), Error> {
    if probe.plan.settings.window != 0 {
        require(probe, &[("window_switch", "sched_switch")])?;
    }
    if probe.plan.settings.lateness != 0 {
        probe.hook("late_idle", "cpu_idle")?;
        probe.hook("late_migration", "sched_migrate_task")?;
        let hooks = [
            ("late_softirq", "softirq_entry"),
            ("late_raise", "softirq_raise"),
            ("late_handler", "irq_handler_exit"),
            ("late_poll", "napi_poll"),
            ("late_packet", "netif_receive_skb"),
            ("late_packet_queued", "netif_rx"),
            ("late_packet_entry", "netif_receive_skb_entry"),
            ("late_packet_entry", "netif_receive_skb_list_entry"),
            ("late_packet_entry", "napi_gro_receive_entry"),
            ("late_packet_entry", "napi_gro_frags_entry"),
            ("late_timer_exit", "hrtimer_expire_exit"),
            ("late_timer_entry", "hrtimer_expire_entry"),
            ("late_waking", "sched_waking"),
            ("late_new_task", "sched_wakeup_new"),
        ];
        require(probe, &hooks)?;
        // Before Linux 6.5, a chain that a remote call carries on begins with that call.
        if hook_pair(probe, ["late_call_entry", "late_call_exit"], "csd_function")? {
            probe.hook("late_call_queued", "csd_queue_cpu")?;
        }
        // Where quotas hold whole queues, a task can be woken onto one that is throttled.
        let settings = probe.plan.settings;
        if settings.queue_throttle_count != 0 && settings.task_throttled == 0 {
            require(probe, &[("late_enqueue", "sched_wakeup")])?;
        }
    }
    Ok(())
}

/// The hooks that older kernels lack.
fn attach_details(probe: &mut Probe) -> Result<(), Error> {
    let settings = probe.plan.settings;
    if settings.nmi_handlers != 0 {
        probe.plan.untraced.nmi = probe.hook("nmi_handler", "nmi_handler")?;
    }
    // Without these, a remote call that sends no IPI has the idle task for its cause.
    if settings.by_cause != 0
        && settings.softirqs != 0
        && probe.hook("remote_call_exit", "csd_function_exit")?
    {
        probe.hook("remote_call_entry", "csd_function_entry")?;
    }
    // RPS hands NET_RX its cause with an IPI.
    let (has_ipis, has_net_rx) = (
        probe.plan.selection.wants(Context::Vector),
        settings.softirqs >> softirq::NET_RX & 1 != 0,
    );
    let sees_calls = settings.by_cause != 0
        && (has_ipis || has_net_rx)
        && probe.hook("ipi_queue", "csd_queue_cpu")?;
    if settings.by_cause != 0
        && has_ipis
        && !(sees_calls && probe.hook("ipi_send", "ipi_send_cpu")?)
    {
        let message = "the senders of IPIs are not known: that takes the tracepoints of Linux 6.5";
        probe.warnings.push(Warning::new(WarningKind::NoTracepoint, message).about("senders"));
    }
    Ok(())
}

fn require(probe: &mut Probe, hooks: &[(&'static str, &str)]) -> Result<(), Error> {
    for (program, tracepoint) in hooks {
        if !probe.hook(program, tracepoint)? {
            return Err(Error::machine(format!(
                "the kernel has no {tracepoint} tracepoint; boot one built with CONFIG_BPF_EVENTS=y"
            )));
        }
    }
    Ok(())
}

/// Attaches an entry and an exit program to `{stem}_entry` and `{stem}_exit`.
fn hook_pair(probe: &mut Probe, programs: [&'static str; 2], stem: &str) -> Result<bool, Error> {
    Ok(probe.hook(programs[1], &format!("{stem}_exit"))?
        && probe.hook(programs[0], &format!("{stem}_entry"))?)
}

fn lacks(probe: &mut Probe, what: &str, tracepoint: &str) {
    let message =
        format!("{what} are not told apart: this kernel lacks the {tracepoint} tracepoint");
    probe.warnings.push(Warning::new(WarningKind::NoTracepoint, message).about(what));
}

/// Only the kinds of part that can run in a selected context are attached.
fn attach_parts(probe: &mut Probe) -> Result<(), Error> {
    let (settings, selection) = (probe.plan.settings, &probe.plan.selection);
    let in_hardirqs = selection.wants(Context::Hardirq) || selection.wants(Context::Vector);
    let runs = |softirq: u64| settings.softirqs >> softirq & 1 != 0;
    let has_tasklets = runs(softirq::HI) || runs(softirq::TASKLET);
    let polls = runs(softirq::NET_RX) || settings.napi != 0;
    if settings.by_callback | settings.notes_owners != 0 {
        // A timer that is not selected can be the cause of what is, or pass its owner on.
        let is_cause = settings.by_cause | settings.notes_owners != 0;
        if in_hardirqs || runs(softirq::HRTIMER) || is_cause {
            hook_pair(probe, ["part_hrtimer_entry", "part_hrtimer_exit"], "hrtimer_expire")?;
        }
        if runs(softirq::TIMER) || is_cause {
            hook_pair(probe, ["part_timer_entry", "part_timer_exit"], "timer_expire")?;
        }
        let call_label = vectors::call_label(&probe.plan.interrupts);
        if probe.plan.selection.matches(Context::Vector, None, None, &call_label) {
            attach_remote_calls(probe)?;
        }
        if has_tasklets {
            let (end, start) = ("workqueue_execute_end", "workqueue_execute_start");
            require(probe, &[("part_work_exit", end), ("part_work_entry", start)])?;
        }
    }
    if has_tasklets
        && settings.by_callback | settings.tasklet_calls != 0
        && !hook_pair(probe, ["part_tasklet_entry", "part_tasklet_exit"], "tasklet")?
    {
        lacks(probe, "tasklets", "tasklet_entry");
    }
    if polls && settings.by_owner != 0 {
        attach_packets(probe)?;
    } else if polls && settings.by_callback != 0 && settings.napi_poll == 0 {
        let message = message!(
            "polls are not told apart: without BTF, that takes a datagram over loopback, and none was polled for; bring lo up, or use {Btf}"
        );
        probe.warnings.push(Warning::new(WarningKind::NoTracepoint, message).about("polls"));
    } else if polls && settings.by_callback | settings.by_device != 0 {
        require(probe, &[("part_poll", "napi_poll")])?;
    }
    if polls && settings.by_device != 0 {
        require(probe, &[("part_packet", "netif_receive_skb")])?;
    }
    if settings.by_device != 0 && !probe.hook("part_completion", "block_rq_complete")? {
        lacks(probe, "disks", "block_rq_complete");
    }
    Ok(())
}

fn attach_remote_calls(probe: &mut Probe) -> Result<(), Error> {
    let by_owner = probe.plan.settings.by_owner != 0;
    if hook_pair(probe, ["part_call_entry", "part_call_exit"], "csd_function")? {
        if by_owner {
            require(probe, &[("owner_call", "csd_queue_cpu")])?;
        }
    } else if by_owner
        && probe.plan.interrupts.is_x86()
        && probe.hook("part_shootdown", "tlb_flush")?
    {
        lacks(probe, "remote calls other than TLB shootdowns", "csd_function_entry");
    } else {
        lacks(probe, "remote calls", "csd_function_entry");
    }
    Ok(())
}

/// Where a packet gets to. All of these only watch: none can change what becomes of it.
fn attach_packets(probe: &mut Probe) -> Result<(), Error> {
    let hooks = [
        ("part_polled", "napi_poll"),
        ("part_passed_up", "netif_receive_skb"),
        ("part_forwarded", "net_dev_queue"),
        ("part_dropped", "kfree_skb"),
        ("part_overflow", "udp_fail_queue_rcv_skb"),
        ("part_segment", "tcp_probe"),
    ];
    require(probe, &hooks)?;
    if probe.hook("owner_socket", "sock_recv_length")? {
        probe.hook("owner_socket", "sock_send_length")?;
    } else {
        probe.hook("owner_socket", "tcp_rcv_space_adjust")?;
    }
    if probe.hook("part_readable", "sk_data_ready")? {
        return Ok(());
    }
    // Linux 6.3 put that tracepoint at the start of this function.
    let function = Symbol { name: "sock_def_readable".into(), module: None };
    let mut attacher = Attacher::default();
    for mechanism in function_probe::mechanisms() {
        match attacher.attach_entry(&mut probe.object, "part_readable", &function, mechanism) {
            Ok(attached) => {
                probe.keep("part_readable", attached);
                return Ok(());
            }
            Err(error) => log::info!("{mechanism:?} can't be used: {error}"),
        }
    }
    lacks(probe, "the owners of datagrams", "sk_data_ready");
    Ok(())
}

/// Where work other than packets is asked for, and where requests end.
fn attach_owners(probe: &mut Probe) -> Result<(), Error> {
    let settings = probe.plan.settings;
    if settings.notes_owners == 0 {
        return Ok(());
    }
    require(probe, &[("owner_hrtimer", "hrtimer_start"), ("owner_timer", "timer_start")])?;
    if settings.work_items != 0
        || settings.softirqs & (1 << softirq::HI | 1 << softirq::TASKLET) != 0
    {
        require(probe, &[("owner_work", "workqueue_queue_work")])?;
    }
    let sees_bios = if settings.bio_follows_queue != 0 {
        probe.hook("owner_queue_bio", "block_getrq")?
    } else {
        probe.hook("owner_bio", "block_getrq")?
            && probe.hook("owner_bio", "block_bio_frontmerge")?
    };
    if !(sees_bios && probe.hook("part_request", "block_rq_complete")?) {
        lacks(probe, "the owners of requests", "block_rq_complete");
    }
    Ok(())
}

/// Attaches to functions, by the mechanisms that calibration has found to work.
pub(crate) fn attach_functions(
    probe: &mut Probe,
    attacher: &mut Attacher,
    Calibration { mechanisms, refusals, .. }: &Calibration,
) -> Result<Vec<Mechanism>, Error> {
    attach_untraced(probe, attacher, mechanisms, refusals);
    let (functions, mut used) = (probe.plan.inside.functions.clone(), Vec::new());
    if functions.is_empty() {
        return Ok(used);
    }
    if mechanisms.is_empty() {
        return Err(function_probe::cannot_trace_functions(refusals));
    }
    if functions.len() > MANY_FUNCTIONS {
        log::warn!(
            "probing {} functions: the kernel attaches and removes them one by one, which can take minutes before and after the run; a glob chooses fewer",
            functions.len()
        );
    }
    for function in functions.values() {
        match attacher.attach_by_any(&mut probe.object, "part", function, mechanisms) {
            Ok(attached) => used.push(probe.keep("part", attached)),
            Err(error) => probe.plan.inside.leave_out(&function.name, error),
        }
    }
    if used.is_empty() {
        return Err(probe.plan.inside.nothing_to_probe());
    }
    probe.warnings.extend(probe.plan.inside.warnings());
    Ok(used)
}

/// Attaches to the functions of interrupts that have no tracepoints. What can't be had stays untimed, and a warning says why.
fn attach_untraced(
    probe: &mut Probe,
    attacher: &mut Attacher,
    mechanisms: &[Mechanism],
    refusals: &[String],
) {
    let mut attach = |probe: &mut Probe, what: &str, stem: &str, names: &[&str]| {
        let (mut mechanism, mut reason) = (None, Message::default());
        for name in names {
            let function = Symbol { name: (*name).into(), module: None };
            match attacher.attach_by_any(&mut probe.object, stem, &function, mechanisms) {
                Ok(attached) => mechanism = Some(probe.keep(stem, attached)),
                Err(error) => reason = message!("{name} can't be probed: {error}"),
            }
        }
        if mechanisms.is_empty() {
            reason = Message::new(function_probe::cannot_trace_functions(refusals));
        }
        if mechanism.is_none() {
            let message = message!("{what} can only be counted, as {reason}");
            probe.warnings.push(Warning::new(WarningKind::StaysUntimed, message).about(what));
        }
        mechanism
    };
    for (vector, _) in std::mem::take(&mut probe.plan.untraced.vectors) {
        let mechanism = attach(probe, vector.label, &vector.label.to_lowercase(), vector.functions);
        probe.plan.untraced.vectors.extend(mechanism.map(|mechanism| (vector, mechanism)));
    }
    if probe.plan.untraced.nested_threads {
        let what = "a handler that runs in another line's thread";
        probe.plan.untraced.nested_threads =
            attach(probe, what, "nested", &["handle_nested_irq"]).is_some();
    }
    let labels: Vec<_> = probe.plan.untraced.labels().collect();
    probe.plan.selection.note_timed(&labels);
}
