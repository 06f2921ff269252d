use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const CPI: &str = "cpi {\n    events {\n        CY = cycles:u\n        IN = instructions:u\n    }\n    cpi = CY / IN\n    print cpi\n}\n";

fn loaded(text: &str) -> Result<Formulas, Error> {
    let mut formulas = Formulas::new();
    formulas.add_sets("f", text).map(|()| formulas)
}

/// The outputs as `name=value`, for a row of 4 calls in 1000 ns.
fn shown(formulas: &Formulas, lists: &[&str], counts: &[(&str, f64)]) -> Result<String, Error> {
    let names: Vec<&str> = counts.iter().map(|(name, _)| *name).collect();
    let run =
        StoredRun::new(names.clone()).with_literal("num_cpus", 8.0).with_literal("smt_on", 0.0);
    let evaluator = formulas.plan(lists, &run)?.bind(&names)?;
    let variables = Variables::new().calls(4).time_ns(1000).elapsed_ns(500_000_000);
    let values = evaluator.evaluate(|index| Some(counts[index].1), variables);
    let pairs = evaluator.outputs().iter().zip(values).map(|(output, value)| match value {
        Some(value) => format!("{}={value:.8}", output.name()),
        None => format!("{}=undefined", output.name()),
    });
    Ok(pairs.collect::<Vec<_>>().join(" "))
}

fn metric(expression: &str) -> Result<Option<f64>, Error> {
    let mut formulas = Formulas::new();
    formulas.add_metric(&format!("m={expression}"))?;
    let counts = [
        ("a", 10.0),
        ("b", 4.0),
        ("b-c", 100.0),
        ("c", 1.0),
        ("lost", f64::NAN),
        ("p/e=1,u=2/k", 7.0),
    ];
    Ok(shown(&formulas, &[], &counts)?[2..].parse().ok())
}

fn failure(text: &str) -> String {
    loaded(text).unwrap_err().to_string().lines().next().unwrap().to_owned()
}

#[test]
fn known_answers_come_out_to_eight_decimals() {
    let cpi = |cycles, instructions| {
        let counts = [("cycles:u", cycles), ("instructions:u", instructions)];
        shown(&loaded(CPI).unwrap(), &["formula-cpi"], &counts).unwrap()
    };
    assert_eq!(cpi(104142555.0, 64785445.0), "cpi=1.60749926");
    assert_eq!(cpi(739225320.0, 620227854.0), "cpi=1.19186089");
    let counts =
        [("instructions", 39285799.0), ("branches", 8865310.0), ("branch-misses", 273038.0)];
    assert_eq!(
        shown(&Formulas::new(), &["formula-branch"], &counts).unwrap(),
        "branch-rate=0.22566195 branch-miss-rate=0.00695004 branch-miss-ratio=0.03079847"
    );
}

#[test]
fn expressions_mean_what_they_do_in_perf() {
    for (expression, expected) in [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("a - b - c", 5.0),
        ("a-b", 6.0),
        ("a-b-c", -90.0),
        ("a-min(b,c)", 9.0),
        ("-a * -.5e1 + 1e-1 + 0x10", 66.1),
        ("7.9 % 4", 3.0),
        ("1 | 0 & 0", 1.0),
        ("2 ^ 1", 0.0),
        ("a > b + 7", 0.0),
        ("(a >= 10) + (a != 10) + (b == 4)", 2.0),
        ("1 if 0 else 2 if b < a else 3", 2.0),
        ("a if b else lost", 10.0),
        ("absent if has_event(absent) else max(a, b)", 10.0),
        ("absent if #SMT_on else #num_cpus", 8.0),
        ("d_ratio(a, 0) + d_ratio(a, b)", 2.5),
        (r"p@e\=1\,u\=2@k + p@e=1,u=2@k + b\-c", 114.0),
        ("time_ns / calls /* each */ / duration_time", 500.0),
    ] {
        assert_eq!(metric(expression).unwrap(), Some(expected), "{expression}");
    }
}

#[test]
fn what_is_not_known_is_undefined() {
    for expression in [
        "a/0",
        "0/0",
        "a%0",
        "lost*0",
        "min(lost,1)",
        "1 if lost else 1",
        "d_ratio(lost,0)",
        "#slots",
    ] {
        assert_eq!(metric(expression).unwrap(), None, "{expression}");
    }
}

#[test]
fn layouts_read_the_same() {
    let one_line = CPI.split_whitespace().collect::<Vec<_>>().join(" ");
    let tight = "cpi{events{CY=cycles:u/*c*/IN=instructions:u}cpi=CY/IN;print cpi}";
    let windows = format!("\u{feff}{}", CPI.replace('\n', "\r\n"));
    for text in [&one_line, tight, &windows, &CPI.replace("    ", "\t"), &CPI.replace('\n', "\r")] {
        let counts = [("cycles:u", 3.0), ("instructions:u", 2.0)];
        assert_eq!(shown(&loaded(text).unwrap(), &[], &counts).unwrap(), "cpi=1.50000000");
    }
}

#[test]
fn a_hyphenated_name_wins_even_when_defined_later() {
    let text = "s { x = a-b y = b-a a = 5 b = 2 a-b = 40 print x, y }";
    assert_eq!(shown(&loaded(text).unwrap(), &[], &[]).unwrap(), "x=40.00000000 y=-3.00000000");
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    assert_eq!(
        loaded(&CPI.replace("/ IN", "/ INS")).unwrap_err().to_string(),
        "f:6:16: unknown name `INS`; did you mean `IN`?\n      cpi = CY / INS\n                 ^"
    );
    for (text, expected) in [
        ("s {\r\n a = b\r\n b = a\r\n print a }", "f:3:6: `a` is defined in a cycle: a -> b -> a"),
        ("s { a = 1 $ 2 print a }", "f:1:11: expected a name, `events`, `print` or `}`, found `$`"),
        ("s { a = 1 +\nprint a }", "f:2:1: expected a value, found `print`"),
        ("s { a = 1 a = 2 print a }", "f:1:11: `a` is defined twice"),
        ("s { misses = mises print misses }", "f:1:14: unknown name `mises`"),
        ("s { a = 1 print q }", "f:1:17: unknown name `q`"),
        ("s { a = 1 if 1 else zzz print a }", "f:1:21: unknown name `zzz`"),
        (
            "s { hit-rate = 1 a = hit-rat print a }",
            "f:1:22: unknown name `hit-rat`; did you mean `hit-rate`?",
        ),
        ("s { a = 1 }", "f:1:1: set `s` shows nothing; add `print NAME`"),
        ("s { /* a = 1 }", "f:1:5: this comment has no `*/`"),
        (
            "s { events { A = a,b } print A }",
            "f:1:18: expected one event, such as `cycles:k`, found `a`",
        ),
    ] {
        assert_eq!(failure(text), expected);
    }
}

#[test]
fn limits_hold_and_long_flat_formulas_work() {
    let nested = |depth| format!("{}a{}", "1|1^1&1<1+1*(".repeat(depth), ")".repeat(depth));
    assert_eq!(metric(&nested(64)).unwrap(), Some(1.0));
    assert!(metric(&nested(65)).unwrap_err().to_string().contains("more than 64 deep"));
    assert!(metric(&"-".repeat(100_000)).is_err());
    assert_eq!(metric(&format!("c{}", "+c".repeat(20_000))).unwrap(), Some(20_001.0));
    assert!(failure(&" ".repeat(MAX_BYTES + 1)).contains("1 MiB"));
    let forward: String = (0..99).map(|i| format!("v{i} = v{} ", i + 1)).collect();
    assert!(failure(&format!("s {{ {forward} v99 = 1 print v0 }}")).contains("more than 64 deep"));
    let backward: String = (1..5000).map(|i| format!("v{i} = v{} + 1 ", i - 1)).collect();
    let formulas = loaded(&format!("s {{ v0 = 0 {backward} print v4999 }}")).unwrap();
    assert_eq!(shown(&formulas, &[], &[]).unwrap(), "v4999=4999.00000000");
}

struct AnyEvent(Vec<(String, VendorMetric)>);

impl Environment for AnyEvent {
    fn check_event(&self, event: &str) -> Result<(), crate::Message> {
        self.vendor_metric(event).map_or(Ok(()), |_| Err("it is a metric".into()))
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, metric)| metric.clone())
    }
}

#[test]
fn sets_become_groups_among_other_events() {
    let mut formulas = Formulas::new();
    formulas.add_metric("m = cs + mine + faults").unwrap();
    let lists =
        ["mem:0x10/8:w,formula-cpi:k,p/a=1,name=mine/", "{context-switches,x},formula-cpi:k"];
    assert_eq!(
        formulas.plan(&lists, &AnyEvent(vec![])).unwrap().events(),
        [
            "mem:0x10/8:w,{cycles:k,instructions:k},p/a=1,name=mine/",
            "{context-switches,x}",
            "faults"
        ]
    );
    let all = Formulas::new().plan(&["formula-all"], &AnyEvent(vec![])).unwrap();
    assert_eq!(all.outputs().len(), 7);
    let unknown = Formulas::new().plan(&["formula-cpu"], &AnyEvent(vec![])).unwrap_err();
    assert!(unknown.to_string().contains("did you mean `cpi`?"));
}

#[test]
fn each_set_reads_its_own_group() {
    let text = "s { events { A = a B = b } r = A / B print r } t { events { C = c B = b } r = C / B print r }";
    let counts = [("a", 1.0), ("b", 2.0), ("c", 1.0), ("b", 4.0)];
    let values = shown(&loaded(text).unwrap(), &["formula-all"], &counts).unwrap();
    assert_eq!(values, "s.r=0.50000000 t.r=0.25000000");
}

#[test]
fn user_only_counts_stand_in_only_all_together() {
    let cpi = |counts: &[(&str, f64)]| shown(&Formulas::new(), &["formula-cpi"], counts);
    assert_eq!(cpi(&[("instructions:u", 2.0), ("cycles:u", 1.0)]).unwrap(), "cpi=0.50000000");
    let mixed = cpi(&[("cycles:u", 1.0), ("instructions", 2.0)]).unwrap_err();
    assert!(mixed.to_string().contains("the run counted only cycles:u, instructions"));
}

#[test]
fn vendor_metrics_use_each_other_unscaled() {
    let table = [("part", r"cpu@a\-b@ / B", "100%"), ("rest", "1 - part", "1e2%"), ("x", "x", "")];
    let table = table.map(|(name, text, unit)| (name.into(), VendorMetric::new(text, Some(unit))));
    let (mut formulas, environment) = (Formulas::new(), AnyEvent(table.into()));
    formulas.add_vendor_metric("rest");
    let plan = formulas.plan(&[] as &[&str], &environment).unwrap();
    assert_eq!(
        (plan.events(), plan.outputs()[0].unit()),
        (&["{cpu/a-b/,B}:W".into()][..], Some("%"))
    );
    let evaluator = plan.bind(&["B", "cpu/a-b/"]).unwrap();
    assert_eq!(evaluator.evaluate(|i| Some([4.0, 1.0][i]), Variables::new()), [Some(75.0)]);
    formulas.add_vendor_metric("x");
    assert!(formulas.plan(&["a"], &environment).unwrap_err().to_string().contains("x -> x"));
}

#[test]
fn the_event_parser_tells_hyphenated_events_from_subtractions() {
    let plan = |definition: &str| {
        let mut formulas = Formulas::new();
        formulas.add_metric(definition)?;
        formulas.plan(&["cs"], &crate::EventParser::default())
    };
    let events = plan("m = page-faults-minor-faults + L1-dcache-load-misses:k-cs").unwrap();
    assert_eq!(events.events(), ["cs", "{page-faults,minor-faults,L1-dcache-load-misses:k}:W"]);
    let typo = plan("m = 1 / page-fautls").unwrap_err();
    assert!(typo.column() == Some(9) && typo.to_string().contains("page-faults"), "{typo}");
}

#[test]
fn literals_come_from_sysfs() {
    let root = tempfile::tempdir().unwrap();
    let cpus = root.path().join("sys/devices/system/cpu");
    for (cpu, core) in ["0,2", "1,3", "0,2", "1,3"].iter().enumerate() {
        let topology = cpus.join(format!("cpu{cpu}/topology"));
        std::fs::create_dir_all(&topology).unwrap();
        std::fs::write(topology.join("thread_siblings_list"), core).unwrap();
        std::fs::write(topology.join("core_siblings_list"), "0-3\n").unwrap();
    }
    std::fs::write(cpus.join("present"), "0-3,6\n").unwrap();
    std::fs::write(cpus.join("online"), "0-3\n").unwrap();
    let names = ["num_cpus", "num_cpus_online", "num_cores", "num_packages", "smt_on", "slots"];
    let values = names.map(|name| literals::read(root.path(), name));
    assert_eq!(values, [Some(5.0), Some(4.0), Some(2.0), Some(1.0), Some(1.0), None]);
}

/// An expression's text with only the parentheses that it needs, its precedence, and its value.
fn arithmetic() -> impl Strategy<Value = (String, u8, Option<f64>)> {
    let leaf = prop_oneof![
        (0..9u8).prop_map(|n| (n.to_string(), 3, Some(f64::from(n)))),
        Just(("a".to_owned(), 3, Some(10.0))),
        Just(("lost".to_owned(), 3, None)),
    ];
    leaf.prop_recursive(6, 40, 2, |inner| {
        (inner.clone(), 0..4usize, inner, " ?").prop_map(|(left, operator, right, space)| {
            let (token, level) = [("+", 1), ("-", 1), ("*", 2), ("/", 2)][operator];
            let wrap = |text: String, needed| if needed { format!("({text})") } else { text };
            let value = left.2.zip(right.2).map(|(l, r)| [l + r, l - r, l * r, l / r][operator]);
            let (left, right) = (wrap(left.0, left.1 < level), wrap(right.0, right.1 <= level));
            (format!("{left}{space}{token}{space}{right}"), level, value.filter(|v| v.is_finite()))
        })
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arithmetic_agrees_with_rust((text, _, value) in arithmetic()) {
        let rounded = value.map(|value| format!("{value:.8}").parse().unwrap());
        prop_assert_eq!(metric(&text).unwrap(), rounded, "{}", text);
    }

    #[test]
    fn a_damaged_file_loads_or_says_where(at in 0..CPI.len(), cut in 0..6usize, noise in r"[-+*/(){}=@\\#,;.e1é\x1b\n ]{0,6}") {
        let text = format!("{}{noise}{}", &CPI[..at], &CPI[(at + cut).min(CPI.len())..]);
        if let Err(error) = loaded(&text) {
            let line = text.split('\n').nth(error.line().unwrap() - 1).unwrap();
            prop_assert!(error.column().unwrap() <= line.chars().count() + 1);
            prop_assert!(!error.to_string().contains('\x1b'));
        }
    }
}
