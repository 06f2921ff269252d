//! `diff`, on two stored runs and on two recordings.

use perf_irq_tests::load::Disk;
use perf_irq_tests::{Context, Result, Rows, Test, need, tests};

use crate::program::Program;

pub fn tests() -> Vec<Test> {
    tests![runs_get_a_total_cost_per_request, a_function_whose_work_doubled_comes_first]
}

fn runs_get_a_total_cost_per_request() -> Result {
    need::bpf()?;
    let (program, disk) = (Program::build()?, Disk::find()?);
    for (file, depth) in [("a.data", 1), ("b.data", 32)] {
        let dd = disk.workload(3200 / depth).join(" ");
        let options = format!(
            "-n --hardirq={} --softirq=BLOCK --by device --metric each=time_ns/requests",
            disk.irq()
        );
        program.run(&format!("$0 stat record -o {file} {options} -- sh -c 'for _ in $(seq {depth}); do {dd} & done; wait'"))?;
    }
    let comparison = program.run("$0 diff a.data b.data --format json")?.json()?;
    let total = comparison["total"].as_array().context("no total")?;
    for side in ["a", "b"] {
        let value = |name: &str| {
            total.iter().find(|it| it["name"] == name).and_then(|it| it[side].as_f64())
        };
        let [time_ns, requests, each, formula] =
            ["time_ns", "requests", "time_ns/request", "each"].map(value);
        // BLOCK is divided among its disks, so the handler's longest call is not that of all.
        assert_eq!((value("max_ns"), value("p99_ns")), (None, None), "{comparison}");
        // Reads of the same block at once can be merged, and other reads can come between.
        assert!(requests > Some(100.0) && each == formula, "{comparison}");
        let whole = each.zip(requests).map(|(each, requests)| (each * requests).round());
        assert_eq!(whole, time_ns);
    }
    // Other contexts, such as the timer's, are in the total's time but in no request's.
    let dd = disk.workload(1000).join(" ");
    program.run(&format!("$0 stat record -o c.data -n --by device -- sh -c '{dd}; sleep 0.05'"))?;
    let all = program.run("$0 diff c.data c.data --format json")?.json()?;
    let total = all["total"].as_array().context("no total")?;
    let value = |name| total.iter().find(|it| it["name"] == name)?["a"].as_f64();
    let of_requests = value("time_ns/request").zip(value("requests")).map(|(each, n)| each * n);
    assert!(
        of_requests > Some(0.0) && of_requests.map(|it| it + 1000.0) < value("time_ns"),
        "{all}"
    );
    program.run("$0 stat diff a.data b.data")?.stdout_has(" total ")?.stdout_has("time/request")?;
    program
        .run("$0 diff a.data b.data --format csv")?
        .stdout_has("\ntotal,,,,,,time_ns/request,")
        .map(drop)
}

/// The other function's share falls by as much as this one's rises.
fn a_function_whose_work_doubled_comes_first() -> Result {
    let program = Program::build()?;
    program.record("-g -o a.data ./work 60 300 0")?;
    program.record("-g -o b.data ./work 60 600 0")?;
    let comparison = program.run("$0 diff a.data b.data --format json")?.json()?;
    let row = &comparison.rows()?[0];
    assert!(row["symbol"] == "second" && row["significant"] == true, "{comparison}");
    assert!(row["change"].as_f64() > row["margin"].as_f64());
    for format in ["text", "csv", "folded", "svg"] {
        program.run(&format!("$0 diff a.data b.data --format {format}"))?.stdout_has("second")?;
    }
    program.run("$0 stat record --unbound -o c.data true")?;
    program.shell("$0 diff a.data c.data").run()?.exits(2)?.stderr_has("holds samples").map(drop)
}
