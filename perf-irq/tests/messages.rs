//! The libraries' messages name settings, never the command's flags.

use std::fs;
use std::path::{Path, PathBuf};

use perf_irq::Setting;

/// A container runtime's flags, which a message names outside backticks.
const FOREIGN_FLAGS: [&str; 2] = ["--privileged", "--security-opt"];

fn sources(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with("cli") && !path.ends_with("tests.rs"));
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

/// Flags, and Rust names that no [`Setting`] has. Whole commands stand between backticks.
fn faults(message: &str) -> Vec<String> {
    let message = Setting::respell(message, |_, _| String::new());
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
    let found = faults("use --unbound (-C), `-e` or `Builder::nil`, then `ulimit -n`");
    assert_eq!(found, ["--unbound", "-C),", "-e", "Builder::nil"]);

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
