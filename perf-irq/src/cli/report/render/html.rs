use perf_irq::profile::{Key, Profile};

use super::text;
use crate::output::folded::Folded;
use crate::output::html::{Bars, Flame, Page, Section};
use crate::report::args::Args;

/// Each flame graph can take a megabyte.
const MAX_FLAME_GRAPHS: usize = 3;

pub fn page(profile: &Profile, warnings: &[String], args: &Args) -> Page {
    let mut page = Page::new("Where the samples fell");
    page.warnings(warnings);
    page.origin(profile.provenance(), profile.started_at(), &[]);
    if profile.is_layered() && args.keys() != [Key::Layer] {
        let note = "A sample belongs to the innermost function on its stack that marks a layer.";
        let histograms = profile.histograms(&[Key::Layer]);
        let bars = histograms.iter().map(|it| Bars::layers(text::title(it), it));
        page.add("Layers", note, Section::bars(bars));
    }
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
