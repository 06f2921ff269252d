//! Our parser beside the installed perf's, on the same made-up sysfs.

use std::collections::BTreeMap;

use perf_core::{Attr, EventParser, Root};
use perf_irq_tests::{Cmd, Result, Test, ensure, need, skip, tests};

use crate::fixture;
use crate::generator::Generator;

pub fn tests() -> Vec<Test> {
    tests![generated_strings_mean_the_same, the_documented_differences_are_real]
}

/// perf adds flags of its own for counting, and its versions disagree on `exclude_guest`.
const COMPARED: [&str; 13] = [
    "type",
    "config",
    "config1",
    "config2",
    "bp_type",
    "precise_ip",
    "pinned",
    "exclusive",
    "exclude_user",
    "exclude_kernel",
    "exclude_hv",
    "exclude_idle",
    "exclude_host",
];

/// The fields that are not 0, for each type and config; `None` if the string is refused.
type Meaning = Option<BTreeMap<(u32, u64), Vec<(&'static str, u64)>>>;

/// An event's first attr stands, since perf retries with less when an open fails.
fn meaning(attrs: impl DoubleEndedIterator<Item = Attr>) -> Meaning {
    let set = |attr: &Attr| attr.fields().filter(|f| f.1 != 0 && COMPARED.contains(&f.0)).collect();
    let all: BTreeMap<_, _> = attrs.rev().map(|a| ((a.type_, a.config), set(&a))).collect();
    (!all.is_empty()).then_some(all)
}

fn ours(text: &str) -> std::result::Result<Meaning, String> {
    let list =
        EventParser::new(Root::new(fixture("root"))).parse(text).map_err(|e| e.to_string())?;
    let attrs: Vec<Attr> = list.events().flat_map(|e| e.instances()).map(|i| *i.attr()).collect();
    Ok(meaning(attrs.into_iter()))
}

fn perfs(text: &str) -> Result<Meaning> {
    let perf = Cmd::new("perf").env("SYSFS_PATH", fixture("root/sys"));
    let run = perf.words("stat -vv -e").arg(text).arg("true").run()?;
    let attrs = run.stderr.split("perf_event_attr:\n").skip(1).map(|block| {
        let mut attr = Attr::default();
        for line in block.lines().take_while(|line| line.starts_with("  ")) {
            let mut words = line.split([' ', '{', '}', ',']).filter(|word| !word.is_empty());
            let (name, value) = (words.next().unwrap_or(""), words.next_back().unwrap_or(""));
            let hex = value.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16));
            attr.set(name, hex.unwrap_or_else(|| value.parse()).unwrap_or(0));
        }
        attr
    });
    Ok(meaning(attrs.collect::<Vec<_>>().into_iter()))
}

/// Later versions print attrs differently, and have adopted most of the differences.
fn need_perf_6_1() -> Result {
    need::root()?;
    need::tool("perf")?;
    match Cmd::new("perf").arg("version").run()?.stdout.contains("version 6.1.") {
        true => Ok(()),
        false => skip("needs perf 6.1"),
    }
}

fn generated_strings_mean_the_same() -> Result {
    need_perf_6_1()?;
    let setting = |name, default| std::env::var(name).map_or(Ok(default), |text| text.parse());
    let (seed, cases) = (setting("EVENT_SEED", 1)?, setting("EVENT_CASES", 250)?);
    let mut generator = Generator(seed);
    let (mut accepted, mut disagreements) = (0, Vec::new());
    for _ in 0..cases {
        let (text, spoiled) = generator.event_string();
        let (ours, perfs) = (ours(&text), perfs(&text)?);
        accepted += u64::from(ours.is_ok());
        let documented =
            ours.as_ref().is_err_and(|why| spoiled || why.contains("only a whole group"));
        if !documented && !has_a_member_in_all_modes(&text) && ours.clone().unwrap_or(None) != perfs
        {
            disagreements.push(format!("{text}\n  ours: {ours:?}\n  perf: {perfs:?}"));
        }
    }
    ensure!(disagreements.is_empty(), "seed {seed}:\n{}", disagreements.join("\n"));
    ensure!(accepted > cases / 3 && accepted < cases, "{accepted} of {cases} were accepted");
    Ok(())
}

fn has_a_member_in_all_modes(text: &str) -> bool {
    let members = text.strip_prefix('{').and_then(|group| group.split('}').next());
    let mut modifiers = members.unwrap_or("").split(',').filter_map(|event| event.split_once(':'));
    modifiers.any(|(_, letters)| "ukh".chars().all(|mode| letters.contains(mode)))
}

/// One example for each row of the table in docs/events.md.
fn the_documented_differences_are_real() -> Result {
    need_perf_6_1()?;
    for (text, we_accept) in [
        ("cpu/mem-loads,ldlat=4/", true),
        ("cpu/cycles/", true),
        ("uncore_imc_*/cas_count_read/", true),
        ("r0x1a8", true),
        ("cs:R", true),
        ("cpu/event=1,event=2/", false),
        ("LLC-loads-stores", false),
        ("{cs,faults:D}", false),
        ("cs/freq=99/", true),
        ("{cs:ukh}:k", true),
        ("cs#", false),
        ("{cs,faults", false),
        ("minor-faultsk", false),
    ] {
        let ours = ours(text);
        ensure!(ours.is_ok() == we_accept, "{text}: {ours:?}");
        ensure!(ours.unwrap_or(None) != perfs(text)?, "{text} is no difference any more");
    }
    Ok(())
}
