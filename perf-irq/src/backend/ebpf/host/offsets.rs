//! Where the running kernel keeps the members of structs that the programs read.

use perf_core::internal::Arch;
use perf_ebpf::settings::Settings;

use super::btf::{Btf, PATH as BTF_PATH};
use super::detached_btf;
use super::kernel::lift_locked_memory_limit;
use super::types::{Types, damaged};
use crate::Setting::{Btf as BtfFile, SplitByDevice, SplitByOwner};
use crate::backend::ebpf::load::sys;
use crate::backend::ebpf::survey::{self, Extent};
use crate::{Error, message};

/// The room that a CPU's state has for a copy of `struct irqaction`.
const ACTION_ROOM: u64 = 192;
const NETDEV_ALIGN: u64 = 32;

/// Where the offsets came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OffsetSource {
    /// The kernel's own BTF.
    Btf,
    /// BTF in a file.
    BtfFile,
    /// They were found in the kernel's memory.
    Survey,
}

/// Also returns a BTF with only the BTF tracepoints that the run uses, which is empty if it can use none.
/// aya needs only those types' ids, and would take far longer to parse all the rest too.
pub(crate) fn read(settings: &mut Settings) -> Result<(OffsetSource, Vec<u8>), Error> {
    let own = match sys::kernel_btf() {
        Ok(bytes) => Some(bytes),
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
            let fix = "raise the limit on open files (`ulimit -n`)";
            let message = format!("can't read the kernel's BTF at {BTF_PATH}: {error}; {fix}");
            return Err(Error::machine(message).with_source(error));
        }
        Err(_) => None,
    };
    let file = detached_btf::in_use().or_else(|| own.is_none().then(detached_btf::search)?);
    let parsed = |bytes| Btf::parse(bytes).map(Types::Btf).ok_or_else(|| damaged("a valid header"));
    let (source, types) = match (&file, &own) {
        (Some(bytes), _) => (OffsetSource::BtfFile, parsed(bytes)?),
        (None, Some(bytes)) => (OffsetSource::Btf, parsed(bytes)?),
        (None, None) => (OffsetSource::Survey, surveyed(settings)?),
    };
    // Before 5.11 (`struct bpf_map_memory`), BPF memory counts against RLIMIT_MEMLOCK.
    if types.btf().is_ok_and(|btf| btf.find("bpf_map_memory").is_some()) {
        lift_locked_memory_limit();
    }
    settings.narrow_pointers = (types.pointer_size() == 4).into();
    settings.untyped = (source != OffsetSource::Btf || settings.narrow_pointers != 0).into();
    read_contexts(&types, settings)?;
    read_details(&types, settings)?;
    if settings.untyped != 0 {
        return Ok((source, Vec::new()));
    }
    let mut typed = vec!["irq_handler_entry"];
    if settings.window != 0 {
        typed.push("sched_switch");
    }
    if settings.lateness != 0 {
        typed.extend(["sched_waking", "sched_wakeup", "sched_wakeup_new", "sched_migrate_task"]);
    }
    let tracepoints = types.btf()?.only_tracepoints(&typed);
    Ok((source, tracepoints.ok_or_else(|| damaged(&format!("one of {}", typed.join(", "))))?))
}

fn surveyed(settings: &Settings) -> Result<Types<'static>, Error> {
    let splits = [(settings.by_device, SplitByDevice), (settings.by_owner, SplitByOwner)];
    if let Some((_, split)) = splits.into_iter().find(|(is_on, _)| *is_on != 0) {
        return Err(Error::machine(message!(
            "{split} needs the kernel's BTF, and there is none at {BTF_PATH}; name a file that has it with {BtfFile}, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y"
        )));
    }
    let has_callbacks = settings.work_items | settings.by_callback | settings.lateness != 0;
    survey::members(if has_callbacks { Extent::Callbacks } else { Extent::Contexts })
        .map(Types::Surveyed)
}

fn read_contexts(types: &Types<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| types.members_of(name);
    let task = members_of("task_struct");
    settings.task_comm = task(&["comm"])?;
    settings.task_state = task(&["__state", "state"])?;
    settings.task_flags = task(&["flags"])?;
    settings.task_perf_context = task(&["perf_event_ctxp"]).unwrap_or(0);
    settings.task_pid = task(&["pid"])?;
    settings.task_tgid = task(&["tgid"])?;
    settings.task_group_leader = task(&["group_leader"])?;
    settings.task_kthread = task(&["worker_private", "set_child_tid"])?;
    settings.kthread_data = members_of("kthread")(&["data"])?;
    settings.task_works = task(&["task_works"])?;
    settings.task_stack_pointer =
        task(&["thread.sp", "thread.cpu_context.sp", "thread_info.cpu_context.sp", "thread.ksp"])
            .unwrap_or(0);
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
        return Err(damaged("a struct irqaction of the expected size"));
    }
    Ok(())
}

/// Those of `wanted` whose tracepoint, the second of each pair, this kernel lacks.
pub(crate) fn without_tracepoint(wanted: &[(&'static str, &str)]) -> Option<Vec<&'static str>> {
    let (file, own) = (detached_btf::in_use(), sys::kernel_btf().ok());
    let btf = Btf::parse(file.as_deref().or(own.as_deref().map(|it| &**it))?)?;
    let missing = wanted.iter().filter(|(_, tracepoint)| btf.tracepoint(tracepoint).is_none());
    Some(missing.map(|(what, _)| *what).collect())
}

/// All of this takes BTF. A kernel may be built without quotas, the real-time limit, and the scheduler's statistics.
fn read_scheduler(types: &Types<'_>, settings: &mut Settings) -> Result<(), Error> {
    let Ok(btf) = types.btf() else { return Ok(()) };
    let members_of = |name| types.members_of(name);
    let (task, queue, run_queue) =
        (members_of("task_struct"), members_of("cfs_rq"), members_of("rq"));
    settings.task_replenished_at = task(&["dl.dl_timer._softexpires"])?;
    let yielded = btf.find("task_struct").and_then(|id| btf.bit_offset(id, "dl.dl_yielded"));
    settings.task_yielded = yielded.ok_or_else(|| damaged("sched_dl_entity.dl_yielded"))?;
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
        .ok_or_else(|| damaged("cfs_rq.throttled_clock_self"))?;
    settings.queue_throttled_at = queue(&[&since])?;
    settings.queue_throttled_time = queue(&[&format!("{since}_time")])?;
    settings.run_queue_clock = run_queue(&[clock])?;
    if clock == "clock_pelt" {
        settings.run_queue_lag = run_queue(&["lost_idle_time"])?;
    }
    Ok(())
}

/// Only the structs of what the run looks at are needed, and a kernel may be built without the rest.
fn read_details(types: &Types<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| types.members_of(name);
    if settings.by_callback | settings.by_owner != 0 {
        let hrtimer = members_of("hrtimer");
        settings.hrtimer_function = hrtimer(&["function"])?;
        settings.hrtimer_is_soft = hrtimer(&["is_soft"])?;
        settings.timer_function = members_of("timer_list")(&["function"])?;
    }
    if settings.work_items | settings.by_callback | settings.by_owner != 0 {
        settings.work_func = members_of("work_struct")(&["func"])?;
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
        settings.clock_base_offset = types.optional("hrtimer_clock_base", "offset")?;
        // A uniprocessor kernel lacks this member, and never migrates a task.
        settings.task_cpu = members_of("task_struct")(&["cpu", "thread_info.cpu"]).unwrap_or(0);
        settings.skb_dev = types.optional("sk_buff", "dev")?;
        read_scheduler(types, settings)?;
    }
    if settings.napi | settings.by_callback | settings.by_device != 0 {
        // There are no NAPI threads before Linux 5.12. Without BTF they are known by their names.
        settings.napi_thread = members_of("napi_struct")(&["thread"]).unwrap_or(0);
        settings.napi &= u64::from(settings.napi_thread != 0 || types.btf().is_err());
        if settings.napi | settings.by_callback | settings.by_device != 0 {
            settings.napi_dev = types.optional("napi_struct", "dev")?;
            settings.napi_poll = types.optional("napi_struct", "poll")?;
            settings.net_device_name = types.optional("net_device", "name")?;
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
        // The driver's is the second of its elements, each of which is two pointers.
        settings.net_device_xdp = device(&["xdp_state"])? + 2 * types.pointer_size();
        let after_device =
            types.btf()?.size("net_device").map(|size| size.next_multiple_of(NETDEV_ALIGN));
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
        read_owners(types, settings)?;
    }
    if settings.scopes != 0 {
        [settings.regs_instruction, settings.regs_stack, settings.regs_argument] =
            registers(types.pointer_size());
        settings.return_pop = if Arch::of_kernel() == Arch::X86_64 { 8 } else { 0 };
    }
    Ok(())
}

/// Where `struct pt_regs` has the instruction, the stack and the first argument. That is part of each
/// architecture's ABI. For any other they are 0, and kprobes are not used.
fn registers(pointer_size: u64) -> [u64; 3] {
    let places = match Arch::of_kernel() {
        Arch::X86_64 => [16, 19, 14],
        Arch::Arm64 => [32, 31, 0],
        Arch::Arm => [15, 13, 0],
        Arch::Riscv64 => [0, 2, 10],
        _ => [0; 3],
    };
    places.map(|place| place * pointer_size)
}

fn read_owners(types: &Types<'_>, settings: &mut Settings) -> Result<(), Error> {
    let members_of = |name| types.members_of(name);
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
    settings.bio_follows_queue = types.btf()?.tracepoint("block_sleeprq").is_some().into();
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
