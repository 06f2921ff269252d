use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::Folded;
use crate::output::{Output, escape, number};
use crate::report::args::Args;
use crate::report::profile::Profile;

pub fn write(out: &mut Output, profile: &Profile, args: &Args) -> anyhow::Result<()> {
    let Some(stack) = profile.stacks.first() else { return Ok(()) };
    let event = &profile.events[stack.origin().event as usize];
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
