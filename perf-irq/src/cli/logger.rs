//! `-v` and `-vv`.

use log::{LevelFilter, Log, Metadata, Record};

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // The loader logs every relocation, which would bury the programs' own diagnostics.
        let loader =
            metadata.target().starts_with("aya") && !metadata.target().starts_with("aya_log");
        metadata.level() <= log::max_level() && (!loader || log::max_level() == LevelFilter::Trace)
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let level = record.level().as_str().to_lowercase().replace("warn", "warning");
            crate::exit::say(&level, record.args());
        }
    }

    fn flush(&self) {}
}

pub fn install(verbosity: u8) {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(match verbosity {
            0 => LevelFilter::Warn,
            1 => LevelFilter::Info,
            2 => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        });
    }
}
