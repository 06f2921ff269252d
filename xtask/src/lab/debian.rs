//! Unpacks Debian packages of any architecture. It needs no root and installs nothing.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Unavailable;
use crate::arch::Arch;
use crate::cache;
use crate::shell::Checked;

/// The newest packages come from the first, and the libraries that they need from the second.
pub const BACKPORTS: [&str; 2] = ["trixie-backports", "trixie"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

fn mirror() -> Result<String> {
    let mut apt = Command::new("apt-get");
    let uris = apt.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).read()?;
    let unavailable = || Unavailable("apt knows no Debian mirror: run `apt-get update`".into());
    Ok(uris.lines().next().with_context(unavailable)?.into())
}

/// An apt with this machine's sources and a state of its own.
pub struct Apt {
    state: TempDir,
}

impl Apt {
    /// Fetches fresh package lists, since old kernels vanish from the archive.
    pub fn new(arch: Arch) -> Result<Self> {
        Self::for_suites(arch, arch.suites())
    }

    /// The same for other suites of the mirror that this machine uses, if any are named.
    /// A package comes from the first suite if that has it.
    pub fn for_suites(arch: Arch, suites: &[&str]) -> Result<Self> {
        let state = tempfile::Builder::new().prefix("apt-").tempdir_in(cache::dir()?)?;
        let (dir, arch) = (state.path().display(), arch.debian());
        fs::create_dir_all(state.path().join("lists/partial"))?;
        fs::write(state.path().join("status"), "")?;
        let mut settings = format!(
            r#"#clear APT::Update::Pre-Invoke; #clear APT::Update::Post-Invoke;
            #clear APT::Update::Post-Invoke-Success; #clear APT::Architectures;
            APT::Architecture "{arch}"; APT::Architectures {{ "{arch}"; }};
            Dir::State "{dir}"; Dir::State::status "{dir}/status";
            Dir::Cache "{dir}"; Dir::Cache::pkgcache "pkgcache.bin";
            Acquire::Languages "none"; Acquire::Retries "3";"#
        );
        if let Some(first) = suites.first() {
            let mirror = mirror()?;
            let source = |suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
            let sources: String = suites.iter().map(source).collect();
            fs::write(state.path().join("sources.list"), sources)?;
            settings += &format!(r#"APT::Default-Release "{first}";"#);
            settings += &format!(r#"Dir::Etc::SourceList "{dir}/sources.list";"#);
            settings += r#"Dir::Etc::SourceParts "/dev/null";"#;
        }
        fs::write(state.path().join("apt.conf"), settings)?;
        let apt = Self { state };
        // A source that we don't need may fail. One that we do need shows as a missing package.
        if let Err(error) = apt.command("apt-get").arg("update").read() {
            eprintln!("warning: {error}");
        }
        Ok(apt)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C").arg("-c").arg(self.state.path().join("apt.conf"));
        command
    }

    /// The first dependency of `package` whose name starts with `prefix`.
    pub fn dependency(&self, package: &str, prefix: &str) -> Result<String> {
        let unavailable = || Unavailable(format!("apt has no {prefix}* for {package}"));
        let list = self.command("apt-cache").args(["depends", package]).read();
        let list = list.with_context(unavailable)?;
        let mut names = list.lines().filter_map(|line| Some(line.split_once("Depends: ")?.1));
        Ok(names.find(|name| name.starts_with(prefix)).with_context(unavailable)?.into())
    }

    /// Unpacks `packages` and all that they depend on into `dir`.
    pub fn unpack_with_dependencies(&self, packages: &[&str], dir: &Path) -> Result<()> {
        let names = packages.join(" ");
        eprintln!("fetching {names}");
        let archives = self.state.path().join("archives");
        fs::create_dir_all(archives.join("partial"))?;
        let mut apt = self.command("apt-get");
        apt.args(["install", "-y", "--download-only", "--no-install-recommends"]).args(packages);
        let fetch =
            apt.args(["-o", "Dir::Cache::archives=archives", "-o", "Debug::NoLocking=1"]).read();
        fetch.with_context(|| Unavailable(format!("apt can't download {names}")))?;
        let debs = fs::read_dir(archives)?.flatten().map(|entry| entry.path());
        debs.filter(|path| path.extension().is_some_and(|it| it == "deb"))
            .try_for_each(|deb| Command::new("dpkg-deb").arg("--extract").arg(deb).arg(dir).run())
    }

    /// Downloads `package` and unpacks it into `dir`.
    pub fn unpack(&self, package: &str, dir: &Path) -> Result<()> {
        eprintln!("fetching {package}");
        let download = tempfile::tempdir_in(self.state.path())?;
        let fetch =
            self.command("apt-get").args(["download", package]).current_dir(&download).read();
        fetch.with_context(|| Unavailable(format!("apt can't download {package}")))?;
        let deb = fs::read_dir(&download)?.next().context("apt downloaded nothing")??;
        fs::create_dir_all(dir)?;
        Command::new("dpkg-deb").arg("--extract").arg(deb.path()).arg(dir).run()
    }
}
