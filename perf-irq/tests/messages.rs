//! The libraries' messages name settings, never the command's flags.

use std::fs;
use std::path::{Path, PathBuf};

use perf_irq::{Error, Message, Session, Setting, Warning, WarningKind};

/// A container runtime's flags, which a message names outside backticks.
const FOREIGN_FLAGS: [&str; 2] = ["--privileged", "--security-opt"];

fn sources(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    // format/ has the command's own text, which `Display` gives unchanged. A diagnosis tells its
    // reader which command to run, and a trial's changes are lines for a shell.
    let commands = ["cli", "format", "diagnosis", "trial/change", "tests.rs"];
    let paths = paths.filter(|path| !commands.iter().any(|it| path.ends_with(it)));
    let paths = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The string literals of a file, up to its tests.
fn literals(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n").replace(r"\\", "").replace(r#"\""#, "\0").replace(r#"'"'"#, "");
    code.split('"').skip(1).step_by(2).map(|literal| literal.replace('\0', "\"")).collect()
}

/// Flags, and Rust names that are text and not a [`Setting`]. Whole commands stand between backticks.
fn faults(message: &str) -> Vec<String> {
    let is_flag = |word: &&str| {
        let name = word.strip_prefix("--").or_else(|| word.strip_prefix('-'));
        name.is_some_and(|name| name.starts_with(char::is_alphabetic))
            && !FOREIGN_FLAGS.contains(word)
    };
    let is_prose_or_flag = message.contains(' ') || message.starts_with("--") || message.len() == 2;
    let words = message.split('`').step_by(2).flat_map(|text| text.split([' ', '\n', '(']));
    let flags = words.filter(is_flag).filter(|_| is_prose_or_flag);
    let is_unknown = |quoted: &&str| quoted.contains("::") && !quoted.contains('{');
    let quoted = message.split('`').skip(1).step_by(2);
    flags.chain(quoted.filter(|it| is_unknown(it) || is_flag(it))).map(str::to_owned).collect()
}

#[test]
fn no_message_of_a_library_names_a_flag() {
    let found = faults("use --unbound (-C), `-e` or `Builder::cpus`, then `ulimit -n`");
    assert_eq!(found, ["--unbound", "-C),", "-e", "Builder::cpus"]);

    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [sources(&here.join("src")), sources(&here.join("../perf-core/src"))].concat();
    assert!(files.len() > 100);
    let mut found = Vec::new();
    for path in files {
        let faults = literals(&path).into_iter().flat_map(|message| faults(&message));
        found.extend(faults.map(|fault| format!("{}: {fault}", path.display())));
    }
    assert!(found.is_empty(), "name a Setting instead: {found:#?}");
}

/// `format!` would turn the setting into text, which no program can give its own name.
#[test]
fn no_setting_is_formatted_into_a_string() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    for path in [sources(&here.join("src")), sources(&here.join("../perf-core/src"))].concat() {
        for rest in fs::read_to_string(&path).unwrap().split("format!(").skip(1) {
            let mut depth = 1;
            let call = rest.split(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0
            });
            let call: String = call.take(1).collect();
            let is_variant = |name: &str| {
                name.starts_with(char::is_uppercase)
                    && name.chars().nth(1).is_some_and(char::is_lowercase)
            };
            let names_one = call.contains("Setting::") || call.split('{').skip(1).any(is_variant);
            assert!(!names_one, "use message! in {}: {call}", path.display());
        }
    }
}

fn spell(setting: Setting, value: Option<&str>) -> String {
    format!("<{} {}>", setting.name(), value.unwrap_or("-"))
}

#[test]
fn settings_are_data_and_text_that_looks_like_one_is_left_alone() {
    let (outside, irq) = (Setting::Cpus.to_string(), Setting::Irq.with("a`b"));
    let error = Error::usage(format_args!("{outside}: use {} or {irq}", Setting::Cpus));
    let mut warning = Warning::new(WarningKind::Other, format_args!("{error}!"));
    assert_eq!(warning.message, "`Builder::cpus`: use `Builder::cpus` or `Builder::irq(\"a`b\")`!");
    assert_eq!(warning.to_string(), warning.message);
    let message = Message::new(&warning);
    assert!(message.settings().eq([(Setting::Cpus, None), (Setting::Irq, Some("a`b"))]));
    assert_eq!(message.spelled(spell), "`Builder::cpus`: use <cpus -> or <irq a`b>!");
    warning.message = "changed".into();
    assert_eq!(Message::new(&warning).spelled(spell), "changed");
}

#[test]
fn settings_survive_the_errors_that_quote_them() {
    let error = Session::builder().outside_irq().unbound().start().unwrap_err();
    assert!(
        Message::new(error).spelled(spell).starts_with("<outside_irq -> and <unbound -> exclude")
    );

    let error = perf_core::formula::Formulas::new().add_metric("ipc").unwrap_err();
    assert!(Message::new(Error::from(error)).spelled(spell).starts_with("<metric ->:1:1: "));
}
