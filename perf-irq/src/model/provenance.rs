use std::fmt;

use perf_core::internal::data::Header;
use serde::{Deserialize, Serialize};

/// Where a result comes from. JSON calls it `origin`. Its texts come from outside: escape them for
/// display. What a file does not say is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Provenance {
    /// The name of the machine that was measured.
    pub host: Option<String>,
    /// Its kernel's release.
    pub kernel: Option<String>,
    /// The words of the command that measured it.
    pub command: Vec<String>,
}

impl Provenance {
    /// This machine and this process.
    pub fn here() -> Self {
        let system = rustix::system::uname();
        Self {
            host: Some(system.nodename().to_string_lossy().into()),
            kernel: Some(system.release().to_string_lossy().into()),
            command: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
        }
    }

    pub(crate) fn of_file(header: &Header) -> Self {
        let Header { hostname, os_release, cmdline, .. } = header;
        Self { host: hostname.clone(), kernel: os_release.clone(), command: cmdline.clone() }
    }
}

/// `db7, Linux 6.12.9: perf-irq record -g`.
impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.host.as_deref().unwrap_or("an unknown machine"))?;
        self.kernel.iter().try_for_each(|kernel| write!(f, ", Linux {kernel}"))?;
        if self.command.is_empty() { Ok(()) } else { write!(f, ": {}", self.command.join(" ")) }
    }
}
