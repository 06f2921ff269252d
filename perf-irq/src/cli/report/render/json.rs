use std::io;

use perf_irq::internal::Call;
use perf_irq::internal::format::json::Header;
use perf_irq::profile::{FunctionRow, Histogram, Key, Layer, Profile, Weight};
use serde::Serialize;

use crate::output::{Output, escape};
use crate::report::args::Args;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    header: Header<'a>,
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
    layer: Option<&'a str>,
    #[serde(flatten)]
    own: Figures,
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callers: Option<Vec<JsonCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callees: Option<Vec<JsonCall>>,
}

#[derive(Serialize)]
struct JsonCall {
    depth: usize,
    symbol: String,
    dso: Option<String>,
    samples: u64,
    period: u64,
}

impl From<Call> for JsonCall {
    fn from(Call { depth, function, weight, .. }: Call) -> Self {
        let (symbol, samples, period) = (function.name().into(), weight.samples, weight.period);
        Self { depth, symbol, dso: function.dso, samples, period }
    }
}

#[derive(Serialize)]
struct Figures {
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
    let (histograms, mut rows) = (args.histograms(profile), Vec::new());
    for histogram in &histograms {
        let shown: Vec<_> = args.shown(histogram).collect();
        let trees = args.call_graph.map(|graph| graph.trees(profile, histogram, &shown, &keys));
        let mut trees = trees.into_iter().flatten();
        for row in shown {
            let mut row = json_row(row, histogram, &keys, args.children());
            let shows_callees = args.call_graph.is_some_and(|it| it.shows_callees());
            let tree = if shows_callees { &mut row.callees } else { &mut row.callers };
            *tree = trees.next().map(|calls| calls.into_iter().map(Into::into).collect());
            rows.push(row);
        }
    }
    let (samples, lost, throttled) = (profile.samples(), profile.lost(), profile.throttled());
    let header = Header::new(profile.started_at(), profile.provenance());
    let report = Report { header, samples, lost, throttled, rows, warnings };
    escape::json_line(out, &report)
}

fn json_row<'a>(
    row: &'a FunctionRow,
    histogram: &'a Histogram,
    keys: &[Key],
    children: bool,
) -> JsonRow<'a> {
    let (context, total) = (row.origin.context.as_ref(), histogram.total);
    let kind = context.map_or("unbound", |context| context.context.as_str());
    let figures = |it: Weight| Figures {
        samples: it.samples,
        period: it.period,
        share: it.share_of(total),
        interval: it.interval(total),
    };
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
        layer: row.origin.layer.map(Layer::as_str),
        own: figures(row.own),
        field: row.origin.field.as_deref(),
        cgroup: row.origin.cgroup.as_deref(),
        callers: None,
        callees: None,
        children: children.then(|| figures(row.inclusive)),
    }
}
