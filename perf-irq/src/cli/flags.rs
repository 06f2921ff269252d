//! The command's flags, in place of the settings that the library's messages name.

use perf_irq::{Message, Setting};

pub fn in_message(message: impl std::fmt::Display) -> String {
    Message::new(message).spelled(spell)
}

pub fn spell(setting: Setting, value: Option<&str>) -> String {
    let short = match setting {
        Setting::Events | Setting::ParsedEvents => "e",
        Setting::Cpus => "C",
        Setting::SplitByCpu => "A",
        Setting::Pid => "p",
        Setting::Tid => "t",
        Setting::Cgroup => "G",
        Setting::AllCpus => "a",
        Setting::Frequency => "F",
        Setting::Period => "c",
        Setting::Stacks => "g",
        Setting::BufferPages => "m",
        Setting::DebugLog => "vv",
        Setting::FormulaFile => "f",
        Setting::VendorMetric => "M",
        Setting::ProcBackend => return "`--backend proc`".into(),
        Setting::SplitByCallback => return "`--by callback`".into(),
        Setting::SplitByDevice => return "`--by device`".into(),
        Setting::SplitByOwner => return "`--by owner`".into(),
        _ => {
            let long = setting.name().replace('_', "-");
            return value.map_or_else(|| format!("--{long}"), |value| format!("--{long}={value}"));
        }
    };
    value.map_or_else(|| format!("-{short}"), |value| format!("-{short} {value}"))
}
