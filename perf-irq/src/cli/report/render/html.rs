use perf_irq::profile::Profile;

use super::text;
use crate::output::folded::Folded;
use crate::output::html::{Flame, Page, Section};
use crate::report::args::Args;

/// Each flame graph can take a megabyte.
const MAX_FLAME_GRAPHS: usize = 3;

pub fn page(profile: &Profile, warnings: &[String], args: &Args) -> Page {
    let mut page = Page::new("Where the samples fell");
    page.warnings(warnings);
    page.origin(profile.provenance(), profile.started_at(), &[]);
    for (index, histogram) in args.histograms(profile).iter().enumerate() {
        let mut note = "The interval says how far sampling alone can move a share.".to_owned();
        if index >= MAX_FLAME_GRAPHS {
            note += " For this event's flame graph, choose it with `--event`.";
        }
        page.add(text::title(histogram), note, Section::table(text::single(histogram, args)));
        if index < MAX_FLAME_GRAPHS {
            let flame = Flame::new(&Folded::new(profile, &histogram.event, args.roots()).stacks());
            let note = "Each function is above those that it calls.";
            page.add(format!("Stacks of {}", histogram.event.name), note, Section::Flame(flame));
        }
    }
    page
}
