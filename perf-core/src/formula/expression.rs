//! The parser of perf's metric expressions.

use super::error::{quoted, suggestion};
use super::program::Operator;
use super::source::{Cursor, Name, is_word_char};
use super::{Error, MAX_NESTING};

#[derive(Debug)]
pub(super) enum Expression {
    Number(f64),
    Name(Name),
    /// `#num_cpus` and the like, without the `#`.
    Literal(Name),
    /// Operators applied from left to right. Being flat, a long sum needs no deep recursion.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
    /// The value if true, the condition, and the value if false.
    Choice(Box<[Expression; 3]>),
    Query(Query, Name),
}

/// A function that asks about a name instead of using its value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Query {
    HasEvent,
    SourceCount,
    IsCpuid,
}

/// Each infix operator and how tightly it binds. A token comes before those that it starts with.
const INFIX: [(&str, Operator, u8); 16] = [
    ("||", Operator::Or, 1),
    ("|", Operator::Or, 1),
    ("^", Operator::Xor, 2),
    ("&&", Operator::And, 3),
    ("&", Operator::And, 3),
    ("<=", Operator::AtMost, 4),
    (">=", Operator::AtLeast, 4),
    ("==", Operator::Equal, 4),
    ("!=", Operator::Unequal, 4),
    ("<", Operator::Less, 4),
    (">", Operator::Greater, 4),
    ("+", Operator::Add, 5),
    ("-", Operator::Subtract, 5),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Remainder, 6),
];

const FUNCTIONS: [&str; 6] =
    ["min", "max", "d_ratio", "has_event", "source_count", "strcmp_cpuid_str"];

/// The most hyphenated parts that are tried as one name.
pub(super) const MAX_NAME_PARTS: usize = 16;

/// Reads one expression and stops before whatever can't continue it.
/// `is_defined` tells whether `a-b` is a name or a subtraction.
pub(super) fn parse(
    cursor: &mut Cursor,
    is_defined: &dyn Fn(&str) -> bool,
) -> Result<Expression, Error> {
    Parser { cursor, is_defined, depth: 0 }.choice()
}

struct Parser<'a, 'text> {
    cursor: &'a mut Cursor<'text>,
    is_defined: &'a dyn Fn(&str) -> bool,
    depth: usize,
}

impl Parser<'_, '_> {
    fn nested(
        &mut self,
        inner: fn(&mut Self) -> Result<Expression, Error>,
    ) -> Result<Expression, Error> {
        if self.depth == MAX_NESTING {
            return Err(self.cursor.error(format_args!(
                "this nests more than {MAX_NESTING} deep; give a part of it a name of its own"
            )));
        }
        self.depth += 1;
        let expression = inner(self);
        self.depth -= 1;
        expression
    }

    fn choice(&mut self) -> Result<Expression, Error> {
        let value = self.chain(0)?;
        if !self.cursor.eat_keyword("if")? {
            return Ok(value);
        }
        let condition = self.chain(0)?;
        if !self.cursor.eat_keyword("else")? {
            return Err(self.cursor.expected("`else`"));
        }
        Ok(Expression::Choice(Box::new([value, condition, self.nested(Self::choice)?])))
    }

    /// Reads operands for as long as their operators bind tighter than `floor`.
    fn chain(&mut self, floor: u8) -> Result<Expression, Error> {
        let first = self.operand()?;
        let mut steps = Vec::new();
        loop {
            let rest = self.cursor.peek()?;
            match INFIX.iter().find(|(token, ..)| rest.starts_with(token)) {
                Some(&(token, operator, binding)) if binding > floor => {
                    self.cursor.offset += token.len();
                    steps.push((operator, self.chain(binding)?));
                }
                _ if steps.is_empty() => return Ok(first),
                _ => return Ok(Expression::Chain(Box::new(first), steps)),
            }
        }
    }

    fn operand(&mut self) -> Result<Expression, Error> {
        if self.cursor.eat("(")? {
            let inner = self.nested(Self::choice)?;
            self.cursor.expect(")")?;
            return Ok(inner);
        }
        if self.cursor.eat("-")? {
            let step = (Operator::Subtract, self.nested(Self::operand)?);
            return Ok(Expression::Chain(Box::new(Expression::Number(0.0)), vec![step]));
        }
        self.atom()
    }

    fn atom(&mut self) -> Result<Expression, Error> {
        let (rest, offset) = (self.cursor.rest(), self.cursor.offset);
        if let Some(literal) = rest.strip_prefix('#').filter(|it| it.starts_with(is_word_char)) {
            let text = literal.split(|c| !is_word_char(c)).next().unwrap_or_default().to_owned();
            self.cursor.offset += 1 + text.len();
            return Ok(Expression::Literal(Name { text, offset }));
        }
        if let Some((number, length)) = number(rest) {
            if !number.is_finite() {
                return Err(self.cursor.error("this number is too large"));
            }
            self.cursor.offset += length;
            return Ok(Expression::Number(number));
        }
        let follows_hyphen = self.cursor.source.text[..offset].ends_with('-');
        for keyword in ["if", "else", "print"] {
            if !follows_hyphen && self.cursor.clone().eat_keyword(keyword)? {
                return Err(self.cursor.expected("a value"));
            }
        }
        let name = self.name(self.is_defined)?;
        if self.cursor.eat("(")? {
            return self.call(&name);
        }
        Ok(Expression::Name(name))
    }

    fn call(&mut self, function: &Name) -> Result<Expression, Error> {
        let call = match function.text.as_str() {
            "min" => self.pair(Operator::Min)?,
            "max" => self.pair(Operator::Max)?,
            "d_ratio" => self.pair(Operator::RatioOrZero)?,
            "has_event" => Expression::Query(Query::HasEvent, self.name(&|_| true)?),
            "source_count" => Expression::Query(Query::SourceCount, self.name(&|_| true)?),
            "strcmp_cpuid_str" => Expression::Query(Query::IsCpuid, self.name(&|_| true)?),
            other => {
                let hint = suggestion(other, FUNCTIONS);
                let message = format_args!("{} is not a function{hint}", quoted(other));
                return Err(self.cursor.source.error(function.offset, message));
            }
        };
        self.cursor.expect(")")?;
        Ok(call)
    }

    fn pair(&mut self, operator: Operator) -> Result<Expression, Error> {
        let left = self.nested(Self::choice)?;
        self.cursor.expect(",")?;
        Ok(Expression::Chain(Box::new(left), vec![(operator, self.nested(Self::choice)?)]))
    }

    /// Reads the longest defined run of hyphenated parts, or else the first part.
    fn name(&mut self, is_defined: &dyn Fn(&str) -> bool) -> Result<Name, Error> {
        let rest = self.cursor.peek()?;
        let mut ends = vec![part_length(rest)];
        if ends[0] == 0 {
            return Err(self.cursor.expected("a value"));
        }
        while let Some(&end) = ends.last().filter(|_| ends.len() < MAX_NAME_PARTS) {
            match rest[end..].strip_prefix('-').map(part_length) {
                Some(length @ 1..) => ends.push(end + 1 + length),
                _ => break,
            }
        }
        let longest = ends[1..].iter().rfind(|&&end| is_defined(&unescape(&rest[..end])));
        let end = *longest.unwrap_or(&ends[0]);
        let name = Name { text: unescape(&rest[..end]), offset: self.cursor.offset };
        self.cursor.offset += end;
        Ok(name)
    }
}

/// The length of the name that `text` starts with, up to a hyphen that is neither escaped nor
/// between the two `@` of a PMU's terms.
fn part_length(text: &str) -> usize {
    let (mut escaped, mut in_terms) = (false, false);
    text.find(|c: char| {
        let belongs = escaped
            || is_word_char(c)
            || matches!(c, ':' | '@' | '?' | '\\')
            || (in_terms && matches!(c, '-' | '=' | ','));
        in_terms ^= c == '@' && !escaped;
        escaped = c == '\\' && !escaped;
        !belongs
    })
    .unwrap_or(text.len())
}

/// Gives `cpu@event\=1@` its usual spelling, `cpu/event=1/`.
fn unescape(name: &str) -> String {
    let mut chars = name.chars();
    std::iter::from_fn(|| match chars.next()? {
        '\\' => chars.next().or(Some('\\')),
        '@' => Some('/'),
        c => Some(c),
    })
    .collect()
}

/// The number that `text` starts with and its length, unless it is the start of a name.
fn number(text: &str) -> Option<(f64, usize)> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let mut length = part_length(text);
    if let Some(hex) = text[..length].strip_prefix("0x") {
        return Some((u64::from_str_radix(hex, 16).ok()? as f64, length));
    }
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + part_length(&text[length + 1..]);
    }
    Some((text[..length].parse().ok()?, length))
}
