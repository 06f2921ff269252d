use std::path::PathBuf;

use perf_irq::profile::AddressTrace;

use crate::exit;

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Address traces")]
pub struct TraceArgs {
    /// A CSV with a "Program Address" column, or - for standard input
    #[arg(long, value_name = "FILE", requires = "functions")]
    #[arg(default_value_if("func_input", clap::builder::ArgPredicate::IsPresent, "-"))]
    #[arg(default_value_if("elf", clap::builder::ArgPredicate::IsPresent, "-"))]
    pub trace: Option<PathBuf>,

    /// The target's functions, as CSV: name, file, start address, end address, size
    #[arg(long, value_name = "TABLE", alias = "func_input", group = "functions")]
    #[arg(conflicts_with = "input")]
    func_input: Option<PathBuf>,

    /// Take the functions from the target's ELF file instead
    #[arg(long, value_name = "FILE", group = "functions", conflicts_with = "input")]
    elf: Option<PathBuf>,

    /// The sampling period in cycles: a delayed row counts for each period since the row before
    #[arg(long, value_name = "CYCLES", requires = "functions")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    delta: Option<u64>,
}

impl TraceArgs {
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.trace, &self.func_input, &self.elf].into_iter().flatten()
    }

    pub fn reader(&self) -> anyhow::Result<AddressTrace> {
        let table = self.func_input.as_ref().map(AddressTrace::with_table);
        let reader = table.or(self.elf.as_ref().map(AddressTrace::with_elf));
        let reader = reader.ok_or_else(|| exit::usage("--trace needs --func-input or --elf"))?;
        Ok(match self.delta {
            Some(delta) => reader.delta(delta),
            None => reader,
        })
    }
}
