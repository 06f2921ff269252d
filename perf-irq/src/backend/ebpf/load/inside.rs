//! Chooses the kernel functions that are measured inside contexts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;

use perf_core::internal::did_you_mean;

use crate::backend::ebpf::host::symbols::{self, Symbol};
use crate::selection::pattern::Pattern;
use crate::{Error, ErrorKind, Message, Warning, WarningKind, message};

/// The largest network driver, mlx5, has some 3000.
const MAX_FUNCTIONS: usize = 8192;
/// Functions that are left out for one reason get a warning each, up to this many.
const LISTED: usize = 8;
/// A probe sits this far into its function at most, behind the instructions that mark its entry.
const ENTRY_BYTES: u64 = 16;

/// The starts of the names of what our own programs call, and of what runs them. A probe there
/// would measure us, and cost each interrupt far more.
#[rustfmt::skip]
const OWN_CALLS: &[&str] = &[
    // Running a program
    "bpf_", "trace_call_bpf", "traceiter_", "probestub_", "perf_trace_", "kprobe", "kretprobe",
    "rethook", "fprobe", "ftrace_", "arch_ftrace_", "arch_rethook_", "aggr_pre_handler",
    "pre_handler_kretprobe", "trampoline_", "objpool_", "rcu_read_", "srcu_read_", "migrate_disable",
    "migrate_enable", "preempt_count_",
    // Clocks
    "ktime_get_mono_fast_ns", "get_jiffies_64", "read_tsc", "read_hpet", "acpi_pm_read", "kvm_clock_",
    "kvm_sched_clock_", "pvclock_", "read_hv_clock", "xen_clocksource_", "arch_counter_",
    "sched_clock", "native_sched_clock", "local_clock",
    // Counters
    "perf_event_read_local", "perf_swevent_read", "calc_timer_values", "perf_event_update_time",
    "cpu_clock_event_", "task_clock_event_", "msr_event_update", "x86_pmu_read",
    "x86_perf_event_update", "intel_pmu_read_event", "native_read_pmc", "armpmu_read",
    "armpmu_event_update", "armv8pmu_read_",
    // Memory, maps and the current task
    "copy_from_kernel_nofault", "strncpy_from_kernel_nofault", "memcpy", "memset", "memcmp", "memmove",
    "strncpy", "strscpy", "sized_strscpy", "array_map_", "htab_", "alloc_htab_elem", "free_htab_elem",
    "lookup_elem_raw", "lookup_nulls_elem_raw", "pcpu_freelist_", "jhash", "raw_spin_",
    "raw_res_spin_", "task_pid_nr_ns", "task_active_pid_ns", "ns_match",
];

/// The functions that a run probes.
#[derive(Default)]
pub(crate) struct Inside {
    /// By their addresses.
    pub functions: BTreeMap<u64, Symbol>,
    /// The inode that each of their modules had in sysfs. A probe ends with its module.
    modules: BTreeMap<String, Option<u64>>,
    /// The names of those that are not probed, each with the reason.
    left_out: Vec<(String, Message)>,
}

impl Inside {
    pub fn choose(lists: &[String]) -> Result<Self, Error> {
        if lists.is_empty() {
            return Ok(Self::default());
        }
        let mut inside = Self::choose_among(lists, &Vec::from_iter(symbols::functions(None)))?;
        let modules = inside.functions.values().filter_map(|function| function.module.as_ref());
        inside.modules = modules.map(|module| (module.clone(), inode_of(module))).collect();
        Ok(inside)
    }

    fn choose_among(lists: &[String], all: &[(u64, Symbol)]) -> Result<Self, Error> {
        let (mut inside, mut chosen) = (Self::default(), Vec::new());
        for pattern in Pattern::list(lists) {
            let (item, before) = (&pattern.text, chosen.len());
            let module = item.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            // The kernel turns a module's dashes into underscores.
            let module = module.map(|name| Pattern::new(&name.replace('-', "_")));
            let is_meant = |function: &Symbol| match &module {
                Some(module) => function.module.as_ref().is_some_and(|name| module.matches(name)),
                None => pattern.matches(&function.name) || pattern.matches(source_name(function)),
            };
            chosen.extend(all.iter().filter(|(_, function)| is_meant(function)));
            if chosen.len() > before {
                continue;
            }
            if let Some(module) = module {
                let loaded = all.iter().filter_map(|(_, function)| function.module.as_ref());
                let near = did_you_mean(&module.text, loaded.collect::<BTreeSet<_>>());
                return Err(Error::usage(format!(
                    "no loaded module is named {:?}; {}",
                    module.text,
                    near.unwrap_or_else(
                        || "name the functions of a built-in driver by a glob".into()
                    )
                )));
            }
            let near = did_you_mean(item, all.iter().map(|(_, function)| &function.name));
            let why = "it is inlined, or the kernel has no such function";
            inside.leave_out(
                item,
                format!("{why}{}", near.map(|near| format!("; {near}")).unwrap_or_default()),
            );
        }
        if chosen.iter().any(|(address, _)| *address == 0) {
            return Err(Error::new(
                ErrorKind::Permission,
                "/proc/kallsyms hides the addresses of functions; run as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2",
            ));
        }
        let mut namesakes: HashMap<_, _> = chosen.iter().map(|(_, it)| (it, 0)).collect();
        for (_, symbol) in all {
            if let Some(count) = namesakes.get_mut(symbol) {
                *count += 1;
            }
        }
        for (address, function) in chosen {
            if is_own_call(function) {
                inside.leave_out(&function.name, "perf-irq's own probes call it");
            } else if namesakes[function] > 1 {
                inside.leave_out(&function.name, "several functions have this name");
            } else {
                inside.functions.entry(*address).or_insert_with(|| function.clone());
            }
        }
        match inside.functions.len() {
            0 => Err(inside.nothing_to_probe()),
            1..=MAX_FUNCTIONS => Ok(inside),
            many => Err(Error::usage(format!(
                "{many} functions were chosen, and at most {MAX_FUNCTIONS} can be probed; name fewer, or use a narrower glob"
            ))),
        }
    }

    pub fn leave_out(&mut self, name: &str, why: impl std::fmt::Display) {
        log::info!("{name:?} is not probed: {why}");
        self.left_out.push((name.into(), Message::new(why)));
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let (mut warnings, mut seen) = (Vec::new(), HashMap::<&Message, usize>::new());
        for (name, why) in &self.left_out {
            let count = seen.entry(why).or_default();
            *count += 1;
            let message = match *count {
                ..=LISTED => {
                    message!("{name:?} is not probed, and its time is in what calls it: {why}")
                }
                count if count == LISTED + 1 => {
                    let more =
                        self.left_out.iter().filter(|(_, other)| other == why).count() - LISTED;
                    message!(
                        "{more} more functions, from {name:?} on, are not probed either: {why}"
                    )
                }
                _ => continue,
            };
            warnings.push(Warning::new(WarningKind::FunctionNotProbed, message).about(name));
        }
        warnings
    }

    pub fn nothing_to_probe(&self) -> Error {
        let reasons = self.warnings().into_iter().take(5).map(Message::new);
        let reasons = reasons.reduce(|all, next| message!("{all}; {next}")).unwrap_or_default();
        Error::usage(message!("there is no function to probe: {reasons}"))
    }

    /// The function whose probe is at `address`.
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let (start, function) = self.functions.range(..=address).next_back()?;
        (address - start <= ENTRY_BYTES).then_some(function)
    }

    pub fn unloaded_modules(&self) -> impl Iterator<Item = Warning> {
        self.modules.iter().filter(|(module, inode)| inode_of(module) != **inode).map(|(module, _)| {
            let message = format!(
                "the module {module:?} was unloaded, and its functions have not been probed since"
            );
            Warning::new(WarningKind::FunctionNotProbed, message).about(format!("[{module}]"))
        })
    }
}

fn inode_of(module: &str) -> Option<u64> {
    Some(fs::metadata(format!("/sys/module/{module}/initstate")).ok()?.ino())
}

/// The compiler names its copies of a function `name.isra.0` and the like.
fn source_name(function: &Symbol) -> &str {
    function.name.split('.').next().unwrap_or_default()
}

fn is_own_call(function: &Symbol) -> bool {
    let name = function.name.trim_start_matches('_');
    function.module.is_none() && OWN_CALLS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KALLSYMS: &str = "\
ffff0010 T __pfx_eth_rx\nffff0020 T eth_rx\nffff0100 t eth_tx.isra.0\nffff0200 t eth_tx.cold\n\
ffff0300 T ktime_get_mono_fast_ns\nffff0400 t show\nffff0500 t show\nffff0600 D eth_table\n\
ffff1000 t drv_irq\t[my_drv]\nffff1100 t show\t[my_drv]\nffff1100 t $x\t[my_drv]\n";

    fn choose(list: &str) -> Result<(Vec<String>, Vec<String>), Error> {
        let all: Vec<_> = KALLSYMS.lines().filter_map(symbols::function).collect();
        let inside = Inside::choose_among(&[list.into()], &all)?;
        let left_out = inside.warnings().into_iter().filter_map(|warning| warning.subject);
        Ok((inside.functions.into_values().map(|it| it.name).collect(), left_out.collect()))
    }

    #[test]
    fn names_globs_and_modules_choose_whole_functions() {
        assert_eq!(choose("eth_*").unwrap().0, ["eth_rx", "eth_tx.isra.0"]);
        assert_eq!(choose("eth_tx").unwrap().0, ["eth_tx.isra.0"]);
        assert_eq!(choose("[my-drv]").unwrap().0, ["drv_irq", "show"]);
    }

    #[test]
    fn what_list_functions_lists_is_what_inside_takes() {
        let kallsyms = "\
ffff0008 t __cfi_eth_rx\nffff0010 T __pfx_eth_rx\nffff0020 T eth_rx\nffff0030 t .Lloop\n\
ffff0100 t eth_tx.isra.0\nffff0200 t eth_tx.cold\nffff0300 W weak\nffff0600 D eth_table\n\
ffff1000 t drv_irq\t[my_drv]\nffff1100 t $x\t[my_drv]\n";
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("proc")).unwrap();
        fs::write(root.path().join("proc/kallsyms"), kallsyms).unwrap();
        let listed = crate::namespace::KernelFunction::all(root.path()).unwrap();
        let listed: Vec<_> = listed.iter().map(|function| function.name.as_str()).collect();
        assert_eq!(listed, ["eth_rx", "eth_tx.isra.0", "weak", "drv_irq"]);
        let all: Vec<_> = kallsyms.lines().filter_map(symbols::function).collect();
        for name in kallsyms.lines().filter_map(|line| line.split_whitespace().nth(2)) {
            let is_taken = Inside::choose_among(&[name.into()], &all).is_ok();
            assert_eq!(is_taken, listed.contains(&name), "{name}");
        }
    }

    #[test]
    fn what_cannot_be_probed_is_listed() {
        let (chosen, left_out) = choose("eth_rx,eth_inlined,ktime_*,show").unwrap();
        assert_eq!(chosen, ["eth_rx", "show"]);
        assert_eq!(left_out, ["eth_inlined", "ktime_get_mono_fast_ns", "show", "show"]);
        assert!(choose("eth_rz").unwrap_err().to_string().contains("eth_rx"));
        assert!(choose("[my_dvr]").unwrap_err().to_string().contains("my_drv"));
    }

    #[test]
    fn a_large_driver_fits_and_more_is_refused() {
        let function =
            |number: u64| (16 * number, Symbol { name: format!("f{number}"), module: None });
        let all: Vec<_> = (1..=8193).map(function).collect();
        assert!(Inside::choose_among(&["f*".into()], &all[..3048]).is_ok());
        let error = Inside::choose_among(&["f*".into()], &all).err().unwrap();
        assert!(error.to_string().contains("8193 functions were chosen, and at most 8192"));
    }

    #[test]
    fn many_functions_that_are_left_out_share_a_warning() {
        let mut inside = Inside::default();
        (0..100).for_each(|number| inside.leave_out(&format!("f{number}"), "why"));
        let warnings = inside.warnings();
        assert_eq!(warnings.len(), LISTED + 1);
        assert!(warnings[LISTED].message.starts_with("92 more functions"));
    }
}
