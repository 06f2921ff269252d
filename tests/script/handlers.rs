//! What handlers are given, and what surrounds a script.

use perf_irq_tests::{Cmd, Result, Test, need, tests};

use crate::support::{Lab, SYSCALLS};

pub fn tests() -> Vec<Test> {
    tests![
        python_handlers_get_what_perf_gives,
        process_event_gets_what_perf_gives,
        perl_handlers_get_what_perf_gives,
        signed_fields_and_perl_arrays_are_decoded,
        a_script_keeps_its_arguments_input_and_output,
        nothing_is_imported_from_the_working_directory,
        a_scripts_own_module_comes_before_our_helper,
        starters_run_and_overwrite_nothing,
        perf_reads_our_tracepoint_formats_without_complaint,
        a_perl_script_is_the_main_program,
        starters_escape_names,
    ]
}

const TRACEPOINTS: &str =
    "-g -e raw_syscalls:*,sched:sched_switch,sched:sched_process_exec sleep 0.01";

fn python_handlers_get_what_perf_gives() -> Result {
    let lab = Lab::record(TRACEPOINTS)?;
    let script = "
import os, sys
sys.path.append(os.environ['PERF_EXEC_PATH'] + '/scripts/python/Perf-Trace-Util/lib/Perf/Trace')
from Core import *
from perf_trace_context import *
def trace_begin(): print('begin', __name__, sys.argv)
def trace_end(): print('end')
def raw_syscalls__sys_enter(name, context, *rest):
    print(name, common_flags(context), common_pc(context), rest[:5], rest[5][:1], rest[6:])
def sched__sched_switch(name, context, cpu, s, ns, pid, comm, chain, a, b, c, state, d, e, f, sample):
    print(a, b, c, d, e, f, flag_str(name, 'prev_state', state) if state else 0, sample['ev_name'])
def trace_unhandled(name, context, fields):
    print(name, {**fields, 'common_callchain': len(fields['common_callchain'])})
";
    let text = lab.write("s.py", script)?.same("-s s.py one")?;
    for part in ["bytearray(b'", " S sched:sched_switch", "'filename': '/", "\nend\n"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    Ok(())
}

fn process_event_gets_what_perf_gives() -> Result {
    let lab = Lab::record("-g -e cs:k -c 1 --switch-events sleep 0.01")?;
    let script = "
def process_event(d):
    print([d[key] for key in 'ev_name comm dso dso_bid symbol symoff raw_buf brstack iregs'.split()])
    print([d['sample'][key] for key in 'pid tid cpu ip time period addr datasrc_decode'.split()])
    print(d['attr'][:64], d['callchain'][:3])
def context_switch(*arguments): print(arguments)
";
    assert!(lab.write("s.py", script)?.same("-s s.py")?.contains("schedule"));
    Ok(())
}

fn perl_handlers_get_what_perf_gives() -> Result {
    let lab = Lab::record("-g -e sched:sched_switch,sched:sched_process_exec sleep 0.01")?;
    let script = r#"
use lib "$ENV{PERF_EXEC_PATH}/scripts/perl/Perf-Trace-Util/lib";
use Perf::Trace::Core;
use Perf::Trace::Context;
sub trace_begin { print "begin @ARGV\n" }
sub sched::sched_switch {
    my $state = $_[11] && flag_str($_[0], 'prev_state', $_[11]);
    print "@_[0, 2..6, 8..14] $state $_[7][0]{sym}{name} ", common_flags($_[1]), "\n";
}
sub sched::sched_process_exec { print "@_[8..10]\n" }
sub process_event { print join(' ', unpack('LSS', $_[0]), unpack('QLLQ', $_[2]), length $_[3]), "\n" }
"#;
    assert!(lab.write("s.pl", script)?.same("-s s.pl one")?.contains(" S "));
    Ok(())
}

/// perf gives 4294967295 for an `int` of -1, and Perl a 0 for any array.
fn signed_fields_and_perl_arrays_are_decoded() -> Result {
    let lab = Lab::record("-e kmem:kmalloc,raw_syscalls:sys_enter -- sh -c exit${IFS}")?;
    let python = "def trace_unhandled(name, context, fields): print(fields.get('node'))";
    assert!(lab.write("s.py", python)?.ours("-s s.py")?.contains("\n-1\n"));
    let perl = r#"sub raw_syscalls::sys_enter {
        printf("NR %d (%s)\n", $_[8], join(', ', map { sprintf('%x', $_) } @{$_[9]})) }"#;
    let theirs = lab.theirs("-F trace")?;
    let theirs = theirs.lines().filter(|line| line.starts_with("NR "));
    assert!(lab.write("s.pl", perl)?.ours("-s s.pl")?.lines().eq(theirs));
    Ok(())
}

fn a_script_keeps_its_arguments_input_and_output() -> Result {
    let lab = Lab::arm64_counts()?;
    lab.write("a script", "import sys\ndef trace_end(): print(*sys.argv, input(), sep='|')")?;
    lab.write("s.pl", r#"sub trace_end { print join('|', $0, @ARGV, scalar <STDIN>) }"#)?;
    for (spec, name) in [("python:a script", "a script"), ("s.pl", "s.pl")] {
        let command = lab.run("script -s").args([spec, "--", "-i", "two words", "report"]);
        let mut running = command.spawn()?;
        running.write("typed\n")?;
        assert_eq!(running.wait()?.ok()?.stdout, format!("{name}|-i|two words|report|typed\n"));
    }
    Ok(())
}

fn nothing_is_imported_from_the_working_directory() -> Result {
    let (lab, elsewhere) = (Lab::arm64_counts()?, Lab::empty()?);
    for name in ["Core", "Util", "pickle", "linecache", "struct", "json", "perf_trace_context"] {
        lab.write(&format!("{name}.py"), "raise SystemExit('imported')")?;
    }
    lab.write("strict.pm", "die 'imported'")?;
    elsewhere.write("s.py", "import json, Core, Util\nprint('ran')")?;
    elsewhere.write("s.pl", "use strict; use Perf::Trace::Util; print qq(ran\\n)")?;
    for script in ["s.py", "s.pl"] {
        assert_eq!(lab.ours(&format!("-s {}", elsewhere.path(script).display()))?, "ran\n");
    }
    lab.ours("report handler-cpi").map(drop)
}

fn a_scripts_own_module_comes_before_our_helper() -> Result {
    let lab = Lab::arm64_counts()?;
    lab.write("Util.py", "MINE = 7")?.write("s.py", "import Util\nprint(Util.MINE)")?;
    assert_eq!(lab.ours("-s s.py")?, "7\n");
    Ok(())
}

fn starters_run_and_overwrite_nothing() -> Result {
    need::tool("perl")?;
    // kmalloc has flags, and mmap has a field named like a Python built-in.
    let sampled =
        Lab::record(&format!("-e page-faults,kmem:kmalloc,syscalls:sys_enter_mmap {SYSCALLS}"))?;
    let counted = Lab::arm64_counts()?;
    for (language, script) in [("python", "perf-script.py"), ("perl", "perf-script.pl")] {
        for (lab, parts) in [(&sampled, ["gfp_flags=", "period="]), (&counted, ["cycles", "val="])]
        {
            lab.ours(&format!("-g {language}"))?;
            let run = lab.run("script -s").arg(script).run()?.ok()?;
            assert!(!run.stderr.contains(script), "{run}");
            run.stdout_has(parts[0])?.stdout_has(parts[1])?.stdout_has("in trace_end")?;

            lab.write(script, "edited")?;
            lab.run("script -g").arg(language).run()?.exits(2)?.stderr_has("exists already")?;
            assert_eq!(std::fs::read_to_string(lab.path(script))?, "edited");
        }
    }
    Ok(())
}

fn perf_reads_our_tracepoint_formats_without_complaint() -> Result {
    need::root()?;
    let lab = Lab::empty()?;
    lab.run("record --unbound -e sched:sched_process_exit true").run()?.ok()?;
    let perf = Cmd::new(need::tool("perf")?).words("script -i perf.data").dir(lab.path(""));
    assert_eq!(perf.run()?.ok()?.stdout_has("comm=true")?.stderr, "");
    let file = std::fs::read(lab.path("perf.data"))?;
    let file = String::from_utf8_lossy(&file);
    assert!(file.contains("field: char data;") && file.contains("data max type_len"));
    Ok(())
}

fn a_perl_script_is_the_main_program() -> Result {
    let script = r#"
my $kept = 'kept';
$SIG{USR1} = sub { print "signal\n" };
sub main { print "main ran\n"; 0 }
sub stat__interval {}
sub trace_end { kill USR1 => $$; system('false'); print "$kept ", scalar <DATA> }
END { print "the end\n" }
exit main() unless caller;
__END__
data
"#;
    let text = Lab::arm64_counts()?.write("s.pl", script)?.ours("-s s.pl")?;
    assert_eq!(text, "main ran\nsignal\nkept data\nthe end\n");
    Ok(())
}

fn starters_escape_names() -> Result {
    let lab = Lab::empty()?;
    let name = "é\u{9b}\u{202e}\x1b";
    std::fs::copy("/bin/true", lab.path(name))?;
    let lab = Lab::record(&format!("-e sched:sched_process_exit {}", lab.path(name).display()))?;
    for (language, script, escaped) in [
        ("python", "-s perf-script.py", r"é\x9b\u202e\x1b"),
        ("perl", "-s perf-script.pl", r"é\x9b\x{202e}\x1b"),
    ] {
        lab.ours(&format!("-g {language}"))?;
        let text = lab.ours(script)?;
        assert!(text.contains(escaped) && !text.contains(['\u{9b}', '\u{202e}', '\x1b']), "{text}");
    }
    Ok(())
}
