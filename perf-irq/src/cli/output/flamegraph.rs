//! A flame graph as SVG.

use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::Stacks;
use super::{Output, escape};

/// What fits the picture's width, beside the words around it.
const SUBTITLE_COLUMNS: usize = 120;

pub fn write(
    out: &mut Output,
    mut stacks: Stacks,
    title: &str,
    origins: &[String],
    warnings: &[String],
) -> anyhow::Result<()> {
    let mut options = Options::default();
    (options.title, options.count_name) = (escape::terminal(title).into(), stacks.unit.into());
    options.subtitle = match warnings {
        [] => origins.last().map(|origin| escape::fit(origin, SUBTITLE_COLUMNS)),
        [only] => Some(format!("warning: {}", escape::fit(only, SUBTITLE_COLUMNS))),
        [first, more @ ..] => {
            let first = escape::fit(first, SUBTITLE_COLUMNS);
            Some(format!("warning: {first} (and {} more in this file's notes)", more.len()))
        }
    };
    // inferno puts the notes into an XML comment, which can't hold two hyphens in a row.
    let notes = warnings.iter().chain(origins).map(|note| escape::terminal(note));
    options.notes = notes.collect::<Vec<_>>().join("\n").replace("--", "\u{2010}\u{2010}") + "\n";
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    for (frames, ..) in &mut stacks.lines {
        // inferno reads two numbers at the end as a comparison, so a no-break space parts them.
        if let Some((head, last)) = frames.rsplit_once(' ').filter(|it| it.1.parse::<f64>().is_ok())
        {
            *frames = format!("{head}\u{a0}{last}");
        }
    }
    let lines: Vec<_> = stacks.text().collect();
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(|line| line.trim_end()), out)?)
}
