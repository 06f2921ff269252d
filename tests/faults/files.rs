//! Root, working in a directory that another user has prepared.

use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};
use std::path::Path;

use perf_irq_tests::{Cmd, Result, Signal, Test, ensure, need, perf_irq, scratch_dir, tests};
use rustix::fs::inotify;
use tempfile::TempDir;

use crate::trial::{Trial, under};

const PLANTER: u32 = 65534;
const OWNER: u32 = 65533;

/// Every way to have a file written, with the file's name. They run in [`with_inputs`].
pub const WRITERS: &[(&str, &str)] = &[
    ("stat -n -o out true", "out"),
    ("stat --unbound --append -o out true", "out"),
    ("stat record --unbound true", "perf.data"),
    ("stat report -i ../counts -o out", "out"),
    ("stat diff ../counts ../counts -o out", "out"),
    ("list irqs -o out", "out"),
    ("list events cs -o out", "out"),
    ("explain -e cs -o out", "out"),
    ("doctor -o out", "out"),
    ("diagnose --backend proc -o out true", "out"),
    ("try --apply true --revert true --backend proc --pause 0 --rounds 2 -o out -- true", "out"),
    ("top -n 1 -d 100ms -o out", "out"),
    ("trace --format perfetto -o out true", "out"),
    ("noise -C 0 -o out true", "out"),
    ("late -o out true", "out"),
    ("diff ../samples ../samples -o out", "out"),
    ("record --unbound true", "perf.data"),
    ("record --unbound --overwrite -o out true", "out"),
    ("report -i ../samples -o out", "out"),
    ("script -i ../samples -g python", "perf-script.py"),
    ("man .", "perf-irq.1"),
];

pub fn tests() -> Vec<Test> {
    tests![
        every_command_with_an_output_option_is_tried,
        no_command_follows_another_users_link,
        nor_do_the_files_beside_a_recording,
        an_absolute_path_needs_no_right_to_the_working_directory,
        nothing_is_read_from_the_working_directory_unasked,
    ]
}

/// A directory with `counts`, `samples`, and an empty `work` to run commands in.
pub fn with_inputs() -> Result<TempDir> {
    let dir = scratch_dir()?;
    fs::create_dir(dir.path().join("work"))?;
    perf_irq("stat record --unbound -e cs -o counts true").dir(&dir).run()?.ok()?;
    let record = "record --unbound -e sched:sched_process_exit -c 1 -o samples true";
    perf_irq(record).dir(&dir).run()?.ok()?;
    Ok(dir)
}

fn every_command_with_an_output_option_is_tried() -> Result {
    let help = perf_irq("--help").run()?.ok()?.stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"stat"), "{help}");
    for command in commands {
        let writes = perf_irq(command).arg("--help").run()?.stdout.contains("--output");
        let is_tried = WRITERS.iter().any(|(words, _)| words.starts_with(command));
        assert!(is_tried || !writes, "add {command} to WRITERS");
    }
    Ok(())
}

fn plant(link: &Path, target: &str) -> Result {
    symlink(target, link)?;
    Ok(lchown(link, Some(PLANTER), Some(PLANTER))?)
}

fn precious(path: &Path) -> Result {
    fs::write(path, "precious")?;
    Ok(chown(path, Some(OWNER), Some(OWNER))?)
}

fn no_command_follows_another_users_link() -> Result {
    need::bpf()?;
    let dir = with_inputs()?;
    let path = |name: &str| dir.path().join(name);
    precious(&path("theirs"))?;
    plant(&path("planted"), "theirs")?;
    for (words, file) in WRITERS {
        for target in crate::sized(&["../theirs"][..], &["../theirs", "../missing"]) {
            let link = path("work").join(file);
            plant(&link, target)?;
            perf_irq(words).dir(path("work")).run()?.exits(2)?.stderr_has(file)?;
            assert_eq!(fs::read_to_string(path("theirs"))?, "precious", "{words}");
            assert!(!path("theirs.old").exists() && !path("missing").exists(), "{words}");
            fs::remove_file(link)?;
        }
        // A link of our own does not vouch for the one that it leads to.
        symlink("../planted", path("work").join(file))?;
        perf_irq(words).dir(path("work")).run()?.exits(2)?.stderr_has(file)?;
        assert_eq!(fs::read_to_string(path("theirs"))?, "precious", "{words}");
        fs::remove_file(path("work").join(file))?;
    }
    Ok(())
}

fn nor_do_the_files_beside_a_recording() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let path = |name: &str| dir.path().join(name);
    precious(&path("theirs"))?;
    fs::write(path("perf.data"), "earlier")?;
    plant(&path("perf.data.old"), "theirs")?;
    plant(&path("perf.data.1"), "theirs")?;
    let mut trial = Trial::start(perf_irq("record --unbound --overwrite").dir(&dir))?;
    trial.running.signal(Signal::USR2)?;
    trial.running.wait_for("perf.data.2")?;
    trial.end()?.run.ok()?;
    assert_eq!(fs::read_to_string(path("theirs"))?, "precious");
    assert_eq!(fs::read_to_string(path("perf.data.old"))?, "earlier");
    Ok(())
}

fn an_absolute_path_needs_no_right_to_the_working_directory() -> Result {
    need::bpf()?;
    need::tool("setpriv")?;
    let dir = scratch_dir()?;
    let (closed, out) = (dir.path().join("closed"), dir.path().join("out"));
    fs::create_dir(&closed)?;
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o700))?;
    chown(&closed, Some(OWNER), Some(OWNER))?;
    let plain = Cmd::new("setpriv").words("--bounding-set=-all --inh-caps=-all");
    under(plain, "list irqs -o").arg(&out).dir(&closed).run()?.ok()?;
    assert!(fs::read_to_string(out)?.contains("NET_RX"));
    Ok(())
}

/// Names that we, perf or an interpreter might look for.
const BAIT: &str = ".perfconfig perf-irq.toml cpi cpi.formula formula-cpi mapfile.csv vmlinux \
    perf-script.py perf-script.pl slowest-handlers slowest-handlers.py python3 perl true \
    Core.py Util.py sitecustomize.py usercustomize.py os.py pickle.py struct.py collections.py \
    strict.pm warnings.pm Exporter.pm";

fn nothing_is_read_from_the_working_directory_unasked() -> Result {
    need::bpf()?;
    need::tool("python3")?;
    need::tool("perl")?;
    let dir = with_inputs()?;
    let work = dir.path().join("work");
    fs::write(dir.path().join("asked.py"), "import Core, Util, collections, struct\nprint('ran')")?;
    fs::write(dir.path().join("asked.pl"), "use strict; use Perf::Trace::Core; print 'ran';")?;
    for name in BAIT.split(' ') {
        fs::write(work.join(name), "bait")?;
        fs::set_permissions(work.join(name), fs::Permissions::from_mode(0o755))?;
    }
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC)?;
    inotify::add_watch(&watcher, &work, inotify::WatchFlags::OPEN)?;
    let opened = || {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&watcher, &mut buffer);
        let name = |event: inotify::Event| event.file_name().unwrap_or(c".").to_owned();
        std::iter::from_fn(|| events.next().ok().map(name)).collect::<Vec<_>>()
    };
    for words in [
        "stat -e formula-cpi,cs true",
        "stat report -i ../counts",
        "list metrics",
        "report -i ../samples",
        "script -l",
        "script -i ../samples",
        "script -i ../samples -s ../asked.py",
        "script -i ../samples -s ../asked.pl",
    ] {
        let run = perf_irq(words).dir(&work).run()?.ok()?;
        let opened = opened();
        ensure!(opened.is_empty(), "{opened:?} were opened by {run}");
        ensure!(run.stdout.contains("ran") || !words.contains("asked"), "no script ran in {run}");
    }
    // The shipped script runs, and finds no interrupts in this recording.
    let shipped = perf_irq("script -i ../samples -s slowest-handlers").dir(&work).run()?;
    let opened_for_it = opened();
    ensure!(opened_for_it.is_empty(), "{opened_for_it:?} were opened by {shipped}");
    shipped.stderr_has("no complete hardirq or softirq")?;
    // The watch does see a file that is asked for.
    perf_irq("report -i cpi").dir(&work).run()?.exits(2)?;
    assert_eq!(opened(), [c"cpi".to_owned()]);
    Ok(())
}
