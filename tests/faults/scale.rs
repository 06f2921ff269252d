//! Every figure is still right on very large machines. `cargo xtask bench scale` does the timing.

use std::collections::BTreeMap;

use perf_irq_tests::{Context, Result, Rows, Test, perf_irq, scratch_dir, tests};
use serde_json::Value;

use crate::made_up::{CALL_NS, MACHINES};

pub fn tests() -> Vec<Test> {
    tests![every_line_is_listed_with_its_count, every_row_is_rendered_in_every_format]
}

fn every_line_is_listed_with_its_count() -> Result {
    for machine in MACHINES {
        let root = tempfile::tempdir()?;
        machine.write_root(root.path())?;
        let listed = perf_irq("list irqs --format csv --root").arg(root.path()).run()?.ok()?;
        let mut reader = csv::Reader::from_reader(listed.stdout.as_bytes());
        let rows: Vec<BTreeMap<String, String>> =
            reader.deserialize().collect::<csv::Result<_>>()?;
        assert_eq!(rows.len(), machine.lines as usize + 1);
        for (row, line) in rows.iter().zip(machine.lines()) {
            let found = ["irq", "name", "count", "affinity"].map(|key| row[key].as_str()).join(" ");
            assert_eq!(found, format!("{} {} {} {}", line.irq, line.name, line.calls, line.cpu));
        }
        let ticks = 4_000_000_000 * u64::from(machine.cpus);
        assert_eq!(rows[rows.len() - 1]["count"], ticks.to_string());
    }
    Ok(())
}

fn every_row_is_rendered_in_every_format() -> Result {
    let dir = scratch_dir()?;
    let report = |options: &str| {
        let run = perf_irq("stat report -o out").words(options).dir(&dir).run()?;
        run.ok().and_then(|_| Ok(std::fs::read_to_string(dir.path().join("out"))?))
    };
    let figures = |rows: &[Value]| {
        let keys = ["context", "irq", "name", "cpu", "calls", "time_ns", "p99_ns"];
        let mut all = Vec::from_iter(rows.iter().map(|row| keys.map(|key| row[key].to_string())));
        all.sort();
        all
    };
    for machine in MACHINES {
        machine.write_run(&dir.path().join("perf.data"))?;
        let rows = machine.rows();
        let calls = rows.iter().map(|row| row.number(&["calls"])).sum::<Result<u64>>()?;

        let json: Value = serde_json::from_str(&report("--format json")?)?;
        assert!(figures(json.rows()?) == figures(&rows), "the rows of {} CPUs", machine.cpus);
        assert_eq!(json.number(&["total", "time_ns"])?, calls * CALL_NS);

        let csv = report("--format csv --per-socket")?;
        let mut reader = csv::Reader::from_reader(csv.as_bytes());
        let by_socket = reader.deserialize::<BTreeMap<String, String>>();
        let by_socket = by_socket.map(|row| Ok(row?["calls"].parse::<u64>()?));
        assert_eq!(by_socket.sum::<Result<u64>>()?, calls);

        let fields = report("-x ;")?;
        let cycles = fields.lines().filter(|line| line.contains(";cycles;"));
        let cycles = cycles.map(|line| {
            line.split(';').nth(2).unwrap_or(line).parse::<u64>().context(line.to_owned())
        });
        assert_eq!(cycles.sum::<Result<u64>>()?, 4000 * calls);

        let text = report("")?;
        assert!(text.replace(',', "").contains(&format!(" {calls} ")), "no total of {calls}");
        let widest = text.lines().max_by_key(|line| line.chars().count()).unwrap_or_default();
        assert!(widest.chars().count() <= 100, "{widest}");
    }
    Ok(())
}
