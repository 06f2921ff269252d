//! Files that perf wrote.

use perf_irq_tests::{Cmd, Context, Result, Test, binary, need, perf_irq, scratch_dir};

const SHARED: [(&str, u64); 8] = [
    ("callgraph-3.4", 1548),
    ("ctx_switch_namespaces-4.14", 2),
    ("group_desc-4.14", 13),
    ("piped.header_features-4.16", 2),
    ("raw-3.4", 441),
    ("sleep.compressed", 8),
    ("sleep", 7),
    ("systemwide.0-3.8", 28),
];

const RECORDINGS: [(&str, &str); 5] = [
    ("stacks", "-e cpu-clock -g -o perf.data"),
    ("compressed", "-e cpu-clock -z --call-graph dwarf,2048 -o perf.data"),
    ("registers", "-e cpu-clock,page-faults -d -I --phys-data -W -o perf.data"),
    ("piped", "-e cpu-clock -e sched:sched_process_exit -g -o - >perf.data"),
    ("piped_and_compressed", "-e cpu-clock -z -o - >perf.data"),
];

pub fn tests() -> Vec<Test> {
    let shared = SHARED.map(|(name, samples)| {
        Test::new(format!("{name}_has_its_samples"), move || has_its_samples(name, samples))
    });
    let recorded = RECORDINGS.map(|(name, options)| {
        Test::new(format!("a_{name}_recording_reads_as_in_perf"), move || reads_as_in_perf(options))
    });
    shared.into_iter().chain(recorded).collect()
}

fn has_its_samples(name: &str, samples: u64) -> Result {
    let path = need::shared(format!("data/perf-data/{name}.data"))?;
    let run = perf_irq("report --format json --children -i").arg(path).run()?.ok()?;
    let report = run.json()?;
    let rows = report["rows"].as_array().context("no rows")?;
    assert_eq!(rows.iter().filter_map(|row| row["samples"].as_u64()).sum::<u64>(), samples);
    assert_eq!(report["samples"], samples);
    assert!(rows.iter().all(|row| row["symbol"] == "UNKNOWN"), "another machine's code was named");
    assert!(
        !run.stderr.contains("damaged") && !run.stderr.contains("incomplete"),
        "{}",
        run.stderr
    );
    Ok(())
}

fn reads_as_in_perf(options: &str) -> Result {
    need::root()?;
    need::tool("perf")?;
    let directory = scratch_dir()?;
    let shell = |line: &str| {
        Cmd::new("sh").arg("-c").arg(line).arg(binary()).dir(directory.path()).run()?.ok()
    };
    let load = "sh -c 'dd if=/dev/zero bs=64k count=1500 status=none | cksum >/dev/null'";
    shell(&format!("perf record -q -N -F 9973 {options} -- {load}"))?;
    let script = shell("perf script -G -F comm,ip,sym,dso -i perf.data")?.stdout;

    let piped = if options.contains("-o -") { "cat perf.data |" } else { "<perf.data" };
    let report =
        shell(&format!("{piped} \"$0\" report -i - --format json -s comm,dso,sym"))?.json()?;
    assert_eq!(report["samples"], script.lines().count());
    let rows = report["rows"].as_array().context("no rows")?;
    let in_kernel = || rows.iter().filter(|row| row["dso"] == "[kernel.kallsyms]");
    assert!(in_kernel().count() > 3);
    for row in in_kernel() {
        let same = |other: &&serde_json::Value| {
            other["symbol"] == row["symbol"] && other["comm"] == row["comm"]
        };
        let ours: u64 = in_kernel().filter(same).filter_map(|row| row["samples"].as_u64()).sum();
        let perfs = script.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|words| {
            matches!(words[..], [comm, _, symbol, "([kernel.kallsyms])"] if row["comm"] == comm && row["symbol"] == symbol)
        });
        assert_eq!(ours, perfs.count() as u64, "{row}");
    }
    Ok(())
}
