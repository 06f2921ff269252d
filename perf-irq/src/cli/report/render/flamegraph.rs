use inferno::flamegraph::{self, Options, TextTruncateDirection};
use perf_irq::profile::Profile;

use super::folded::Folded;
use crate::output::{Output, escape, number};
use crate::report::args::Args;

/// What fits the picture's width, beside the words around it.
const SUBTITLE_COLUMNS: usize = 120;

pub fn write(
    out: &mut Output,
    profile: &Profile,
    warnings: &[String],
    args: &Args,
) -> anyhow::Result<()> {
    let Some(event) = profile.stacks().next().map(|stack| stack.event) else { return Ok(()) };
    let folded = Folded::new(profile, args);
    let mut options = Options::default();
    options.title = format!(
        "{}: {} samples",
        escape::terminal(&event.name),
        number::count(folded.total.samples)
    );
    options.count_name = match (folded.counts_samples(), event.is_clock) {
        (true, _) => "samples",
        (_, true) => "ns",
        _ => "events",
    }
    .into();
    if let Some(first) = warnings.first() {
        let more = match warnings.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more in this file's notes)"),
        };
        options.subtitle = Some(format!("warning: {}{more}", escape::fit(first, SUBTITLE_COLUMNS)));
        // inferno puts the notes into an XML comment, which can't hold two hyphens in a row.
        let notes = warnings.iter().map(|warning| escape::terminal(warning));
        options.notes =
            notes.collect::<Vec<_>>().join("\n").replace("--", "\u{2010}\u{2010}") + "\n";
    }
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    let lines = folded.lines().map(|(frames, count)| {
        // inferno reads two numbers at the end as a comparison, so a no-break space parts them.
        match frames.rsplit_once(' ').filter(|(_, last)| last.parse::<f64>().is_ok()) {
            Some((head, last)) => format!("{head}\u{a0}{last} {count}"),
            None => format!("{frames} {count}"),
        }
    });
    let lines: Vec<_> = lines.collect();
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?)
}
