//! Makes a tarball and a .deb, with manual pages and shell completions.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, Checked, cargo, checkout, files_under};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/perf-irq"),
    ("fish", "share/fish/vendor_completions.d/perf-irq.fish"),
    ("zsh", "share/zsh/vendor-completions/_perf-irq"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The cargo profile to build with
    #[arg(long, default_value = "release")]
    profile: String,
}

pub fn run(args: Args) -> Result<()> {
    let out = shell::target_dir().join("dist");
    fs::create_dir_all(&out)?;
    let binary = build(&args.profile)?;
    let glibc = glibc_needed(&binary)?;

    let staging = tempfile::tempdir_in(&out)?;
    let root = staging.path().join("root");
    lay_out(&binary, &root.join("usr"))?;
    for package in [tarball(&root, &out)?, deb(&root, &glibc, &out)?] {
        println!("{}", package.display());
    }
    Ok(())
}

fn build(profile: &str) -> Result<PathBuf> {
    // Rust asks for the shared libgcc_s, to unwind. A linker script of that name gives it the
    // static one instead.
    let shim = shell::target_dir().join("static-libgcc");
    write(&shim.join("libgcc_s.so"), "GROUP(-lgcc_eh -lgcc)")?;
    let mut rustc = cargo();
    rustc.args(["rustc", "--locked", "--package=perf-irq", "--bin=perf-irq", "--profile", profile]);
    rustc.args([shell::JSON_MESSAGES, "--", "-Cstrip=symbols", "-L"]).arg(shim);
    Ok(shell::executables(&mut rustc)?.pop().context("cargo built no perf-irq")?.path)
}

/// The oldest glibc that runs `binary`. Fails if it needs any other library.
fn glibc_needed(binary: &Path) -> Result<String> {
    let mut readelf = Command::new("readelf");
    let listing = readelf.env("LC_ALL", "C").args(["--dynamic", "-V"]).arg(binary).read()?;
    for line in listing.lines().filter(|line| line.contains("(NEEDED)")) {
        let is_libc = ["[libc.so", "[libm.so", "[ld-linux"].iter().any(|name| line.contains(name));
        ensure!(is_libc, "the binary needs more than libc: {}", line.trim());
    }
    let versions = listing.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_"));
    let numbers = |version: &&str| version.split('.').flat_map(str::parse).collect::<Vec<u32>>();
    Ok(versions.max_by_key(numbers).context("the binary names no glibc version")?.into())
}

fn lay_out(binary: &Path, prefix: &Path) -> Result<()> {
    fs::create_dir_all(prefix.join("bin"))?;
    fs::copy(binary, prefix.join("bin/perf-irq"))?;

    let manual = prefix.join("share/man/man1");
    fs::create_dir_all(&manual)?;
    Command::new(binary).arg("man").arg(&manual).run()?;
    Command::new("gzip").arg("-9n").args(files_under(&manual)?).run()?;
    for (shell, path) in COMPLETIONS {
        write(
            &prefix.join(path),
            Command::new(binary).args(["completions", shell]).read()? + "\n",
        )?;
    }

    let mut documents = files_under(&checkout().join("docs"))?;
    documents.extend(files_under(&checkout().join("contrib"))?);
    documents.extend(["README.md", "LICENSE-APACHE", "LICENSE-MIT"].map(|f| checkout().join(f)));
    for document in documents {
        let text = fs::read(&document).context(format!("can't read {}", document.display()))?;
        write(&prefix.join("share/doc/perf-irq").join(document.strip_prefix(checkout())?), text)?;
    }
    Ok(())
}

/// It unpacks to a directory that can be copied over /usr/local.
fn tarball(root: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("perf-irq-{VERSION}-{ARCH}-linux");
    let path = out.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--mode=u=rwX,go=rX", "--sort=name"]);
    tar.arg(format!("--transform=s/^usr/{name}/")).arg("-czf").arg(&path);
    tar.arg("usr").current_dir(root).run()?;
    Ok(path)
}

fn deb(root: &Path, glibc: &str, out: &Path) -> Result<PathBuf> {
    let arch = Command::new("dpkg").arg("--print-architecture").read()?;
    let sizes = files_under(root)?.into_iter().map(|file| Ok(file.metadata()?.len()));
    let kib = sizes.sum::<Result<u64>>()?.div_ceil(1024);
    let control = format!(
        "Package: perf-irq\nVersion: {VERSION}\nArchitecture: {arch}\n\
         Maintainer: perf-irq contributors\nInstalled-Size: {kib}\n\
         Depends: libc6 (>= {glibc})\nSuggests: python3, perl\n\
         Section: devel\nPriority: optional\n\
         Description: count and sample perf events inside interrupt contexts\n \
         Shows what each interrupt handler, softirq and threaded handler costs.\n"
    );
    write(&root.join("DEBIAN/control"), control)?;
    // Whatever the umask was.
    Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(root).run()?;
    let path = out.join(format!("perf-irq_{VERSION}_{arch}.deb"));
    Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([root, &path]).read()?;
    Ok(path)
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has no directory")?)?;
    fs::write(path, content).with_context(|| format!("can't write {}", path.display()))
}
