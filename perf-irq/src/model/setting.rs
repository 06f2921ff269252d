//! How a message names the option that would fix its problem.

use std::fmt;

macro_rules! settings {
    ($($variant:ident $name:literal $path:literal,)*) => {
        /// An option that an error or a warning tells its reader to use.
        ///
        /// Messages name it as Rust does, between backticks. A program that offers the option
        /// under another name puts that name in with [`respell`](Self::respell).
        ///
        /// ```
        /// use perf_irq::{Session, Setting};
        ///
        /// let error = Session::builder().outside_irq().unbound().start().unwrap_err().to_string();
        /// assert!(error.starts_with("`Builder::outside_irq` and `Builder::unbound` exclude"));
        /// let error = Setting::respell(&error, |setting, _| format!("[{}]", setting.name()));
        /// assert!(error.starts_with("[outside_irq] and [unbound] exclude"));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = concat!("`", $path, "`.")] $variant,)*
        }

        /// Each setting with its name and its path in Rust.
        const SETTINGS: &[(Setting, &str, &str)] = &[$((Setting::$variant, $name, $path),)*];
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
    BufferPages "buffer_pages" "sample::Options::buffer_pages",
    MaxSize "max_size" "sample::Options::max_size",
    Overwrite "overwrite" "sample::Options::overwrite",
    Delta "delta" "AddressTrace::delta",
    Vmlinux "vmlinux" "SearchPaths::vmlinux",
    Kallsyms "kallsyms" "SearchPaths::kallsyms",
    Napi "napi" "Builder::napi",
    Workqueue "workqueue" "Builder::workqueue",
    Inside "inside" "Builder::inside",
    SplitByCallback "by_callback" "Split::Callback",
    SplitByDevice "by_device" "Split::Device",
    Trace "slower_than" "Builder::trace",
    Around "around" "Builder::around",
    Priority "priority" "priority()",
    LateBy "slower_than" "LateBuilder::slower_than",
    Threshold "threshold" "NoiseBuilder::threshold",
}

/// A program's own name for a setting, given the value that the message suggests, if any.
pub type Spelling = fn(Setting, Option<&str>) -> String;

impl Setting {
    /// Its name in snake case.
    pub fn name(self) -> &'static str {
        SETTINGS[self as usize].1
    }

    /// `message`, with each setting that it names written as `spelling` says.
    pub fn respell(message: &str, spelling: Spelling) -> String {
        let (mut respelled, mut rest) = (String::new(), message);
        while let Some((before, quoted)) = rest.split_once('`') {
            let (name, after) = match Self::at_start_of(quoted) {
                Some((setting, value, after)) => (spelling(setting, value), after),
                None => ("`".into(), quoted),
            };
            respelled.extend([before, &name]);
            rest = after;
        }
        respelled + rest
    }

    pub(crate) fn respell_all(warnings: &mut [super::Warning], spelling: Option<Spelling>) {
        let Some(spelling) = spelling else { return };
        for warning in warnings {
            warning.message = Self::respell(&warning.message, spelling);
        }
    }

    /// The setting, its value, and the text after the closing backtick.
    fn at_start_of(text: &str) -> Option<(Self, Option<&str>, &str)> {
        SETTINGS.iter().find_map(|(setting, _, path)| {
            let rest = text.strip_prefix(path)?;
            if let Some(after) = rest.strip_prefix('`') {
                return Some((*setting, None, after));
            }
            let (value, after) = rest.strip_prefix("(\"")?.split_once("\")`")?;
            Some((*setting, Some(value), after))
        })
    }

    /// Names the setting together with a value for it.
    pub(crate) fn with(self, value: &str) -> String {
        format!("`{}(\"{}\")`", SETTINGS[self as usize].2, value.escape_debug())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", SETTINGS[*self as usize].2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_are_respelled() {
        let spelling: Spelling = |setting, value| format!("<{} {value:?}>", setting.name());
        for (setting, name, _) in SETTINGS {
            let message = format!("`{name}` ` {setting}, {} `", setting.with("a`b"));
            let expected = format!("`{name}` ` <{name} None>, <{name} Some(\"a`b\")> `");
            assert_eq!(Setting::respell(&message, spelling), expected);
        }
    }
}
