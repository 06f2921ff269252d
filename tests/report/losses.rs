//! What a recording lost reaches every output of `report` and `script`.

use std::fs::{self, File};

use perf_core::Attr;
use perf_core::internal::data::{Event, Writer};
use perf_core::internal::sampling::abi::{field, kind, misc};
use perf_core::internal::sampling::encode::{self, Put};
use perf_irq_tests::{Cmd, Result, Test, need, perf_irq, scratch_dir, tests};
use tempfile::TempDir;

const SAID: [&str; 4] = [
    "CPU 1 came online and was not sampled",
    "7 entries or exits of contexts were missed",
    "1,234 records were lost",
    "paused sampling 2 times",
];
const HOSTILE: &str = "--><script>\x1b[2J";

pub fn tests() -> Vec<Test> {
    tests![
        every_format_tells_of_every_loss,
        script_tells_of_every_loss,
        svg_notes_stay_text,
        script_tells_what_a_stored_run_dropped
    ]
}

fn lossy_recording() -> Result<TempDir> {
    let directory = scratch_dir()?;
    let mut writer = Writer::new(File::create(directory.path().join("perf.data"))?);
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    (attr.sample_type, attr.sample_period) = (field::IP | field::TID, 1000);
    writer.add_event(Event::new("cpu-clock", &attr.to_bytes(128), vec![1]));
    writer.set_extra("warnings", [SAID[0], SAID[1], HOSTILE].into());
    writer.write(&encode::record(kind::SAMPLE, misc::USER, |out| out.u64(1).u32(7).u32(7)));
    writer.write(&encode::lost(1, 1234, &[]));
    writer.write(&encode::record(kind::THROTTLE, 0, |out| out.u64(0).u64(1).u64(1)).repeat(2));
    writer.finish()?;
    Ok(directory)
}

fn tells_all(text: &str, output: &str) {
    for loss in SAID {
        assert!(text.contains(loss) && !text.contains('\x1b'), "{output} lacks {loss:?}: {text}");
    }
}

fn every_format_tells_of_every_loss() -> Result {
    let directory = lossy_recording()?;
    for format in ["text", "json", "csv", "folded", "svg", "pprof"] {
        let run = perf_irq("report -o out --format").arg(format).dir(&directory).run()?.ok()?;
        tells_all(&run.stderr, format);
        let written = match format {
            "csv" | "folded" => continue,
            "pprof" => Cmd::new("sh")
                .args(["-c", "gzip -d <out"])
                .dir(&directory)
                .run()?
                .stdout
                .replace('\x1b', ""),
            _ => fs::read_to_string(directory.path().join("out"))?,
        };
        tells_all(&written, format);
    }
    Ok(())
}

fn script_tells_of_every_loss() -> Result {
    let directory = lossy_recording()?;
    tells_all(&perf_irq("script").dir(&directory).run()?.ok()?.stderr, "script");
    need::tool("python3")?;
    fs::write(directory.path().join("empty.py"), "def process_event(sample): pass\n")?;
    tells_all(&perf_irq("script -s empty.py").dir(&directory).run()?.ok()?.stderr, "a script");
    Ok(())
}

fn svg_notes_stay_text() -> Result {
    let (python, directory) = (need::tool("python3")?, lossy_recording()?);
    perf_irq("report --format svg -o flame.svg").dir(&directory).run()?.ok()?;
    let subtitle = "import xml.etree.ElementTree as tree\n\
        print(tree.parse('flame.svg').find('.//*[@id=\"subtitle\"]').text)";
    let run = Cmd::new(python).args(["-c", subtitle]).dir(&directory).run()?.ok()?;
    run.stdout_has(SAID[0])?.stdout_has("and 5 more").map(drop)
}

fn script_tells_what_a_stored_run_dropped() -> Result {
    let directory = scratch_dir()?;
    let mut writer = Writer::new(File::create(directory.path().join("perf.data"))?);
    writer.set_stat();
    writer.add_event(Event::new(
        "calls",
        &Attr::new(Attr::TYPE_SOFTWARE, 9).to_bytes(128),
        vec![1],
    ));
    writer.note(1, b"{}")?;
    for end_ns in [1, 2] {
        let interval =
            serde_json::json!({"end_ns": end_ns, "snapshot": {"dropped": {"skipped": 21}}});
        writer.note(2, interval.to_string().as_bytes())?;
    }
    writer.finish()?;
    perf_irq("script").dir(&directory).run()?.ok()?.stderr_has("42 skipped").map(drop)
}
