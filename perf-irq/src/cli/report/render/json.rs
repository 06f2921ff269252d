use std::io;

use perf_irq::profile::{Histogram, Key, Profile, Row};
use serde::Serialize;

use crate::output::{Output, escape};
use crate::report::args::Args;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    samples: u64,
    lost: u64,
    throttled: u64,
    rows: Vec<JsonRow<'a>>,
    warnings: &'a [String],
}

/// What the rows are not sorted by is null.
#[derive(Serialize)]
struct JsonRow<'a> {
    event: &'a str,
    context: Option<&'a str>,
    irq: Option<u32>,
    action: Option<u32>,
    name: Option<&'a str>,
    comm: Option<&'a str>,
    pid: Option<u32>,
    tid: Option<u32>,
    cpu: Option<u32>,
    symbol: Option<&'a str>,
    dso: Option<&'a str>,
    file: Option<&'a str>,
    samples: u64,
    period: u64,
    share: f64,
    interval: (f64, f64),
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Children>,
}

#[derive(Serialize)]
struct Children {
    samples: u64,
    period: u64,
    share: f64,
    interval: (f64, f64),
}

pub fn write(
    out: &mut Output,
    profile: &Profile,
    warnings: &[String],
    args: &Args,
) -> io::Result<()> {
    let keys = args.keys();
    let histograms = profile.histograms(&keys);
    let rows = histograms.iter().flat_map(|histogram| {
        args.shown(histogram).map(|row| json_row(row, histogram, &keys, args.children))
    });
    let (samples, lost, throttled) = (profile.samples(), profile.lost(), profile.throttled());
    let report = Report { schema: 1, samples, lost, throttled, rows: rows.collect(), warnings };
    escape::json_line(out, &report)
}

fn json_row<'a>(
    row: &'a Row,
    histogram: &'a Histogram,
    keys: &[Key],
    children: bool,
) -> JsonRow<'a> {
    let (context, total) = (row.origin.context.as_ref(), histogram.total);
    let kind = context.map_or("unbound", |context| context.context.as_str());
    JsonRow {
        event: &histogram.event.name,
        context: keys.contains(&Key::Context).then_some(kind),
        irq: context.and_then(|context| context.irq),
        action: context.and_then(|context| context.action),
        name: context.and_then(|context| context.name()),
        comm: row.origin.comm.as_deref(),
        pid: row.origin.pid,
        tid: row.origin.tid,
        cpu: row.origin.cpu,
        symbol: keys.contains(&Key::Symbol).then(|| row.function.name()),
        dso: row.function.dso.as_deref(),
        file: row.function.file.as_ref().map(|file| file.path.as_str()),
        samples: row.own.samples,
        period: row.own.period,
        share: row.own.share_of(total),
        interval: row.own.interval(total),
        children: children.then(|| Children {
            samples: row.inclusive.samples,
            period: row.inclusive.period,
            share: row.inclusive.share_of(total),
            interval: row.inclusive.interval(total),
        }),
    }
}
