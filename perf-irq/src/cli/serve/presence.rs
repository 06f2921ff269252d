//! Whether the handler, device or module that a series names is still there.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::Path;

use perf_irq::Context;
use perf_irq::namespace::Interrupts;

use super::place::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Gone,
    /// It is, or may be, in another network namespace, where we can't look. Owners and cgroups
    /// are not looked for.
    Unknown,
    Here,
}

/// The handlers, devices and modules that the machine has, as read at one time.
pub struct Machine<'a> {
    root: &'a Path,
    handlers: OnceCell<Option<HashSet<(u32, String)>>>,
}

impl<'a> Machine<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, handlers: OnceCell::new() }
    }

    pub fn presence(&self, Place { id: context, part, cgroup, .. }: &Place) -> Presence {
        let of_context = match (context.context, context.irq) {
            (Context::Hardirq | Context::Thread, Some(irq)) => self.handler(irq, &context.name),
            (Context::Napi, _) => self.device(&context.name).max(Presence::Unknown),
            _ => Presence::Here,
        };
        let of_device = part.device.as_ref().map(|device| match device.netns {
            Some(_) => Presence::Unknown,
            None => self.device(&device.name),
        });
        let of_module = part.module.as_ref().map(|module| self.entry("sys/module", module));
        let of_tasks = (part.owner.is_some() || cgroup.is_some()).then_some(Presence::Unknown);
        of_device.into_iter().chain(of_module).chain(of_tasks).fold(of_context, Presence::min)
    }

    fn handler(&self, irq: u32, name: &str) -> Presence {
        let handlers = self.handlers.get_or_init(|| {
            let mut all = HashSet::new();
            for row in Interrupts::read(self.root).ok()?.rows {
                let Some(irq) = row.irq else { continue };
                // The handlers of a nested thread share a row.
                all.insert((irq, row.actions.join(", ")));
                all.extend(row.actions.into_iter().map(|name| (irq, name)));
            }
            Some(all)
        });
        match handlers {
            Some(all) if all.contains(&(irq, name.into())) => Presence::Here,
            Some(_) => Presence::Gone,
            None => Presence::Unknown,
        }
    }

    fn device(&self, name: &str) -> Presence {
        if ["backlog", "[unnamed]"].contains(&name) {
            return Presence::Here;
        }
        self.entry("sys/class/net", name).max(self.entry("sys/class/block", name))
    }

    fn entry(&self, directory: &str, name: &str) -> Presence {
        // This is how sysfs writes a slash in a name.
        if self.root.join(directory).join(name.replace('/', "!")).exists() {
            Presence::Here
        } else if self.root.join("sys/class").exists() {
            Presence::Gone
        } else {
            Presence::Unknown
        }
    }
}
