//! The peak memory of reading long files. They are made up, as perf.data in pipe form.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::report::measure;
use super::scale::made_up::{Machine, note};
use super::verdict;
use crate::shell::Checked;

const INTERVALS: u64 = 86_400;
const SECOND: u64 = 1_000_000_000;
const MAPPINGS: u64 = 2000;
const CHILDREN: u64 = 8000;

/// Each with the most megabytes that it may take.
const COMMANDS: [(&str, f64); 6] = [
    ("report -i children.data", 100.0),
    ("script -i children.data", 100.0),
    ("stat report -i day.data", 50.0),
    ("stat report -i day.data --format json --budget max=1s", 50.0),
    ("stat diff day.data day.data -o diff.json --format json", 50.0),
    ("report -i children.data --children --sort pid,dso", 100.0),
];

pub fn run(binary: &Path) -> Result<()> {
    let (binary, directory) = (binary.canonicalize()?, tempfile::tempdir()?);
    let directory = directory.path();
    write_day(&directory.join("day.data"))?;
    write_children(&directory.join("children.data"))?;
    println!(
        "Peak memory on {INTERVALS} intervals, and on {CHILDREN} children of a process with {MAPPINGS} mappings"
    );
    let mut all_met = true;
    for (words, limit) in COMMANDS {
        let (seconds, mebibytes) = measure(&binary, words, directory)?;
        let megabytes = mebibytes * 1.048576;
        let verdict = verdict(megabytes, limit);
        println!("{words:56} {seconds:6.2} s {megabytes:6.1} MB  under {limit} MB: {verdict}");
        all_met &= megabytes <= limit;
    }

    // A reader that skipped most of a file would be small too.
    let diff: Value = serde_json::from_reader(File::open(directory.join("diff.json"))?)?;
    let calls = diff["rows"][0]["measures"][0]["a"].as_f64();
    ensure!(calls == Some(1000.0 * INTERVALS as f64), "the diff has {calls:?} calls");
    let mut report = Command::new(&binary);
    report.args("report -i children.data --format json --sort dso".split(' '));
    let report: Value = serde_json::from_str(&report.current_dir(directory).read()?)?;
    let row = &report["rows"][0];
    ensure!(row["dso"] == "[parent]" && row["samples"] == CHILDREN, "the report has {row}");
    ensure!(all_met, "a reader took too much memory");
    Ok(())
}

fn pipe_header() -> Vec<u8> {
    [*b"PERFILE2", 16u64.to_le_bytes()].concat()
}

fn write_day(path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut bytes = pipe_header();
    // A `HEADER_FEATURE` record of 16 bytes, with the feature that tells counts from samples.
    bytes.extend([16 << 48 | 80, 19u64].map(u64::to_le_bytes).concat());
    note(&mut bytes, 1, &json!({"title": "'system wide'", "interval_ns": SECOND}).to_string());
    let mut rows = Machine { cpus: 1, lines: 1 }.rows();
    // A budget judges the uncorrected times.
    rows.iter_mut().for_each(|row| row["raw_max_ns"] = row["max_ns"].clone());
    let snapshot = json!({
        "elapsed_ns": SECOND, "cpus": [0], "events": [{"name": "cycles"}, {"name": "instructions"}],
        "rows": rows,
    })
    .to_string();
    for second in 1..=INTERVALS {
        note(&mut bytes, 2, &format!(r#"{{"snapshot":{snapshot},"end_ns":{}}}"#, second * SECOND));
        file.write_all(&std::mem::take(&mut bytes))?;
    }
    Ok(file.flush()?)
}

/// All children live at once. Each maps something of its own, and is sampled in its parent's code.
fn write_children(path: &Path) -> Result<()> {
    const MMAP: u64 = 1;
    const EXIT: u64 = 4;
    const FORK: u64 = 7;
    const SAMPLE: u64 = 9;
    const ATTR: u64 = 64;
    const IN_USER_SPACE: u64 = 2 << 32;
    const PARENT: u64 = 1;
    let mut bytes = pipe_header();
    let mut record = |kind: u64, words: &[u64]| {
        let header = kind | IN_USER_SPACE | (8 + 8 * words.len() as u64) << 48;
        bytes.extend([header].iter().chain(words).flat_map(|word| word.to_le_bytes()));
    };
    let pair = |low: u64, high: u64| low | high << 32;
    let mapping = |pid, page: u64, name: &[u8; 8]| {
        [pair(pid, pid), page << 13, 1 << 12, 0, u64::from_le_bytes(*name), 0]
    };
    // cpu-clock with a period of 1, whose samples hold the address and the task; then its id.
    record(ATTR, &[pair(1, 64), 0, 1, 3, 0, 0, 0, 0, 1]);
    (1..=MAPPINGS).for_each(|page| record(MMAP, &mapping(PARENT, page, b"[parent]")));
    let children = PARENT + 1..=PARENT + CHILDREN;
    for child in children.clone() {
        record(FORK, &[pair(child, PARENT), pair(child, PARENT), 0]);
        record(MMAP, &mapping(child, MAPPINGS + 1, b"[child]\0"));
    }
    for child in children {
        record(SAMPLE, &[(1 + child % MAPPINGS) << 13, pair(child, child)]);
        record(EXIT, &[pair(child, PARENT), pair(child, PARENT), 0]);
    }
    Ok(std::fs::write(path, bytes)?)
}
