//! The languages that scripts are written in, and what `-s` names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shipped::{self, Shipped};
use crate::exit;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Language {
    #[value(alias = "py")]
    Python,
    #[value(alias = "pl")]
    Perl,
}

impl Language {
    fn named(name: &[u8]) -> Option<Self> {
        clap::ValueEnum::from_str(str::from_utf8(name).ok()?, true).ok()
    }

    pub fn interpreter(self) -> &'static str {
        match self {
            Self::Python => "python3",
            Self::Perl => "perl",
        }
    }

    pub fn runner(self) -> &'static str {
        match self {
            Self::Python => include_str!("python/runner.py"),
            Self::Perl => include_str!("perl/runner.pl"),
        }
    }

    /// What comes before the script's path on the interpreter's command line.
    pub fn arguments(self, runner: &str, channel: RawFd) -> [String; 2] {
        match self {
            Self::Python => [runner.into(), channel.to_string()],
            // The script is Perl's main program, for the sake of `caller` and `__END__`. Only -M
            // runs code before that, and it needs a module to begin with.
            Self::Perl => {
                let prepare =
                    format!("require '{runner}'; Perf::Trace::Runner::prepare({channel})");
                [format!("-Mstrict (); BEGIN {{ {prepare} }}"), "--".into()]
            }
        }
    }

    /// The modules that scripts may import, by the name that the runner registers.
    pub fn helpers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Python => &[
                ("Core", include_str!("python/Core.py")),
                ("EventClass", include_str!("python/EventClass.py")),
                ("Util", include_str!("python/Util.py")),
                ("perf_irq_calls", include_str!("python/perf_irq_calls.py")),
                ("perf_trace_context", include_str!("python/perf_trace_context.py")),
            ],
            Self::Perl => &[
                ("Perf/Trace/Context.pm", include_str!("perl/Context.pm")),
                ("Perf/Trace/Core.pm", include_str!("perl/Core.pm")),
                ("Perf/Trace/Util.pm", include_str!("perl/Util.pm")),
            ],
        }
    }

    /// The name of the handler of a tracepoint.
    pub fn handler(self, system: &str, name: &str) -> String {
        match self {
            Self::Python => format!("{system}__{name}"),
            Self::Perl => format!("{system}::{name}"),
        }
    }
}

/// The name that perf gives the handler of a counted event. It need not be an identifier.
pub fn stat_handler(event: &str) -> String {
    format!("stat__{}", event.replace(':', "_"))
}

/// Makes a name one that a `def` or `sub` can declare.
pub fn identifier(name: &str) -> String {
    let start = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == ':' { c } else { '_' });
    let rest = rest.collect::<String>();
    let parts: Vec<_> = rest.split("::").map(|part| part.replace(':', "_")).collect();
    format!("{start}{}", parts.join("::"))
}

pub struct Script {
    pub language: Language,
    pub path: PathBuf,
    /// The text of a shipped script, which has no file.
    pub source: Option<&'static str>,
    pub arguments: Vec<OsString>,
}

impl Script {
    pub fn shipped(shipped: &Shipped, arguments: Vec<OsString>) -> Self {
        let path = format!("<perf-irq>/{}.py", shipped.name).into();
        Self { language: Language::Python, path, source: Some(shipped.source), arguments }
    }

    /// `spec` is `FILE.py`, `FILE.pl`, `LANGUAGE:FILE` or the name of a shipped script.
    pub fn find(spec: &OsStr, arguments: Vec<OsString>) -> anyhow::Result<Self> {
        let mut parts = spec.as_bytes().splitn(2, |byte| *byte == b':');
        let (language, path) = match (parts.next().and_then(Language::named), parts.next()) {
            (Some(language), Some(path)) => (Some(language), Path::new(OsStr::from_bytes(path))),
            _ => {
                let path = Path::new(spec);
                (path.extension().and_then(|end| Language::named(end.as_bytes())), path)
            }
        };
        let Some(language) = language else {
            return match spec.to_str().map(shipped::find) {
                Some(Ok(shipped)) => Ok(Self::shipped(shipped, arguments)),
                _ => Err(exit::usage(format!(
                    "cannot tell the language of {0}; end its name in .py or .pl, or write \
                     python:{0} or perl:{0} (`script -l` lists the shipped scripts)",
                    path.display()
                ))),
            };
        };
        let folder = if language == Language::Python { "scripts/python" } else { "scripts/perl" };
        let stock = perf_exec_path().join(folder).join(path);
        let path = if !path.exists() && stock.is_file() { stock } else { path.to_owned() };
        let unreadable = |reason: &dyn std::fmt::Display| {
            exit::usage(format!("cannot read the script {}: {reason}", path.display()))
        };
        match path.metadata().map_err(|error| unreadable(&error))? {
            entry if entry.is_dir() => return Err(unreadable(&"it is a directory")),
            // Don't open a pipe to test it: closing it again would end its writer.
            entry if entry.is_file() => drop(File::open(&path).map_err(|e| unreadable(&e))?),
            _ => {}
        }
        Ok(Self { language, path, source: None, arguments })
    }
}

/// Where perf keeps its own scripts. They all read `PERF_EXEC_PATH`, so it is set even if perf is
/// not installed.
pub fn perf_exec_path() -> PathBuf {
    const USUAL: [&str; 2] = ["/usr/libexec/perf-core", "/usr/lib/perf-core"];
    let installed = || USUAL.into_iter().find(|path| Path::new(path).is_dir()).unwrap_or(USUAL[0]);
    let chosen = std::env::var_os("PERF_EXEC_PATH").filter(|path| !path.is_empty());
    chosen.map_or_else(|| installed().into(), PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_an_identifier() {
        assert_eq!(identifier("stat__L1-dcache-load-misses:k"), "stat__L1_dcache_load_misses_k");
        assert_eq!(identifier("xhci-hcd::xhci_urb_enqueue"), "xhci_hcd::xhci_urb_enqueue");
        assert_eq!(identifier("9p__9p_client_req"), "_9p__9p_client_req");
        assert_eq!(identifier("a\"): x\n"), "a____x_");
    }
}
