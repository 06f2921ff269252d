//! The kernel's BTF from a file, for a kernel that was built without any.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use object::{Object, ObjectSection, ReadCache};
use perf_core::internal::symbols::kernel_build_id;

use super::btf::{self, Btf};
use super::symbols;
use crate::backend::ebpf::survey::{self, Extent};
use crate::backend::lock;
use crate::{Error, ErrorKind};

/// Ten times the BTF of a distribution's kernel.
const MAX_BYTES: u64 = 64 << 20;
/// Where packages and `make install` leave a kernel's image or its BTF. `*` is the release.
const PLACES: [&str; 8] = [
    "/boot/vmlinux-*.btf",
    "/boot/vmlinux-*",
    "/lib/modules/*/vmlinux.btf",
    "/lib/modules/*/vmlinux-*",
    "/lib/modules/*/build/vmlinux",
    "/usr/lib/modules/*/kernel/vmlinux",
    "/usr/lib/debug/boot/vmlinux-*",
    "/usr/lib/debug/lib/modules/*/vmlinux",
];
/// The other names of members that the survey finds.
const ALIASES: [(&str, &[&str]); 3] = [
    ("__state", &["state"]),
    ("cpu", &["thread_info.cpu"]),
    ("thread.sp", &["thread.cpu_context.sp", "thread_info.cpu_context.sp"]),
];

static IN_USE: Mutex<Option<Arc<[u8]>>> = Mutex::new(None);

/// Has all later measurements in this process take the kernel's BTF from a file: raw BTF, or a `vmlinux`
/// that has a `.BTF` section. A kernel without BTF needs that only for [`Split::Device`](crate::Split::Device),
/// [`Split::Owner`](crate::Split::Owner), and for [`late`](crate::late) to name throttling.
///
/// The file is checked against the running kernel, which takes the rights to use BPF. Another kernel's is refused.
pub fn use_btf(path: impl AsRef<Path>) -> Result<(), Error> {
    let bytes = checked(path.as_ref())?;
    *lock(&IN_USE) = Some(bytes);
    Ok(())
}

/// Whether there is BTF, the kernel's own or in a file. What splits by device unasked does so only then.
pub fn has_btf() -> bool {
    Path::new(btf::PATH).exists() || in_use().or_else(search).is_some()
}

pub(crate) fn in_use() -> Option<Arc<[u8]>> {
    lock(&IN_USE).clone()
}

/// Starts to use the first file in the usual places that is this kernel's.
pub(crate) fn search() -> Option<Arc<[u8]>> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut paths =
        PLACES.iter().map(|it| it.replace('*', &release)).filter(|it| Path::new(it).is_file());
    paths.any(|path| use_btf(path).inspect_err(|error| log::info!("{error}")).is_ok());
    in_use()
}

fn checked(path: &Path) -> Result<Arc<[u8]>, Error> {
    let name = path.display();
    let (bytes, build_id) = read(path).map_err(|error| {
        Error::new(
            ErrorKind::Usage,
            format!("can't read {name}: {error}; name a file with the kernel's BTF"),
        )
        .with_source(error)
    })?;
    let btf = Btf::parse(&bytes).filter(|btf| btf.find("task_struct").is_some()).ok_or_else(|| {
        Error::usage(format!(
            "{name} has no BTF of a kernel; unpack it if it is compressed, or make it with `pahole --btf_encode_detached=FILE vmlinux`"
        ))
    })?;
    let difference = match build_id.zip(kernel_build_id()) {
        Some((file, running)) => (file != running).then(|| "its build id differs".into()),
        None => other_offset(&btf)?.or_else(|| other_function(&btf)),
    };
    match difference {
        None => Ok(bytes.into()),
        Some(why) => Err(Error::usage(format!(
            "{name} is for another kernel: {why}; name the BTF of the build that is running"
        ))),
    }
}

/// The BTF, and the build id of an image.
fn read(path: &Path) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
    let image = ReadCache::new(File::open(path)?);
    if let Ok(image) = object::File::parse(&image) {
        let section = image.section_by_name(".BTF").filter(|it| it.size() <= MAX_BYTES);
        let bytes = section.and_then(|it| it.data().ok()).unwrap_or_default();
        return Ok((bytes.into(), image.build_id().ok().flatten().map(Into::into)));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok((bytes, None))
}

fn other_offset(btf: &Btf<'_>) -> Result<Option<String>, Error> {
    let members = survey::members(Extent::Callbacks)?;
    Ok(members.iter().find_map(|((name, path), found)| {
        let aliases = ALIASES.iter().filter(|(it, _)| *it == path).flat_map(|(_, more)| *more);
        let described =
            [&path].into_iter().chain(aliases).find_map(|it| btf.offset(btf.find(name)?, it));
        (described != Some(found)).then(|| format!("this one has {name}.{path} at {found}"))
    }))
}

/// Two builds can agree in every offset that the survey finds, but hardly in every function too.
fn other_function(btf: &Btf<'_>) -> Option<String> {
    // kallsyms lacks the code that unloads drivers, which takes one parameter at most, and the
    // `_impl` twins that BTF has of some functions.
    let is_listed = |(name, count): &(&[u8], usize)| *count > 1 && !name.ends_with(b"_impl");
    let mut names: HashSet<_> = btf.functions().filter(is_listed).map(|(name, _)| name).collect();
    let mut running = symbols::functions(None).peekable();
    // A kernel without kallsyms can't tell.
    running.peek()?;
    for (_, symbol) in running {
        // The compiler names its variants of a function with a suffix.
        names.remove(symbol.name.split('.').next().unwrap_or_default().as_bytes());
    }
    let name = String::from_utf8_lossy(names.iter().min()?);
    Some(format!(
        "this one lacks {} of its functions, such as {}",
        names.len(),
        name.escape_debug()
    ))
}
