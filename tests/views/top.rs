use perf_irq_tests::{
    Cmd, Context, Result, Signal, Test, binary, load, need, perf_irq, tests, wait_until,
};
use rustix::process::{Pid, kill_process};

use crate::hostile;
use crate::terminal::Terminal;

pub fn tests() -> Vec<Test> {
    tests![
        the_live_view_filters_maps_and_resizes,
        details_are_measured_only_while_they_are_shown,
        the_terminal_is_restored_on_every_exit,
        it_ends_when_the_terminal_hangs_up,
        no_color_is_obeyed,
        batch_prints_count_time_and_max_together,
        without_rights_it_shows_counts_and_says_so,
    ]
}

fn start(command: &str) -> Result<Terminal> {
    need::bpf()?;
    let terminal = Terminal::open()?;
    terminal.press(&[command, "Enter"])?;
    terminal.shows("CALLS/s")?;
    Ok(terminal)
}

fn the_live_view_filters_maps_and_resizes() -> Result {
    let terminal = start("$P top irq -d 0.1")?;
    load::loopback(100)?;
    terminal.press(&["/", "net_rx", "Enter"])?;
    let screen = terminal.wait("one row", |it| it.contains("NET_RX") && !it.contains("vector"))?;
    assert!(screen.lines().nth(23).is_some_and(|keys| keys.starts_with("q quit")), "{screen}");
    terminal.press(&["m"])?;
    terminal.shows("softirq NET_RX on CPU")?;
    terminal.press(&["m", "p"])?;
    terminal.tmux(&["resize-window", "-x", "132", "-y", "40"])?;
    terminal.wait("a larger view", |screen| {
        screen.lines().nth(39).is_some_and(|keys| keys.contains("p resume"))
    })?;
    terminal.tmux(&["resize-window", "-x", "20", "-y", "5"])?;
    terminal.shows("Too small").map(drop)
}

fn details_are_measured_only_while_they_are_shown() -> Result {
    let terminal = start("$P top -d 0.1 --softirq=NET_RX")?;
    let pid = terminal.job()?;
    let maps = || -> Result<usize> {
        let links = std::fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
        let targets = links.filter_map(|link| std::fs::read_link(link.path()).ok());
        Ok(targets.filter(|target| target.to_string_lossy().contains("bpf-map")).count())
    };
    let before = maps()?;
    terminal.press(&["Enter"])?;
    let screen = terminal.wait("the sender as a victim", |screen| {
        hostile::send(2000).is_ok() && screen.contains(r#"=a,"\x1b"#)
    })?;
    assert!(screen.contains("Time per call") && screen.contains(r"\nb on CPU "), "{screen}");
    assert!(maps()? > before);
    terminal.shows("include the extra probes")?;
    terminal.wait("a function of the network stack", |screen| {
        let functions = screen.split_once("Functions").map_or("", |(_, below)| below);
        load::loopback(5000).is_ok()
            && ["udp", "ip_", "net"].iter().any(|it| functions.contains(it))
    })?;
    terminal.wait("UDP among the layers", |screen| {
        let layers = screen.split_once("Layers").map_or("", |(_, below)| below);
        load::loopback(5000).is_ok() && layers.lines().take(3).any(|line| line.contains("udp "))
    })?;
    terminal.press(&["Enter", "F"])?;
    terminal.wait("functions with their context", |screen| {
        load::loopback(5000).is_ok() && screen.contains(" in NET_RX")
    })?;
    terminal.press(&["Escape"])?;
    wait_until("the second session to end", || Ok(maps()? == before))
}

fn the_terminal_is_restored_on_every_exit() -> Result {
    need::bpf()?;
    let terminal = Terminal::open()?;
    let tty = terminal.state("#{pane_tty}")?;
    for way in ["q", "C-c", "SIGTERM", "SIGQUIT"] {
        let check = "[ $(stty -g) = $modes ] && echo restored-$status";
        let command = format!("clear; modes=$(stty -g); $P top; status=$?; {check}");
        terminal.press(&[&command, "Enter"])?;
        terminal.shows("q quit")?;
        Cmd::new("stty").args(["-a", "-F", &tty]).run()?.stdout_has("-icanon")?;
        match Pid::from_raw(terminal.job()? as i32).context("no job")? {
            pid if way == "SIGTERM" => kill_process(pid, Signal::TERM)?,
            pid if way == "SIGQUIT" => kill_process(pid, Signal::QUIT)?,
            _ => terminal.press(&[way])?,
        }
        terminal.shows("restored-0")?;
        assert_eq!(terminal.state("#{alternate_on} #{cursor_flag}")?, "0 1", "after {way}");
    }
    terminal.press(&["$P top", "Enter"])?;
    terminal.shows("q quit")?;
    terminal.press(&["C-z"])?;
    terminal.shows("Stopped")?;
    terminal.press(&["fg", "Enter"])?;
    terminal.shows("CALLS/s").map(drop)
}

fn it_ends_when_the_terminal_hangs_up() -> Result {
    // With SIGHUP ignored, only the failing terminal can tell it to stop.
    let terminal = start("(trap '' HUP; exec $P top -d 100 --duration 100)")?;
    let status = format!("/proc/{}/status", terminal.job()?);
    drop(terminal);
    wait_until("top to end", || {
        Ok(std::fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie")))
    })
}

fn no_color_is_obeyed() -> Result {
    for (setting, expected) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        let terminal = start(&format!("{setting} $P top"))?;
        let screen = terminal.tmux(&["capture-pane", "-p", "-e"])?;
        let colours = ["[36m", ";36m", "38;5;"];
        assert_eq!(colours.iter().any(|code| screen.contains(code)), expected, "{screen}");
        assert!(screen.contains("7m"), "the cursor is not reversed in {screen}");
    }
    Ok(())
}

fn batch_prints_count_time_and_max_together() -> Result {
    need::bpf()?;
    let run = perf_irq("top -n 3 -d 50ms").run()?.ok()?;
    assert_eq!(run.stdout.matches("CALLS/s").count(), 3, "{run}");

    let command = perf_irq("top --batch -d 100 --softirq=NET_RX -e cs --metric one=calls/calls");
    let run = command.around(|| load::loopback(1000))?.ok()?;
    let words = |with: &str| {
        let line = run.stdout.lines().find(|line| line.contains(with)).unwrap_or_default();
        line.split_whitespace().collect::<Vec<_>>()
    };
    assert_eq!(words("CALLS/s")[3..9], ["CALLS/s", "CPU%", "AVG", "P99", "MAX", "cs/call"]);
    assert!(words("NET_RX")[3..9].iter().all(|cell| *cell != "-"), "{run}");
    assert_eq!((words("CALLS/s")[9], words("NET_RX")[9]), ("one", "1.00"));
    assert!(!run.stdout.contains('\x1b'));
    Ok(())
}

fn without_rights_it_shows_counts_and_says_so() -> Result {
    need::root()?;
    let top = Cmd::new(need::tool("setpriv")?).words("--bounding-set=-all --inh-caps=-all");
    let top = top.arg(binary()).words("top -d 100 --softirq=NET_RX");
    let run = top.around(|| load::loopback(1000))?.ok()?;
    let run = run.stdout_has("Counts only, from /proc")?.stdout_has("NET_RX")?;
    assert!(!run.stdout.contains("CPU%") && !run.stdout.contains("vector"), "{run}");
    Ok(())
}
