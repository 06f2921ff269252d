use std::io::{self, IsTerminal, Write};

use perf_irq::internal::Call;
use perf_irq::profile::{FunctionRow, Histogram, Key, Profile};
use rustc_hash::FxHashMap;

use crate::options::sort::heading;
use crate::output::number::{MISSING, count, percent, time};
use crate::output::{Align, Output, Table, escape, origin};
use crate::report::args::Args;

pub fn write(
    out: &mut Output,
    profile: &Profile,
    warnings: &[String],
    args: &Args,
) -> io::Result<()> {
    if args.header {
        origin::write_header(out, profile.provenance(), profile.started_at())?;
    }
    let histograms = args.histograms(profile);
    // Function names are searched for and copied, so files and pipes get them whole.
    let on_terminal = args.output.is_none() && io::stdout().is_terminal();
    let columns = if on_terminal { out.columns() } else { usize::MAX };
    let any_group = profile.events().iter().any(|event| event.leader.is_some());
    let together = |a: &Histogram, b: &Histogram| {
        let [a, b] = [a, b].map(|histogram| histogram.event.leader);
        args.group && (!any_group || (a.is_some() && a == b))
    };
    for (index, group) in histograms.chunk_by(together).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        let table = match group {
            [only] => single(only, args),
            _ => side_by_side(group, args),
        };
        let mut text = Vec::new();
        table.write(&mut text, columns)?;
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let heading = lines.next().unwrap_or_default();
        if !args.no_header {
            for histogram in group {
                writeln!(out, " {}", escape::terminal(&title(histogram)))?;
            }
            out.write_all(&[b"\n", heading].concat())?;
        }
        let (histogram, rows) = (&group[0], Vec::from_iter(args.shown(&group[0])));
        let trees =
            args.call_graph.map(|graph| graph.trees(profile, histogram, &rows, &args.keys()));
        let mut trees = trees.into_iter().flatten();
        for line in lines {
            out.write_all(line)?;
            write_tree(out, &trees.next().unwrap_or_default(), histogram, args)?;
        }
    }
    if !on_terminal && !args.no_header && !warnings.is_empty() {
        writeln!(out)?;
        for warning in warnings {
            writeln!(out, " warning: {}", escape::terminal(warning))?;
        }
    }
    Ok(())
}

/// A way that does not branch stays at one indentation, so that deep stacks fit the screen.
fn write_tree(
    out: &mut Output,
    tree: &[Call],
    histogram: &Histogram,
    args: &Args,
) -> io::Result<()> {
    let arrow = if args.call_graph.is_some_and(|it| it.shows_callees()) { "->" } else { "<-" };
    // The indentation and the samples of each call on the way here.
    let mut way = Vec::<(usize, u64)>::new();
    for call in tree {
        way.truncate(call.depth);
        let is_only_way = way.last().is_some_and(|(_, samples)| *samples == call.weight.samples);
        let indent = way.last().map_or(10, |(indent, _)| indent + if is_only_way { 0 } else { 2 });
        way.push((indent, call.weight.samples));
        let share = if is_only_way {
            String::new()
        } else {
            percent(call.weight.share_of(histogram.total))
        };
        writeln!(
            out,
            "{:indent$}{share:>7} {arrow} {}",
            "",
            escape::terminal(call.function.name())
        )?;
    }
    if tree.is_empty() { Ok(()) } else { writeln!(out) }
}

pub fn title(histogram: &Histogram) -> String {
    let (event, total) = (&histogram.event, histogram.total);
    let mut title = format!("{}: {}", event.name, count(total.samples));
    if total.samples < event.samples {
        title += &format!(" of {}", count(event.samples));
    }
    title += if event.samples == 1 { " sample" } else { " samples" };
    if event.is_clock {
        title += &format!(", about {}", time(total.period));
    } else if total.period != total.samples {
        title += &format!(", about {} events", count(total.period));
    }
    title
}

/// The keys that some row has a value for.
fn filled_keys(group: &[Histogram], args: &Args) -> Vec<Key> {
    let rows = || group.iter().flat_map(|histogram| args.shown(histogram));
    let filled = |key: &Key| rows().any(|row| row.text(*key).is_some());
    args.keys().into_iter().filter(filled).collect()
}

fn table<'a>(numbers: impl IntoIterator<Item = &'a str>, keys: &[Key]) -> Table {
    let keys = keys.iter().map(|&key| match key {
        Key::Pid | Key::Tid | Key::Cpu => (heading(key), Align::Right),
        _ => (heading(key), Align::Elastic),
    });
    Table::new(numbers.into_iter().map(|heading| (heading, Align::Right)).chain(keys))
}

fn cells(row: &FunctionRow, keys: &[Key]) -> Vec<String> {
    let cell = |&key: &Key| match (key, &row.function.file) {
        // With no function beside it, only its path tells one `main.c` from another.
        (Key::File, Some(file)) if !keys.contains(&Key::Symbol) => file.path.clone(),
        _ => row.text(key).unwrap_or_else(|| MISSING.into()),
    };
    keys.iter().map(cell).collect()
}

pub fn single(histogram: &Histogram, args: &Args) -> Table {
    let keys = filled_keys(std::slice::from_ref(histogram), args);
    let mut table = if args.children() {
        table(["Children", "95% interval", "Self", "Samples"], &keys)
    } else {
        table(["Share", "95% interval", "Samples"], &keys)
    };
    for row in args.shown(histogram) {
        let (low, high) = row.inclusive.interval(histogram.total);
        let mut numbers = vec![
            percent(row.inclusive.share_of(histogram.total)),
            format!("{:5.2} - {:5.2}", 100.0 * low, 100.0 * high),
        ];
        if args.children() {
            numbers.push(percent(row.own.share_of(histogram.total)));
        }
        numbers.push(count(row.own.samples));
        table.row(numbers.into_iter().chain(cells(row, &keys)));
    }
    table
}

/// A column of shares for each event, in the order of the first event's rows.
fn side_by_side(group: &[Histogram], args: &Args) -> Table {
    let keys = filled_keys(group, args);
    let mut table = table(group.iter().map(|h| h.event.name.as_str()), &keys);
    let (mut lines, mut positions) = (Vec::new(), FxHashMap::default());
    for (column, histogram) in group.iter().enumerate() {
        for row in &histogram.rows {
            let identity = (&row.origin, &row.function);
            let position = *positions.entry(identity).or_insert_with(|| {
                lines.push((row, vec![0.0; group.len()]));
                lines.len() - 1
            });
            lines[position].1[column] = row.inclusive.share_of(histogram.total);
        }
    }
    for (row, shares) in lines {
        if shares.iter().any(|share| 100.0 * share >= args.percent_limit) {
            table.row(shares.into_iter().map(percent).chain(cells(row, &keys)));
        }
    }
    table
}
