//! Parses the arguments of a `print fmt:` line, folding constants as it goes.

use super::expression::{Expression, IntegerType, Table, binary, unary};
use super::lexer::Token;

/// The format comes from a file, so it must not be able to exhaust the stack. The kernel's own
/// nest about 25 deep and have a few hundred operators.
const MAX_NESTING: usize = 100;
const MAX_OPERATORS: usize = 2000;

/// From the loosest binding to the tightest.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// Kernels before 4.1 leave these names in the format.
const SOFTIRQS: [&str; 10] = [
    "HI",
    "TIMER",
    "NET_TX",
    "NET_RX",
    "BLOCK",
    "BLOCK_IOPOLL",
    "TASKLET",
    "SCHED",
    "HRTIMER",
    "RCU",
];

pub struct Parser<'a> {
    rest: &'a [Token<'a>],
    fields: &'a [&'a str],
    long_size: u8,
    nesting: usize,
    operators: usize,
}

impl<'a> Parser<'a> {
    /// Parses `, argument` up to the end of `rest`.
    pub fn arguments(
        rest: &'a [Token<'a>],
        fields: &'a [&'a str],
        long_size: u8,
    ) -> Option<Vec<Expression>> {
        let mut parser = Self { rest, fields, long_size, nesting: 0, operators: 0 };
        let mut arguments = Vec::new();
        while parser.eat(",") {
            arguments.push(parser.expression()?);
        }
        parser.rest.is_empty().then_some(arguments)
    }

    fn eat(&mut self, mark: &'static str) -> bool {
        let found = self.rest.first() == Some(&Token::Mark(mark));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, mark: &'static str) -> Option<()> {
        self.eat(mark).then_some(())
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Expression>) -> Option<Expression> {
        self.nesting += 1;
        let parsed = if self.nesting < MAX_NESTING { parse(self) } else { None };
        self.nesting -= 1;
        parsed
    }

    fn expression(&mut self) -> Option<Expression> {
        self.nested(|parser| {
            let condition = parser.operation(0)?;
            if !parser.eat("?") {
                return Some(condition);
            }
            let then = parser.expression()?;
            parser.expect(":")?;
            let otherwise = parser.expression()?;
            Some(match condition {
                Expression::Number(0) => otherwise,
                Expression::Number(_) => then,
                _ => Expression::Choice(Box::new([condition, then, otherwise])),
            })
        })
    }

    fn operation(&mut self, loosest: usize) -> Option<Expression> {
        let mut left = self.operand()?;
        while let [Token::Mark(mark), rest @ ..] = self.rest
            && let Some(level) = PRECEDENCE.iter().position(|marks| marks.contains(mark))
            && level >= loosest
        {
            self.rest = rest;
            left = match (left, self.operation(level + 1)?) {
                (Expression::Number(left), Expression::Number(right)) => {
                    Expression::Number(binary(mark, left, right)?)
                }
                _ if self.operators == MAX_OPERATORS => return None,
                (left, right) => {
                    self.operators += 1;
                    Expression::Binary(mark, Box::new([left, right]))
                }
            };
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Expression> {
        if let Some(target) = self.cast() {
            return Some(match (target, self.nested(Self::operand)?) {
                (None, operand) => operand,
                (Some(target), Expression::Number(value)) => Expression::Number(target.fit(value)),
                (Some(target), operand) => Expression::Cast(target, Box::new(operand)),
            });
        }
        let operand = match self.rest.split_off_first()? {
            Token::Number(value) => Expression::Number(*value),
            Token::Text(text) => Expression::Text(text.clone()),
            Token::Mark("&" | "+") => self.nested(Self::operand)?,
            Token::Mark(mark @ ("-" | "~" | "!")) => match self.nested(Self::operand)? {
                Expression::Number(value) => Expression::Number(unary(mark, value)),
                operand => Expression::Unary(mark, Box::new(operand)),
            },
            Token::Mark("(") if self.eat_record_in_parentheses() => self.field()?,
            Token::Mark("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                inner
            }
            Token::Mark(_) => return None,
            Token::Name("REC") => self.expect("->").and_then(|()| self.field())?,
            Token::Name(name) if self.eat("(") => {
                let call = self.call(name)?;
                self.expect(")")?;
                call
            }
            Token::Name(name) => constant(name),
        };
        if !self.eat("[") {
            return Some(operand);
        }
        let index = self.expression()?;
        self.expect("]")?;
        Some(Expression::Element(Box::new([operand, index])))
    }

    fn eat_record_in_parentheses(&mut self) -> bool {
        let rest =
            self.rest.strip_prefix(&[Token::Name("REC"), Token::Mark(")"), Token::Mark("->")]);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn field(&mut self) -> Option<Expression> {
        let Token::Name(name) = self.rest.split_off_first()? else { return None };
        self.fields.iter().position(|field| field == name).map(Expression::Field)
    }

    /// Takes a cast, if one is next. Its type is `None` if it changes nothing that we know of.
    fn cast(&mut self) -> Option<Option<IntegerType>> {
        let inside = self.rest.strip_prefix(&[Token::Mark("(")])?;
        let (words, rest) = type_words(inside);
        let [Token::Mark(")"), next, ..] = rest else { return None };
        let target = IntegerType::named(&words, self.long_size);
        let is_cast = match next {
            Token::Mark("-" | "&") => target.is_some() || words.len() > 1,
            Token::Mark(mark) => matches!(*mark, "(" | "~" | "!"),
            _ => true,
        };
        (is_cast && !words.is_empty()).then(|| {
            self.rest = &rest[1..];
            target
        })
    }

    fn call(&mut self, function: &str) -> Option<Expression> {
        let function = function.replacen("__get_rel_", "__get_", 1);
        Some(match function.trim_end_matches("_u64") {
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => self.field()?,
            "__get_dynamic_array_len" => Expression::Length(Box::new(self.field()?)),
            "__get_bitmask" | "__get_cpumask" => Expression::Bitmask(Box::new(self.field()?)),
            "__print_symbolic" => Expression::Names(Box::new(self.table(false)?)),
            "__print_flags" => Expression::Names(Box::new(self.table(true)?)),
            "__print_hex" => Expression::Hex(" ", self.list()?),
            "__print_hex_str" => Expression::Hex("", self.list()?),
            "__print_array" => Expression::Array(self.list()?),
            "__builtin_expect" => self.list::<2>()?.into_iter().next()?,
            "sizeof" => {
                let words;
                (words, self.rest) = type_words(self.rest);
                Expression::Number(IntegerType::named(&words, self.long_size)?.bytes.into())
            }
            _ => return None,
        })
    }

    fn list<const N: usize>(&mut self) -> Option<Box<[Expression; N]>> {
        let mut list = vec![self.expression()?];
        while self.eat(",") {
            list.push(self.expression()?);
        }
        list.try_into().ok()
    }

    fn table(&mut self, flags: bool) -> Option<Table> {
        let mut table = Table { value: self.expression()?, delimiter: None, names: Vec::new() };
        if flags {
            self.expect(",")?;
            let Expression::Text(delimiter) = self.expression()? else { return None };
            table.delimiter = Some(delimiter);
        }
        while self.eat(",") && self.eat("{") {
            if self.eat("}") {
                continue;
            }
            // An entry whose value is an enumerator that the kernel left unresolved can't match.
            if let [Expression::Number(value), Expression::Text(name)] = *self.list()? {
                table.names.push((value as u64, name));
            }
            self.expect("}")?;
        }
        Some(table)
    }
}

fn type_words<'a>(mut tokens: &'a [Token<'a>]) -> (Vec<&'a str>, &'a [Token<'a>]) {
    let mut words = Vec::new();
    while let [Token::Name(word) | Token::Mark(word @ "*"), rest @ ..] = tokens {
        words.push(*word);
        tokens = rest;
    }
    (words, tokens)
}

fn constant(name: &str) -> Expression {
    let softirq = name.strip_suffix("_SOFTIRQ");
    match (name, SOFTIRQS.iter().position(|known| Some(*known) == softirq)) {
        (_, Some(vector)) => Expression::Number(vector as i128),
        ("false" | "NULL", _) => Expression::Number(0),
        ("true", _) => Expression::Number(1),
        _ => Expression::Unknown,
    }
}
