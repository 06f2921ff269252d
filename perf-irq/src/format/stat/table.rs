//! The table of interrupt contexts: which lines it has, and how its columns are laid out.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::runs::{Aggregation, Line, Measure, Report};
use crate::{Split, WorkUnit};

use super::columns::{self, Column};
use super::labels::{Divided, SharedLines};
use crate::format::{Align, Style, Table, number};

/// A group with more lines than this, such as a context on many CPUs, lists only the busiest.
const MAX_UNFOLDED: usize = 16;
const BUSIEST: usize = 6;
/// What a column of names is taken to need, since it can be cut.
const NAME_COLUMNS: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Single,
    /// The sum of the lines that follow.
    Group,
    /// The sum of so many lines that are not listed.
    Others(usize),
    Total,
}

#[derive(Clone)]
struct Entry<'a> {
    line: Cow<'a, Line>,
    /// The first of the lines that it sums, which has the keys of their group.
    first: &'a Line,
    role: Role,
}

impl<'a> Entry<'a> {
    fn single(line: &'a Line) -> Self {
        Self { line: Cow::Borrowed(line), first: line, role: Role::Single }
    }

    fn sum(lines: &[&'a Line], role: Role) -> Option<Self> {
        Some(Self { line: Cow::Owned(Line::sum(lines)?), first: lines.first()?, role })
    }
}

/// What lines are grouped under.
#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    None,
    Cause,
    Victim,
    Context,
}

pub fn write(out: &mut impl Write, report: &Report, style: &Style) -> io::Result<()> {
    let lines = report.interrupts();
    if lines.is_empty() {
        let any_untimed = report.snapshot().untimed.iter().flatten().any(|it| it.calls > 0);
        let is_incomplete = any_untimed || report.snapshot().dropped.total() > 0;
        return writeln!(
            out,
            " No selected interrupt {}.",
            if is_incomplete { "was timed" } else { "ran" }
        );
    }
    let by = &report.setup().by;
    let grouping = if by.contains(&Split::Cause) {
        Grouping::Cause
    } else if by.contains(&Split::Victim) || by.contains(&Split::Cgroup) {
        Grouping::Victim
    } else if report.setup().aggregation != Aggregation::Global
        || lines.iter().any(|line| line.row().is_part())
    {
        Grouping::Context
    } else {
        Grouping::None
    };
    let mut entries = entries(&lines, grouping, style.fold);
    if lines.len() > 1 {
        entries.extend(Entry::sum(&lines, Role::Total));
    }
    let columns = |lines: &[&Line]| columns::groups(report, lines);
    write_blocks(out, &blocks(report, &entries, grouping, style.columns, columns), style)?;
    if let Some(steal_ns) = report.snapshot().steal_ns.map(|sum| report.mean(sum)) {
        writeln!(
            out,
            " steal: {}, which the hypervisor took from these CPUs",
            number::steal(steal_ns)
        )?;
    }
    for (unit, entries) in by_work(&entries) {
        writeln!(out)?;
        let columns = |lines: &[&Line]| columns::work(report, lines, unit);
        write_blocks(out, &blocks(report, &entries, grouping, style.columns, columns), style)?;
        if entries.iter().any(|entry| entry.line.row().work.is_none()) {
            writeln!(out, " There is no sum over devices that can pass {unit} on to each other.")?;
        }
        if entries.iter().any(|entry| entry.line.row().work.is_some_and(|work| work.xdp)) {
            writeln!(out, " A device that runs XDP has no count: what XDP takes is not seen.")?;
        }
    }
    if entries.iter().any(|entry| matches!(entry.role, Role::Others(_))) {
        writeln!(out, "\n --no-fold lists every row, as JSON and CSV do.")?;
    }
    Ok(())
}

/// Every line and every column in one table, and then a table for each unit of work. Each comes
/// with its heading, and the lines above its total.
pub fn whole<'a>(report: &'a Report) -> Vec<(&'static str, Table, Vec<&'a Line>)> {
    let singles = |entries: &[Entry<'a>]| {
        Vec::from_iter(entries.iter().filter(|it| it.role == Role::Single).map(|it| it.first))
    };
    let mut entries: Vec<_> = report.lines().iter().map(Entry::single).collect();
    if entries.len() > 1 {
        entries.extend(Entry::sum(&report.interrupts(), Role::Total));
    }
    let totals = blocks(report, &entries, Grouping::None, usize::MAX, |lines| {
        columns::groups(report, lines)
    });
    let mut tables = Vec::from_iter(totals.into_iter().map(|it| ("Totals", it, singles(&entries))));
    for (unit, entries) in by_work(&entries) {
        let heading =
            if unit == WorkUnit::Packets { "For each packet" } else { "For each request" };
        let work = blocks(report, &entries, Grouping::None, usize::MAX, |lines| {
            columns::work(report, lines, unit)
        });
        tables.extend(work.into_iter().map(|table| (heading, table, singles(&entries))));
    }
    tables
}

/// Few lines have packets or requests, so those get tables of their own. There a sum has only
/// the time that went to them.
fn by_work<'a>(entries: &[Entry<'a>]) -> impl Iterator<Item = (WorkUnit, Vec<Entry<'a>>)> {
    let of_each = [WorkUnit::Packets, WorkUnit::Requests].map(|unit| {
        let serving = |entry: &Entry<'a>| {
            Some(Entry { line: Cow::Owned(entry.line.serving(unit)?), ..entry.clone() })
        };
        (unit, Vec::from_iter(entries.iter().filter_map(serving)))
    });
    of_each.into_iter().filter(|(_, entries)| !entries.is_empty())
}

fn write_blocks(out: &mut impl Write, blocks: &[Table], style: &Style) -> io::Result<()> {
    blocks.iter().enumerate().try_for_each(|(index, table)| {
        out.write_all(if index > 0 { b"\n" } else { b"" })?;
        table.write(out, style.table_columns)
    })
}

/// As many tables as it takes for each to fit `width`.
fn blocks(
    report: &Report,
    entries: &[Entry],
    grouping: Grouping,
    width: usize,
    groups: impl Fn(&[&Line]) -> Vec<Vec<Column>>,
) -> Vec<Table> {
    let keys = keys(report, entries, grouping);
    let shown: Vec<&Line> = entries.iter().map(|entry| entry.line.as_ref()).collect();
    let key_width: usize = keys.iter().map(|key| key.width().min(NAME_COLUMNS + 2)).sum();
    let table = |block: Vec<Column>| {
        let columns = || keys.iter().chain(&block);
        let mut table = Table::new(columns().map(|column| (&column.heading, column.align)));
        for (position, entry) in entries.iter().enumerate() {
            if entry.role == Role::Total {
                table.rule();
            }
            table.row(columns().map(|column| &column.cells[position]));
        }
        table
    };
    pack(groups(&shown), width.saturating_add(1).saturating_sub(key_width))
        .into_iter()
        .map(table)
        .collect()
}

/// Everything goes side by side if it fits. If not, the events continue in tables below.
fn pack(groups: Vec<Vec<Column>>, room: usize) -> Vec<Vec<Column>> {
    let width = |columns: &[Column]| columns.iter().map(Column::width).sum::<usize>();
    let all_fit = groups.iter().map(|group| width(group)).sum::<usize>() <= room;
    let mut blocks: Vec<Vec<Column>> = Vec::new();
    for (index, group) in groups.into_iter().enumerate() {
        match blocks.last_mut() {
            Some(block) if all_fit || (index > 1 && width(block) + width(&group) <= room) => {
                block.extend(group);
            }
            _ => blocks.push(group),
        }
    }
    blocks
}

fn entries<'a>(lines: &[&'a Line], grouping: Grouping, fold: bool) -> Vec<Entry<'a>> {
    let mut groups = BTreeMap::<_, Vec<&Line>>::new();
    for &line in lines {
        let row = line.row();
        let key = match grouping {
            Grouping::None => return lines.iter().map(|line| Entry::single(line)).collect(),
            Grouping::Cause => (None, row.cause.as_ref().map(|it| (it.id(), it.function.as_ref()))),
            Grouping::Victim => (row.victim.as_ref(), None),
            Grouping::Context => (None, Some((row.id(), None))),
        };
        groups.entry(key).or_default().push(line);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    let sum = |lines: &[&Line], figure| -> u128 {
        lines.iter().filter_map(|line| line.total(figure)).map(u128::from).sum()
    };
    groups.sort_by_cached_key(|group| {
        Reverse([Measure::TIME, Measure::CALLS].map(|it| sum(group, it)))
    });

    let mut entries = Vec::new();
    let has_one_group = groups.len() == 1;
    for mut group in groups {
        if group.len() > 1 && !has_one_group {
            entries.extend(Entry::sum(&group, Role::Group));
        }
        let mut others = Vec::new();
        let is_divided = grouping == Grouping::Context
            && group.iter().all(|line| line.area().is_none())
            && group.iter().any(|line| line.row().is_part());
        // What the parts leave comes last, and is never folded away.
        let rest: Vec<_> =
            group.extract_if(.., |line| is_divided && !line.row().is_part()).collect();
        if fold && group.len() > MAX_UNFOLDED {
            others = group.split_off(if is_divided { MAX_UNFOLDED - 2 } else { BUSIEST });
            // The line with the longest call is worth naming, however little else it did.
            let longest = |lines: &[&Line]| lines.iter().map(|line| line.row().max_ns).max();
            if longest(&others) > longest(&group) {
                let at = (0..others.len()).max_by_key(|&at| others[at].row().max_ns).unwrap_or(0);
                group.push(others.remove(at));
            }
        } else if grouping == Grouping::Context {
            group.sort_by_key(|line| (line.area.as_ref(), !line.row().is_part()));
        }
        entries.extend(group.into_iter().map(Entry::single));
        entries.extend(Entry::sum(&others, Role::Others(others.len())));
        entries.extend(rest.into_iter().map(Entry::single));
    }
    entries
}

/// The columns that say what each line is.
fn keys(report: &Report, entries: &[Entry], grouping: Grouping) -> Vec<Column> {
    let shared = SharedLines::of(report.lines().iter().map(|line| line.row()));
    // A group's line says `all` in the first column that its members differ in.
    let key =
        |heading: &str, align, of_group: Option<Grouping>, label: &dyn Fn(&Line) -> String| {
            let cell = |entry: &Entry| match entry.role {
                Role::Total => String::new(),
                Role::Group | Role::Others(_) if of_group != Some(grouping) => String::new(),
                _ => label(entry.first),
            };
            let column = Column::new(heading, align, entries.iter().map(cell));
            (of_group == Some(grouping), column)
        };
    let context = Some(Grouping::Context);
    let mut keys = vec![
        key("line", Align::Left, context, &|line| shared.label(line.row())),
        key("name", Align::Elastic, context, &|line| line.row().name.clone().unwrap_or_default()),
    ];
    let area_heading = match report.setup().aggregation {
        Aggregation::Cpu => Some("cpu"),
        Aggregation::Core => Some("core"),
        Aggregation::Socket => Some("socket"),
        Aggregation::Global => None,
    };
    if let Some(heading) = area_heading {
        keys.push(key(heading, Align::Right, None, &area));
    }
    let by = &report.setup().by;
    let divided = Divided::of(report.lines().iter().map(|line| line.row()));
    let first_of_parts = Split::all().find(|split| split.makes_parts() && by.contains(split));
    let rest_column = Split::labels(first_of_parts.as_slice()).next().map(|label| label.name);
    for label in Split::labels(by) {
        let of_group = match label.name {
            "victim" | "cgroup" => Some(Grouping::Victim),
            "cause" => Some(Grouping::Cause),
            _ => None,
        };
        let text = |line: &Line| {
            let rest = divided.rest(line.row()).filter(|_| rest_column == Some(label.name));
            match (label.of(line.row()), rest) {
                (Some(text), Some(rest)) if text != number::MISSING => format!("{text} {rest}"),
                (text, rest) => rest.or(text).unwrap_or_default(),
            }
        };
        keys.push(key(label.name, Align::Elastic, of_group, &text));
    }
    keys.retain(|(_, column)| column.cells.iter().any(|cell| !cell.is_empty()));
    keys.sort_by_key(|(of_group, _)| !of_group);
    let first_differing = keys.iter().position(|(of_group, _)| !of_group);
    let mut keys: Vec<Column> = keys.into_iter().map(|(_, column)| column).collect();
    for (position, entry) in entries.iter().enumerate() {
        match (entry.role, first_differing) {
            (Role::Total, _) => keys[0].cells[position] = "total".into(),
            (Role::Group, Some(column)) => keys[column].cells[position] = "all".into(),
            (Role::Others(count), Some(column)) => {
                keys[column].cells[position] = format!("{count} more")
            }
            _ => {}
        }
    }
    keys
}

fn area(line: &Line) -> String {
    number::or_missing(line.area(), |area| area.trim_start_matches("CPU").into())
}
