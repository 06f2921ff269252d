//! Attaches a pair of programs to a kernel function: by fentry where BTF allows, else by kprobes.

use std::os::fd::AsFd;
use std::path::Path;

use aya::Btf;
use aya::programs::{Program, ProgramError, ProgramFd};
use perf_ebpf::layout::Mechanism;

use super::object::Loaded;
use super::refusal::{not_loaded, refused};
use super::sys::{self, errno};
use crate::Error;
use crate::backend::ebpf::host::btf;
use crate::backend::ebpf::host::symbols::Symbol;

/// The ways of probing functions that this kernel was built with. Each may still be refused.
pub(crate) fn mechanisms() -> Vec<Mechanism> {
    let signs: [(_, &[_]); _] = [
        (Mechanism::Fentry, &["/proc/sys/kernel/ftrace_enabled", btf::PATH]),
        (Mechanism::Kprobe, &["/sys/bus/event_source/devices/kprobe"]),
    ];
    let found =
        signs.into_iter().filter(|(_, signs)| signs.iter().all(|it| Path::new(it).exists()));
    found.map(|(mechanism, _)| mechanism).collect()
}

pub(crate) fn name(mechanism: Mechanism) -> &'static str {
    match mechanism {
        Mechanism::Tracepoint | Mechanism::Tally => "tracepoints",
        Mechanism::Fentry => "fentry",
        Mechanism::Kprobe => "kprobes",
    }
}

/// Other programs have loaded by now, so advice on rights would be wrong.
pub(crate) fn refusal(mechanism: Mechanism, error: &Error) -> String {
    let why = match errno(error) {
        Some(errno) => std::io::Error::from_raw_os_error(errno).to_string(),
        None => error.to_string(),
    };
    format!("it refuses {} with \"{why}\"", name(mechanism))
}

/// `refusals` says why each mechanism that the kernel has does not work.
pub(crate) fn cannot_trace_functions(refusals: &[String]) -> Error {
    let why = match refusals {
        [] => "it has neither fentry nor kprobes".into(),
        _ => refusals.join(", and "),
    };
    Error::machine(format!(
        "this kernel can't probe functions: {why}; boot one that allows it, built with CONFIG_KPROBE_EVENTS=y or CONFIG_FUNCTION_TRACER=y"
    ))
}

/// Its programs stay attached for as long as this lives.
pub(crate) struct FunctionProbe {
    /// The entry's link comes first, and so goes first.
    _links: Vec<Box<dyn Send + Sync>>,
    /// The programs that were loaded for this function alone.
    programs: Vec<ProgramFd>,
    pub mechanism: Mechanism,
}

impl FunctionProbe {
    /// How often the kernel skipped its own programs.
    pub fn skipped(&self) -> u64 {
        self.programs.iter().filter_map(|fd| sys::recursion_misses(fd.as_fd()).ok()).sum()
    }
}

/// It holds the kernel's parsed BTF, so drop it once all is attached.
#[derive(Default)]
pub(crate) struct Attacher {
    btf: Option<Btf>,
}

impl Attacher {
    /// Tries each of `mechanisms` in turn, and returns the last one's error.
    pub fn attach_by_any(
        &mut self,
        object: &mut Loaded,
        stem: &str,
        function: &Symbol,
        mechanisms: &[Mechanism],
    ) -> Result<FunctionProbe, Error> {
        let mut result = Err(Error::machine("the kernel has no kprobes"));
        for mechanism in mechanisms {
            // aya finds functions only in the kernel's own BTF, and few modules have any.
            if *mechanism == Mechanism::Kprobe || function.module.is_none() {
                result = result.or_else(|_| self.attach(object, stem, function, *mechanism));
            }
        }
        result
    }

    /// `stem` names the programs, as `part` does `part_fentry` and `part_kretprobe`.
    pub fn attach(
        &mut self,
        object: &mut Loaded,
        stem: &str,
        function: &Symbol,
        mechanism: Mechanism,
    ) -> Result<FunctionProbe, Error> {
        let mut programs = Vec::new();
        let mut attach = |fentry: &str, kprobe: &str| match mechanism {
            Mechanism::Fentry => {
                let (link, program) = self.trace(object, &format!("{stem}_{fentry}"), function)?;
                programs.push(program);
                Ok(link)
            }
            _ => probe(object, &format!("{stem}_{kprobe}"), function),
        };
        let exit = attach("fexit", "kretprobe")?;
        let entry = attach("fentry", "kprobe")?;
        Ok(FunctionProbe { _links: vec![entry, exit], programs, mechanism })
    }

    /// Attaches `{stem}_fentry` or `{stem}_kprobe` alone.
    pub fn attach_entry(
        &mut self,
        object: &mut Loaded,
        stem: &str,
        function: &Symbol,
        mechanism: Mechanism,
    ) -> Result<FunctionProbe, Error> {
        let (link, program) = if mechanism == Mechanism::Fentry {
            let (link, program) = self.trace(object, &format!("{stem}_fentry"), function)?;
            (link, Some(program))
        } else {
            (probe(object, &format!("{stem}_kprobe"), function)?, None)
        };
        Ok(FunctionProbe { _links: vec![link], programs: Vec::from_iter(program), mechanism })
    }

    /// An fentry program is loaded for one function. Its link keeps it when aya unloads it.
    fn trace(
        &mut self,
        object: &mut Loaded,
        name: &str,
        function: &Symbol,
    ) -> Result<(Box<dyn Send + Sync>, ProgramFd), Error> {
        let btf = match &mut self.btf {
            Some(btf) => btf,
            none => none.insert(
                Btf::from_sys_fs().map_err(|error| refused("read the kernel's BTF", error))?,
            ),
        };
        macro_rules! attached {
            ($program:ident) => {{
                $program.load(&function.name, btf).map_err(|error| not_loaded(name, error))?;
                let fd = $program.fd().and_then(|fd| Ok(fd.try_clone()?));
                let link = $program.attach().and_then(|id| $program.take_link(id));
                $program.unload().and(link).and_then(|link| Ok((Box::new(link) as _, fd?)))
            }};
        }
        let attached = match object.ebpf.program_mut(name) {
            Some(Program::FEntry(program)) => attached!(program),
            Some(Program::FExit(program)) => attached!(program),
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        attached.map_err(not_attached)
    }
}

fn probe(
    object: &mut Loaded,
    name: &str,
    function: &Symbol,
) -> Result<Box<dyn Send + Sync>, Error> {
    let place = match &function.module {
        Some(module) => format!("{module}:{}", function.name),
        None => function.name.clone(),
    };
    let link = match object.load(name, "")? {
        Program::KProbe(program) => program.attach(place, 0).and_then(|id| program.take_link(id)),
        _ => Err(ProgramError::UnexpectedProgramType),
    };
    Ok(Box::new(link.map_err(not_attached)?))
}

fn not_attached(error: ProgramError) -> Error {
    match errno(&error) {
        Some(libc::EINVAL | libc::ENOENT) => {
            Error::machine("the kernel does not allow it to be traced").with_source(error)
        }
        _ => refused("attach to it", error),
    }
}
