//! `-e` and what goes with it.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use perf_core::{EventList, EventParser, Root};

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None, next_help_heading = "Events")]
pub struct EventArgs {
    // It comes first, since reading `event` takes that out of the matches.
    #[command(flatten)]
    filters: Filters,

    /// Events as perf takes them, such as cycles:k or '{cycles,instructions}'
    #[arg(short, long, value_name = "EVENTS")]
    pub event: Vec<String>,

    /// Open no event: calls and time only
    #[arg(short, long, conflicts_with = "event")]
    pub null: bool,

    #[command(flatten)]
    pub vendor: VendorArgs,
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None, next_help_heading = "Events")]
pub struct VendorArgs {
    /// A tree of vendor event files
    #[arg(long, value_name = "DIR")]
    event_dir: Option<PathBuf>,

    /// The processor to pick from that tree, such as GenuineIntel-6-55-4
    #[arg(long, value_name = "ID")]
    cpuid: Option<String>,
}

impl VendorArgs {
    pub fn parser(&self, root: Root) -> EventParser {
        let parser = self.event_dir.iter().fold(EventParser::new(root), |p, dir| p.event_dir(dir));
        self.cpuid.iter().fold(parser, |parser, cpuid| parser.cpuid(cpuid))
    }
}

impl EventArgs {
    /// The events of `-e`, or `None` if there is no `-e`.
    pub fn list(&self) -> anyhow::Result<Option<EventList>> {
        self.list_of(&self.event, &self.vendor.parser(Root::host())).map_err(|error| {
            let mut names = self.event.iter().flat_map(|list| list.split(','));
            match names.find(|name| name.starts_with("formula-")) {
                Some(name) => crate::exit::usage(format_args!(
                    "{name} is a formula, which only stat and top compute; name its events"
                )),
                None => error,
            }
        })
    }

    /// The events of `texts`, which are the `-e` strings after formulas were expanded in them.
    pub fn list_of(
        &self,
        texts: &[String],
        parser: &EventParser,
    ) -> anyhow::Result<Option<EventList>> {
        let mut lists =
            texts.iter().map(|text| parser.parse(text)).collect::<Result<Vec<_>, _>>()?;
        for (typed, filter) in &self.filters.0 {
            // An `-e` that expands to nothing shifts the index of those after it.
            let moved = (0..=*typed).rev().find(|&at| texts.get(at) == self.event.get(*typed));
            if let Some(list) = lists.get_mut(moved.unwrap_or(*typed)) {
                list.add_filter(filter)?;
            }
        }
        Ok(lists.into_iter().reduce(|mut all, list| {
            all.append(list);
            all
        }))
    }
}

/// Each `--filter` with the index of the `-e` before it, which a derived parser can't tell.
#[derive(Clone, Default)]
struct Filters(Vec<(usize, String)>);

impl clap::Args for Filters {
    fn augment_args(command: Command) -> Command {
        let help =
            "Count the tracepoints of the -e before it only when this holds, such as 'vec == 3'";
        let filter = Arg::new("filter").long("filter").value_name("FILTER").help(help);
        command.arg(filter.action(ArgAction::Append).display_order(800))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Filters {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let texts = matches.get_many::<String>("filter").into_iter().flatten();
        let filters = positions("filter").zip(texts).map(|(position, text)| {
            let before = positions("event").filter(|&event| event < position).count();
            Some((before.checked_sub(1)?, text.clone()))
        });
        filters.collect::<Option<_>>().map(Self).ok_or_else(|| {
            let message = "--filter must follow the -e of the tracepoints that it is for\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message)
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|filters| *self = filters)
    }
}
