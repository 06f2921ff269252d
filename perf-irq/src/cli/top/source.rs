//! Where the intervals come from: a session, or /proc for those who may not start one.

use std::path::Path;
use std::time::Instant;

use perf_core::CpuSet;
use perf_irq::namespace::{Interrupts, Softirqs};
use perf_irq::{Context, ErrorKind, Row, Session, Snapshot, Split};

use super::Args;
use super::board::Board;
use crate::options::MeasureArgs;

pub enum Source {
    Session(Box<Session>),
    Proc(Box<Proc>),
}

impl Source {
    /// Starts measuring, and gives a board that knows what its columns will be.
    pub fn start(args: &Args, workload: Option<u32>) -> anyhow::Result<(Self, Board)> {
        let MeasureArgs { targets, events, .. } = &args.measure;
        let parser = events.parser()?;
        let (plan, _) = args.formulas.plan(&events.event, &parser)?;
        let builder = args.measure.builder_without_events(workload).split(Split::Cpu);
        let builder = match events.list_of(plan.events(), &parser)? {
            Some(list) => builder.event_list(list),
            None if events.null => builder.no_events(),
            None => builder,
        };
        // /proc can't say who was hit, and whole-machine counts would answer another question.
        let needs_victims =
            !targets.pid.is_empty() || !targets.tid.is_empty() || !targets.cgroup.is_empty();
        match if args.latency { builder.latency() } else { builder }.start() {
            Ok(mut session) => {
                let events = session.snapshot()?.events;
                let names: Vec<_> = events.iter().map(|event| &event.name).collect();
                let (formulas, has_latency) = (plan.bind(&names)?, args.latency);
                let board = Board { formulas, has_latency, ..Board::default() };
                Ok((Self::Session(Box::new(session)), board))
            }
            Err(error) if error.kind() == ErrorKind::Usage => Err(error.into()),
            Err(error) if needs_victims => Err(error.into()),
            Err(error) => {
                let board = Board { counts_only: Some(error.to_string()), ..Board::default() };
                Ok((Self::Proc(Box::new(Proc::start(&args.measure)?)), board))
            }
        }
    }

    pub fn interval(&mut self) -> anyhow::Result<Snapshot> {
        match self {
            Self::Session(session) => Ok(session.interval()?),
            Self::Proc(proc) => proc.interval(),
        }
    }
}

pub struct Proc {
    last: Reading,
    cpus: Option<CpuSet>,
    selected: Box<dyn Fn(&Row) -> bool>,
}

struct Reading {
    at: Instant,
    interrupts: Interrupts,
    softirqs: Softirqs,
}

impl Reading {
    fn take() -> anyhow::Result<Self> {
        let root = Path::new("/");
        Ok(Self {
            at: Instant::now(),
            interrupts: Interrupts::read(root)?,
            softirqs: Softirqs::read(root)?,
        })
    }
}

impl Proc {
    fn start(args: &MeasureArgs) -> anyhow::Result<Self> {
        let (last, contexts) = (Reading::take()?, &args.contexts);
        let [hardirq, thread] =
            [&contexts.hardirq, &contexts.irq_thread].map(|own| [&own[..], &contexts.irq].concat());
        let selects = last.interrupts.selector(&hardirq, &thread, &contexts.softirq)?;
        let selected = Box::new(move |row: &Row| {
            selects(row.context, row.irq, row.action, row.name.as_deref().unwrap_or_default())
        });
        Ok(Self { last, cpus: args.targets.cpus(), selected })
    }

    fn interval(&mut self) -> anyhow::Result<Snapshot> {
        let before = std::mem::replace(&mut self.last, Reading::take()?);
        let interrupts = self.last.interrupts.since(&before.interrupts);
        let softirqs = self.last.softirqs.since(&before.softirqs);
        let mut snapshot = Snapshot::default();
        snapshot.elapsed_ns = (self.last.at - before.at).as_nanos() as u64;
        snapshot.cpus = interrupts.cpus.iter().copied().filter(|&cpu| self.covers(cpu)).collect();

        let per_cpu = interrupts.rows.iter().filter(|it| it.counts.len() == interrupts.cpus.len());
        for line in per_cpu.filter(|line| line.overlaps.is_none()) {
            let mut row = Row::default();
            row.irq = line.irq;
            row.context = if line.irq.is_some() { Context::Hardirq } else { Context::Vector };
            row.name = Some(line.label.clone());
            // /proc has one count for all the actions of a shared line.
            let selects_action = |(index, name): (usize, &String)| {
                let mut action = row.clone();
                (action.action, action.name) = (Some(index as u32), Some(name.clone()));
                (self.selected)(&action)
            };
            if (self.selected)(&row) || line.actions.iter().enumerate().any(selects_action) {
                row.name = Some(line.actions.join(", ")).filter(|it| !it.is_empty()).or(row.name);
                snapshot.rows.extend(self.on_each_cpu(row, &interrupts.cpus, &line.counts));
            }
        }
        for softirq in &softirqs.rows {
            let mut row = Row::default();
            (row.context, row.name) = (Context::Softirq, Some(softirq.name.clone()));
            if (self.selected)(&row) {
                snapshot.rows.extend(self.on_each_cpu(row, &softirqs.cpus, &softirq.counts));
            }
        }
        Ok(snapshot)
    }

    fn covers(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    fn on_each_cpu(&self, row: Row, cpus: &[u32], counts: &[u64]) -> impl Iterator<Item = Row> {
        let ran = cpus.iter().zip(counts).filter(|&(&cpu, &calls)| calls > 0 && self.covers(cpu));
        ran.map(move |(&cpu, &calls)| {
            let mut row = row.clone();
            (row.cpu, row.calls) = (Some(cpu), Some(calls));
            row
        })
    }
}
