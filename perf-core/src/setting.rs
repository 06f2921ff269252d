//! How a message names the option that would fix its problem.

use std::fmt;

use crate::message::{Message, Piece};

macro_rules! settings {
    ($($variant:ident $name:literal $path:literal,)*) => {
        /// An option that an error or a warning tells its reader to use.
        ///
        /// It displays as Rust names it, between backticks. A program that offers the option under
        /// another name puts that name in with [`Message::spelled`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = concat!("`", $path, "`.")] $variant,)*
        }

        /// Each setting with its name and its path in Rust.
        static SETTINGS: &[(Setting, &str, &str)] = &[$((Setting::$variant, $name, concat!("`", $path)),)*];
    };
}

settings! {
    Hardirq "hardirq" "Builder::hardirq",
    Irq "irq" "Builder::irq",
    Softirq "softirq" "Builder::softirq",
    OutsideIrq "outside_irq" "Builder::outside_irq",
    Unbound "unbound" "Builder::unbound",
    Events "events" "Builder::events",
    Cpus "cpus" "Builder::cpus",
    SplitByCpu "by_cpu" "Split::Cpu",
    Pid "pid" "Builder::pid",
    Tid "tid" "Builder::tid",
    Cgroup "cgroup" "Builder::cgroup",
    Backend "backend" "Builder::backend",
    ProcBackend "proc" "Backend::Proc",
    DebugLog "debug_log" "log::Level::Debug",
    ParsedEvents "events" "EventParser::parse",
    EventDir "event_dir" "EventParser::event_dir",
    Cpuid "cpuid" "EventParser::cpuid",
    FormulaFile "formula_file" "Formulas::load",
    Metric "metric" "Formulas::add_metric",
    VendorMetric "vendor_metric" "Formulas::add_vendor_metric",
    AllCpus "all_cpus" "Builder::all_cpus",
    Frequency "frequency" "sample::Options::frequency",
    Period "period" "sample::Options::period",
    Jitter "jitter" "sample::Options::jitter",
    Stacks "stacks" "sample::Options::stacks",
    Packets "packets" "sample::Options::packets",
    BufferPages "buffer_pages" "sample::Options::buffer_pages",
    MaxSize "max_size" "sample::Options::max_size",
    AllCgroups "all_cgroups" "sample::Options::all_cgroups",
    Overwrite "overwrite" "sample::Options::overwrite",
    Delta "delta" "AddressTrace::delta",
    Vmlinux "vmlinux" "SearchPaths::vmlinux",
    Kallsyms "kallsyms" "SearchPaths::kallsyms",
    Napi "napi" "Builder::napi",
    Workqueue "workqueue" "Builder::workqueue",
    Inside "inside" "Builder::inside",
    SplitByCallback "by_callback" "Split::Callback",
    SplitByDevice "by_device" "Split::Device",
    SplitByOwner "by_owner" "Split::Owner",
    Trace "slower_than" "Builder::trace",
    Around "around" "Builder::around",
    Priority "priority" "priority()",
    LateBy "slower_than" "LateBuilder::slower_than",
    Threshold "threshold" "NoiseBuilder::threshold",
    Btf "btf" "use_btf",
}

/// A program's own name for a setting, given the value that the message suggests, if any.
pub type Spelling = fn(Setting, Option<&str>) -> String;

/// The table, hidden from the optimizer, which could give a path a second address.
fn paths() -> &'static [(Setting, &'static str, &'static str)] {
    std::hint::black_box(SETTINGS)
}

impl Setting {
    /// Its name in snake case.
    pub fn name(self) -> &'static str {
        SETTINGS[self as usize].1
    }

    /// Names the setting together with a value for it.
    pub fn with(self, value: &str) -> Message {
        Message(vec![Piece::Setting(self, Some(value.escape_debug().to_string()))])
    }

    /// A [`Message`] counts on these four writes: the path, an opening, the value and a closing.
    pub(crate) fn write(self, value: Option<&str>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [open, value, close] = value.map_or(["", "", "`"], |value| ["(\"", value, "\")`"]);
        [paths()[self as usize].2, open, value, close].iter().try_for_each(|it| f.write_str(it))
    }

    /// The setting whose path is this very string. Text that only reads the same lies elsewhere in
    /// memory, so nothing from outside passes for a setting.
    pub(crate) fn at_address(text: &str) -> Option<Self> {
        paths().iter().find(|(.., path)| std::ptr::eq(*path, text)).map(|(setting, ..)| *setting)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(None, f)
    }
}
