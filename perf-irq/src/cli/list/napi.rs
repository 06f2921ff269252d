//! `perf-irq list napi`.

use std::io::Write;

use perf_irq::internal::NapiDevice;
use serde_json::json;

use super::pattern::Pattern;
use super::section::write_section;
use crate::options::ListingArgs;
use crate::output::{Format, Records, escape};

pub fn write(out: &mut impl Write, args: &ListingArgs, pattern: &Pattern) -> anyhow::Result<()> {
    let mut devices = NapiDevice::all(args.root_dir());
    devices.retain(|device| pattern.matches(&device.name));
    match args.out.format {
        Format::Text if devices.is_empty() => {}
        Format::Text => {
            let rows = devices.iter().map(|device| (device.name.clone(), remark(device)));
            write_section(out, "Network devices, and what polls them:", rows.collect())?;
        }
        Format::Json => {
            let entry = |it: &NapiDevice| json!({"name": it.name, "threaded": it.threaded, "threads": it.threads});
            let devices: Vec<_> = devices.iter().map(entry).collect();
            escape::json_line(out, &json!({ "devices": devices }))?;
        }
        Format::Csv => {
            let rows = devices.iter().map(|it| (&it.name, it.threaded, pids(it)));
            Records::new(["name", "threaded", "threads"]).with(rows).write_csv(out)?;
        }
    }
    Ok(())
}

fn remark(device: &NapiDevice) -> String {
    match (device.threaded, pids(device)) {
        (false, _) => "NET_RX; --by device tells it apart".into(),
        (true, pids) if pids.is_empty() => "NAPI threads; select them with --napi".into(),
        (true, pids) => format!("NAPI threads {pids}; select them with --napi"),
    }
}

fn pids(device: &NapiDevice) -> String {
    device.threads.iter().flatten().map(u32::to_string).collect::<Vec<_>>().join(" ")
}
