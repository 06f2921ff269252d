//! Checks the selectors of NAPI threads and work items against the machine.

use std::path::Path;

use super::Selection;
use super::near::did_you_mean;
use super::rule::Rule;
use crate::namespace::{BACKLOG, KernelFunction, NapiDevice};
use crate::{Context, ContextId, Error, Message, Setting, Warning, WarningKind, message};

impl Selection {
    pub(super) fn add_napi(&mut self, item: &str, root: &Path) -> Result<(), Error> {
        if item == "all" {
            self.napi.push(Rule::ALL);
            return Ok(());
        }
        let devices = NapiDevice::all(root);
        let threaded = devices.iter().filter(|it| it.threaded).map(|it| it.name.as_str());
        if let Some(rule) = Rule::first_by_name(item, threaded) {
            self.name_outright(Context::Napi, &rule);
            self.napi.push(rule);
            return Ok(());
        }
        let is_here = Rule::first_by_name(item, devices.iter().map(|it| &*it.name)).is_some();
        if is_here || item.is_empty() || devices.iter().all(|it| it.threads.is_some()) {
            return Err(Error::usage(explain_napi_miss(item, &devices)));
        }
        let message = format!(
            "kernel threads can't be seen from here, so {item:?} gets a row only if it has a NAPI thread that runs"
        );
        self.warnings.push(Warning::new(WarningKind::ThreadsHidden, message).about(item));
        self.napi.extend(Rule::by_name(item));
        Ok(())
    }

    /// Nothing marks a function as a work item's, so any function of the kernel is accepted.
    pub(super) fn add_work(&mut self, items: &[String], root: &Path) -> Result<(), Error> {
        let functions = if items.iter().all(|item| item == "all") {
            Vec::new()
        } else {
            KernelFunction::all(root).unwrap_or_default()
        };
        for item in items {
            if item == "all" {
                self.work.push(Rule::ALL);
            } else if functions.is_empty() {
                self.work.extend(Rule::by_name(item));
            } else {
                let rule = Rule::first_by_name(item, names(&functions))
                    .ok_or_else(|| Error::usage(explain_work_miss(item, &functions)))?;
                self.name_outright(Context::Work, &rule);
                self.work.push(rule);
            }
        }
        Ok(())
    }

    /// Whether work items are chosen by the names of their functions.
    pub fn picks_work_items(&self) -> bool {
        !self.work.is_empty() && !self.work.iter().any(|rule| rule.matches(None, None, "[unknown]"))
    }

    fn name_outright(&mut self, context: Context, rule: &Rule) {
        self.named.extend(rule.name().map(|name| ContextId::new(context, name)));
    }
}

fn names(functions: &[KernelFunction]) -> impl Iterator<Item = &str> + Clone {
    functions.iter().map(|function| function.name.as_str())
}

fn explain_napi_miss(item: &str, devices: &[NapiDevice]) -> Message {
    let names = || devices.iter().map(|device| device.name.as_str());
    let in_net_rx = Setting::Softirq.with("NET_RX");
    let rule = Rule::first_by_name(item, names());
    match rule.and_then(|rule| names().find(|name| rule.matches(None, None, name))) {
        Some(name) => message!(
            "{name:?} has no NAPI threads, so its polls are in {in_net_rx}; to switch them on, write 1 to /sys/class/net/{}/threaded",
            name.escape_debug()
        ),
        None if item == BACKLOG => message!(
            "the backlog has no threads, so its polls are in {in_net_rx}; to switch them on, boot Linux 6.10 or later with thread_backlog_napi"
        ),
        None => message!(
            "no device with NAPI threads matches {item:?}; {}`perf-irq list napi` shows what there is",
            did_you_mean(item, names())
        ),
    }
}

fn explain_work_miss(item: &str, functions: &[KernelFunction]) -> Message {
    message!(
        "no kernel function matches {item:?}; {}{} shows the work functions that run",
        did_you_mean(item, names(functions)),
        Setting::Workqueue.with("all")
    )
}
