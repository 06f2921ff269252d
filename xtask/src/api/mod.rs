//! Checks the libraries' public API against the lists in xtask/api/.
//!
//! A library's list has all of its public items, so that a change to them shows in review.
//! `promised.txt` has those that the manual and the examples show. Only these have to stay.

mod shown;

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use self::shown::{Shown, path_of};
use crate::shell::{self, Checked, cargo, checkout};

const LIBRARIES: [&str; 2] = ["perf-core", "perf-irq"];

#[derive(clap::Args)]
pub struct Args {
    /// Update the lists. A promised item may go only if CHANGELOG.md gives its upgrade step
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

    let mut lists = Vec::new();
    for name in LIBRARIES {
        let mut list = cargo();
        list.args("run --quiet --package=xtask --features=api --bin=list-api".split(' '));
        let items = list.arg(target.join(format!("doc/{}.json", name.replace('-', "_")))).read()?;
        lists.push((name, items));
    }
    let lines = lists.iter().flat_map(|(_, items)| items.lines());
    let public: BTreeSet<_> = lines.filter_map(path_of).collect();

    let file = |name: &str| checkout().join(format!("xtask/api/{name}.txt"));
    let promised = fs::read_to_string(file("promised"))?;
    let changelog = fs::read_to_string(checkout().join("CHANGELOG.md"))?;
    let broken = broken_promises(&promised, &public, &changelog);
    ensure!(
        broken.is_empty(),
        "the manual has shown these, so keep them, or give the upgrade step in CHANGELOG.md:\n{}",
        broken.join("\n")
    );
    let mut kept = Shown::read()?.among(&public);
    kept.extend(promised.lines().filter(|path| public.contains(*path)));
    lists.push(("promised", Vec::from_iter(kept).join("\n")));

    let mut changes = 0;
    for (name, current) in lists {
        let listed = fs::read_to_string(file(name))?;
        for (sign, these, those) in [('-', &listed, &current), ('+', &current, &listed)] {
            for item in only_in(these, those) {
                println!("{sign} {item}");
                changes += 1;
            }
        }
        if args.accept {
            fs::write(file(name), current + "\n")?;
        }
    }
    ensure!(
        args.accept || changes == 0,
        "{changes} lines of the API changed: if that is meant, run `cargo xtask api --accept`"
    );
    Ok(())
}

/// The promised items that are gone, and that the changelog's upgrade steps don't name.
fn broken_promises<'a>(
    promised: &'a str,
    public: &BTreeSet<String>,
    changelog: &str,
) -> Vec<&'a str> {
    let steps = changelog.split("\n## ").filter(|section| section.starts_with("To upgrade"));
    let steps: String = steps.collect();
    let has_step = |path: &str| {
        let (owner, name) = path.rsplit_once("::").unwrap_or_default();
        let (_, owner_name) = owner.rsplit_once("::").unwrap_or(("", owner));
        steps.contains(&format!("{owner_name}::{name}`"))
    };
    // The step for a type covers its members.
    let owner_has_step = |path: &str| {
        path.rsplit_once("::").is_some_and(|(owner, _)| !public.contains(owner) && has_step(owner))
    };
    let gone = promised.lines().filter(|path| !public.contains(*path));
    gone.filter(|path| !has_step(path) && !owner_has_step(path)).collect()
}

fn only_in<'a>(these: &'a str, those: &str) -> Vec<&'a str> {
    let those: BTreeSet<_> = those.lines().collect();
    these.lines().filter(|line| !those.contains(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promised_item_goes_only_with_an_upgrade_step() {
        let promised = "perf_irq::Row\nperf_irq::Row::id\nperf_irq::Old\nperf_irq::Old::new";
        let public = BTreeSet::from(["perf_irq::Row".to_owned()]);
        let broken = |changelog| broken_promises(promised, &public, changelog);
        assert_eq!(broken("\n## Pages\n`Row::id` and `perf_irq::Old` are gone").len(), 3);
        assert_eq!(broken("\n## To upgrade\nDrop `perf_irq::Old`"), ["perf_irq::Row::id"]);
        assert_eq!(broken("\n## To upgrade\n`perf_irq::Old`, `Row::id`"), [""; 0]);
    }
}
