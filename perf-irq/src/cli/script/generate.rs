//! `-g`: a starter script for the events of a file.
//!
//! Names come from the file, so they enter the script only as identifiers of our making.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};

use perf_core::internal::data::Header;
use perf_core::tracepoint::{Format, PrintFormat};

use super::language::{Language, identifier, stat_handler};
use super::source::events;
use crate::exit;

const COMMON: [&str; 8] = [
    "event_name",
    "context",
    "common_cpu",
    "common_secs",
    "common_nsecs",
    "common_pid",
    "common_comm",
    "common_callchain",
];

/// Python's keywords, and the names that the starters use themselves.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif \
    else except finally for from global if import in is lambda nonlocal not or pass raise return \
    try while with yield event_name context show flag_str symbol_str irq_context _";

pub fn write(header: &Header, language: Language) -> anyhow::Result<()> {
    let (path, name) = match language {
        Language::Python => ("perf-script.py", "Python"),
        Language::Perl => ("perf-script.pl", "Perl"),
    };
    let written =
        OpenOptions::new().write(true).create_new(true).open(path).and_then(|mut file| {
            let written = file.write_all(starter(header, language).as_bytes());
            written.inspect_err(|_| drop(std::fs::remove_file(path)))
        });
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            exit::usage(format!("{path} exists already; move it away, or use another directory"))
        }
        _ => anyhow::anyhow!("cannot write {path}: {error}"),
    })?;
    exit::say("note", format_args!("generated {name} script: {path}"));
    Ok(())
}

fn starter(header: &Header, language: Language) -> String {
    let mut handlers = BTreeMap::new();
    for event in events(header) {
        let (name, body) = match &event.tracepoint {
            _ if header.is_stat => {
                handlers.insert("stat__interval".into(), piece(language, "interval").to_owned());
                let name = identifier(&stat_handler(event.base_name()));
                (name, piece(language, "stat").to_owned())
            }
            Some(format) => {
                let name = identifier(&language.handler(&format.system, &format.name));
                (name, tracepoint(format, language))
            }
            None => ("process_event".into(), piece(language, "sample").to_owned()),
        };
        handlers.insert(name, body);
    }
    let gap = if language == Language::Python { "\n\n" } else { "\n" };
    let handlers = handlers.iter().map(|(name, body)| body.replace("@NAME@", name));
    [piece(language, "head").to_owned()].into_iter().chain(handlers).collect::<Vec<_>>().join(gap)
}

/// The templates are in pieces, each under a line `--- NAME`.
fn piece(language: Language, name: &str) -> &'static str {
    let pieces = match language {
        Language::Python => include_str!("starters/python.txt"),
        Language::Perl => include_str!("starters/perl.txt"),
    };
    let mut pieces = pieces.split("--- ").filter_map(|piece| piece.split_once('\n'));
    pieces.find(|(title, _)| *title == name).map_or("", |(_, body)| body)
}

fn tracepoint(format: &Format, language: Language) -> String {
    let print_format = PrintFormat::of(format);
    let tables = print_format.tables();
    let mut parameters = COMMON.map(String::from).to_vec();
    let mut values = String::new();
    for (index, field) in format.fields.iter().enumerate().filter(|(_, f)| !f.is_common()) {
        let label = identifier(&field.name.replace(':', "_"));
        let mut variable = label.clone();
        while parameters.contains(&variable) || TAKEN.split(' ').any(|taken| taken == variable) {
            variable.push('_');
        }
        let lookup = tables
            .iter()
            .find(|(field, _)| *field == index)
            .map(|(_, table)| if table.delimiter.is_some() { "flag_str" } else { "symbol_str" });
        values += &match (language, lookup) {
            (Language::Python, None) => format!("        \"{label}\": {variable},\n"),
            (Language::Perl, None) => format!("        '{label}' => ${variable},\n"),
            (Language::Python, Some(lookup)) => format!(
                "        \"{label}\": {lookup}(event_name, \"{label}\", {variable}) or {variable},\n"
            ),
            (Language::Perl, Some(lookup)) => format!(
                "        '{label}' => {lookup}($event_name, '{label}', ${variable}) // ${variable},\n"
            ),
        };
        parameters.push(variable);
    }
    let (sigil, indent) = if language == Language::Perl { ("$", 8) } else { ("", 4) };
    let (common, own) = parameters.split_at(COMMON.len());
    let lines = common.chunks(4).chain(own.chunks(4)).map(|names| {
        let names: Vec<_> = names.iter().map(|name| format!("{sigil}{name},")).collect();
        format!("{:indent$}{}\n", "", names.join(" "))
    });
    let body = piece(language, "tracepoint").replace("@VALUES@\n", &values);
    body.replace("@PARAMETERS@\n", &lines.collect::<String>())
}
