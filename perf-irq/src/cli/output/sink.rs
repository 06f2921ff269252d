use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use perf_core::internal::{append_file, create_file};

use super::Style;
use super::stream::Stream;

/// A buffered stream or file whose errors say which it is. Flush it, or a full disk goes unseen.
pub struct Output {
    writer: BufWriter<Stream>,
    terminal_columns: Option<usize>,
}

impl Output {
    pub fn stdout() -> Self {
        Self::new(io::stdout(), "standard output")
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), "standard error")
    }

    /// `-o FILE`, or stdout for `None` and `-`. It empties the file: check the usage first.
    pub fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::open(path, create_file)
    }

    /// As [`Output::create`], keeping what the file holds.
    pub fn append(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::open(path, append_file)
    }

    /// The width to lay text out for: 100, or more on a wider terminal.
    pub fn columns(&self) -> usize {
        self.terminal_columns.unwrap_or(0).max(100)
    }

    /// The width past which a table's names are cut. In a pipe or a file they never are.
    pub fn table_columns(&self) -> usize {
        if self.terminal_columns.is_some() { self.columns() } else { usize::MAX }
    }

    /// The default style, laid out for this output's width.
    pub fn style(&self) -> Style {
        Style { columns: self.columns(), table_columns: self.table_columns(), ..Style::default() }
    }

    fn open(
        path: Option<&Path>,
        open: fn(&Path) -> Result<File, perf_core::Error>,
    ) -> anyhow::Result<Self> {
        Ok(match path.filter(|path| *path != Path::new("-")) {
            Some(path) => Self::new(open(path)?, &path.display().to_string()),
            None => Self::stdout(),
        })
    }

    fn new(stream: impl AsFd + Send + Sync + 'static, name: &str) -> Self {
        let size = rustix::termios::tcgetwinsize(&stream).ok();
        let writer = BufWriter::with_capacity(1 << 16, Stream::new(stream, name));
        Self { writer, terminal_columns: size.map(|size| size.ws_col.into()) }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
