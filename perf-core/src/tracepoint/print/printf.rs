//! The kernel's `printf`, with the `%p` extensions that tracepoints use.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::expression::{IntegerType, join};
use super::{Kernel, Value};

/// A width comes from the file, and must not be able to exhaust memory.
const MAX_WIDTH: usize = 4096;

struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    bytes: u8,
}

/// Appends `format` to `out`. `None` means that it asks for something that we can't print.
pub(super) fn write<'a>(
    out: &mut String,
    mut format: &str,
    long_size: u8,
    arguments: &mut dyn Iterator<Item = Option<Value<'a>>>,
    kernel: &dyn Kernel,
) -> Option<()> {
    while let Some((before, after)) = format.split_once('%') {
        out.push_str(before);
        format = after;
        if let Some(rest) = format.strip_prefix('%') {
            out.push('%');
            format = rest;
            continue;
        }
        let conversion = Conversion::parse(&mut format, long_size, arguments)?;
        let letter = format.chars().next()?;
        format = &format[letter.len_utf8()..];
        let extension =
            take(&mut format, |character| letter == 'p' && character.is_ascii_alphanumeric());
        // It depends on a variable of the kernel's, such as `jiffies`.
        let Some(value) = arguments.next()? else {
            out.push('?');
            continue;
        };
        let text = match letter {
            'c' => char::from(value.number()? as u8).to_string(),
            's' => {
                let text = value.text(kernel);
                text.chars().take(conversion.precision.unwrap_or(usize::MAX)).collect()
            }
            'p' => pointer(extension, &value, kernel)?,
            _ => conversion.integer(letter, value.number()?)?,
        };
        let padding = " ".repeat(conversion.width.saturating_sub(text.chars().count()));
        out.extend(if conversion.flags.contains('-') { [text, padding] } else { [padding, text] });
    }
    out.push_str(format);
    Some(())
}

fn take<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    taken
}

impl<'a> Conversion<'a> {
    fn parse<'v>(
        format: &mut &'a str,
        long_size: u8,
        arguments: &mut dyn Iterator<Item = Option<Value<'v>>>,
    ) -> Option<Self> {
        let mut size = |format: &mut &str| {
            let size = match take(format, |c| c.is_ascii_digit() || c == '*') {
                "" => 0,
                "*" => arguments.next()??.number()?.try_into().ok()?,
                digits => digits.parse().ok()?,
            };
            Some(MAX_WIDTH.min(size))
        };
        let flags = take(format, |c| "-+ #0".contains(c));
        let width = size(format)?;
        let precision = match take(format, |c| c == '.') {
            "" => None,
            _ => Some(size(format)?),
        };
        let bytes = match take(format, |c| "hlLzZtj".contains(c)) {
            "hh" => 1,
            "h" => 2,
            "" => 4,
            "l" | "z" | "Z" | "t" => long_size,
            _ => 8,
        };
        Some(Self { flags, width, precision, bytes })
    }

    fn integer(&self, letter: char, value: i128) -> Option<String> {
        let signed = matches!(letter, 'd' | 'i');
        let value = IntegerType { bytes: self.bytes, signed }.fit(value);
        let marked = |prefix| if self.flags.contains('#') && value != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            'd' | 'i' if value < 0 => ("-", value.unsigned_abs().to_string()),
            'd' | 'i' if self.flags.contains('+') => ("+", value.to_string()),
            'd' | 'i' | 'u' => ("", value.to_string()),
            'x' => (marked("0x"), format!("{value:x}")),
            'X' => (marked("0X"), format!("{value:X}")),
            'o' => (marked("0"), format!("{value:o}")),
            _ => return None,
        };
        let zeros = self.flags.contains('0') && !self.flags.contains('-');
        let filled = if zeros { self.width.saturating_sub(prefix.len()) } else { 0 };
        let least = self.precision.unwrap_or(filled);
        Some(format!("{prefix}{digits:0>least$}"))
    }
}

fn pointer(extension: &str, value: &Value<'_>, kernel: &dyn Kernel) -> Option<String> {
    let hex = |bytes: &[u8], between| join(bytes.iter().map(|b| format!("{b:02x}")), between);
    let Some(bytes) = value.bytes() else {
        let address = value.number()? as u64;
        let symbol = extension.starts_with(['s', 'S', 'f', 'F']).then(|| kernel.symbol(address));
        return Some(match symbol.flatten() {
            Some((name, _)) if extension.starts_with(['s', 'f']) => name,
            Some((name, offset)) => format!("{name}+{offset:#x}"),
            None if address == 0 && extension.is_empty() => "(nil)".to_owned(),
            None => format!("{address:#x}"),
        });
    };
    Some(match extension {
        "I4" => Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string(),
        "I6c" => Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string(),
        "I6" => join(bytes.get(..16)?.chunks(2).map(|pair| hex(pair, "")), ":"),
        "M" => hex(bytes.get(..6)?, ":"),
        "U" | "Ub" => {
            let bytes = bytes.get(..16)?;
            join([0..4, 4..6, 6..8, 8..10, 10..16].into_iter().map(|at| hex(&bytes[at], "")), "-")
        }
        _ => socket_address(bytes, extension.strip_prefix("IS")?.contains('p'))?,
    })
}

fn socket_address(bytes: &[u8], with_port: bool) -> Option<String> {
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let address: std::net::IpAddr = match u16::from_ne_bytes(*bytes.first_chunk()?).into() {
        libc::AF_INET => (*bytes.get(4..)?.first_chunk::<4>()?).into(),
        libc::AF_INET6 => (*bytes.get(8..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(if with_port {
        std::net::SocketAddr::new(address, port).to_string()
    } else {
        address.to_string()
    })
}
