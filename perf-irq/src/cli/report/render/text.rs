use std::io::{self, IsTerminal, Write};

use perf_irq::profile::{Histogram, Key, Profile, Row};
use rustc_hash::FxHashMap;

use crate::output::number::{MISSING, count, percent, time};
use crate::output::{Align, Output, Table, escape};
use crate::report::args::{Args, heading};

pub fn write(
    out: &mut Output,
    profile: &Profile,
    warnings: &[String],
    args: &Args,
) -> io::Result<()> {
    let histograms = profile.histograms(&args.keys());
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
        if args.no_header {
            out.write_all(text.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default())?;
            continue;
        }
        for histogram in group {
            writeln!(out, " {}", escape::terminal(&title(histogram)))?;
        }
        writeln!(out)?;
        out.write_all(&text)?;
    }
    if !on_terminal && !args.no_header && !warnings.is_empty() {
        writeln!(out)?;
        for warning in warnings {
            writeln!(out, " warning: {}", escape::terminal(warning))?;
        }
    }
    Ok(())
}

fn title(histogram: &Histogram) -> String {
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

fn cells(row: &Row, keys: &[Key]) -> Vec<String> {
    let cell = |&key: &Key| match (key, &row.function.file) {
        // With no function beside it, only its path tells one `main.c` from another.
        (Key::File, Some(file)) if !keys.contains(&Key::Symbol) => file.path.clone(),
        _ => row.text(key).unwrap_or_else(|| MISSING.into()),
    };
    keys.iter().map(cell).collect()
}

fn single(histogram: &Histogram, args: &Args) -> Table {
    let keys = filled_keys(std::slice::from_ref(histogram), args);
    let mut table = match args.children {
        true => table(["Children", "95% interval", "Self", "Samples"], &keys),
        false => table(["Share", "95% interval", "Samples"], &keys),
    };
    for row in args.shown(histogram) {
        let (low, high) = row.inclusive.interval(histogram.total);
        let mut numbers = vec![
            percent(row.inclusive.share_of(histogram.total)),
            format!("{:5.2} - {:5.2}", 100.0 * low, 100.0 * high),
        ];
        numbers.extend(args.children.then(|| percent(row.own.share_of(histogram.total))));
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
