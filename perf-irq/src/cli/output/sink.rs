use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use super::file;

/// A buffered stream or file whose errors say which it is. Flush it, or a full disk goes unseen.
pub struct Output {
    writer: BufWriter<Box<dyn Write>>,
    name: String,
    terminal_columns: Option<usize>,
}

impl Output {
    pub fn stdout() -> Self {
        Self::new(io::stdout(), "standard output".into())
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), "standard error".into())
    }

    /// `-o FILE`, or stdout for `None` and `-`. It empties the file: check the usage first.
    pub fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::open(path, file::create_file)
    }

    /// As [`Output::create`], keeping what the file holds.
    pub fn append(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::open(path, file::append_file)
    }

    /// The width to lay text out for: 100, or more on a wider terminal.
    pub fn columns(&self) -> usize {
        self.terminal_columns.unwrap_or(0).max(100)
    }

    fn open(path: Option<&Path>, open: fn(&Path) -> anyhow::Result<File>) -> anyhow::Result<Self> {
        Ok(match path.filter(|path| *path != Path::new("-")) {
            Some(path) => Self::new(open(path)?, path.display().to_string()),
            None => Self::stdout(),
        })
    }

    fn new(stream: impl Write + AsFd + 'static, name: String) -> Self {
        let size = rustix::termios::tcgetwinsize(&stream).ok();
        let writer = BufWriter::with_capacity(1 << 16, Box::new(stream) as Box<dyn Write>);
        Self { writer, name, terminal_columns: size.map(|size| size.ws_col.into()) }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", self.name))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
    }
}
