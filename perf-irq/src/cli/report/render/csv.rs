//! The four columns of Texas Instruments' statistical profiler, then any further sort keys.

use std::io::{self, Write};

use perf_irq::profile::Profile;

use crate::options::sort::heading;
use crate::output::{Output, escape};
use crate::report::args::Args;

pub fn write(out: &mut Output, profile: &Profile, args: &Args) -> io::Result<()> {
    let keys = args.keys();
    if !args.no_header {
        write!(out, "Function name,File name,Times Encountered,Percentage")?;
        keys[2..].iter().try_for_each(|&key| write!(out, ",{}", heading(key)))?;
        writeln!(out)?;
    }
    for histogram in &profile.histograms(&keys) {
        for row in args.shown(histogram) {
            let mut cells = keys.iter().map(|&key| {
                let cell = row.text(key).unwrap_or_else(|| "UNKNOWN".into());
                format!("\"{}\"", escape::csv(&cell).replace('"', "\"\""))
            });
            cells.by_ref().take(2).try_for_each(|cell| write!(out, "{cell},"))?;
            let share = row.inclusive.share_of(histogram.total);
            write!(out, "{},{:.2}%", row.inclusive.samples, 100.0 * share)?;
            cells.try_for_each(|cell| write!(out, ",{cell}"))?;
            writeln!(out)?;
        }
    }
    Ok(())
}
