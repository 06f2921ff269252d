//! Runs tests, and counts those that can't run here as skipped.

use std::fmt;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Trial};

use crate::{Result, bail};

/// Why a test can't run on this machine.
#[derive(Debug)]
pub struct Skip(pub String);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

/// Ends a test as skipped: `return skip("needs two CPUs")`.
pub fn skip<T>(reason: impl Into<String>) -> Result<T> {
    Err(Skip(reason.into()).into())
}

/// A named test. [`tests!`](crate::tests) makes these from functions.
pub struct Test {
    name: String,
    timeout: Duration,
    body: Box<dyn FnOnce() -> Result + Send>,
    check: fn() -> Result,
}

impl Test {
    /// A test that fails if `body` panics, returns an error or takes ten minutes.
    pub fn new(name: impl Into<String>, body: impl FnOnce() -> Result + Send + 'static) -> Self {
        let timeout = Duration::from_secs(600);
        Self { name: name.into(), timeout, body: Box::new(body), check: || Ok(()) }
    }

    /// Its name, with its module's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Also fails if `check` does, which runs afterwards however the test ended.
    pub fn then(self, check: fn() -> Result) -> Self {
        Self { check, ..self }
    }

    /// Replaces the time limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Prints a failure at once, followed by what `details` returns. The summary, which repeats the
    /// failure, never comes if a later test brings the machine down.
    pub fn explain(self, details: fn() -> String) -> Self {
        let body = self.body;
        let explained = move || {
            let (result, details) = (body(), details());
            result.inspect_err(|error| println!("\n{error:#}\n{details}"))
        };
        Self { body: Box::new(explained), ..self }
    }

    fn into_trial(self) -> Trial {
        let Self { name, timeout, body, check } = self;
        Trial::ignorable_test(name, move || {
            let (sender, receiver) = mpsc::channel();
            thread::spawn(move || sender.send(body()));
            let outcome = receiver.recv_timeout(timeout);
            check().map_err(|error| format!("{error:#}"))?;
            match outcome {
                Ok(Ok(())) => Ok(Completion::Completed),
                Ok(Err(error)) => match error.downcast_ref::<Skip>() {
                    Some(reason) => Ok(Completion::ignored_with(format!("skipped: {reason}"))),
                    None => Err(format!("{error:#}").into()),
                },
                Err(RecvTimeoutError::Timeout) => Err(format!("ran for over {timeout:?}").into()),
                Err(RecvTimeoutError::Disconnected) => Err("panicked; see above".into()),
            }
        })
    }
}

/// Makes a `Vec<Test>` from functions of type `fn() -> Result`, each named after its module.
#[macro_export]
macro_rules! tests {
    ($($function:path),* $(,)?) => {{
        let module = module_path!().split_once("::").map(|(_, module)| format!("{module}::"));
        let module = module.unwrap_or_default();
        vec![$($crate::Test::new(format!("{module}{}", stringify!($function)), $function)),*]
    }};
}

/// The whole of an area's `main`. It takes libtest's arguments, and `a|b` as a filter.
///
/// Tests run one at a time unless `--test-threads` says otherwise: they count what the whole
/// machine does.
pub fn run_tests(groups: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(1);
    let alternatives = arguments.filter.take_if(|filter| filter.contains('|'));
    let is_wanted = |test: &Test| {
        alternatives.as_ref().is_none_or(|list| list.split('|').any(|it| test.name.contains(it)))
    };
    let trials = groups.into_iter().flatten().filter(is_wanted).map(Test::into_trial).collect();
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// Polls until `done` is true. Fails after a minute, naming `what` was awaited.
pub fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done()? {
        if Instant::now() > deadline {
            bail!("gave up waiting for {what}");
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
