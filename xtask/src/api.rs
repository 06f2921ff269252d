//! Holds the libraries' public API against the lists in xtask/api/, one item a line.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, bail};

use crate::shell::{self, Checked, cargo, checkout};

const LIBRARIES: [&str; 2] = ["perf-core", "perf-irq"];

#[derive(clap::Args)]
pub struct Args {
    /// Add new items to the lists. An item that is gone or changed still fails
    #[arg(long)]
    accept: bool,
}

pub fn run(args: Args) -> Result<()> {
    let target = shell::target_dir().join("api");
    let mut doc = cargo();
    // rustdoc's JSON is unstable, hence a build directory of its own.
    doc.env("RUSTC_BOOTSTRAP", "1").env("CARGO_TARGET_DIR", &target);
    doc.env("RUSTDOCFLAGS", "-Dwarnings -Zunstable-options --output-format=json");
    doc.args("doc --quiet --no-deps --lib --no-default-features -F perf-core/symbols".split(' '));
    doc.args(LIBRARIES.map(|name| format!("--package={name}"))).run()?;

    let (mut broken, mut unlisted) = (0, 0);
    for name in LIBRARIES {
        let mut list = cargo();
        list.args("run --quiet --package=xtask --features=api --bin=list-api".split(' '));
        let current =
            list.arg(target.join(format!("doc/{}.json", name.replace('-', "_")))).read()?;
        let path = checkout().join(format!("xtask/api/{name}.txt"));
        let promised = fs::read_to_string(&path)?;

        let (gone, new) = (only_in(&promised, &current), only_in(&current, &promised));
        gone.iter().for_each(|item| println!("- {item}"));
        broken += gone.len();
        if !args.accept {
            new.iter().for_each(|item| println!("+ {item}"));
            unlisted += new.len();
        } else if gone.is_empty() {
            fs::write(path, current + "\n")?;
        }
    }
    if broken > 0 {
        bail!("{broken} public items are gone or changed, which breaks callers");
    }
    if unlisted > 0 {
        bail!("{unlisted} public items are new: to keep them for good, `cargo xtask api --accept`");
    }
    Ok(())
}

fn only_in<'a>(these: &'a str, those: &str) -> Vec<&'a str> {
    let those: BTreeSet<_> = those.lines().collect();
    these.lines().filter(|line| !those.contains(line)).collect()
}
