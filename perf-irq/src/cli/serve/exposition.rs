//! Writes metrics in Prometheus's text format 0.0.4, or as OpenMetrics.

use std::fmt::{Display, Write};

use crate::output::escape;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// `name="value"`, where the value may come from outside.
pub fn label(name: &str, value: &str) -> String {
    // The format has an escape for a newline, but none for the other control characters.
    let lines = value.split('\n').map(|line| escape::terminal(line).replace('\\', r"\\"));
    format!("{name}=\"{}\"", lines.collect::<Vec<_>>().join(r"\n").replace('"', "\\\""))
}

pub struct Page {
    format: Format,
    text: String,
    family: &'static str,
    /// The family's header, until it has a sample.
    header: String,
}

impl Page {
    pub fn new(format: Format) -> Self {
        Self { format, text: String::new(), family: "", header: String::new() }
    }

    /// Starts a family of counters, whose `name` ends in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &str) {
        self.family(name, "counter", help);
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) {
        self.family(name, "gauge", help);
    }

    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        let declared = match self.format {
            Format::OpenMetrics => name.trim_end_matches("_total"),
            Format::Text => name,
        };
        self.family = name;
        self.header = format!("# HELP {declared} {help}\n# TYPE {declared} {kind}\n");
    }

    pub fn sample(&mut self, labels: &[&str], value: impl Display) {
        self.part("", labels, value);
    }

    /// One of the samples that make up a histogram.
    pub fn part(&mut self, suffix: &str, labels: &[&str], value: impl Display) {
        self.text.extend([&*std::mem::take(&mut self.header), self.family, suffix]);
        if !labels.is_empty() {
            self.text.extend(["{", &labels.join(","), "}"]);
        }
        // Writing to a string can't fail.
        let _ = writeln!(self.text, " {value}");
    }

    pub fn finish(mut self) -> String {
        if self.format == Format::OpenMetrics {
            self.text.push_str("# EOF\n");
        }
        self.text
    }
}
