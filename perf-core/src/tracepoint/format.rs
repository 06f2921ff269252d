//! Tracepoint formats, and the fields of a sample's raw data.

use std::io;
use std::path::Path;

use crate::sampling::Cursor;
use crate::system::arch::Arch;

/// The contents of a tracepoint's `format` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// The part of its name before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
    /// The `config` of its events.
    pub id: u64,
    /// All fields in order, the `common_` ones first.
    pub fields: Vec<Field>,
    /// What follows `print fmt: `, unevaluated.
    pub print_fmt: String,
    /// The whole file.
    pub text: String,
    /// The bytes in a `long` of the kernel that it came from.
    pub(super) long_size: u8,
}

/// One field of a tracepoint's raw data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The C type, without an array's length or a `__data_loc`: `char`, `const void *`.
    pub c_type: String,
    /// Where it starts in the raw data.
    pub offset: usize,
    /// How many bytes it takes there.
    pub size: usize,
    /// Whether its integers are signed.
    pub signed: bool,
    /// How its data is stored.
    pub shape: Shape,
    /// The size of one element of an array; for a scalar, `size`.
    pub element_size: usize,
}

/// How a field's data is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// One value, in place.
    #[default]
    Scalar,
    /// An array in place. With a size of 0 it runs to the end of the record.
    Array,
    /// `__data_loc`: the field holds a length and an offset from the record's start.
    DataLoc,
    /// `__rel_loc`: the same, with the offset counted from the field's end.
    RelLoc,
}

/// What a field holds in one sample. Whatever is no integer or text is `Bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// An unsigned integer or a pointer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// An array of `char`, up to its NUL.
    Text(&'a [u8]),
    /// Any other array or a struct; see [`Field::elements`].
    Bytes(&'a [u8]),
}

impl Format {
    /// Parses a `format` file. `long_size` is 8 or 4, as on the machine that it came from.
    pub fn parse(system: &str, text: &str, long_size: usize) -> Option<Self> {
        let (head, print_fmt) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let lines = || head.lines().map(str::trim);
        let value = |key| lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        Some(Self {
            system: system.to_owned(),
            name: value("name:")?.to_owned(),
            id: value("ID:")?.parse().ok()?,
            fields: lines()
                .filter(|line| line.starts_with("field"))
                .map(|line| Field::parse(line, long_size))
                .collect::<Option<_>>()?,
            print_fmt: print_fmt.trim().to_owned(),
            text: text.to_owned(),
            long_size: if long_size == 4 { 4 } else { 8 },
        })
    }

    /// Reads the running kernel's format. `tracefs` is the mount point.
    pub fn load(tracefs: &Path, system: &str, name: &str) -> io::Result<Self> {
        let path = tracefs.join("events").join(system).join(name).join("format");
        let long_size = Arch::of_kernel().pointer_size();
        Self::parse(system, &std::fs::read_to_string(&path)?, long_size).ok_or_else(|| {
            let message = format!("{} is not a tracepoint format", path.display());
            io::Error::new(io::ErrorKind::InvalidData, message)
        })
    }

    /// The field with this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Field {
    /// `field:char comm[16]; offset:8; size:16; signed:0;`
    fn parse(line: &str, long_size: usize) -> Option<Self> {
        let (declaration, rest) = line.split_once(':')?.1.split_once(';')?;
        let number = |key| {
            let text = rest.split(';').find_map(|part| part.trim().strip_prefix(key))?;
            text.parse::<u16>().ok().map(usize::from)
        };
        let (offset, size) = (number("offset:")?, number("size:")?);
        let mut declaration = declaration.trim();
        let (mut shape, mut count) = (Shape::Scalar, None);
        if let Some((head, length)) = declaration.strip_suffix(']').and_then(|d| d.split_once('['))
        {
            (declaration, shape) = (head, Shape::Array);
            count = length.parse::<usize>().ok();
        }
        let name_start = declaration.rfind([' ', '*', ']'])? + 1;
        let (mut c_type, name) = declaration.split_at(name_start);
        for (prefix, located) in [("__data_loc", Shape::DataLoc), ("__rel_loc", Shape::RelLoc)] {
            if let Some(rest) = c_type.strip_prefix(prefix) {
                (c_type, shape) = (rest, located);
            }
        }
        let c_type = c_type.trim().trim_end_matches("[]").trim();
        let element_size = match (shape, count) {
            (Shape::Scalar, _) => size,
            (_, Some(count @ 1..)) if size >= count => size / count,
            _ => size_of_type(c_type, long_size),
        };
        let signed = number("signed:") == Some(1);
        let (name, c_type) = (name.to_owned(), c_type.to_owned());
        Some(Self { name, c_type, offset, size, signed, shape, element_size })
    }

    /// Whether every tracepoint has it.
    pub fn is_common(&self) -> bool {
        self.name.starts_with("common_")
    }

    /// The field's bytes in a sample's raw data; `None` if they lie outside it.
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        let end = self.offset + self.size;
        let in_place = raw.get(self.offset..end)?;
        match self.shape {
            Shape::Array if self.size == 0 => raw.get(self.offset..),
            Shape::Scalar | Shape::Array => Some(in_place),
            Shape::DataLoc | Shape::RelLoc => {
                let location = Cursor(in_place).u32().ok()? as usize;
                let start = (location & 0xffff) + if self.shape == Shape::RelLoc { end } else { 0 };
                raw.get(start..start + (location >> 16))
            }
        }
    }

    /// The field's value in a sample's raw data; `None` if it lies outside it.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<Value<'a>> {
        let bytes = self.bytes(raw)?;
        Some(match self.shape {
            Shape::Scalar => self.integer(bytes),
            _ if matches!(self.c_type.as_str(), "char" | "const char") => {
                Value::Text(Cursor(bytes).c_string())
            }
            _ => Value::Bytes(bytes),
        })
    }

    /// The elements of an array, from its [`bytes`](Self::bytes).
    pub fn elements<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
        bytes.chunks_exact(self.element_size.max(1)).map(|element| self.integer(element))
    }

    fn integer<'a>(&self, bytes: &'a [u8]) -> Value<'a> {
        let mut c = Cursor(bytes);
        let unsigned = match bytes.len() {
            1 => Ok(bytes[0].into()),
            2 => c.u16().map(u64::from),
            4 => c.u32().map(u64::from),
            8 => c.u64(),
            _ => return Value::Bytes(bytes),
        };
        let unused = 64 - 8 * bytes.len() as u32;
        match unsigned {
            Ok(value) if self.signed => Value::Signed((value << unused) as i64 >> unused),
            Ok(value) => Value::Unsigned(value),
            Err(_) => Value::Bytes(bytes),
        }
    }
}

fn size_of_type(c_type: &str, long_size: usize) -> usize {
    let has = |part| c_type.contains(part);
    if has("*") {
        long_size
    } else if has("64") || has("long long") {
        8
    } else if has("long") || has("cpumask") {
        long_size
    } else if has("16") || has("short") {
        2
    } else if has("32") || c_type.split(' ').any(|word| word == "int") {
        4
    } else {
        1
    }
}
