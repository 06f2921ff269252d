//! The few of a kernel's own modules that guests load.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cache;
use crate::shell::{Checked, files_under};

/// What sharing a directory takes.
pub const SHARING: &[&str] = &["virtio_pci", "9pnet_virtio", "9p"];
// Drivers ask for checksums by name, so those are not among their dependencies.
pub const DISKS: &[&str] =
    &["virtio_pci", "virtio_blk", "crct10dif_generic", "crc64_rocksoft_generic", "nvme"];
pub const VETH: &[&str] = &["veth"];
pub const NFTABLES: &[&str] = &["crc32c_generic", "nf_tables"];
const ALL: [&[&str]; 4] = [SHARING, DISKS, VETH, NFTABLES];

/// Tells apart cached kernels that kept different drivers.
pub fn digest() -> String {
    cache::digest(ALL.concat().join(" "))
}

/// Moves the drivers and their dependencies from an unpacked kernel to `kept`, uncompressed.
pub fn keep(unpacked: &Path, kept: &Path) -> Result<()> {
    fs::create_dir(kept)?;
    let files = files_under(unpacked)?;
    let mut wanted: Vec<_> = ALL.concat().into_iter().map(String::from).collect();
    while let Some(name) = wanted.pop() {
        let driver = kept.join(format!("{name}.ko"));
        let is_it = |file: &&PathBuf| {
            let file = file.file_name().unwrap_or_default().to_string_lossy();
            file.split_once(".ko").is_some_and(|(module, _)| module.replace('-', "_") == name)
        };
        // One that has no file is built in.
        let Some(file) = files.iter().find(is_it).filter(|_| !driver.exists()) else { continue };
        if file.extension().is_some_and(|it| it == "xz") {
            let compressed = driver.with_extension("ko.xz");
            fs::rename(file, &compressed)?;
            Command::new("xz").arg("--decompress").arg(compressed).run()?;
        } else {
            fs::rename(file, &driver)?;
        }
        wanted.extend(dependencies(&driver)?);
    }
    Ok(())
}

/// The files in `kept` that `names` take, each after those that it depends on.
pub fn in_load_order(kept: &Path, names: &[impl AsRef<str>]) -> Result<Vec<PathBuf>> {
    let mut order = Vec::new();
    let drivers = names.iter().map(|name| kept.join(format!("{}.ko", name.as_ref())));
    for driver in drivers.filter(|driver| driver.exists()) {
        for file in in_load_order(kept, &dependencies(&driver)?)?.into_iter().chain([driver]) {
            if !order.contains(&file) {
                order.push(file);
            }
        }
    }
    Ok(order)
}

/// From the module's `.modinfo`, a list of `key=value` strings.
fn dependencies(driver: &Path) -> Result<Vec<String>> {
    let content = fs::read(driver)?;
    let list = content.split(|byte| *byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    let list = String::from_utf8_lossy(list.unwrap_or_default()).replace('-', "_");
    Ok(list.split_terminator(',').map(String::from).collect())
}
