//! The files of a package: the program, its manual pages, completions, unit and documents.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell::{Checked, cargo, checkout, files_under};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/perf-irq"),
    ("fish", "share/fish/vendor_completions.d/perf-irq.fish"),
    ("zsh", "share/zsh/vendor-completions/_perf-irq"),
];
const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"];

/// `native` is a perf-irq that runs on this machine.
pub fn lay_out(arch: Arch, binary: &Path, native: &Path, prefix: &Path) -> Result<()> {
    copy(binary, &prefix.join("bin/perf-irq"))?;
    let unit = prefix.join("lib/systemd/system/perf-irq.service");
    copy(&checkout().join("contrib/perf-irq.service"), &unit)?;

    let manual = prefix.join("share/man/man1");
    fs::create_dir_all(&manual)?;
    Command::new(native).arg("man").arg(&manual).run()?;
    Command::new("gzip").arg("-9n").args(files_under(&manual)?).run()?;
    for (shell, path) in COMPLETIONS {
        let script = Command::new(native).args(["completions", shell]).read()? + "\n";
        fs::write(with_directory(&prefix.join(path))?, script)?;
    }

    let doc = prefix.join("share/doc/perf-irq");
    let mut documents = files_under(&checkout().join("docs"))?;
    documents.extend(files_under(&checkout().join("contrib"))?);
    documents.extend(DOCUMENTS.map(|name| checkout().join(name)));
    for document in documents {
        copy(&document, &doc.join(document.strip_prefix(checkout())?))?;
    }
    copy("/usr/share/common-licenses/LGPL-2.1".as_ref(), &doc.join("LICENSE-LGPL-2.1"))?;
    Ok(fs::write(doc.join("NOTICE"), notice(arch)?)?)
}

/// What else is linked into the binary, and on what terms.
fn notice(arch: Arch) -> Result<String> {
    let libc = Command::new(arch.gcc().0).arg("-print-file-name=libc.a").read()?;
    let owner = Command::new("dpkg-query").arg("--search").arg(fs::canonicalize(libc)?).read()?;
    let package = owner.split(": ").next().unwrap_or_default();
    let version = Command::new("dpkg-query").args(["-Wf", "${Version}", package]).read()?;

    let mut tree = cargo();
    tree.args(["tree", "--locked", "--package=perf-irq", "--edges=normal,no-proc-macro"]);
    let tree = tree.args(["--prefix=none", "--format={p}: {l}", "--target", arch.rust_target()]);
    let tree = tree.read()?;
    // Brackets hold the path of one of our own crates, or say that a crate is listed above.
    let is_listed = |line: &&str| !line.ends_with("(*)") && !line.contains(" (/");
    let crates = BTreeSet::from_iter(tree.lines().filter(is_listed));
    let crates: String = crates.into_iter().map(|line| format!("  {line}\n")).collect();
    Ok(format!(
        "perf-irq is under the MIT licence or the Apache licence 2.0, as you choose: see LICENSE-MIT\n\
         and LICENSE-APACHE.\n\n\
         This binary includes the GNU C Library, copyright the Free Software Foundation and others,\n\
         which is under the GNU LGPL, version 2.1 or later: see LICENSE-LGPL-2.1. It is Debian's\n\
         {package} {version}, unchanged, whose source is at https://snapshot.debian.org/package/glibc/.\n\
         To link perf-irq with another version of it, run `cargo xtask dist` in perf-irq's source.\n\n\
         It also includes GCC's runtime (GPL-3.0-or-later WITH GCC-exception-3.1), Rust's standard\n\
         library (MIT OR Apache-2.0), and these crates, whose source is at https://crates.io:\n\n{crates}"
    ))
}

fn with_directory(path: &Path) -> Result<&Path> {
    fs::create_dir_all(path.parent().context("a file has no directory")?)?;
    Ok(path)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = fs::copy(from, with_directory(to)?);
    copied.map(drop).with_context(|| format!("can't copy {}", from.display()))
}
