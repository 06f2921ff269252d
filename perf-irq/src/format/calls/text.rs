use std::fmt;
use std::io::{self, Write};

use super::{CallColumns, Totals, counts};
use crate::format::{caveat, display, escape, number, width};
use crate::{Incident, Invocation, Snapshot, Switch, Victim};

const NAME_WIDTH: usize = 22;
const EVENT_WIDTH: usize = 9;
const VICTIM_WIDTH: usize = 24;

/// The line that `perf-irq trace` prints for it.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| Text::new(out, &self.columns(), false).call(self, ""))
    }
}

/// What `perf-irq trace --around` prints for it.
impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| Text::new(out, &self.call.columns(), false).incident(self))
    }
}

/// Writes lines of text. They are printed as they come, so the columns have fixed widths.
pub struct Text<'a, W> {
    out: &'a mut W,
    columns: &'a CallColumns,
    wall_clock: bool,
}

impl<'a, W: Write> Text<'a, W> {
    pub fn new(out: &'a mut W, columns: &'a CallColumns, wall_clock: bool) -> Self {
        Self { out, columns, wall_clock }
    }

    pub fn headings(&mut self) -> io::Result<()> {
        let events =
            Vec::from_iter(self.columns.events.iter().map(|it| escape::terminal(it).into()));
        let fixed = ["TIMESTAMP", "CPU", "CONTEXT", "IRQ", "NAME", "TIME", "WAITED", "VICTIM"];
        self.line(fixed, &events, ["OF IT", "IN"])
    }

    fn line(&mut self, cells: [&str; 8], counts: &[String], part: [&str; 2]) -> io::Result<()> {
        let [at, cpu, context, irq, name, time, waited, victim] = cells;
        let (out, name) = (&mut self.out, escape::terminal(name));
        let padding = NAME_WIDTH.saturating_sub(width(&name));
        let at_width = if self.wall_clock { 28 } else { 15 };
        write!(
            out,
            "{at:>at_width$}  {cpu:>3}  {context:<7}  {irq:>4}  {name}{:padding$} {time:>7}",
            ""
        )?;
        if self.columns.latency {
            write!(out, "  {waited:>7}")?;
        }
        for (count, event) in counts.iter().zip(&self.columns.events) {
            write!(out, "  {count:>0$}", width(event).max(EVENT_WIDTH))?;
        }
        if !self.columns.longest_part {
            return writeln!(out, "  {victim}");
        }
        let (padding, [time, part]) = (VICTIM_WIDTH.saturating_sub(width(victim)), part);
        writeln!(out, "  {victim}{:padding$} {time:>7}  {}", "", escape::terminal(part))
    }

    /// `mark` goes before the timestamp.
    pub fn call(&mut self, call: &Invocation, mark: &str) -> io::Result<()> {
        let counts: Vec<String> = counts(call, self.columns)
            .map(|(_, count)| number::or_missing(count, number::count))
            .collect();
        let pause = call.steal_ns.map(|ns| format!(" [paused? steal {}]", number::time(ns)));
        let cells = [
            &format!("{mark}{}", number::timestamp(call.start_ns, call.at, self.wall_clock)),
            &call.cpu.to_string(),
            call.context.as_str(),
            &number::or_missing(call.irq, |irq| irq.to_string()),
            call.name.as_deref().unwrap_or(number::MISSING),
            &number::time(call.time_ns),
            &number::or_missing(call.latency_ns, number::time),
            &format!("{}{}", victim(&call.victim), pause.unwrap_or_default()),
        ];
        let part = call.longest_part.as_ref();
        let time = number::or_missing(part, |part| number::time(part.time_ns));
        self.line(cells, &counts, [&time, &number::or_missing(part, ToString::to_string)])
    }

    fn switch(&mut self, switch: &Switch) -> io::Result<()> {
        let at = number::timestamp(switch.start_ns, switch.at, self.wall_clock);
        let (cpu, next) = (switch.cpu.to_string(), format!("to {}", switch.next));
        let prev =
            number::or_missing(switch.prev.as_ref(), |it| escape::terminal(&it.to_string()).into());
        let counts = vec![String::new(); self.columns.events.len()];
        self.line([&at, &cpu, "switch", "", &next, "", "", &prev], &counts, ["", ""])
    }

    /// Its heading, and then its calls and task switches in order. `>` marks the slow call.
    pub fn incident(&mut self, incident: &Incident) -> io::Result<()> {
        writeln!(self.out, "\n{}", escape::terminal(&heading(incident)))?;
        let mut switches = incident.switches.iter().peekable();
        for call in &incident.calls {
            while let Some(switch) = switches.next_if(|switch| switch.start_ns <= call.start_ns) {
                self.switch(switch)?;
            }
            self.call(call, if *call == incident.call { ">" } else { "" })?;
        }
        switches.try_for_each(|switch| self.switch(switch))
    }

    pub fn summary(&mut self, snapshot: &Snapshot, totals: Totals) -> io::Result<()> {
        let (listed, calls) = (number::count(totals.listed), number::count(totals.calls));
        let elapsed = number::time(snapshot.elapsed_ns);
        let lost = number::count(snapshot.dropped.lost_records);
        writeln!(self.out)?;
        for caveat in snapshot.caveats() {
            writeln!(self.out, "{}", escape::lines(&caveat::line(&caveat)))?;
        }
        writeln!(self.out, "{listed} of {calls} calls in {elapsed}; {lost} records lost")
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

/// `comm (pid)`, safe for a terminal.
pub fn victim(victim: &Victim) -> String {
    let comm = escape::terminal(victim.comm.as_deref().unwrap_or(number::MISSING));
    match victim.pid {
        Some(pid @ 1..) => format!("{comm} ({pid})"),
        _ => comm.into_owned(),
    }
}
