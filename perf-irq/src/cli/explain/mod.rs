//! `perf-irq explain`.

use std::process::ExitCode;

use perf_core::internal::check_group;
use perf_core::{Attr, Event, EventClass, EventList, Instance};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::exit;
use crate::options::{EventArgs, ListingArgs};
use crate::output::{Align, Format, Records, Table, escape};

/// Show what an event string would open, without opening it
///
/// Examples:
///   perf-irq explain -e '{cycles,L1-dcache-load-misses}:k'
///   perf-irq explain -e cpu/event=0xa8,umask=1/ --root sosreport-db1/ --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment, mut_arg("null", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    listing: ListingArgs,

    #[command(flatten)]
    events: EventArgs,
}

/// One call of perf_event_open, leaving aside how many CPUs it is made for.
struct Opened<'a> {
    group: usize,
    event: &'a Event,
    instance: &'a Instance,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let parser = args.events.vendor.parser(args.listing.machine()?);
    let list = args.events.list_of(&args.events.event, &parser)?;
    let list = list.ok_or_else(|| exit::usage("name the events, as in `explain -e cycles:k`"))?;
    let opened: Vec<Opened<'_>> = (list.groups().iter().enumerate())
        .flat_map(|(group, members)| members.events().iter().map(move |event| (group, event)))
        .flat_map(|(group, event)| {
            event.instances().iter().map(move |instance| Opened { group, event, instance })
        })
        .collect();

    let rows = opened.iter().map(Opened::cells);
    args.listing.out.write(|out| match args.listing.out.format {
        Format::Text => {
            let mut table = Table::new(HEADINGS.map(|heading| (heading, Align::Left)));
            rows.for_each(|cells| table.row(cells));
            table.write(out, usize::MAX)
        }
        Format::Json => escape::json_line(out, &opened),
        Format::Csv => Records::new(HEADINGS).with(rows).write_csv(out),
    })?;
    say_what_would_not_open(&list);
    Ok(ExitCode::SUCCESS)
}

fn say_what_would_not_open(list: &EventList) {
    for event in list.events().filter(|event| event.instances().is_empty()) {
        let why = match event.class() {
            EventClass::Tool => "perf-irq measures it itself",
            _ => "the machine lacks its PMU",
        };
        exit::say("note", format_args!("{} opens nothing: {why}", event.name()));
    }
    let strict = list.groups().iter().filter(|group| !group.is_weak());
    strict.filter_map(|group| check_group(group).err()).for_each(exit::warn);
}

const HEADINGS: [&str; 6] = ["group", "event", "pmu", "type", "config", "also"];

impl Opened<'_> {
    /// The attr for counting, and beside it the rate that only sampling would use.
    fn attr_and_rate(&self) -> (Attr, Option<(&'static str, u64)>) {
        let mut attr = *self.instance.attr();
        let term = if std::mem::take(&mut attr.freq) { "freq" } else { "period" };
        let rate = std::mem::take(&mut attr.sample_period);
        (attr, (rate != 0).then_some((term, rate)))
    }

    fn cells(&self) -> [String; 6] {
        let (attr, rate) = self.attr_and_rate();
        let is_breakpoint = attr.type_ == Attr::TYPE_BREAKPOINT;
        let set = attr.fields().filter(|(name, v)| *v != 0 && !["type", "config"].contains(name));
        let mut also: Vec<String> = set
            .map(|(name, value)| match name {
                "config1" if is_breakpoint => format!("bp_addr={value:#x}"),
                "config2" if is_breakpoint => format!("bp_len={value}"),
                "bp_type" | "precise_ip" => format!("{name}={value}"),
                _ if name.starts_with("config") => format!("{name}={value:#x}"),
                _ => name.to_owned(),
            })
            .collect();
        let event = self.event;
        if event.wants_highest_precision() {
            also.push("precise_ip=highest".to_owned());
        }
        also.extend(rate.map(|(term, rate)| format!("{term}={rate}")));
        also.extend(self.instance.cpus().map(|cpus| format!("cpus={cpus}")));
        also.extend(event.scale().map(|scale| format!("scale={scale:e}")));
        also.extend(event.unit().map(|unit| format!("unit={unit}")));
        also.extend(event.filter().map(|filter| format!("filter='{filter}'")));
        [
            self.group.to_string(),
            event.name().to_owned(),
            self.instance.pmu().to_owned(),
            attr.type_.to_string(),
            format!("{:#x}", attr.config),
            also.join(" "),
        ]
    }
}

impl Serialize for Opened<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (event, (attr, rate)) = (self.event, self.attr_and_rate());
        let cpus = self.instance.cpus().map(|cpus| cpus.iter().collect::<Vec<_>>());
        let rate = |wanted| rate.and_then(|(term, rate)| (term == wanted).then_some(rate));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", event.name())?;
        map.serialize_entry("group", &self.group)?;
        map.serialize_entry("pmu", self.instance.pmu())?;
        map.serialize_entry("cpus", &cpus)?;
        map.serialize_entry("scale", &event.scale())?;
        map.serialize_entry("unit", &event.unit())?;
        map.serialize_entry("filter", &event.filter())?;
        map.serialize_entry("sampling_period", &rate("period"))?;
        map.serialize_entry("sampling_freq", &rate("freq"))?;
        for (name, value) in attr.fields() {
            map.serialize_entry(name, &value)?;
        }
        map.end()
    }
}
