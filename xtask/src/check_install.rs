//! Installs perf-irq as users do, outside the checkout, and has each result count interrupts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{self, Checked, checkout};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES: [&str; 3] = ["perf-core", "perf-ebpf", "perf-irq"];

#[derive(clap::Args)]
pub struct Args {
    /// Build without optimising, which is several times quicker
    #[arg(long)]
    debug: bool,
}

/// A directory outside the checkout, and the profile to build with there.
struct Elsewhere<'a> {
    dir: &'a Path,
    profile: &'a str,
}

pub fn run(args: Args) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let elsewhere =
        Elsewhere { dir: dir.path(), profile: if args.debug { "dev" } else { "release" } };
    // Only what is committed takes part.
    Command::new("git")
        .args(["clone", "--quiet"])
        .arg(checkout())
        .arg(dir.path().join("clone"))
        .run()?;

    let url = format!("file://{}/clone", dir.path().display());
    elsewhere.install("from-git", &["--locked", "--git", &url, "perf-irq"])?;
    elsewhere.stand_in_for_the_registry()?;
    elsewhere.install("from-crates", &["--path", &format!("perf-irq-{VERSION}")])?;
    elsewhere.use_the_library()
}

impl Elsewhere<'_> {
    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = shell::cargo();
        cargo.current_dir(self.dir).env("CARGO_TARGET_DIR", self.dir.join("target"));
        cargo.env_remove("RUSTC_BOOTSTRAP").args([subcommand, "--quiet"]);
        cargo
    }

    fn install(&self, root: &str, source: &[&str]) -> Result<()> {
        self.cargo("install")
            .args(["--profile", self.profile, "--root", root])
            .args(source)
            .run()?;
        let mut stat = shell::as_root(self.dir.join(root).join("bin/perf-irq"))?;
        let report: Value =
            stat.args("stat -e cs --format json sleep 1".split(' ')).read()?.parse()?;
        let rows = report["rows"].as_array().context("the report has no rows")?;
        let calls: u64 = rows.iter().filter_map(|row| row["calls"].as_u64()).sum();
        ensure!(calls > 0, "{root}: a whole second had no interrupt: {report}");
        println!("{root}: counted {calls} calls in {} contexts", rows.len());
        Ok(())
    }

    /// Unpacks what `cargo package` makes, and has cargo take that for the published crates.
    fn stand_in_for_the_registry(&self) -> Result<()> {
        let mut package = self.cargo("package");
        package.arg("--no-verify").args(CRATES.map(|name| format!("--package={name}")));
        package.current_dir(self.dir.join("clone")).run()?;
        let mut config = String::from("[patch.crates-io]\n");
        for name in CRATES {
            let archive = format!("target/package/{name}-{VERSION}.crate");
            Command::new("tar").args(["-xzf", &archive]).current_dir(self.dir).run()?;
            config += &format!("{name}.path = \"{name}-{VERSION}\"\n");
        }
        fs::create_dir(self.dir.join(".cargo"))?;
        Ok(fs::write(self.dir.join(".cargo/config.toml"), config)?)
    }

    fn use_the_library(&self) -> Result<()> {
        let user = self.dir.join("user");
        let manifest = format!(
            "[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n\
             perf-irq = {{ version = \"{VERSION}\", default-features = false }}\n"
        );
        fs::create_dir_all(user.join("src"))?;
        fs::write(user.join("Cargo.toml"), manifest)?;
        let example = format!("perf-irq-{VERSION}/examples/before_and_after.rs");
        fs::copy(self.dir.join(example), user.join("src/main.rs"))?;
        let mut build = self.cargo("build");
        let built = shell::build(build.args(["--profile", self.profile]).current_dir(user))?;
        let program = &built.first().context("cargo built nothing")?.path;
        let printed = shell::as_root(program)?.current_dir(self.dir).read()?;
        let value = |name| printed.lines().find_map(|line| line.strip_prefix(name));
        let hottest = value("hottest: ").filter(|name| *name != "UNKNOWN");
        let hottest =
            hottest.with_context(|| format!("the library named no function: {printed}"))?;
        let calls = value("calls: ").and_then(|calls| calls.split_once(" -> "));
        let calls: u64 = calls.context("the library compared no calls")?.1.parse()?;
        ensure!(calls >= 29_000, "the library saw {calls} NET_RX calls for 30,000 datagrams");
        println!("library: sampled {hottest}, and counted {calls} calls for 30,000 datagrams");
        Ok(())
    }
}
