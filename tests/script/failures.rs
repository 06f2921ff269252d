//! Scripts that fail, stall or are cut short, and input that is wrong.

use std::fs;

use perf_irq_tests::{Cmd, Result, Signal, Test, binary, tests, wait_until};

use crate::support::Lab;

pub fn tests() -> Vec<Test> {
    tests![
        an_exception_shows_the_scripts_own_traceback,
        a_script_chooses_its_exit_status,
        a_missing_interpreter_is_named,
        bad_input_is_refused_before_a_script_starts,
        a_cut_file_is_read_with_a_warning,
        a_stalled_script_holds_the_reader_back_and_ctrl_c_gives_its_summary,
        a_closed_pipe_is_quiet_and_a_full_disk_is_not,
        a_perl_script_that_fails_has_no_summary,
        ctrl_c_skips_the_queued_events_but_finishes_an_interval,
    ]
}

/// Far more samples than a socket holds.
const MANY: &str = "-e raw_syscalls:sys_enter dd if=/dev/zero of=/dev/null count=40000";

fn an_exception_shows_the_scripts_own_traceback() -> Result {
    let lab = Lab::record(MANY)?;
    lab.write("s.py", "def trace_unhandled(*event):\n    1 / 0\ndef trace_end(): print('end')")?;
    let run = lab.run("script -s s.py").run()?.exits(1)?.stderr_has("ZeroDivisionError")?;
    let frames: Vec<_> = run.stderr.lines().filter(|line| line.contains("File ")).collect();
    assert_eq!(frames, [r#"  File "s.py", line 2, in trace_unhandled"#]);
    assert_eq!(run.stdout, "");

    lab.write("s.py", "def (")?.run("script -s s.py").run()?.exits(1)?.stderr_has("SyntaxError")?;
    for perl in ["sub trace_unhandled {\n die }", "\nsub {"] {
        let run = lab.write("s.pl", perl)?.run("script -s s.pl").run()?;
        assert_ne!(run.stderr_has("s.pl line 2")?.code, Some(0));
    }
    Ok(())
}

fn a_script_chooses_its_exit_status() -> Result {
    let lab = Lab::arm64_counts()?;
    lab.write("s.py", "import sys\ndef stat__interval(time): sys.exit(7)")?;
    lab.write("s.pl", "sub trace_end { exit 8 }")?;
    lab.write("killed.py", "import os\nos.kill(os.getpid(), 9)")?;
    lab.run("script -s s.py").run()?.exits(7)?;
    lab.run("script -s s.pl").run()?.exits(8)?;
    lab.run("script -s killed.py").run()?.exits(137)?.stderr_has("signal 9").map(drop)
}

fn a_missing_interpreter_is_named() -> Result {
    let lab = Lab::arm64_counts()?;
    for (script, message) in [("s.py", "needs python3"), ("s.pl", "needs perl")] {
        let command = lab.write(script, "")?.run("script -s").arg(script);
        command.env("PATH", lab.path("")).run()?.exits(1)?.stderr_has(message)?;
    }
    Ok(())
}

fn bad_input_is_refused_before_a_script_starts() -> Result {
    let lab = Lab::arm64_counts()?;
    lab.write("s.py", "print('started')")?.write("s.rb", "")?;
    for (words, message) in [
        ("-s s.py -i missing", "cannot read missing"),
        ("-s s.py -i s.py", "not a perf.data file"),
        ("-s s.py -C 0", "holds counts"),
        ("-s missing.py", "cannot read the script missing.py"),
        ("-s s.rb", "python:s.rb"),
        ("perf.data", "-i perf.data"),
    ] {
        let run = lab.run("script").words(words).run()?.exits(2)?.stderr_has(message)?;
        assert_eq!(run.stdout, "");
    }
    Ok(())
}

fn a_cut_file_is_read_with_a_warning() -> Result {
    let lab = Lab::record("-e page-faults -c 1 true")?;
    let whole = fs::read(lab.path("perf.data"))?;
    let word = |at: usize| u64::from_ne_bytes(whole[at..at + 8].try_into().unwrap()) as usize;
    let (records_start, records_len) = (word(40), word(48));
    fs::write(lab.path("cut.data"), &whole[..records_start + records_len - 300])?;
    let cut = lab.run("script -F tid,time -i cut.data").run()?.ok()?.stderr_has("warning")?.stdout;
    assert!(!cut.is_empty() && cut.len() < lab.ours("-F tid,time")?.len());
    Ok(())
}

fn a_stalled_script_holds_the_reader_back_and_ctrl_c_gives_its_summary() -> Result {
    let lab = Lab::record(MANY)?;
    let script = "
seen = 0
def raw_syscalls__sys_enter(*event):
    global seen
    seen += 1
    if seen == 1:
        print('stalled', flush=True)
        input()
def trace_end(): print(seen)
";
    let mut running = lab.write("s.py", script)?.run("script -s s.py").spawn()?;
    running.wait_for("stalled")?;
    let pid = running.pid();
    let status = |tid: &str| fs::read_to_string(format!("/proc/{pid}/task/{tid}/status"));
    wait_until("the reader sleeps", || Ok(status(&pid.to_string())?.contains("State:\tS")))?;
    running.signal_group(Signal::INT)?;
    running.wait_for("Ctrl-C again")?;
    running.write("go on\n")?;
    let run = running.wait()?.exits(130)?.stderr_has("only the first part")?;
    assert_eq!(run.stdout, "stalled\n1\n");
    Ok(())
}

fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() -> Result {
    let lab = Lab::record(MANY)?;
    lab.write("s.py", "def trace_unhandled(*event): print(event)")?;
    lab.write("s.pl", r#"sub trace_unhandled { print "@_\n" }"#)?;
    for words in ["", "-s s.py", "-s s.pl"] {
        let shell = |rest: &str| {
            let line = format!("{{ \"$0\" script {words}; echo status $? >&2; }} {rest}");
            Cmd::new("sh").arg("-c").arg(line).arg(binary()).dir(lab.path("")).run()
        };
        assert_eq!(shell("| head -1")?.stderr, "status 0\n");
        let full = shell("> /dev/full")?.stderr_has("No space left")?;
        assert!(!full.stderr.contains("status 0"), "{full}");
    }
    Ok(())
}

fn a_perl_script_that_fails_has_no_summary() -> Result {
    let lab = Lab::arm64_counts()?;
    for (body, status, message) in [
        ("sub stat__interval { pipe(my $r, my $w); close $r; syswrite($w, 1) }", 141, "signal 13"),
        ("sub stat__interval { die 'in a handler' }", 255, "in a handler at s.pl"),
        ("$! = 0; die 'at the top'", 255, "at the top at s.pl"),
    ] {
        lab.write("s.pl", &format!("sub trace_end {{ print 'end' }} {body}"))?;
        assert_eq!(lab.run("script -s s.pl").run()?.exits(status)?.stderr_has(message)?.stdout, "");
    }
    Ok(())
}

fn ctrl_c_skips_the_queued_events_but_finishes_an_interval() -> Result {
    let python = "
seen = 0
def count(*event):
    global seen
    seen += 1
    if seen == 1:
        print('stalled', flush=True)
        input()
trace_unhandled = stat__cycles = stat__instructions = count
def trace_end(): print(seen)
";
    let perl = r#"
$| = 1;
sub trace_unhandled { unless ($seen++) { print "stalled\n"; <STDIN> } }
*stat__cycles = *stat__instructions = \&trace_unhandled;
sub trace_end { print "$seen\n" }
"#;
    for (lab, calls) in [(Lab::record(MANY)?, 1), (Lab::arm64_counts()?, 2)] {
        for (name, script) in [("s.py", python), ("s.pl", perl)] {
            let mut running = lab.write(name, script)?.run("script -s").arg(name).spawn()?;
            running.wait_for("stalled")?;
            running.signal(Signal::INT)?;
            running.wait_for("Ctrl-C again")?;
            running.write("go on\n")?;
            assert_eq!(running.wait()?.exits(130)?.stdout, format!("stalled\n{calls}\n"));
        }
    }
    Ok(())
}
