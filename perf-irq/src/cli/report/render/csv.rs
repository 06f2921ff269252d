//! The four columns of Texas Instruments' statistical profiler, then any further sort keys.

use std::io::{self, Write};

use super::heading;
use crate::output::{Output, escape};
use crate::report::args::Args;
use crate::report::histogram;
use crate::report::profile::{Profile, SourceFile, UNKNOWN};

pub fn write(out: &mut Output, mut profile: Profile, args: &Args) -> io::Result<()> {
    // Without DWARF, the binary is what tells two functions of one name apart.
    for function in profile.functions.iter_mut().filter(|f| f.name.is_some() && f.file.is_none()) {
        function.file = function.dso.clone().map(|dso| SourceFile { name: dso.clone(), path: dso });
    }
    let keys = args.keys();
    if !args.no_header {
        write!(out, "Function name,File name,Times Encountered,Percentage")?;
        keys[2..].iter().try_for_each(|&key| write!(out, ",{}", heading(key)))?;
        writeln!(out)?;
    }
    for histogram in histogram::build(&profile, args) {
        for row in histogram.shown(args) {
            let mut cells = keys.iter().map(|&key| {
                let cell = row.cell(&profile, key);
                format!(
                    "\"{}\"",
                    escape::csv(cell.as_deref().unwrap_or(UNKNOWN)).replace('"', "\"\"")
                )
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
