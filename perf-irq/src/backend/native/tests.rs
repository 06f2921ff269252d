use std::fs;
use std::sync::Arc;

use perf_core::EventParser;
use perf_core::testing::with_syscalls;

use super::simulation::Kernel;
use super::*;
use crate::selection::Selector;
use crate::{ErrorKind, Split};

const INTERRUPTS: &str = "\
           CPU0       CPU1
  8:          1          0   IO-APIC   8-edge      rtc0
 11:         40          2   IO-APIC  11-fasteoi   usb, eth0, usb
LOC:        100        100   Local timer interrupts
";

struct Machine {
    dir: tempfile::TempDir,
    kernel: Arc<Kernel>,
}

impl Machine {
    fn new(constant_answer: Option<i32>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in
            [("proc/interrupts", INTERRUPTS), ("sys/devices/system/cpu/online", "0-1")]
        {
            fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            fs::write(dir.path().join(path), text).unwrap();
        }
        let lines = [(8, 1), (11, 3)].into();
        Self { dir, kernel: Arc::new(Kernel { lines, constant_answer, ..Kernel::default() }) }
    }

    fn request(&self, hardirq: &str, events: &str) -> Request {
        let selectors = Selector::new().hardirq(hardirq);
        let events = EventParser::new(Root::new(self.dir.path())).parse(events).unwrap();
        Request { selectors, events, ..Request::default() }
    }

    fn start(&self, request: &Request) -> Result<Native, Error> {
        with_syscalls(self.kernel.clone(), || Native::start(request, Root::new(self.dir.path())))
    }

    /// Each handler, and a task, costs another power of ten.
    fn run_everything(&self, cpu: i32) {
        let handlers = [Some((8, 0)), Some((11, 0)), Some((11, 1)), Some((11, 2)), None];
        for (power, handler) in (0..).zip(handlers) {
            self.kernel.run(cpu, handler, 10u64.pow(power));
        }
    }
}

#[test]
fn the_probe_demands_all_three_answers() {
    let probe = |answer| with_syscalls(Machine::new(answer).kernel, NativeAbi::probe);
    assert_eq!(probe(None), NativeAbi::Present);
    assert_eq!(probe(Some(libc::ENOTTY)), NativeAbi::Absent);
    for constant in [0, libc::EFAULT, libc::EINVAL, libc::ENOENT, libc::EPERM] {
        assert!(matches!(probe(Some(constant)), NativeAbi::Unknown(_)), "{constant}");
    }
}

#[test]
fn mainline_is_refused_though_it_would_open_the_event() {
    let machine = Machine::new(Some(libc::ENOTTY));
    let error = machine.start(&machine.request("8", "cycles")).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Machine);
    assert!(error.to_string().contains("lacks it"), "{error}");
}

#[test]
fn selectors_become_masks_and_only_those_handlers_count() {
    for (selector, masks, total) in [
        ("8", &[(8, u64::MAX)][..], 1),
        ("11:1", &[(11, 0b010)], 100),
        ("usb", &[(11, 0b101)], 1010),
        ("11:0,eth0,rtc*,11:0", &[(8, u64::MAX), (11, 0b011)], 111),
        ("all", &[(8, u64::MAX), (11, u64::MAX)], 1111),
    ] {
        let machine = Machine::new(None);
        let mut native = machine.start(&machine.request(selector, "{cycles,r3c}:k")).unwrap();
        machine.run_everything(0);
        machine.run_everything(1);
        let snapshot = native.read(Span::Total).unwrap();
        let counts: Vec<_> = snapshot.rows[0].events.iter().map(|count| count.value).collect();
        assert_eq!(counts, [Some(2 * total); 2], "{selector}");
        let events = machine.kernel.events.lock().unwrap();
        assert_eq!(events.values().filter(|event| event.masks == masks).count(), 4, "{selector}");
    }
}

#[test]
fn what_it_cannot_give_is_null() {
    let machine = Machine::new(None);
    let request = Request { splits: vec![Split::Cpu], ..machine.request("eth0", "cycles") };
    let mut native = machine.start(&request).unwrap();
    machine.run_everything(1);
    let snapshot = native.read(Span::Total).unwrap();
    assert_eq!((snapshot.backend, snapshot.rows[0].events[0].value), (Backend::Native, Some(0)));
    let row = &snapshot.rows[1];
    assert_eq!((row.irq, row.action, row.name.as_deref()), (Some(11), Some(1), Some("eth0")));
    assert_eq!((row.cpu, row.events[0].value), (Some(1), Some(100)));
    assert_eq!([row.calls, row.handled, row.time_ns, row.max_ns, row.p99_ns], [None; 5]);
    assert_eq!(snapshot.warnings, []);

    let changed = INTERRUPTS.replace("usb, eth0", "eth0");
    fs::write(machine.dir.path().join("proc/interrupts"), changed).unwrap();
    assert!(native.read(Span::Total).unwrap().warnings[0].message.contains("line 11 have changed"));
}

#[test]
fn what_it_cannot_do_is_refused() {
    let machine = Machine::new(None);
    let plain = || machine.request("8", "cycles");
    let mut softirq = plain();
    softirq.selectors.softirq.push("NET_RX".into());
    for (request, what) in [
        (softirq, "softirqs"),
        (machine.request("8,LOC", "cycles"), "the vector \"LOC\""),
        (machine.request("8", "cycles,cs"), "bind cs"),
        (Request { events: Default::default(), ..plain() }, "calls or time"),
        (Request { pids: vec![1], ..plain() }, "who was interrupted"),
        (Request { latency: true, ..plain() }, "latency"),
    ] {
        let error = machine.start(&request).err().unwrap();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(what), "{error}");
    }
}

#[test]
fn auto_takes_it_for_one_handler_and_loads_no_bpf() {
    let interrupts = read_interrupts(&Root::host()).unwrap();
    let mut lines = interrupts.rows.iter().filter(|row| row.measurable() && row.actions.len() == 1);
    let Some(irq) = lines.find_map(|row| row.irq) else {
        return eprintln!("skipped: this machine has no interrupt line");
    };
    let machine = Machine::new(None);
    let kernel = Arc::new(Kernel { lines: [(irq as i32, 1)].into(), ..Kernel::default() });
    with_syscalls(kernel, || {
        let running = crate::backend::start(&machine.request(&irq.to_string(), "cycles")).unwrap();
        assert_eq!(running.lock().read(Span::Total).unwrap().backend, Backend::Native);
        assert!(!can_serve(&machine.request("all", "cycles")));
    });
}
