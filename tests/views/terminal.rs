//! A shell in a tmux server of our own.

use std::path::PathBuf;

use perf_irq_tests::{Cmd, Context, Result, binary, need, wait_until};
use tempfile::TempDir;

pub struct Terminal {
    socket: PathBuf,
    _dir: TempDir,
}

impl Terminal {
    /// An 80x24 terminal in which `$P` is the binary under test.
    pub fn open() -> Result<Self> {
        need::tool("tmux")?;
        let dir = tempfile::tempdir()?;
        let terminal = Self { socket: dir.path().join("tmux"), _dir: dir };
        // The server leaves our process group, so its shell needs a limit of its own.
        let shell = format!("P='{}' PS1='ready$ ' TMOUT=300 bash --norc", binary().display());
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", &shell])?;
        terminal.shows("ready$")?;
        Ok(terminal)
    }

    pub fn tmux(&self, args: &[&str]) -> Result<String> {
        let tmux = Cmd::new("tmux").env("LC_ALL", "C.UTF-8").args(["-u", "-S"]).arg(&self.socket);
        Ok(tmux.args(args).run()?.ok()?.stdout)
    }

    /// Types keys by their tmux names; anything else is typed as it is.
    pub fn press(&self, keys: &[&str]) -> Result {
        self.tmux(&[&["send-keys"], keys].concat()).map(drop)
    }

    pub fn shows(&self, text: &str) -> Result<String> {
        self.wait(text, |screen| screen.contains(text))
    }

    /// Waits for a screen that passes the check, and returns it.
    pub fn wait(&self, what: &str, mut check: impl FnMut(&str) -> bool) -> Result<String> {
        let mut screen = String::new();
        let waited = wait_until(what, || {
            screen = self.tmux(&["capture-pane", "-p"])?;
            Ok(check(&screen))
        });
        waited.with_context(|| format!("the screen is:\n{screen}"))?;
        Ok(screen)
    }

    /// The value of one of tmux's formats, such as `#{alternate_on}`.
    pub fn state(&self, format: &str) -> Result<String> {
        Ok(self.tmux(&["display-message", "-p", format])?.trim().to_owned())
    }

    /// The process that the shell is running.
    pub fn job(&self) -> Result<u32> {
        let shell = self.state("#{pane_pid}")?;
        let stat = std::fs::read_to_string(format!("/proc/{shell}/stat"))?;
        let foreground = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(5));
        Ok(foreground.context("no foreground group")?.parse()?)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]);
    }
}
