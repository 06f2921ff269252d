//! Where the running kernel keeps the members of structs that the programs read.

use perf_ebpf::settings::Settings;

use super::btf::{Btf, PATH as BTF_PATH};
use super::kernel::lift_locked_memory_limit;
use crate::Error;
use crate::backend::ebpf::load::sys;

/// The room that a CPU's state has for a copy of `struct irqaction`.
const ACTION_ROOM: u64 = 192;
/// The second element of `net_device.xdp_state`, each of which is two pointers.
const XDP_IN_DRIVER: u64 = 16;
const NETDEV_ALIGN: u64 = 32;

fn lacks(what: &str) -> Error {
    Error::machine(format!(
        "the kernel's BTF at {BTF_PATH} lacks {what}; boot a kernel with whole BTF, or update perf-irq"
    ))
}

/// Each member is looked up under the first of its names that this kernel has.
fn members_of<'a>(btf: &'a Btf<'_>, name: &'a str) -> impl Fn(&[&str]) -> Result<u64, Error> + 'a {
    let id = btf.find(name);
    move |paths| {
        let offset = paths.iter().find_map(|path| btf.offset(id?, path));
        offset.ok_or_else(|| lacks(&format!("{name}.{}", paths[0])))
    }
}

/// Also returns a BTF with only the BTF tracepoints that the run uses. aya needs only those types' ids,
/// and would take far longer to parse all the rest too.
pub(crate) fn read(settings: &mut Settings) -> Result<Vec<u8>, Error> {
    let bytes = sys::kernel_btf().map_err(|error| {
        let fix = match error.raw_os_error() {
            Some(libc::EMFILE) => "raise the limit on open files (`ulimit -n`)",
            _ => "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, and in a container mount /sys",
        };
        Error::machine(format!("can't read the kernel's BTF at {BTF_PATH}: {error}; {fix}"))
            .with_source(error)
    })?;
    let btf = &Btf::parse(&bytes).ok_or_else(|| lacks("a valid header"))?;
    // Before 5.11 (`struct bpf_map_memory`), BPF memory counts against RLIMIT_MEMLOCK.
    if btf.find("bpf_map_memory").is_some() {
        lift_locked_memory_limit();
    }
    let members_of = |name| members_of(btf, name);
    let action = members_of("irqaction");
    for (setting, member) in [
        (&mut settings.action_handler, "handler"),
        (&mut settings.action_dev_id, "dev_id"),
        (&mut settings.action_next, "next"),
        (&mut settings.action_thread_fn, "thread_fn"),
        (&mut settings.action_thread, "thread"),
        (&mut settings.action_secondary, "secondary"),
        (&mut settings.action_irq, "irq"),
        (&mut settings.action_thread_flags, "thread_flags"),
        (&mut settings.action_name, "name"),
    ] {
        *setting = action(&[member])?;
        settings.action_size = settings.action_size.max(*setting / 8 * 8 + 8);
    }
    if settings.action_size > ACTION_ROOM {
        return Err(lacks("a struct irqaction of the expected size"));
    }
    settings.kthread_data = members_of("kthread")(&["data"])?;
    let task = members_of("task_struct");
    settings.task_comm = task(&["comm"])?;
    settings.task_state = task(&["__state", "state"])?;
    settings.task_flags = task(&["flags"])?;
    settings.task_perf_context = task(&["perf_event_ctxp"])?;
    settings.task_pid = task(&["pid"])?;
    settings.task_tgid = task(&["tgid"])?;
    settings.task_group_leader = task(&["group_leader"])?;
    settings.task_kthread = task(&["worker_private", "set_child_tid"])?;
    settings.task_works = task(&["task_works"])?;
    settings.task_stack_pointer =
        task(&["thread.sp", "thread.cpu_context.sp", "thread.ksp"]).unwrap_or(0);
    read_details(btf, settings)?;
    let mut typed = vec!["irq_handler_entry"];
    if settings.window != 0 {
        typed.push("sched_switch");
    }
    if settings.lateness != 0 {
        typed.extend(["sched_waking", "sched_wakeup", "sched_wakeup_new", "sched_migrate_task"]);
    }
    btf.only_tracepoints(&typed).ok_or_else(|| lacks(&format!("one of {}", typed.join(", "))))
}

/// Those of `wanted` whose tracepoint, the second of each pair, this kernel lacks.
pub(crate) fn without_tracepoint(wanted: &[(&'static str, &str)]) -> Option<Vec<&'static str>> {
    let bytes = sys::kernel_btf().ok()?;
    let btf = Btf::parse(&bytes)?;
    let missing = wanted.iter().filter(|(_, tracepoint)| btf.tracepoint(tracepoint).is_none());
    Some(missing.map(|(what, _)| *what).collect())
}

/// A kernel may be built without quotas, the real-time limit, and the scheduler's statistics.
fn read_scheduler(btf: &Btf<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| members_of(btf, name);
    let (task, queue, run_queue) =
        (members_of("task_struct"), members_of("cfs_rq"), members_of("rq"));
    settings.task_replenished_at = task(&["dl.dl_timer._softexpires"])?;
    let yielded = btf.find("task_struct").and_then(|id| btf.bit_offset(id, "dl.dl_yielded"));
    settings.task_yielded = yielded.ok_or_else(|| lacks("sched_dl_entity.dl_yielded"))?;
    // Without group scheduling, nothing leads from a task to its run queue.
    let Ok(task_queue) = task(&["se.cfs_rq"]) else { return Ok(()) };
    (settings.task_queue, settings.queue_run_queue) = (task_queue, queue(&["rq"])?);
    settings.task_queued_at = task(&["sched_info.last_queued"]).unwrap_or(0);
    settings.task_arrived_at = task(&["sched_info.last_arrival"]).unwrap_or(0);
    settings.run_queue_now = run_queue(&["clock"])?;
    settings.task_rt_queue = task(&["rt.rt_rq"]).unwrap_or(0);
    settings.rt_throttled = match settings.task_rt_queue {
        0 => run_queue(&["rt.rt_throttled"]).unwrap_or(0),
        _ => members_of("rt_rq")(&["rt_throttled"])?,
    };
    let Ok(throttle_count) = queue(&["throttle_count"]) else { return Ok(()) };
    settings.queue_throttle_count = throttle_count;
    settings.task_throttled = task(&["throttled"]).unwrap_or(0);
    settings.task_entity = task(&["se"])?;
    settings.entity_parent = members_of("sched_entity")(&["parent"])?;
    settings.entity_queue = task_queue - settings.task_entity;
    settings.queue_group = queue(&["tg"])?;
    settings.group_cgroup = members_of("task_group")(&["css.cgroup"])?;
    settings.cgroup_node = members_of("cgroup")(&["kn"])?;
    settings.node_id = members_of("kernfs_node")(&["id"])?;
    // The first is that of Linux 6.6. Earlier kernels keep the time only by their load-tracking clock.
    let clocks = [("self", "clock"), ("pelt", "clock_pelt"), ("task", "clock_task")];
    let mut clocks =
        clocks.into_iter().map(|(kind, clock)| (format!("throttled_clock_{kind}"), clock));
    let (since, clock) = (clocks.find(|(since, _)| queue(&[since]).is_ok()))
        .ok_or_else(|| lacks("cfs_rq.throttled_clock_self"))?;
    settings.queue_throttled_at = queue(&[&since])?;
    settings.queue_throttled_time = queue(&[&format!("{since}_time")])?;
    settings.run_queue_clock = run_queue(&[clock])?;
    if clock == "clock_pelt" {
        settings.run_queue_lag = run_queue(&["lost_idle_time"])?;
    }
    Ok(())
}

/// Only the structs of what the run looks at are needed, and a kernel may be built without the rest.
fn read_details(btf: &Btf<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| members_of(btf, name);
    if settings.work_items | settings.by_callback | settings.by_owner != 0 {
        settings.work_func = members_of("work_struct")(&["func"])?;
    }
    if settings.by_callback | settings.by_owner != 0 {
        let hrtimer = members_of("hrtimer");
        settings.hrtimer_function = hrtimer(&["function"])?;
        settings.hrtimer_is_soft = hrtimer(&["is_soft"])?;
        settings.timer_function = members_of("timer_list")(&["function"])?;
    }
    if settings.window != 0 {
        settings.task_priority = members_of("task_struct")(&["prio"])?;
    }
    if settings.lateness != 0 {
        let hrtimer = members_of("hrtimer");
        settings.hrtimer_due = hrtimer(&["_softexpires"])?;
        settings.hrtimer_expiry = hrtimer(&["node.expires"])?;
        settings.hrtimer_base = hrtimer(&["base"])?;
        settings.hrtimer_is_soft = hrtimer(&["is_soft"])?;
        settings.clock_base_offset = members_of("hrtimer_clock_base")(&["offset"])?;
        // A uniprocessor kernel lacks this member, and never migrates a task.
        settings.task_cpu = members_of("task_struct")(&["cpu", "thread_info.cpu"]).unwrap_or(0);
        settings.skb_dev = members_of("sk_buff")(&["dev"])?;
        read_scheduler(btf, settings)?;
    }
    if settings.napi | settings.by_callback | settings.by_device != 0 {
        let (napi, device) = (members_of("napi_struct"), members_of("net_device"));
        // There are no NAPI threads before Linux 5.12.
        settings.napi_thread = napi(&["thread"]).unwrap_or(0);
        settings.napi &= u64::from(settings.napi_thread != 0);
        if settings.napi | settings.by_callback | settings.by_device != 0 {
            (settings.napi_dev, settings.napi_poll) = (napi(&["dev"])?, napi(&["poll"])?);
            settings.net_device_name = device(&["name"])?;
        }
    }
    if settings.by_device != 0 {
        let (device, packet) = (members_of("net_device"), members_of("sk_buff"));
        settings.net_device_net = device(&["nd_net.net"]).unwrap_or(0);
        settings.net_device_rx_queues = device(&["real_num_rx_queues"])?;
        settings.net_device_link_ops = device(&["rtnl_link_ops"])?;
        settings.net_device_flags = device(&["flags"])?;
        settings.net_device_index = device(&["ifindex"])?;
        settings.net_device_polls = device(&["napi_list"])?;
        settings.net_device_xdp = device(&["xdp_state"])? + XDP_IN_DRIVER;
        let after_device = btf.size("net_device").map(|size| size.next_multiple_of(NETDEV_ALIGN));
        settings.net_device_private = device(&["priv"]).ok().or(after_device).unwrap_or(0);
        (settings.skb_head, settings.skb_end) = (packet(&["head"])?, packet(&["end"])?);
        settings.skb_input_index = packet(&["skb_iif"])?;
        settings.shared_info_segments = members_of("skb_shared_info")(&["gso_segs"])?;
        settings.net_inode = members_of("net")(&["ns.inum"])?;
        settings.skb_dev = packet(&["dev"])?;
        settings.skb_queue_mapping = packet(&["queue_mapping"])?;
        let request = members_of("request");
        settings.request_queue = request(&["q"])?;
        settings.request_flags = request(&["cmd_flags"])?;
        settings.request_length = request(&["__data_len"])?;
        match request(&["rq_disk"]) {
            Ok(disk) => settings.request_disk = disk,
            Err(_) => settings.queue_disk = members_of("request_queue")(&["disk"])?,
        }
        settings.disk_name = members_of("gendisk")(&["disk_name"])?;
    }
    if settings.by_owner != 0 {
        read_owners(btf, settings)?;
    }
    if settings.scopes != 0 {
        // x86, arm64 and RISC-V. Elsewhere these stay 0, and kprobes are not used.
        let registers = members_of("pt_regs");
        settings.regs_instruction = registers(&["ip", "pc", "epc"]).unwrap_or(0);
        settings.regs_stack = registers(&["sp"]).unwrap_or(0);
        settings.regs_argument = registers(&["di", "regs", "a0"]).unwrap_or(0);
        settings.return_pop = if cfg!(target_arch = "x86_64") { 8 } else { 0 };
    }
    Ok(())
}

fn read_owners(btf: &Btf<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| members_of(btf, name);
    let (task, request, sock) =
        (members_of("task_struct"), members_of("request"), members_of("sock"));
    (settings.task_mm, settings.task_active_mm) = (task(&["mm"])?, task(&["active_mm"])?);
    settings.hrtimer_base = members_of("hrtimer")(&["base"])?;
    settings.clock_base_running = members_of("hrtimer_clock_base")(&["running"])?;
    settings.request_flags = request(&["cmd_flags"])?;
    settings.request_length = request(&["__data_len"])?;
    settings.request_bio = request(&["bio"])?;
    settings.bio_sector = members_of("bio")(&["bi_iter.bi_sector"])?;
    // This tracepoint went in the release in which the others lost their first argument.
    settings.bio_follows_queue = btf.tracepoint("block_sleeprq").is_some().into();
    settings.skb_input_index = members_of("sk_buff")(&["skb_iif"])?;
    settings.sock_family = sock(&["__sk_common.skc_family"])?;
    settings.sock_socket = sock(&["sk_socket"])?;
    settings.socket_inode = members_of("socket_alloc")(&["vfs_inode.i_ino"])?;
    if let Ok(cgroup) = sock(&["sk_cgrp_data.cgroup", "sk_cgrp_data.val"]) {
        settings.sock_cgroup = cgroup;
        settings.cgroup_node = members_of("cgroup")(&["kn"])?;
        settings.node_id = members_of("kernfs_node")(&["id"])?;
    }
    Ok(())
}
