use std::fs;

use proptest::strategy::{Strategy, ValueTree};

use super::*;
use crate::{ErrorKind, Root};

/// A made-up machine. Each line is a file and its text; a relative path is under the PMUs.
pub(crate) struct Machine(pub tempfile::TempDir);

impl Machine {
    pub fn new(files: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        for (path, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
            let path = machine.root().path(std::path::Path::new(pmu::DEVICES).join(path));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{}\n", text.replace("\\n", "\n"))).unwrap();
        }
        machine
    }

    pub fn root(&self) -> Root {
        Root::new(self.0.path())
    }

    fn parse(&self, text: &str) -> Result<EventList, crate::Error> {
        EventParser::new(self.root()).parse(text)
    }

    fn event(&self, text: &str) -> Event {
        let list = self.parse(text).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(list.len(), 1, "{text}");
        list.events().next().unwrap().clone()
    }

    fn names(&self, text: &str) -> Vec<String> {
        self.parse(text).unwrap().events().map(|event| event.name().to_owned()).collect()
    }

    fn refusal(&self, text: &str) -> String {
        let error = self.parse(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage, "{text}");
        error.to_string()
    }
}

pub(crate) const SERVER: &str = "
    cpu/type 4
    cpu/format/event config:0-7,32-35
    cpu/format/umask config:8-15
    cpu/format/ldlat config1:0-15
    cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3
    cpu/events/slots event=0x00,umask=0x4
    cpu/events/topdown-retiring event=0x00,umask=0x80
    cpu/events/topdown-be-bound event=0x00,umask=0x83
    uncore_imc_2/type 22
    uncore_imc_2/cpumask 0,4
    uncore_imc_2/format/event config:0-7
    uncore_imc_2/events/clockticks event=1
    uncore_imc_10/type 30
    uncore_imc_10/cpumask 0,4
    uncore_imc_10/format/event config:0-7
    uncore_imc_10/events/clockticks event=1
    uncore_imc_free_running_0/type 40
    uncore_imc_free_running_0/cpumask 0,4
    uncore_imc_free_running_0/format/event config:0-7
    uncore_imc_free_running_0/events/clockticks event=0xff
    msr/type 9
    msr/format/event config:0-63
    msr/events/margin event=7
    msr/events/margin.snapshot 1
    msr/events/margin.unit C
    /sys/kernel/tracing/events/irq/softirq_entry/id 11
    /sys/kernel/tracing/events/irq/softirq_exit/id 12
    /sys/kernel/tracing/events/irq/enable 0
    /sys/kernel/tracing/events/9p/9p_client_req/id 13";

pub(crate) const HYBRID: &str = "
    cpu_core/type 4
    cpu_core/cpus 0-1
    cpu_core/format/event config:0-7
    cpu_core/events/mem-stores event=0xcd
    cpu_core/events/only-big event=1
    cpu_core/events/slots config=0x400
    cpu_core/events/topdown-retiring config=0x8000
    cpu_atom/events/topdown-retiring event=0xc2
    cpu_atom/type 10
    cpu_atom/cpus 2-3
    cpu_atom/format/event config:0-7
    cpu_atom/events/mem-stores event=0xd0";

fn code(event: &Event, cpu: u32) -> Option<(u32, u64)> {
    event.attr_on(cpu).map(|attr| (attr.type_, attr.config))
}

#[test]
fn each_kind_of_core_gets_its_own_pmu() {
    let machine = Machine::new(HYBRID);
    let both = |text| [0, 3].map(|cpu| code(&machine.event(text), cpu));
    assert_eq!(both("instructions"), [Some((0, 4 << 32 | 1)), Some((0, 10 << 32 | 1))]);
    assert_eq!(both("LLC-loads"), [Some((3, 4 << 32 | 2)), Some((3, 10 << 32 | 2))]);
    assert_eq!(both("r3c"), [Some((4, 0x3c)), Some((10, 0x3c))]);
    assert_eq!(both("mem-stores"), [Some((4, 0xcd)), Some((10, 0xd0))]);
    assert_eq!(both("only-big"), [Some((4, 1)), None]);
    assert_eq!(both("cpu_atom/cycles/"), [None, Some((0, 10 << 32))]);
    assert_eq!(both("cs"), [Some((1, 3)), Some((1, 3))]);
}

#[test]
fn a_users_term_replaces_the_aliases() {
    let machine = Machine::new(SERVER);
    let attr = *machine.event("cpu/mem-loads,ldlat=4,event=0x102/").attr_on(0).unwrap();
    assert_eq!((attr.config, attr.config1), (0x1_0000_0102, 4));
}

#[test]
fn instances_of_one_pmu_merge_and_other_pmus_stay_apart() {
    let machine = Machine::new(SERVER);
    let merged = machine.event("imc/clockticks/");
    let pmus: Vec<&str> = merged.instances().iter().map(Instance::pmu).collect();
    assert_eq!(pmus, ["uncore_imc_2", "uncore_imc_10"]);
    assert_eq!((merged.class(), merged.attr_on(1)), (EventClass::PackageWide, None));
    let apart = ["uncore_imc/clockticks/", "uncore_imc_free_running/clockticks/"];
    assert_eq!(machine.names("clockticks"), apart);
    assert_eq!(machine.names("*imc*/clockticks/"), apart);
}

#[test]
fn events_know_their_class() {
    let machine = Machine::new(SERVER);
    for (class, text) in [
        (EventClass::Hardware, "cycles,LLC-loads,r1,mem-loads,4:1"),
        (EventClass::Clock, "cpu-clock,task-clock,msr/event=0/,1:0"),
        (EventClass::Occurrence, "cs,irq:softirq_exit,9p:9p_client_req,mem:0x1000"),
        (EventClass::PackageWide, "imc_2/event=1/,22:1"),
        (EventClass::Tool, "duration_time"),
    ] {
        assert!(machine.parse(text).unwrap().events().all(|e| e.class() == class), "{text}");
    }
    assert!(machine.event("msr/margin/").is_gauge());
}

#[test]
fn names_are_as_typed_and_never_ambiguous() {
    let machine = Machine::new(SERVER);
    assert_eq!(machine.names("{cs, faults}:k , cs/name='a,b'/u"), ["cs", "faults", "a,b"]);
    assert_eq!(machine.names("{cs}:k,{cs:I}:u,{cs}:u"), ["cs:k", "cs:I", "cs:u"]);
    assert_eq!(machine.names("irq:*:k"), ["irq:softirq_entry:k", "irq:softirq_exit:k"]);
    let fallen_back = |text| machine.event(text).user_only().map(|event| event.name);
    assert_eq!(fallen_back("cs").unwrap(), "cs:u");
    assert_eq!(fallen_back("cs:D").unwrap(), "cs:Du");
    assert_eq!(fallen_back("cpu/event=1/").unwrap(), "cpu/event=1/u");
    assert_eq!(fallen_back("cs:k"), None);
}

#[test]
fn top_down_metrics_follow_slots() {
    assert_eq!(Machine::new(HYBRID).names("topdown-retiring"), ["slots", "topdown-retiring"]);
    let machine = Machine::new(SERVER);
    let text = "topdown-retiring,cs,topdown-be-bound";
    assert_eq!(machine.names(text), ["slots", "topdown-retiring", "topdown-be-bound", "cs"]);
    assert_eq!(machine.parse(text).unwrap().groups().len(), 2);
    assert_eq!(machine.names("{topdown-retiring,cpu/slots/}"), ["cpu/slots/", "topdown-retiring"]);
}

#[test]
fn filters_add_up_on_tracepoints_alone() {
    let machine = Machine::new(SERVER);
    let mut list = machine.parse("irq:softirq_exit,cs").unwrap();
    list.add_filter("vec > 1").unwrap();
    list.add_filter("vec < 4").unwrap();
    let filters: Vec<_> = list.events().map(Event::filter).collect();
    assert_eq!(filters, [Some("(vec > 1) && (vec < 4)"), None]);
    assert!(machine.parse("cs").unwrap().add_filter("vec > 1").is_err());
}

#[test]
fn a_mistake_gets_a_caret_and_a_suggestion() {
    let machine = Machine::new(SERVER);
    assert_eq!(
        machine.refusal("cs,cylces:k"),
        "unknown event 'cylces'; did you mean 'cycles'?\n  cs,cylces:k\n     ^^^^^^"
    );
    for (text, part) in [
        ("cpu/umsk=1/", "did you mean 'umask'?"),
        ("cpu/umask=256/", "goes up to 255"),
        ("cpu/event=1,event=2/", "given twice"),
        ("cpu/slots,mem-loads/", "its own slashes"),
        ("cpu/event=1/:u", "drop the colon"),
        ("irq:softirq_entyr", "did you mean 'softirq_entry'"),
        ("cycles:x", "unknown modifier 'x'"),
        ("{cs,faults:D}", "whole group"),
        ("{cs:pp}:pp", ":ppp"),
        ("intel_pt//u", "perf record"),
        ("iTLB-stores", "iTLB has no stores"),
        ("cpu\u{2011}clock\x1b[2J", "cpu\\u{2011}clock\\u{1b}[2J"),
    ] {
        let message = machine.refusal(text);
        assert!(message.contains(part), "{text}: {message}");
    }
}

#[test]
fn limits_are_refused_in_a_short_message() {
    let machine = Machine::new(SERVER);
    assert_eq!(machine.parse(&format!("{}cs", "faults,".repeat(9362))).unwrap().len(), 9363);
    assert!(machine.refusal(&"cs,".repeat(30_000)).contains("64 KiB"));
    for text in ["{".repeat(60_000), "x".repeat(60_000), format!("{}cs", "cs,".repeat(20_000))] {
        assert!(machine.refusal(&text).len() < 400);
    }
}

#[test]
fn no_text_panics() {
    let machine = Machine::new(SERVER);
    let parser = EventParser::new(machine.root());
    let piece = "cs|cpu|mem|irq|imc|event|name|slots|0x|r1|[0-9]|[ukpD]|[,:/={}'*\\[ .é\n]";
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let texts = proptest::string::string_regex(&format!("({piece}){{0,12}}")).unwrap();
    for _ in 0..1000 {
        let text = texts.new_tree(&mut runner).unwrap().current();
        match parser.parse(&text) {
            Ok(list) => assert!(!list.is_empty(), "{text}"),
            Err(error) => assert!(error.to_string().ends_with('^'), "{text}: {error}"),
        }
    }
}
