//! Prints a tracepoint's sample as its `print fmt:` line says: a `printf` whose arguments are C.

mod expression;
mod lexer;
mod parser;
mod printf;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt::Write;

pub use expression::Table;
use expression::{Expression, IntegerType, join};
use lexer::Token;

use crate::tracepoint::{self, Field, Format};

/// What the addresses in a sample stand for. `()` knows none, and they are printed as numbers.
pub trait Kernel {
    /// The function that holds an address, and the offset in it.
    fn symbol(&self, address: u64) -> Option<(String, u64)>;
    /// The constant string at an address.
    fn string(&self, address: u64) -> Option<&str>;
}

impl Kernel for () {
    fn symbol(&self, _: u64) -> Option<(String, u64)> {
        None
    }

    fn string(&self, _: u64) -> Option<&str> {
        None
    }
}

/// A parsed `print fmt:` line. It is empty if the line uses C that only the kernel can run.
#[derive(Default)]
pub struct PrintFormat {
    template: Option<String>,
    arguments: Vec<Expression>,
}

impl PrintFormat {
    /// Parses the line of this format.
    pub fn of(format: &Format) -> Self {
        let fields: Vec<_> = format.fields.iter().map(|field| field.name.as_str()).collect();
        let parse = || {
            let tokens = lexer::tokens(&format.print_fmt)?;
            let [Token::Text(template), rest @ ..] = &tokens[..] else { return None };
            let arguments = parser::Parser::arguments(rest, &fields, format.long_size)?;
            Some(Self { template: Some(template.clone()), arguments })
        };
        parse().unwrap_or_default()
    }

    /// The names that the line gives to values of fields, by the field's index.
    pub fn tables(&self) -> Vec<(usize, &Table)> {
        let mut tables = Vec::new();
        self.arguments.iter().for_each(|argument| argument.collect_tables(&mut tables));
        tables
    }

    /// The sample as text. Where the line can't be followed, that is each field with its value.
    pub fn text(&self, format: &Format, raw: &[u8], kernel: &dyn Kernel) -> String {
        let scope = Scope { fields: &format.fields, raw, kernel };
        let mut text = String::new();
        let mut arguments = self.arguments.iter().map(|argument| argument.evaluate(&scope));
        let template = self.template.as_deref();
        let write = |it| printf::write(&mut text, it, format.long_size, &mut arguments, kernel);
        if template.and_then(write).is_some() {
            text.truncate(text.trim_end_matches('\n').len());
            return text;
        }
        text.clear();
        for (index, field) in format.fields.iter().enumerate().filter(|(_, f)| !f.is_common()) {
            let before = if text.is_empty() { "" } else { " " };
            let _ = write!(text, "{before}{}={}", field.name, scope.plain(index));
        }
        text
    }
}

/// One sample.
struct Scope<'a> {
    fields: &'a [Field],
    raw: &'a [u8],
    kernel: &'a dyn Kernel,
}

impl<'a> Scope<'a> {
    fn field(&self, index: usize) -> Option<Value<'a>> {
        let field = self.fields.get(index)?;
        Some(match field.value(self.raw)? {
            tracepoint::Value::Unsigned(value) => Value::Number(value.into()),
            tracepoint::Value::Signed(value) => Value::Number(value.into()),
            tracepoint::Value::Text(_) | tracepoint::Value::Bytes(_) => {
                let size = field.element_size;
                let bytes = if matches!(size, 2 | 4 | 8) { size as u8 } else { 1 };
                Value::Array(field.bytes(self.raw)?, IntegerType { bytes, signed: field.signed })
            }
        })
    }

    fn plain(&self, index: usize) -> String {
        let field = &self.fields[index];
        match (self.field(index), field.value(self.raw)) {
            (Some(Value::Number(value)), _) if field.c_type.contains('*') => format!("{value:#x}"),
            (Some(Value::Number(value)), _) => value.to_string(),
            (Some(text), Some(tracepoint::Value::Text(_))) => text.text(self.kernel).into_owned(),
            (Some(array), _) => {
                format!("{{{}}}", join(array.elements().map(|n| n.to_string()), ","))
            }
            (None, _) => "?".into(),
        }
    }
}

enum Value<'a> {
    Number(i128),
    Text(Cow<'a, str>),
    /// Bytes, and the type of the elements in them.
    Array(&'a [u8], IntegerType),
}

impl<'a> Value<'a> {
    fn number(&self) -> Option<i128> {
        if let Self::Number(value) = self { Some(*value) } else { None }
    }

    fn bytes(&self) -> Option<&'a [u8]> {
        if let Self::Array(bytes, _) = self { Some(bytes) } else { None }
    }

    fn elements(&self) -> impl Iterator<Item = i128> + use<'a> {
        let (bytes, element) = match *self {
            Self::Array(bytes, element) => (bytes, element),
            _ => (&[][..], IntegerType { bytes: 1, signed: false }),
        };
        bytes.chunks_exact(element.bytes.into()).map(move |bytes| {
            let push = |value: i128, byte: &u8| value << 8 | i128::from(*byte);
            element.fit(if cfg!(target_endian = "big") {
                bytes.iter().fold(0, push)
            } else {
                bytes.iter().rfold(0, push)
            })
        })
    }

    fn text<'s>(&'s self, kernel: &'s dyn Kernel) -> Cow<'s, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Array(bytes, _) => {
                String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or(bytes))
            }
            Self::Number(address) => {
                let address = *address as u64;
                kernel.string(address).map_or_else(|| format!("{address:x}").into(), Cow::from)
            }
        }
    }
}
