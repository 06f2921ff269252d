//! `perf-irq list functions`.

use std::io::Write;

use anyhow::Context as _;
use perf_irq::internal::KernelFunction;
use serde_json::json;

use super::pattern::Pattern;
use super::section::write_section;
use crate::options::ListingArgs;
use crate::output::{Format, Records, escape};

pub fn write(out: &mut impl Write, args: &ListingArgs, pattern: &Pattern) -> anyhow::Result<()> {
    let root = args.root_dir();
    let mut functions = KernelFunction::all(root)
        .with_context(|| format!("cannot read {}", root.join("proc/kallsyms").display()))?;
    // As for --inside, `[name]` is a module, in whose name the kernel turns dashes into underscores.
    let module = pattern.text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let module = module.map(|name| name.replace('-', "_"));
    functions.retain(|function| match &module {
        Some(module) => function.module.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(module)),
        None => pattern.matches(&function.name),
    });
    functions.sort();
    functions.dedup();
    match args.out.format {
        Format::Text if functions.is_empty() => {}
        Format::Text => {
            let module =
                |name: Option<String>| name.map(|it| format!("[{it}]")).unwrap_or_default();
            let rows = functions.into_iter().map(|it| (it.name, module(it.module)));
            write_section(out, "Kernel functions, for --inside and --workqueue:", rows.collect())?;
        }
        Format::Json => {
            let entry = |it: &KernelFunction| json!({"name": it.name, "module": it.module});
            let functions: Vec<_> = functions.iter().map(entry).collect();
            escape::json_line(out, &json!({ "functions": functions }))?;
        }
        Format::Csv => {
            let rows = functions.iter().map(|it| (&it.name, &it.module));
            Records::new(["name", "module"]).with(rows).write_csv(out)?;
        }
    }
    Ok(())
}
