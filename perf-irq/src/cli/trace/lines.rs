//! One line for each invocation, as text, JSON or CSV.

use std::io::Write;
use std::time::SystemTime;

use perf_irq::{
    Context, Dropped, EventInfo, Incident, Invocation, LongestPart, Provenance, Snapshot, Switch,
    Untimed, Victim, Warning,
};
use serde::Serialize;

use super::listing::{Listing, Totals};
use crate::output::{caveat, escape, names, number, width};

/// What each line shows besides the usual.
#[derive(Clone, Default)]
pub struct Columns {
    pub events: Vec<EventInfo>,
    pub latency: bool,
    pub longest_part: bool,
    pub wall_clock: bool,
}

impl Columns {
    /// An event that comes twice, as under two filters, gets a name of its own each time.
    pub fn new(snapshot: &Snapshot, latency: bool, longest_part: bool) -> Self {
        let mut events = snapshot.events.clone();
        events.iter_mut().zip(snapshot.event_keys()).for_each(|(event, key)| event.name = key);
        Self { events, latency, longest_part, wall_clock: false }
    }
}

/// Lines are printed as they come, so the columns have fixed widths.
pub struct Text<W> {
    out: W,
    columns: Columns,
}

const NAME_WIDTH: usize = 22;
const EVENT_WIDTH: usize = 9;
const VICTIM_WIDTH: usize = 24;

impl<W: Write> Text<W> {
    pub fn new(out: W, columns: Columns) -> anyhow::Result<Self> {
        let mut text = Self { out, columns };
        let names = text.columns.events.iter().map(|event| escape::terminal(&event.name).into());
        let names: Vec<String> = names.collect();
        text.line(
            ["TIMESTAMP", "CPU", "CONTEXT", "IRQ", "NAME", "TIME", "WAITED", "VICTIM"],
            &names,
            ["OF IT", "IN"],
        )?;
        text.out.flush()?;
        Ok(text)
    }

    fn line(
        &mut self,
        cells: [&str; 8],
        counts: &[String],
        part: [&str; 2],
    ) -> std::io::Result<()> {
        let [at, cpu, context, irq, name, time, waited, victim] = cells;
        let (out, name) = (&mut self.out, escape::terminal(name));
        let padding = NAME_WIDTH.saturating_sub(width(&name));
        let at_width = if self.columns.wall_clock { 28 } else { 15 };
        write!(
            out,
            "{at:>at_width$}  {cpu:>3}  {context:<7}  {irq:>4}  {name}{:padding$} {time:>7}",
            ""
        )?;
        if self.columns.latency {
            write!(out, "  {waited:>7}")?;
        }
        for (count, event) in counts.iter().zip(&self.columns.events) {
            write!(out, "  {count:>0$}", width(&event.name).max(EVENT_WIDTH))?;
        }
        if !self.columns.longest_part {
            return writeln!(out, "  {victim}");
        }
        let (padding, [time, part]) = (VICTIM_WIDTH.saturating_sub(width(victim)), part);
        writeln!(out, "  {victim}{:padding$} {time:>7}  {}", "", escape::terminal(part))
    }

    /// `mark` goes before the timestamp.
    fn call(&mut self, call: &Invocation, mark: &str) -> std::io::Result<()> {
        let counts: Vec<String> = counts(call, &self.columns)
            .map(|(_, count)| number::or_missing(count, number::count))
            .collect();
        let pause = call.steal_ns.map(|ns| format!(" [paused? steal {}]", number::time(ns)));
        let cells = [
            &format!("{mark}{}", number::moment(call.start_ns, call.at, self.columns.wall_clock)),
            &call.cpu.to_string(),
            call.context.as_str(),
            &number::or_missing(call.irq, |irq| irq.to_string()),
            call.name.as_deref().unwrap_or(number::MISSING),
            &number::time(call.time_ns),
            &number::or_missing(call.latency_ns, number::time),
            &format!("{}{}", names::victim(&call.victim), pause.unwrap_or_default()),
        ];
        let part = call.longest_part.as_ref();
        let time = number::or_missing(part, |part| number::time(part.time_ns));
        self.line(cells, &counts, [&time, &number::or_missing(part, ToString::to_string)])
    }

    fn switch(&mut self, switch: &Switch) -> std::io::Result<()> {
        let at = number::moment(switch.start_ns, switch.at, self.columns.wall_clock);
        let (cpu, next) = (switch.cpu.to_string(), format!("to {}", switch.next));
        let prev =
            number::or_missing(switch.prev.as_ref(), |it| escape::terminal(&it.to_string()).into());
        let counts = vec![String::new(); self.columns.events.len()];
        self.line([&at, &cpu, "switch", "", &next, "", "", &prev], &counts, ["", ""])
    }
}

impl<W: Write> Listing for Text<W> {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        calls.iter().try_for_each(|call| self.call(call, ""))?;
        Ok(self.out.flush()?)
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        writeln!(self.out, "\n{}", escape::terminal(&heading(&incident)))?;
        let mut switches = incident.switches.iter().peekable();
        for call in &incident.calls {
            while let Some(switch) = switches.next_if(|switch| switch.start_ns <= call.start_ns) {
                self.switch(switch)?;
            }
            self.call(call, if *call == incident.call { ">" } else { "" })?;
        }
        switches.try_for_each(|switch| self.switch(switch))?;
        Ok(self.out.flush()?)
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        let (listed, calls) = (number::count(totals.listed), number::count(totals.calls));
        let elapsed = number::time(snapshot.elapsed_ns);
        let lost = number::count(snapshot.dropped.lost_records);
        writeln!(self.out)?;
        for caveat in snapshot.caveats() {
            writeln!(self.out, "{}", escape::lines(&caveat::line(&caveat)))?;
        }
        writeln!(self.out, "{listed} of {calls} calls in {elapsed}; {lost} records lost")?;
        Ok(self.out.flush()?)
    }
}

pub fn heading(incident: &Incident) -> String {
    let (call, at) = (&incident.call, number::or_missing(incident.at, number::wall_time));
    let missing = if incident.incomplete { "; some of what ran around it is missing" } else { "" };
    let pause = call.steal_ns.map_or(String::new(), |ns| {
        format!(", which may be a pause: the hypervisor took {} around it", number::time(ns))
    });
    format!(
        "At {at}, {} took {} on CPU {}{pause}{missing}",
        call.id(),
        number::time(call.time_ns),
        call.cpu
    )
}

pub fn counts<'a>(
    call: &'a Invocation,
    columns: &'a Columns,
) -> impl Iterator<Item = (&'a str, Option<u64>)> {
    let events = columns.events.iter().enumerate();
    events.map(|(index, event)| (event.name.as_str(), call.events.get(index).copied().flatten()))
}

pub struct Json<W> {
    pub out: W,
    pub columns: Columns,
}

const SCHEMA: u32 = 1;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Record<'a> {
    Invocation {
        schema: u32,
        #[serde(with = "humantime_serde")]
        at: Option<SystemTime>,
        start_ns: u64,
        end_ns: u64,
        cpu: u32,
        context: Context,
        irq: Option<u32>,
        action: Option<u32>,
        name: Option<&'a str>,
        time_ns: u64,
        raw_time_ns: u64,
        steal_ns: Option<u64>,
        latency_ns: Option<u64>,
        victim: &'a Victim,
        events: std::collections::BTreeMap<&'a str, Option<u64>>,
        /// The outer `Option` is whether it was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        longest_part: Option<&'a Option<LongestPart>>,
    },
    Summary {
        schema: u32,
        #[serde(with = "humantime_serde")]
        started_at: Option<SystemTime>,
        origin: Provenance,
        steal_ns: Option<u64>,
        elapsed_ns: u64,
        listed: u64,
        calls: u64,
        untimed: &'a Option<Vec<Untimed>>,
        dropped: Dropped,
        #[serde(flatten, with = "perf_irq::internal::warnings_json")]
        warnings: &'a [Warning],
    },
}

impl<W: Write> Listing for Json<W> {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        for call in &calls {
            let record = Record::Invocation {
                schema: SCHEMA,
                at: call.at,
                start_ns: call.start_ns,
                end_ns: call.end_ns,
                cpu: call.cpu,
                context: call.context,
                irq: call.irq,
                action: call.action,
                name: call.name.as_deref(),
                time_ns: call.time_ns,
                raw_time_ns: call.raw_time_ns,
                steal_ns: call.steal_ns,
                latency_ns: call.latency_ns,
                victim: &call.victim,
                events: counts(call, &self.columns).collect(),
                longest_part: self.columns.longest_part.then_some(&call.longest_part),
            };
            escape::json_line(&mut self.out, &record)?;
        }
        Ok(self.out.flush()?)
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        Ok(escape::json_line(&mut self.out, &incident)?)
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        let summary = Record::Summary {
            schema: SCHEMA,
            started_at: snapshot.started_at,
            origin: Provenance::here(),
            steal_ns: snapshot.steal_ns,
            elapsed_ns: snapshot.elapsed_ns,
            listed: totals.listed,
            calls: totals.calls,
            untimed: &snapshot.untimed,
            dropped: snapshot.dropped,
            warnings: &snapshot.warnings,
        };
        escape::json_line(&mut self.out, &summary)?;
        Ok(self.out.flush()?)
    }
}

pub struct Csv<W: Write> {
    writer: csv::Writer<W>,
    columns: Columns,
}

impl<W: Write> Csv<W> {
    pub fn new(out: W, columns: Columns) -> anyhow::Result<Self> {
        const HEADER: &str = "start_ns,end_ns,cpu,context,irq,action,name,time_ns,raw_time_ns,\
                              latency_ns,victim_pid,victim_comm";
        const PART: &str =
            "part_function,part_module,part_device,part_queue,part_netns,part_time_ns";
        let mut writer = csv::Writer::from_writer(out);
        let events = columns.events.iter().map(|event| escape::csv(&event.name).into_owned());
        let part = PART.split(',').filter(|_| columns.longest_part).map(String::from);
        writer.write_record(
            HEADER
                .split(',')
                .map(String::from)
                .chain(events)
                .chain(part)
                .chain(["at".into(), "steal_ns".into()]),
        )?;
        Ok(Self { writer, columns })
    }
}

impl<W: Write> Listing for Csv<W> {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        for call in &calls {
            let counts: Vec<_> = counts(call, &self.columns).map(|(_, count)| count).collect();
            let [name, comm] =
                [&call.name, &call.victim.comm].map(|it| it.as_deref().map(escape::csv));
            self.writer.serialize((
                (call.start_ns, call.end_ns, call.cpu, call.context, call.irq, call.action, name),
                (call.time_ns, call.raw_time_ns, call.latency_ns, call.victim.pid, comm),
                counts,
                Vec::from_iter(self.columns.longest_part.then(|| part_cells(call))),
                call.at.map(number::wall_time),
                call.steal_ns,
            ))?;
        }
        Ok(self.writer.flush()?)
    }

    fn finish(&mut self, _: &Snapshot, _: Totals) -> anyhow::Result<()> {
        Ok(self.writer.flush()?)
    }
}

fn part_cells(call: &Invocation) -> impl Serialize {
    let part = call.longest_part.clone();
    let time_ns = part.as_ref().map(|part| part.time_ns);
    let LongestPart { function, module, device, .. } = part.unwrap_or_default();
    let (queue, netns) = device.as_ref().map_or((None, None), |it| (it.queue, it.netns));
    let names = [function, module, device.map(|device| device.name)];
    (names.map(|name| Some(escape::csv(&name?).into_owned())), queue, netns, time_ns)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "=a,\"\u{1b}[2J\nb";

    fn sample() -> (Columns, Vec<Invocation>) {
        let events = serde_json::from_value(json!([{"name": "cs"}, {"name": "cycles"}])).unwrap();
        let call = json!({
            "start_ns": 12_000_345_678u64, "end_ns": 12_000_400_000u64, "cpu": 3, "irq": 9,
            "action": 1, "name": HOSTILE, "time_ns": 54_000, "raw_time_ns": 54_100,
            "victim": {"pid": 77, "comm": HOSTILE}, "events": [0, null],
            "longest_part": {"function": "poll", "device": {"name": HOSTILE, "queue": 3}, "time_ns": 50_000},
        });
        let columns = Columns { events, latency: true, ..Columns::default() };
        (columns, vec![serde_json::from_value(call).unwrap()])
    }

    #[test]
    fn text_is_aligned_and_inert() {
        let ((columns, calls), mut out) = (sample(), Vec::new());
        Text::new(&mut out, columns).unwrap().add(calls).unwrap();
        assert_eq!(
            str::from_utf8(&out).unwrap().lines().collect::<Vec<_>>(),
            [
                r#"      TIMESTAMP  CPU  CONTEXT   IRQ  NAME                      TIME   WAITED         cs     cycles  VICTIM"#,
                r#"      12.000345    3  hardirq     9  =a,"\x1b[2J\nb          54.0us        -          0          -  =a,"\x1b[2J\nb (77)"#,
            ]
        );
    }

    #[test]
    fn text_gives_each_loss_with_its_reason() {
        let losses =
            json!({"dropped": {"table_full": 80}, "untimed": [{"name": "NMI", "calls": 3}]});
        let mut out = Vec::new();
        let mut text = Text::new(&mut out, Columns::default()).unwrap();
        text.finish(&serde_json::from_value(losses).unwrap(), Totals::default()).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(
            out.contains("80 table_full") && out.contains("3 NMI") && !out.contains("too fast")
        );
    }

    #[test]
    fn a_call_that_may_be_a_pause_is_marked() {
        let ((columns, mut calls), mut out) = (sample(), Vec::new());
        calls[0].steal_ns = Some(30_000_000);
        let mut incident = Incident::default();
        (incident.call, incident.calls) = (calls[0].clone(), calls);
        Text::new(&mut out, columns).unwrap().add_incident(incident).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(out.contains("may be a pause") && out.contains("[paused? steal 30.0ms]"), "{out}");
    }

    #[test]
    fn csv_cells_are_not_formulas() {
        let ((columns, calls), mut out) = (sample(), Vec::new());
        Csv::new(&mut out, columns).unwrap().add(calls).unwrap();
        let row = csv::Reader::from_reader(&*out).records().next().unwrap().unwrap();
        let cell = r#"'=a,"\x1b[2J\nb"#;
        assert_eq!([&row[6], &row[11], &row[12], &row[13]], [cell, cell, "0", ""]);
    }

    #[test]
    fn the_longest_part_comes_last_and_is_inert() {
        let ((mut columns, mut calls), [mut text, mut csv]) =
            (sample(), [(); 2].map(|()| Vec::new()));
        columns.longest_part = true;
        calls.push(Invocation::default());
        Text::new(&mut text, columns.clone()).unwrap().add(calls.clone()).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains(r#" 50.0us  poll, =a,"\x1b[2J\nb queue 3"#), "{text}");
        assert!(text.ends_with(" -  -\n"), "{text}");
        Csv::new(&mut csv, columns).unwrap().add(calls).unwrap();
        let rows: Vec<_> = csv::Reader::from_reader(&*csv).records().map(Result::unwrap).collect();
        let part = |row: usize| rows[row].iter().skip(14).take(6).collect::<Vec<_>>();
        assert_eq!(part(0), ["poll", "", r#"'=a,"\x1b[2J\nb"#, "3", "", "50000"]);
        assert_eq!(part(1), [""; 6]);
    }

    #[test]
    fn json_keeps_names_exactly() {
        let ((columns, calls), mut out) = (sample(), Vec::new());
        Json { out: &mut out, columns }.add(calls).unwrap();
        let record: Value = serde_json::from_slice(&out).unwrap();
        assert_eq!([&record["name"], &record["victim"]["comm"]], [HOSTILE, HOSTILE]);
        assert_eq!(record["events"], json!({"cs": 0, "cycles": null}));
    }
}
