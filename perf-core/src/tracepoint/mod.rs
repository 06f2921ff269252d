//! Decodes and prints a tracepoint's raw data, as its `format` file in tracefs describes it.
//!
//! ```
//! use perf_core::tracepoint::{Format, PrintFormat, Value};
//!
//! let text = "name: tick\nID: 7\nformat:\n\
//!     field:unsigned char cpu; offset:0; size:1; signed:0;\n\
//!     print fmt: \"on CPU %u\", REC->cpu";
//! let format = Format::parse("timer", text, 8).unwrap();
//! assert_eq!(format.field("cpu").unwrap().value(&[3]), Some(Value::Unsigned(3)));
//! assert_eq!(PrintFormat::of(&format).text(&format, &[3], &()), "on CPU 3");
//! ```

mod format;
mod print;

pub use format::{Field, Format, Shape, Value};
pub use print::{Kernel, PrintFormat, Table};
