//! The arguments of a `print fmt:` line, and their values for one sample.

use std::borrow::Cow;

use super::{Scope, Value};

/// Integers are held in 128 bits, so that signed and unsigned fields compare as written.
#[derive(Debug)]
pub enum Expression {
    Number(i128),
    Text(String),
    /// A name that only the kernel's compiler knew.
    Unknown,
    Field(usize),
    Cast(IntegerType, Box<Expression>),
    Unary(&'static str, Box<Expression>),
    Binary(&'static str, Box<[Expression; 2]>),
    /// A condition and its two outcomes.
    Choice(Box<[Expression; 3]>),
    /// An array and an index.
    Element(Box<[Expression; 2]>),
    Length(Box<Expression>),
    Bitmask(Box<Expression>),
    Names(Box<Table>),
    /// A separator, then bytes and how many of them.
    Hex(&'static str, Box<[Expression; 2]>),
    /// Bytes, a count of elements and their size.
    Array(Box<[Expression; 3]>),
}

/// Names for a field's values: a `__print_symbolic` or, with a delimiter, a `__print_flags`.
#[derive(Debug)]
pub struct Table {
    pub(super) value: Expression,
    /// What stands between the names of flags.
    pub delimiter: Option<String>,
    /// Each value or flag with its name.
    pub names: Vec<(u64, String)>,
}

#[derive(Clone, Copy, Debug)]
pub struct IntegerType {
    pub bytes: u8,
    pub signed: bool,
}

impl IntegerType {
    pub fn named(words: &[&str], long_size: u8) -> Option<Self> {
        let has = |word| words.contains(&word);
        let last = words.last()?.trim_start_matches('_');
        let (bytes, signed) = match last {
            "u8" | "s8" | "u16" | "s16" | "u32" | "s32" | "u64" | "s64" => {
                (last[1..].parse::<u8>().ok()? / 8, last.starts_with('s'))
            }
            "size_t" => (long_size, false),
            "char" => (1, !has("unsigned")),
            "*" => return None,
            _ if has("short") => (2, !has("unsigned")),
            _ if words.windows(2).any(|two| two == ["long"; 2]) => (8, !has("unsigned")),
            _ if has("long") => (long_size, !has("unsigned")),
            "int" | "unsigned" => (4, !has("unsigned")),
            _ => return None,
        };
        Some(Self { bytes, signed })
    }

    /// Converts as C does: keeps the low bytes and extends their sign.
    pub fn fit(self, value: i128) -> i128 {
        let spare = 128 - 8 * u32::from(self.bytes);
        if self.signed {
            return (value << spare) >> spare;
        }
        ((value as u128) << spare >> spare) as i128
    }
}

pub fn unary(operator: &str, value: i128) -> i128 {
    match operator {
        "-" => value.wrapping_neg(),
        "~" => !value,
        _ => (value == 0).into(),
    }
}

pub fn binary(operator: &str, left: i128, right: i128) -> Option<i128> {
    Some(match operator {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left as u64 == right as u64).into(),
        "!=" => (left as u64 != right as u64).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => left.checked_shr(right.try_into().ok()?)?,
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}

impl Expression {
    pub(super) fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Option<Value<'a>> {
        let number = |expression: &Self| expression.evaluate(scope)?.number();
        let count = |expression: &Self| usize::try_from(number(expression)?).ok();
        let bytes = |expression: &'a Self| expression.evaluate(scope)?.bytes();
        let text = |text: String| Value::Text(Cow::Owned(text));
        Some(match self {
            Self::Number(value) => Value::Number(*value),
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Unknown => return None,
            Self::Field(index) => scope.field(*index)?,
            Self::Cast(target, operand) => Value::Number(target.fit(number(operand)?)),
            Self::Unary(operator, operand) => Value::Number(unary(operator, number(operand)?)),
            Self::Binary(operator, sides) => {
                Value::Number(binary(operator, number(&sides[0])?, number(&sides[1])?)?)
            }
            Self::Choice(parts) => {
                parts[1 + usize::from(number(&parts[0])? == 0)].evaluate(scope)?
            }
            Self::Element(parts) => {
                Value::Number(parts[0].evaluate(scope)?.elements().nth(count(&parts[1])?)?)
            }
            Self::Length(array) => Value::Number(bytes(array)?.len() as i128),
            Self::Bitmask(array) => {
                let words = bytes(array)?.as_chunks().0.iter().rev();
                text(join(words.map(|word| format!("{:08x}", u32::from_ne_bytes(*word))), ","))
            }
            Self::Names(table) => table.describe(number(&table.value)? as u64),
            Self::Hex(between, parts) => {
                let bytes = bytes(&parts[0])?.iter().take(count(&parts[1])?);
                text(join(bytes.map(|byte| format!("{byte:02x}")), between))
            }
            Self::Array(parts) => {
                let size = count(&parts[2]).filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
                let element = IntegerType { bytes: size as u8, signed: false };
                let array = Value::Array(bytes(&parts[0])?, element);
                let elements = array.elements().take(count(&parts[1])?);
                text(format!("{{{}}}", join(elements.map(|value| format!("{value:#x}")), ",")))
            }
        })
    }

    fn children(&self) -> &[Self] {
        match self {
            Self::Number(_) | Self::Text(_) | Self::Unknown | Self::Field(_) => &[],
            Self::Cast(_, one) | Self::Unary(_, one) | Self::Length(one) | Self::Bitmask(one) => {
                std::slice::from_ref(one)
            }
            Self::Binary(_, two) | Self::Element(two) | Self::Hex(_, two) => &two[..],
            Self::Choice(three) | Self::Array(three) => &three[..],
            Self::Names(table) => std::slice::from_ref(&table.value),
        }
    }

    /// The field that a table names the values of. One that is shifted or scaled first has none.
    fn plain_field(&self) -> Option<usize> {
        match self {
            Self::Field(index) => Some(*index),
            Self::Cast(_, operand) => operand.plain_field(),
            Self::Binary("&", sides) => sides[0].plain_field(),
            _ => None,
        }
    }

    pub fn collect_tables<'a>(&'a self, tables: &mut Vec<(usize, &'a Table)>) {
        if let Self::Names(table) = self {
            tables.extend(table.value.plain_field().map(|field| (field, &**table)));
        }
        self.children().iter().for_each(|child| child.collect_tables(tables));
    }
}

impl Table {
    fn describe(&self, mut value: u64) -> Value<'_> {
        let Some(delimiter) = &self.delimiter else {
            return Value::Text(match self.names.iter().find(|(known, _)| *known == value) {
                Some((_, name)) => Cow::Borrowed(name),
                None => Cow::Owned(format!("{value:#x}")),
            });
        };
        let mut parts = Vec::new();
        for (mask, name) in &self.names {
            if *mask != 0 && value & mask == *mask {
                parts.push(name.clone());
                value &= !mask;
            }
        }
        if value != 0 {
            parts.push(format!("{value:#x}"));
        }
        Value::Text(Cow::Owned(parts.join(delimiter)))
    }
}

pub fn join(parts: impl Iterator<Item = String>, between: &str) -> String {
    parts.collect::<Vec<_>>().join(between)
}
