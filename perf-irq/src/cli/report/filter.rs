//! Keeps the samples that the user asked about.

use globset::{GlobBuilder, GlobMatcher};
use perf_core::CpuSet;
use perf_core::data::EventContext;
use perf_irq::internal::selector_items;
use perf_irq::{Context, ContextId, Selector};

use super::args::Key;
use super::profile::{Function, Origin, Profile, UNKNOWN};
use crate::exit;

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
#[command(next_help_heading = "Keep only (comma lists; names may be globs)")]
pub struct FilterArgs {
    /// These events
    #[arg(short, long, value_name = "EVENT")]
    event: Vec<String>,

    /// Handlers and system vectors: 8, 24-31, 11:1, rtc0, 'nvme*', LOC or all
    #[arg(long, value_name = "SEL")]
    hardirq: Vec<String>,

    /// The threads of threaded handlers
    #[arg(long, value_name = "SEL")]
    irq_thread: Vec<String>,

    /// Both a handler and its thread
    #[arg(long, value_name = "SEL")]
    irq: Vec<String>,

    /// Softirqs: NET_RX, 3 or all
    #[arg(long, value_name = "VEC")]
    softirq: Vec<String>,

    /// Contexts by kind, by name or as shown: softirq, NET_RX, 'hardirq:24:*'
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,

    /// Threads with these names
    #[arg(short, long, value_name = "NAME", alias = "comms")]
    comm: Vec<String>,

    /// These processes
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// These threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',', alias = "thread")]
    tid: Vec<u32>,

    /// These CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Vec<CpuSet>,

    /// Samples in these binaries or kernel modules: libc.so.6, e1000, kernel
    #[arg(short, long, value_name = "NAME", aliases = ["dsos", "module"])]
    dso: Vec<String>,

    /// Samples in these functions
    #[arg(short = 'S', long, value_name = "NAME", alias = "symbols")]
    symbol: Vec<String>,

    /// Samples in the functions of these source files
    #[arg(long, value_name = "NAME", alias = "srcfile")]
    file: Vec<String>,
}

impl FilterArgs {
    pub fn looks_at(&self, key: Key) -> bool {
        match key {
            Key::Comm => !self.comm.is_empty(),
            Key::Pid => !self.pid.is_empty(),
            Key::Tid => !self.tid.is_empty(),
            Key::Cpu => !self.cpu.is_empty(),
            Key::File => !self.file.is_empty(),
            Key::Context | Key::Symbol | Key::Dso => false,
        }
    }
}

/// The name of an event, task, binary, function or file: as it is, or as a glob.
struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    fn new(text: &str) -> Self {
        // Brackets are common in names, such as `[kernel.kallsyms]`, so alone they make no glob.
        let glob = text.contains(['*', '?']).then(|| GlobBuilder::new(text).build().ok()).flatten();
        Self { text: text.to_owned(), glob: glob.map(|glob| glob.compile_matcher()) }
    }

    fn list(lists: &[String]) -> Vec<Self> {
        selector_items(lists).iter().map(|text| Self::new(text)).collect()
    }

    fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

fn identity(context: &EventContext) -> ContextId {
    let (kind, name) = (context.kind.parse().unwrap_or(Context::Outside), context.name.clone());
    ContextId::new(kind, name.unwrap_or_default()).on_line(context.irq, context.action)
}

fn allows<'a>(patterns: &[Pattern], names: impl IntoIterator<Item = &'a str>) -> bool {
    patterns.is_empty() || names.into_iter().any(|name| patterns.iter().any(|p| p.matches(name)))
}

pub struct Filter {
    args: FilterArgs,
    contexts: Selector,
}

impl Filter {
    pub fn new(args: &FilterArgs) -> anyhow::Result<Self> {
        if args.cpu.iter().any(CpuSet::is_empty) {
            return Err(exit::usage("-C needs a list such as 0-3,8"));
        }
        let contexts = args.hardirq.iter().fold(Selector::new(), Selector::hardirq);
        let contexts = args.irq_thread.iter().fold(contexts, Selector::irq_thread);
        let contexts = args.irq.iter().fold(contexts, Selector::irq);
        let contexts = args.softirq.iter().fold(contexts, Selector::softirq);
        let contexts = args.context.iter().fold(contexts, Selector::context);
        Ok(Self { args: args.clone(), contexts })
    }

    pub fn apply(&self, profile: &mut Profile) -> anyhow::Result<()> {
        let (events, contexts) = (self.events(profile)?, self.contexts(profile)?);
        let patterns = Pattern::list(&self.args.comm);
        let comms: Vec<_> = profile.comms.iter().map(|comm| allows(&patterns, [&**comm])).collect();
        let functions = self.functions(&profile.functions);
        let FilterArgs { pid, tid, cpu, .. } = &self.args;
        let keeps = |origin: Origin| {
            events[origin.event as usize]
                && contexts
                    .get(origin.context as usize)
                    .copied()
                    .unwrap_or(self.contexts.is_empty())
                && comms.get(origin.comm as usize).copied().unwrap_or(patterns.is_empty())
                && (pid.is_empty() || pid.contains(&origin.pid))
                && (tid.is_empty() || tid.contains(&origin.tid))
                && (cpu.is_empty() || cpu.iter().any(|cpus| cpus.contains(origin.cpu)))
        };
        profile
            .stacks
            .retain(|stack| keeps(stack.origin()) && functions[stack.frames()[0] as usize]);
        profile.warnings.extend(profile.stacks.is_empty().then(|| match profile.samples {
            0 => "there are no samples in it".into(),
            all => format!("none of the {all} samples passes the filters"),
        }));
        Ok(())
    }

    fn events(&self, profile: &Profile) -> anyhow::Result<Vec<bool>> {
        let names = || profile.events.iter().map(|event| event.name.as_str());
        // An event's own name may hold commas.
        let patterns =
            self.args.event.iter().flat_map(|text| match names().any(|name| name == text) {
                true => vec![Pattern::new(text)],
                false => Pattern::list(std::slice::from_ref(text)),
            });
        let patterns: Vec<_> = patterns.collect();
        if let Some(unknown) = patterns.iter().find(|p| !names().any(|name| p.matches(name))) {
            let sampled = profile.events.iter().filter(|event| event.samples > 0);
            return Err(nothing_matches("event", unknown, sampled.map(|event| event.name.clone())));
        }
        Ok(names().map(|name| allows(&patterns, [name])).collect())
    }

    fn contexts(&self, profile: &Profile) -> anyhow::Result<Vec<bool>> {
        Ok(self.contexts.select(&profile.contexts.iter().map(identity).collect::<Vec<_>>())?)
    }

    fn functions(&self, functions: &[Function]) -> Vec<bool> {
        let [symbols, dsos, files] =
            [&self.args.symbol, &self.args.dso, &self.args.file].map(|lists| Pattern::list(lists));
        let kept = |function: &Function| {
            let dso = function.dso.as_deref().unwrap_or(UNKNOWN);
            let bare = dso.trim_matches(['[', ']']);
            // `net/core/dev.c` matches any path that ends so.
            let file = function.file.iter().flat_map(|file| {
                let tails = file.path.match_indices('/').map(|(at, _)| &file.path[at + 1..]);
                tails.chain([file.path.as_str()])
            });
            allows(&symbols, [function.name()])
                && allows(&dsos, [dso, bare, bare.trim_end_matches(".kallsyms")])
                && allows(&files, file)
        };
        functions.iter().map(kept).collect()
    }
}

fn nothing_matches(
    what: &str,
    pattern: &Pattern,
    known: impl Iterator<Item = String>,
) -> anyhow::Error {
    let known = known.take(20).collect::<Vec<_>>().join(", ");
    let known = if known.is_empty() { "none" } else { &known };
    exit::usage(format!(
        "no {what} with samples matches '{}'; the recording has {known}",
        pattern.text
    ))
}
