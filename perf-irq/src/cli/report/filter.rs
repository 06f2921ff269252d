//! Keeps the samples that the user asked about.

use globset::{GlobBuilder, GlobMatcher};
use perf_core::CpuSet;
use perf_core::data::EventContext;
use perf_irq::namespace::SOFTIRQ_NAMES;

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

/// A name as it is, or as a glob.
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

    /// `\,` is a comma inside a name.
    fn list(lists: &[String]) -> Vec<Self> {
        let split = |list: &String| -> Vec<_> {
            let list = list.replace("\\,", "\0");
            list.split(',').map(|text| Self::new(&text.replace('\0', ","))).collect()
        };
        lists.iter().flat_map(split).collect()
    }

    fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }

    /// Whether it selects the context, read as a selector of the measuring commands.
    fn selects(&self, context: &EventContext) -> bool {
        let (text, name) = (self.text.as_str(), context.name.as_deref().unwrap_or_default());
        let number = |text: &str| text.parse::<u32>().ok();
        if text == "all" || self.matches(name) {
            return true;
        }
        if context.kind == "softirq" {
            let numbered = number(text).and_then(|vector| SOFTIRQ_NAMES.get(vector as usize));
            return numbered.unwrap_or(&text).eq_ignore_ascii_case(name);
        }
        let (lines, action) = text.split_once(':').map_or((text, None), |(l, a)| (l, Some(a)));
        let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
        let lines = number(first).zip(number(last));
        lines.zip(context.irq).is_some_and(|((first, last), irq)| (first..=last).contains(&irq))
            && action.is_none_or(|action| match number(action) {
                Some(index) => context.action == Some(index),
                None => Self::new(action).matches(name),
            })
    }
}

fn allows<'a>(patterns: &[Pattern], names: impl IntoIterator<Item = &'a str>) -> bool {
    patterns.is_empty() || names.into_iter().any(|name| patterns.iter().any(|p| p.matches(name)))
}

pub struct Filter {
    args: FilterArgs,
    /// Each with the kinds of context that its option is for; none for `--context`.
    contexts: Vec<(Pattern, &'static [&'static str])>,
}

impl Filter {
    pub fn new(args: &FilterArgs) -> anyhow::Result<Self> {
        if args.cpu.iter().any(CpuSet::is_empty) {
            return Err(exit::usage("-C needs a list such as 0-3,8"));
        }
        let options: [(_, &'static [_]); 5] = [
            (&args.hardirq, &["hardirq", "vector"]),
            (&args.irq_thread, &["thread"]),
            (&args.irq, &["hardirq", "vector", "thread"]),
            (&args.softirq, &["softirq"]),
            (&args.context, &[]),
        ];
        let contexts = options.into_iter().flat_map(|(lists, kinds)| {
            Pattern::list(lists).into_iter().map(move |pattern| (pattern, kinds))
        });
        Ok(Self { args: args.clone(), contexts: contexts.collect() })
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
        match profile.samples {
            0 => exit::warn("there are no samples in it"),
            all if profile.stacks.is_empty() => {
                exit::warn(format_args!("none of the {all} samples passes the filters"));
            }
            _ => {}
        }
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
        let selects = |(pattern, kinds): &(Pattern, &[&str]), context: &EventContext| match kinds {
            [] => {
                pattern.matches(&context.kind)
                    || pattern.matches(&context.to_string())
                    || pattern.selects(context)
            }
            _ => kinds.contains(&context.kind.as_str()) && pattern.selects(context),
        };
        let known = &profile.contexts;
        let unmatched = self.contexts.iter().find(|selector| {
            (selector.0.text != "all" || known.is_empty())
                && !known.iter().any(|c| selects(selector, c))
        });
        if let Some((pattern, _)) = unmatched {
            return Err(nothing_matches("context", pattern, known.iter().map(ToString::to_string)));
        }
        let kept =
            |context| self.contexts.is_empty() || self.contexts.iter().any(|s| selects(s, context));
        Ok(known.iter().map(kept).collect())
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
