//! Finds a stack's layer with the table in marks.txt.

use std::sync::LazyLock;

use perf_core::internal::symbols::{FunctionId, KERNEL, Machine};
use rustc_hash::FxHashMap;

use super::Layer;

static MARKS: LazyLock<Vec<Mark>> = LazyLock::new(|| parse(include_str!("marks.txt")));

struct Mark {
    layer: Layer,
    caller: Option<&'static str>,
    function: &'static str,
}

fn parse(table: &'static str) -> Vec<Mark> {
    let mut marks = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace().skip_while(|word| word.starts_with('?'));
        let Some(name) = words.next() else { continue };
        let layer = Layer::ALL.into_iter().find(|layer| layer.as_str() == name);
        let layer = layer.expect("the table names only layers");
        marks.extend(words.map(|word| match word.split_once('>') {
            Some((caller, function)) => Mark { layer, caller: Some(caller), function },
            None => Mark { layer, caller: None, function: word },
        }));
    }
    marks
}

/// A frame in the kernel. What it lacks is empty.
#[derive(Clone, Copy)]
struct Frame<'a> {
    name: &'a str,
    module: &'a str,
}

impl<'a> Frame<'a> {
    fn new(name: &'a str, dso: &'a str) -> Self {
        let name = name.split('.').next().unwrap_or_default().trim_start_matches('_');
        let is_module = dso != KERNEL && dso != "[bpf]";
        Self { name, module: if is_module { dso.trim_matches(['[', ']']) } else { "" } }
    }

    fn of(machine: &'a Machine, id: u32) -> Option<Self> {
        let function = machine.function(FunctionId(id));
        let dso = Some(machine.dso(function.dso?)).filter(|dso| dso.kernel)?;
        Some(Self::new(function.name.as_deref().unwrap_or_default(), &dso.name))
    }

    fn fits(self, mark: &str) -> bool {
        let (mark, text) = match mark.strip_prefix('[') {
            Some(module) => (module.trim_end_matches(']'), self.module),
            None => (mark, self.name),
        };
        let fixed = mark.trim_matches('*');
        match (mark.starts_with('*'), mark.ends_with('*')) {
            _ if text.is_empty() => false,
            (true, true) => text.contains(fixed),
            (true, false) => text.ends_with(fixed),
            (false, true) => text.starts_with(fixed),
            (false, false) => text == fixed,
        }
    }

    /// The layer that it marks, by itself or else as called by `caller`.
    fn layer(self, caller: Option<Self>) -> Option<Layer> {
        let fitting = || MARKS.iter().filter(|mark| self.fits(mark.function));
        let is_called = |mark: &&Mark| caller.zip(mark.caller).is_some_and(|(it, by)| it.fits(by));
        let own = fitting().find(|mark| mark.caller.is_none());
        own.or_else(|| fitting().find(is_called)).map(|mark| mark.layer)
    }
}

/// What one frame says of its stack.
#[derive(Clone, Copy, Default)]
struct Step {
    layer: Option<Layer>,
    is_program: bool,
    is_named: bool,
}

impl Step {
    fn new(frame: Frame, caller: Option<Frame>) -> Self {
        let is_program = frame.name.starts_with("bpf_prog_");
        Self { layer: frame.layer(caller), is_program, is_named: !frame.name.is_empty() }
    }
}

/// The layer of the innermost step that has one. `None` if no function is known.
fn innermost(steps: impl Iterator<Item = Step>) -> Option<Layer> {
    let (mut in_program, mut any_named) = (false, false);
    for step in steps {
        (in_program, any_named) = (in_program || step.is_program, any_named || step.is_named);
        match step.layer {
            Some(Layer::Driver) if in_program => return Some(Layer::Xdp),
            Some(layer) => return Some(layer),
            None => {}
        }
    }
    any_named.then_some(Layer::Other)
}

/// Remembers each pair of function and caller, so that the table is searched once for it.
#[derive(Default)]
pub struct Marks(FxHashMap<(u32, Option<u32>), Step>);

impl Marks {
    /// The layer of a sample in the kernel, whose `frames` have the leaf first.
    pub fn layer(&mut self, machine: &Machine, frames: &[u32]) -> Option<Layer> {
        innermost(frames.iter().enumerate().map(|(depth, &id)| {
            let caller = frames.get(depth + 1).copied();
            *self.0.entry((id, caller)).or_insert_with(|| {
                let caller = caller.and_then(|id| Frame::of(machine, id));
                Frame::of(machine, id).map(|frame| Step::new(frame, caller)).unwrap_or_default()
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames from the leaf, each as `name` or `name:module`.
    fn layer(stack: &str, with_modules: bool) -> Option<Layer> {
        let frame = |word| match str::split_once(word, ':') {
            Some((name, module)) => Frame::new(name, if with_modules { module } else { KERNEL }),
            None => Frame::new(word, KERNEL),
        };
        let frames = Vec::from_iter(stack.split(' ').map(frame));
        let step = |(at, frame): (usize, &Frame)| Step::new(*frame, frames.get(at + 1).copied());
        innermost(frames.iter().enumerate().map(step))
    }

    #[test]
    fn the_innermost_mark_decides_with_modules_and_built_in() {
        const STACKS: &str = "\
            conntrack memcpy nf_conntrack_in:nf_conntrack nf_hook_slow ip_rcv
            conntrack tcp_in_window.isra.0:nf_conntrack nf_conntrack_tcp_packet:nf_conntrack
            netfilter tcp_mt:xt_tcpudp ipt_do_table:ip_tables nf_hook_slow ip_local_deliver
            netfilter ip_set_test:ip_set set_match_v4:xt_set ipt_do_table:ip_tables
            bridge br_handle_frame_finish:bridge br_nf_hook_thresh:br_netfilter
            gro tcp_gro_receive inet_gro_receive dev_gro_receive ice_napi_poll:ice __napi_poll
            gro vxlan_gro_receive:vxlan udp_gro_receive
            tunnel vxlan_rcv:vxlan udp_queue_rcv_one_skb
            udp _raw_spin_lock __udp_enqueue_schedule_skb ip_protocol_deliver_rcu
            tcp ip_compute_csum tcp_v4_rcv ip_protocol_deliver_rcu
            wakeup _raw_spin_unlock_irqrestore __wake_up_sync_key sock_def_readable tcp_data_ready
            driver memset ice_clean_rx_irq:ice ice_napi_poll:ice __napi_poll net_rx_action
            driver e1000_clean:e1000 napi_poll net_rx_action
            driver virtnet_poll:virtio_net net_rx_action __do_softirq
            driver veth_xdp_rcv:veth veth_poll:veth __napi_poll
            driver ice_start_xmit:ice dev_hard_start_xmit sch_direct_xmit
            netdev _raw_spin_unlock_irq process_backlog __napi_poll net_rx_action
            netdev __netif_receive_skb_core.constprop.0 napi_gro_receive ice_napi_poll:ice __napi_poll
            netdev kmem_cache_free net_rx_action
            xdp htab_map_hash bpf_prog_0123456789abcdef_drop:[bpf] ice_napi_poll:ice __napi_poll
            tc bpf_prog_0123456789abcdef_count:[bpf] __netif_receive_skb_core
            tc bpf_prog_0123456789abcdef_count:[bpf] cls_bpf_classify:cls_bpf tcf_classify
            filesystem folio_end_writeback ext4_end_bio:ext4 blk_update_request scsi_end_request:scsi_mod
            block sbitmap_queue_clear __blk_mq_free_request nvme_irq:nvme __handle_irq_event_percpu
            other bpf_prog_0123456789abcdef_watch:[bpf] bpf_trace_run3 ice_napi_poll:ice __napi_poll
            other rcu_core handle_softirqs irq_exit_rcu tcp_sendmsg
            other ktime_get __sysvec_apic_timer_interrupt nft_do_chain:nf_tables";
        for (expected, stack) in STACKS.lines().filter_map(|line| line.trim().split_once(' ')) {
            for with_modules in [true, false] {
                assert_eq!(
                    layer(stack, with_modules).map(Layer::as_str),
                    Some(expected),
                    "{stack}"
                );
            }
        }
    }

    #[test]
    fn without_symbols_only_a_module_tells() {
        assert_eq!(layer(" ", true), None);
        assert_eq!(layer(" :nf_tables ", true), Some(Layer::Netfilter));
    }

    #[test]
    fn every_layer_has_marks_and_each_is_well_formed() {
        assert!(Layer::ALL.iter().all(|layer| MARKS.iter().any(|mark| mark.layer == *layer)));
        for word in MARKS.iter().flat_map(|mark| mark.caller.into_iter().chain([mark.function])) {
            let fixed = word.trim_matches(['[', ']']).trim_matches('*');
            assert!(fixed.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'), "{word}");
            assert!(!word.starts_with('_'), "{word}");
        }
    }
}
