//! The inputs that fuzzing starts from: our tests' own, and what this machine has.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::shell::{self, Checked, checkout};

type Seeds = Vec<Vec<u8>>;

/// Between the two parts of an input; see `halves` in fuzz/src/lib.rs.
const DIVIDER: u8 = b'\x0c';

pub fn of(target: &str, binary: &Path) -> Result<Seeds> {
    Ok(match target {
        "btf" => vec![btf()],
        "csv" => [",", ";", "\t"].iter().flat_map(|separator| address_trace(separator)).collect(),
        "events" => literals("perf-core/src/event/tests.rs")?,
        "formulas" => {
            let shipped = shell::files_under(&checkout().join("perf-core/src/formula/shipped"))?;
            [readable(shipped), literals("perf-core/src/formula/tests.rs")?].concat()
        }
        "interrupts" => {
            let live = readable(["/proc/interrupts", "/proc/softirqs"]);
            [live, literals("perf-irq/src/namespace/tests.rs")?].concat()
        }
        "perf_data" => recordings(binary)?,
        "selectors" => literals("perf-irq/src/selection/tests.rs")?,
        "tracepoints" => [formats(), literals("perf-core/src/data/tests.rs")?].concat(),
        _ => bail!("xtask/src/soak/seeds.rs has no seeds for it"),
    })
}

fn readable(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Seeds {
    paths.into_iter().filter_map(|path| fs::read(path).ok()).collect()
}

/// The strings in a file of tests, near enough: a stray one does a fuzzer no harm.
fn literals(path: &str) -> Result<Seeds> {
    let source = fs::read_to_string(checkout().join(path)).context(format!("can't read {path}"))?;
    let source = source.replace("'\"'", "").replace("\\\"", "\0");
    let unescape = |literal: &str| {
        let escapes = [("\\\n", ""), ("\\n", "\n"), ("\\t", "\t"), ("\\\\", "\\"), ("\0", "\"")];
        escapes.iter().fold(literal.to_owned(), |text, (from, to)| text.replace(from, to))
    };
    Ok(source.split('"').skip(1).step_by(2).map(|literal| unescape(literal).into()).collect())
}

/// Some of the running kernel's tracepoints, each with a made-up sample.
fn formats() -> Seeds {
    let systems = ["irq", "sched", "block", "timer", "net", "sock", "ipi"];
    let events = Path::new("/sys/kernel/tracing/events");
    let entries = systems.iter().flat_map(|system| events.join(system).read_dir()).flatten();
    let mut formats = readable(entries.flatten().map(|entry| entry.path().join("format")));
    for format in &mut formats {
        format.push(DIVIDER);
        format.extend([9, 0, 4, 0].repeat(48));
    }
    formats
}

/// Files of ours and of perf's, from those commands that work here.
fn recordings(binary: &Path) -> Result<Seeds> {
    let ours = ["stat record --unbound -e cs", "record --unbound -e cpu-clock:u -g"];
    let perfs = [
        "stat record -e cs",
        "record --synth=no -e {cpu-clock,cs}:S -g -d",
        "record --synth=no -e cpu-clock -z",
        "record --synth=no -e sched:sched_process_exit --switch-events",
    ];
    let commands = ours.map(|words| (binary, words)).into_iter();
    let dir = tempfile::tempdir()?;
    let (path, mut seeds) = (dir.path().join("perf.data"), Seeds::new());
    for (program, words) in commands.chain(perfs.map(|words| (Path::new("perf"), words))) {
        let record = |output: &Path| {
            let mut command = Command::new(program);
            command.args(words.split(' ')).arg("-o").arg(output).arg("true");
            command.current_dir(&dir).env("HOME", dir.path());
            command
        };
        if record(&path).read().is_ok() {
            seeds.push(fs::read(&path)?);
        }
        seeds.extend(record("-".as_ref()).output().map(|piped| piped.stdout));
    }
    // Large inputs are slow, and few mutations of them land on anything that is parsed.
    seeds.retain(|seed| seed.starts_with(b"PERFILE2") && seed.len() < 64 << 10);
    anyhow::ensure!(!seeds.is_empty(), "neither perf-irq nor perf can record here");
    Ok(seeds)
}

/// A function table and a trace, in UTF-8 and in UTF-16.
fn address_trace(separator: &str) -> [Vec<u8>; 2] {
    let parts = [
        "Function,File,Start,End,Size\n\"main\",\"main.c\",0x4ee0,0x4f00,32\n_ZN1a1bE,,10,5000,\n",
        "Title\r\nProgram Address,Cycles (n)\r\n4ee4,100\r\n,\r\n0x20,\"1 400\"\r\nzz,9\r\n",
    ];
    let parts = parts.map(|part| part.replace(',', separator));
    let wide = parts
        .clone()
        .map(|part| format!("\u{feff}{part}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    [parts.map(String::into_bytes), wide].map(|parts: [Vec<u8>; 2]| parts.join(&DIVIDER))
}

/// `struct task { struct { const struct task thread; }; int sp; }`: what the target looks up.
fn btf() -> Vec<u8> {
    const STRUCT: u32 = 4 << 24;
    const CONST: u32 = 10 << 24;
    const INT: u32 = 1 << 24;
    let strings = b"\0task\0thread\0sp\0";
    let types: [&[u32]; 4] = [
        &[1, STRUCT | 2, 16, 0, 2, 0, 13, 4, 64],
        &[0, STRUCT | 1, 8, 6, 3, 0],
        &[0, CONST, 1],
        &[0, INT, 4, 32],
    ];
    let types = types.concat();
    let length = 4 * types.len() as u32;
    let header = [0x1_eb9f, 24, 0, length, length, strings.len() as u32];
    header.iter().chain(&types).flat_map(|word| word.to_le_bytes()).chain(*strings).collect()
}
