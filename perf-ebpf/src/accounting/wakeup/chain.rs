//! Follows the work of an interrupt from link to link, so that a wake-up knows where it began.
//!
//! | The work goes to | Handed on in | Taken up in |
//! |---|---|---|
//! | A softirq | [`raise`] | [`enter_softirq`] |
//! | An interrupt thread | [`ask_for_thread`] | Whatever the thread then does |
//! | A NAPI thread | [`wake_thread`] | The same, until [`end_poll`] |
//! | A backlog, as with RPS | [`queue_packet`] | [`receive_packet`] |
//! | Another CPU | [`queue_call`] | [`enter_call`], until [`exit_call`] |
//!
//! A softirq that raises itself and a NAPI thread that polls again each start a new chain. Else
//! the chain of a flood would be as old as the flood.

use crate::fingerprint::Fingerprint;
use crate::layout::{
    Carried, Chain, Cpu, HOPS, Handoff, Links, NAPI_THREAD, Relay, mode, relay, softirq,
};
use crate::word::element;
use crate::{Scheduler, Word};

#[inline(always)]
fn copy(to: &Word, from: &Word) {
    to.set(from.get());
}

impl Chain {
    #[inline(always)]
    fn begin(&self, at: u64, row: u64) {
        self.started_at.set(at);
        self.row.set(row);
        self.hops.iter().for_each(|hop| hop.set(0));
    }

    /// The work leaves this CPU's hands now.
    #[inline(always)]
    fn add_hop<M: Scheduler>(&self, m: M, now: u64) {
        for place in (1..HOPS).rev() {
            copy(&self.hops[place], &self.hops[place - 1]);
        }
        self.hops[0].set(now.saturating_sub(self.started_at.get()) << 16 | (m.current_cpu() + 1));
    }
}

impl Handoff {
    #[inline(never)]
    fn put(&self, key: u64, chain: &Chain) {
        // Two CPUs can write at once, so the checksum comes from the source.
        let mut checksum = Fingerprint::of(key);
        self.chain.zip(chain, &mut |to, from| {
            let value = from.get();
            to.set(value);
            checksum = checksum.and(value);
        });
        self.checksum.set(checksum.value());
        self.key.set(key);
    }

    /// Leaves no chain in `chain` unless it holds a whole one for `key`.
    #[inline(never)]
    fn get(&self, key: u64, chain: &Chain) {
        if self.key.get() != key {
            return chain.started_at.set(0);
        }
        let mut checksum = Fingerprint::of(key);
        chain.zip(&self.chain, &mut |to, from| {
            let value = from.get();
            to.set(value);
            checksum = checksum.and(value);
        });
        if checksum.value() != self.checksum.get() {
            chain.started_at.set(0);
        }
    }

    #[inline(always)]
    fn forget(&self, key: u64) {
        if self.key.get() == key {
            self.key.set(0);
        }
    }
}

/// Stands for the call of the context that is running, or else for the task. It is never 0.
#[inline(always)]
fn holder<M: Scheduler>(m: M, cpu: &Cpu) -> u64 {
    if cpu.hard_depth.is_set() {
        cpu.hard[0].entered.at.get() | 1 << 62
    } else if cpu.task.soft.open.is_set() {
        cpu.task.soft.entered.at.get() | 1 << 63
    } else {
        m.current_ids() | 3 << 62
    }
}

/// Whether the running code can be a link at all.
#[inline(always)]
pub(super) fn may_be_link(cpu: &Cpu, links: &Links) -> bool {
    let contexts = cpu.hard_depth.get() | cpu.task.soft.open.get();
    contexts | links.thread.get() | links.call.holder.get() != 0 && cpu.measured.is_set()
}

/// Makes the running handler, vector or softirq the first link, if its start is known.
#[inline(always)]
fn begin_here(cpu: &Cpu, chain: &Chain) {
    let soft = &cpu.task.soft;
    chain.begin(0, 0);
    if let Some(frame) = cpu.top_frame() {
        // The innermost handler names the device, behind one that only demultiplexes.
        if frame.mode.get() == mode::COUNTED && cpu.hard[0].mode.get() == mode::COUNTED {
            copy(&chain.row, &frame.row);
            copy(&chain.started_at, &cpu.hard[0].entered.at);
        }
    } else if soft.open.is_set() && soft.mode.get() == mode::COUNTED {
        chain.row.set(cpu.softirq_rows.get() + soft.open.get() - 1);
        copy(&chain.started_at, &soft.entered.at);
    }
}

/// Fills in the chain of the running code, which [may be a link](may_be_link).
#[inline(never)]
pub(super) fn running<M: Scheduler>(m: M, cpu: &Cpu, links: &Links, chain: &Chain) {
    let holder = holder(m, cpu);
    let holds = |it: &Carried| it.holder.get() == holder && it.chain.started_at.is_set();
    if holds(&links.call) {
        chain.zip(&links.call.chain, &mut copy);
    } else if cpu.hard_depth.is_set() {
        begin_here(cpu, chain);
    } else if holds(&links.packet) {
        chain.zip(&links.packet.chain, &mut copy);
    } else if let Some(raised) = element(&links.raised, cpu.task.soft.open.get().wrapping_sub(1)) {
        match element(&raised.chains, raised.taken.get() & 1) {
            Some(taken) if raised.is_known.is_set() => chain.zip(taken, &mut copy),
            _ => begin_here(cpu, chain),
        }
    } else {
        let ids = m.current_ids();
        match m.relay(ids).filter(|_| links.thread.is_set()) {
            Some(it) if links.thread.get() == relay::IRQ && m.is_pending(it.action.get()) => {
                it.earlier.get(ids, chain)
            }
            Some(it) => it.latest.get(ids, chain),
            None => chain.started_at.set(0),
        }
    }
}

/// The device whose packet the running code is passing up, or 0.
#[inline(always)]
pub(super) fn device<M: Scheduler>(m: M, cpu: &Cpu, links: &Links) -> u64 {
    if links.packet.holder.get() == holder(m, cpu) { links.packet.device.get() } else { 0 }
}

/// Fills in the chain for work that the running code hands on now.
#[inline(never)]
fn hand_on<M: Scheduler>(m: M, cpu: &Cpu, links: &Links, chain: &Chain) {
    if !may_be_link(cpu, links) {
        return chain.begin(0, 0);
    }
    running(m, cpu, links, chain);
    if chain.hops[HOPS - 1].is_set() {
        begin_here(cpu, chain);
    }
    if chain.started_at.is_set() {
        chain.add_hop(m, m.clock());
    }
}

/// `__raise_softirq_irqoff` fires the tracepoint with interrupts off. A run belongs to the first
/// raise that it serves.
#[inline(always)]
pub fn raise<M: Scheduler>(m: M, cpu: &Cpu, softirq: u64) -> Option<()> {
    let links = &m.window_of(cpu)?.links;
    let raised = element(&links.raised, softirq)?;
    let made = raised.made.get();
    let chain = element(&raised.chains, !made & 1).filter(|_| made == raised.taken.get())?;
    let now = m.clock();
    if cpu.hard_depth.is_set() || cpu.task.soft.open.get() != softirq + 1 {
        hand_on(m, cpu, links, chain);
    } else {
        chain.started_at.set(0);
    }
    if !chain.started_at.is_set() {
        chain.begin(now, cpu.softirq_rows.get() + softirq);
    }
    raised.made_at.set(now);
    raised.made.set(made + 1);
    Some(())
}

/// It runs with interrupts on. Until `taken` is written, a raise finds one pending, and leaves it.
#[inline(always)]
pub fn enter_softirq<M: Scheduler>(m: M, cpu: &Cpu, softirq: u64) -> Option<()> {
    let links = &m.window_of(cpu)?.links;
    let raised = element(&links.raised, softirq)?;
    let made = raised.made.get();
    // A raise from before the CPU was idle is that of a run which no probe saw.
    let is_known = made != raised.taken.get() && raised.made_at.get() > links.idle_at.get();
    raised.is_known.set(is_known.into());
    raised.taken.set(made);
    Some(())
}

/// The handler of `action` has returned `IRQ_WAKE_THREAD`, and its frame has been closed.
#[inline(always)]
pub fn ask_for_thread<M: Scheduler>(m: M, cpu: &Cpu, action: u64) {
    // The thread will serve this interrupt together with one that it has yet to take up.
    if m.is_pending(action) {
        return;
    }
    let chain = Chain::default();
    if let Some(frame) = element(&cpu.hard, cpu.hard_depth.get())
        && frame.token.get() == action
        && frame.mode.get() == mode::COUNTED
    {
        chain.begin(cpu.hard[0].entered.at.get(), frame.row.get());
        chain.add_hop(m, m.clock());
    }
    relay_to(m, action, &chain);
    relay_to(m, m.secondary_of(action), &chain);
}

#[inline(never)]
fn relay_to<M: Scheduler>(m: M, action: u64, chain: &Chain) {
    let ids = if action == 0 { 0 } else { m.thread_of(action) };
    let Some(Relay { action: its_action, is_fresh, earlier, latest }) =
        m.relay(ids).filter(|_| ids != 0)
    else {
        return;
    };
    earlier.chain.zip(&latest.chain, &mut copy);
    copy(&earlier.checksum, &latest.checksum);
    copy(&earlier.key, &latest.key);
    latest.put(ids, chain);
    its_action.set(action);
    is_fresh.set(1);
}

/// Which kind of [`relay`] a task is.
#[inline(always)]
pub(super) fn relay_kind<M: Scheduler>(m: M, task: u64) -> u64 {
    if !m.is_kernel_thread(task) {
        return relay::NONE;
    }
    let name = m.name_of(task)[0];
    let starts_with = |start: &[u8; 8], bytes: u64| {
        name << (64 - 8 * bytes) == u64::from_le_bytes(*start) << (64 - 8 * bytes)
    };
    if starts_with(b"irq/....", 4) {
        relay::IRQ
    } else if starts_with(b"napi/...", 5) || starts_with(b"backlog_", 8) {
        relay::NAPI
    } else {
        relay::NONE
    }
}

/// A thread of this [`relay`] kind is being woken. Fills in the chain that wakes it.
#[inline(never)]
pub(super) fn wake_thread<M: Scheduler>(m: M, cpu: &Cpu, kind: u64, ids: u64, chain: &Chain) {
    let (Some(window), Some(relay)) = (m.window_of(cpu), m.relay(ids)) else { return };
    if kind == relay::NAPI {
        hand_on(m, cpu, &window.links, chain);
        if !chain.started_at.is_set() {
            chain.begin(m.clock(), NAPI_THREAD);
        }
        relay.latest.put(ids, chain);
    } else if relay.is_fresh.is_set() {
        relay.is_fresh.set(0);
        relay.latest.get(ids, chain);
    } else if m.is_pending(relay.action.get()) {
        // No handler asked for this call, as with `irq_wake_thread`. A wake-up within a call, after
        // a transfer on a slow bus, leaves the chain as it is.
        relay.earlier.forget(ids);
        relay.latest.forget(ids);
    }
}

/// The running task gives way to `next`, which has these ids.
#[inline(always)]
pub(super) fn switch<M: Scheduler>(
    m: M,
    links: &Links,
    sleeps: bool,
    next: u64,
    ids: u64,
    now: u64,
) {
    if sleeps
        && links.thread.is_set()
        && let Some(relay) = m.relay(m.current_ids())
    {
        if links.thread.get() == relay::NAPI {
            relay.latest.forget(m.current_ids());
        } else if !m.is_pending(relay.action.get()) {
            // It has taken up an interrupt that came while it was awake.
            relay.is_fresh.set(0);
        }
    }
    if ids == 0 {
        links.idle_at.set(now);
    }
    links.thread.set(relay_kind(m, next));
}

/// A packet is about to be passed up, or put into some CPU's backlog. `always_queued`: the latter
/// is certain, so if a task sends it, the softirq that it waits for is the first link.
#[inline(always)]
pub fn queue_packet<M: Scheduler>(m: M, cpu: &Cpu, packet: u64, always_queued: bool) -> Option<()> {
    let (chain, handoff) = (Chain::default(), m.handoff(packet)?);
    hand_on(m, cpu, &m.window_of(cpu)?.links, &chain);
    if !chain.started_at.is_set() && always_queued && cpu.measured.is_set() {
        chain.begin(m.clock(), cpu.softirq_rows.get() + softirq::NET_RX);
    }
    if chain.started_at.is_set() {
        handoff.put(packet, &chain)
    } else {
        handoff.forget(packet)
    }
    Some(())
}

/// A packet of `device` is being passed up the stack. It runs with interrupts on.
#[inline(always)]
pub fn receive_packet<M: Scheduler>(m: M, cpu: &Cpu, packet: u64, device: u64) -> Option<()> {
    let (links, handoff) = (&m.window_of(cpu)?.links, m.handoff(packet)?);
    // Anywhere else, nothing would tell when the packet has been dealt with.
    if cpu.task.soft.open.is_set() || links.thread.get() == relay::NAPI {
        links.packet.holder.set(0);
        links.packet.device.set(device);
        handoff.get(packet, &links.packet.chain);
        links.packet.holder.set(holder(m, cpu));
    }
    handoff.forget(packet);
    Some(())
}

#[inline(always)]
pub fn end_poll<M: Scheduler>(m: M, cpu: &Cpu) -> Option<()> {
    let links = &m.window_of(cpu)?.links;
    links.packet.holder.set(0);
    if links.thread.get() == relay::NAPI && !cpu.task.soft.open.is_set() {
        let (chain, ids) = (Chain::default(), m.current_ids());
        chain.begin(m.clock(), NAPI_THREAD);
        m.relay(ids)?.latest.put(ids, &chain);
    }
    Some(())
}

/// Another CPU is asked to call a function. `request` is the `call_single_data`.
#[inline(always)]
pub fn queue_call<M: Scheduler>(m: M, cpu: &Cpu, request: u64) -> Option<()> {
    queue_packet(m, cpu, request, false)
}

/// The function runs with interrupts off, in an IPI or on a CPU that polls while it is idle.
#[inline(always)]
pub fn enter_call<M: Scheduler>(m: M, cpu: &Cpu, request: u64) -> Option<()> {
    let handoff = m.handoff(request).filter(|it| it.key.get() == request)?;
    let call = &m.window_of(cpu)?.links.call;
    handoff.get(request, &call.chain);
    handoff.key.set(0);
    call.holder.set(holder(m, cpu));
    Some(())
}

#[inline(always)]
pub fn exit_call<M: Scheduler>(m: M, cpu: &Cpu) -> Option<()> {
    m.window_of(cpu)?.links.call.holder.set(0);
    Some(())
}
