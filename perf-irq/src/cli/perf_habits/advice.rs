//! What to use in place of each of perf's options and commands.

/// Each entry has some names, and the advice for all of them.
type Table = &'static [(&'static str, &'static str)];

pub fn for_options_of(command: &str) -> &'static [Table] {
    match command {
        "stat" => &[STAT, MEASURING],
        "record" => &[RECORD, MEASURING],
        "report" => &[REPORT, READING],
        "script" => &[SCRIPT, READING],
        "top" => &[TOP, MEASURING, READING],
        _ => &[],
    }
}

pub const COMMANDS: &[Table] = &[&[
    ("annotate", "`perf annotate` reads our recordings"),
    ("evlist", "`perf evlist` reads our files, and `perf-irq explain` shows what an event opens"),
    ("archive buildid-cache buildid-list data inject", "use perf itself, which reads our files"),
    ("kwork", "use `perf-irq stat --workqueue=all --irq=all --softirq=all`, or `perf-irq trace`"),
    ("sched", "`perf-irq late` explains late wake-ups; for the rest use perf itself"),
    ("timechart", "use `perf-irq trace --format perfetto`"),
    (
        "ftrace probe",
        "`perf-irq stat --inside FUNC` times a handler's functions; for the rest use perf itself",
    ),
    ("kallsyms", "use `perf-irq list functions`"),
    (
        "iostat",
        "`perf-irq stat --by device` has each disk's interrupts; for the buses use perf itself",
    ),
    ("check test", "`perf-irq doctor` checks this machine"),
    ("config", "there is no configuration file; give options on the command line"),
    ("daemon", "use `perf-irq serve`, or `perf-irq record --overwrite`"),
    ("version", "use `perf-irq --version`"),
    ("bench c2c kmem kvm lock mem", "it is not about interrupts; use perf itself"),
]];

const MEASURING: Table = &[
    ("--all-kernel", "put :k after each event"),
    ("--all-user", "put :u after each event"),
    ("--group", "put the events in braces, as in -e '{cycles,instructions}'"),
    ("-i --no-inherit", "a task's children always count; `perf` can leave them out"),
    ("--control", "start and stop a session from Rust or Python"),
    ("-u --uid", "choose the user's tasks with -G CGROUP or -p"),
    ("-r --realtime", "run perf-irq under `chrt`"),
    ("-b --branch-any -j --branch-filter --branch-history", "for branch records use `perf record`"),
    ("--namespaces", "split by cgroup, with `perf-irq record --all-cgroups` or --by cgroup"),
    (
        "--num-thread-synthesize --proc-map-timeout --synth --tail-synthesize",
        "leave it out: running tasks are always described at the start",
    ),
];

const STAT: Table = &[
    ("-g", "put the events in braces, as in -e '{cycles,instructions}'"),
    ("-S --sync", "run `sync` first"),
    ("--pre --post", "run it before or after, or compare single runs with `perf-irq diff`"),
    ("--for-each-cgroup", "-G a,b counts every event in each cgroup"),
    ("--cputype --pmu-filter", "name the PMU in the event, as in cpu_core/cycles/"),
    (
        "-T --transaction --topdown --td-level --smi-cost",
        "name the vendor's metrics with -M, such as -M TopdownL1",
    ),
    ("--iostat", "--by device has each disk's interrupts; for the buses use `perf stat`"),
    (
        "--metric-only --hide-zero-events --no-csv-summary --table",
        "pick the columns or rows out of --format csv or json",
    ),
    (
        "--metric-no-group --metric-no-merge --metric-no-threshold",
        "write the formula in a file, and give it with -f",
    ),
    (
        "--per-cache --per-cluster --per-die --per-node --percore-show-thread",
        "use --per-core, --per-socket or -A",
    ),
    ("--per-thread", "use --by victim, or one run for each -t"),
    ("--interval-clear", "`perf-irq top` redraws the screen"),
    ("--log-fd", "use -o /dev/fd/N"),
    ("--quiet", "use -o /dev/null, or 2>/dev/null with `stat record`"),
    ("--scale", "--format json has each event's raw count beside the scaled one"),
    ("--affinity", "leave it out; with -C we stay off the measured CPUs"),
    ("--record-tpebs --tpebs-mode", "for retire latencies use `perf stat`"),
];

const RECORD: Table = &[
    ("-D --delay", "record from the start, and cut it off with `report --time +SECONDS,`"),
    (
        "-k --clockid",
        "samples have perf's own clock, and the file has its time of day; for another use `perf record`",
    ),
    ("-z --compression-level", "compress the file afterwards, or bound it with --max-size"),
    (
        "-B --no-buildid --buildid-all --debuginfod --kcore --vmlinux",
        "leave it out: the file has the build ids and kernel symbols that it needs",
    ),
    ("-s --stat --no-samples --running-time", "for counts use `perf-irq stat`, or a group with :S"),
    (
        "--switch-output --switch-output-event --switch-max-files --timestamp-filename -S --snapshot",
        "use --overwrite, which writes a file on SIGUSR2",
    ),
    (
        "--affinity --aio --mmap-flush --no-buffering --per-thread --threads",
        "if records are lost, raise -m",
    ),
    (
        "--kernel-callchains --user-callchains",
        "-g gives the kernel's stacks in interrupts, and both halves elsewhere",
    ),
    (
        "--off-cpu --off-cpu-thresh --switch-events --latency",
        "`perf-irq late` explains waits for a CPU; for the rest use `perf record`",
    ),
    ("--dry-run", "`perf-irq explain -e EVENTS` shows what would be opened"),
    ("--strict-freq", "a warning says when the frequency is lowered; -c sets a fixed period"),
    ("--exclude-perf", "use --filter 'comm != \"perf-irq\"'"),
    ("--timestamp-boundary", "`perf-irq script` prints each sample's time"),
    (
        "-I --intr-regs --user-regs -W --weight --phys-data --data-page-size --code-page-size --data-mmap --sample-mem-info --transaction --aux-sample",
        "for these details of a sample use `perf record`, whose files we read",
    ),
    ("--setup-filter --clang-opt --clang-path", "for BPF of your own use `perf record`"),
];

const READING: Table = &[
    (
        "-M --disassembler-style --asm-raw --source --objdump --prefix --prefix-strip --percent-type --sym-annotate",
        "`perf annotate` reads our recordings",
    ),
    (
        "--inline --addr2line --addr2line-style --unwind-style --stitch-lbr",
        "for inlined functions and DWARF unwinding use perf, which reads our recordings",
    ),
    ("--itrace", "for hardware traces use perf"),
    (
        "-D --dump-raw-trace --dump-unsorted-raw-trace --disable-order --stats --mmaps --tasks",
        "`perf report` dumps our recordings too",
    ),
    (
        "--header-only -I --show-info",
        "--header says where and when it was recorded; `perf report --header-only` has more",
    ),
    ("--switch-on --switch-off --show-on-off-events", "cut a range out of a recording with --time"),
    ("--demangle --demangle-kernel", "names are always demangled; for the raw ones use perf"),
    ("--full-source-path", "`report --format json` has each file's whole path"),
    (
        "--ignore-vmlinux --modules --show-kernel-path",
        "name the symbols to use with --kallsyms or -k, in `report` or `script`",
    ),
];

const REPORT: Table = &[
    ("-G --inverted", "use -g callees"),
    (
        "--parent -x --exclude-other --ignore-callees --max-stack",
        "use -g, or search the flame graph of --format html",
    ),
    (
        "-b --branch-stack --branch-history --total-cycles --mem-mode",
        "for branch and memory records use `perf report`",
    ),
    (
        "-F --fields -w --column-widths --field-separator --show-total-period --pretty --ns",
        "pick the columns out of --format csv or json",
    ),
    ("-H --hierarchy --group-sort-idx", "give --sort the keys that you want, and -e the event"),
    ("--tui --stdio-color --samples", "--format html gives a page to sort, search and zoom"),
    ("-q --quiet", "use --no-header, and 2>/dev/null for the warnings"),
    ("-U --hide-unresolved --symbol-filter", "keep some functions or binaries with -S or -d"),
    (
        "--percentage",
        "shares are of the samples that the filters keep; the title has the count of all",
    ),
    ("-m", "name the symbols to use with --kallsyms or -k"),
    ("-T --threads --show-cpu-utilization", "use --sort tid or --sort dso"),
    ("--socket-filter", "name the socket's CPUs with -C"),
    ("--time-quantum", "cut one range at a time with --time"),
    ("--raw-trace", "sort by a tracepoint's field with --sort field:NAME"),
    (
        "--latency --parallelism --show-ref-call-graph",
        "use `perf report`, which reads our recordings",
    ),
];

const SCRIPT: Table = &[
    ("-a --all-cpus", "give it to `script record NAME`"),
    (
        "-S --symbols --dsos --addr-range --stop-bt",
        "`perf-irq report` filters by function and binary; or use `perf script`",
    ),
    ("--dlfilter --dlarg --list-dlfilters --per-event-dump", "filter in a script given with -s"),
    (
        "--call-trace --call-ret-trace --insn-trace --graph-function --max-blocks --xed",
        "for hardware traces use `perf script`",
    ),
    (
        "--guest-code --guestkallsyms --guestmodules --guestmount --guestvmlinux",
        "for a guest's symbols use `perf script`",
    ),
    ("-d --debug-mode", "losses are always reported; --show-lost-events shows where they are"),
    (
        "-L --Latency --show-bpf-events --show-cgroup-events --show-mmap-events --show-namespace-events --show-round-events --show-text-poke-events",
        "`perf script` reads our recordings",
    ),
];

const TOP: Table = &[
    ("--all-cgroups", "use --by cgroup"),
    (
        "-g --call-graph --children --max-stack --ignore-callees",
        "for stacks use `perf-irq record -g`, then `perf-irq report -g`",
    ),
    (
        "-F --freq -c --count -m --mmap-pages --overwrite -z --zero",
        "top counts, and samples only for its list of functions; to choose how, use `perf-irq record`",
    ),
    (
        "--comms --dsos --symbols -K --hide_kernel_symbols -U --hide_user_symbols --count-filter --percent-limit --percentage -E --entries -H --hierarchy --fields --group-sort-idx -w --column-widths --show-nr-samples --show-total-period --raw-trace",
        "to shape a profile use `perf-irq record`, then `perf-irq report`",
    ),
    (
        "-k --vmlinux --kallsyms -D --dump-symtab",
        "top uses /proc/kallsyms; `perf-irq report` takes other symbols",
    ),
];
