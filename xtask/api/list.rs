//! Prints the public items in a rustdoc JSON file, for `cargo xtask api`. It is a program of its own
//! so that other tasks don't wait for its dependencies.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let json = std::env::args_os().nth(1).context("name a rustdoc JSON file")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    // Callers can't name the unstable auto traits, and they change with the compiler.
    let is_stable =
        |item: &String| !item.contains("Freeze for") && !item.contains("UnsafeUnpin for");
    api.items().map(ToString::to_string).filter(is_stable).for_each(|item| println!("{item}"));
    Ok(())
}
