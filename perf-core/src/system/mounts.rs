//! Where tracefs and the cgroup tree are.

use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount};

use crate::error::reason;
use crate::{Error, ErrorKind, Root};

const TRACEFS: &str = "/sys/kernel/tracing";
const TRACEFS_IN_DEBUGFS: &str = "/sys/kernel/debug/tracing";

/// The directory of tracefs. On the running machine it is mounted if it is not yet, as perf does.
pub fn tracefs(root: &Root) -> Result<PathBuf, Error> {
    let mut places = vec![root.path(TRACEFS)];
    if root.is_host() {
        places.extend(mount_points(|kind, _| kind == "tracefs"));
    }
    places.push(root.path(TRACEFS_IN_DEBUGFS));
    let mut denied = None;
    for place in places {
        match place.join("events").read_dir() {
            Ok(_) => return Ok(place),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                denied.get_or_insert(place);
            }
            Err(_) => {}
        }
    }
    if !root.is_host() {
        let events = root.path(TRACEFS).join("events");
        return Err(Error::usage(format_args!("tracepoints need {}", events.display())));
    }
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let mounted = mount("nodev", TRACEFS, "tracefs", flags, None).map_err(io::Error::from);
    // Another process may have mounted it first.
    if Path::new(TRACEFS).join("events").read_dir().is_ok() {
        return Ok(TRACEFS.into());
    }
    Err(match (denied, mounted) {
        (Some(place), _) => Error::new(
            ErrorKind::Permission,
            format_args!(
                "no permission to read tracepoints in {0}; run as root, or open it to others with \
                 `sudo mount -o remount,mode=755 {0}`",
                place.display()
            ),
        ),
        (None, Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => Error::new(
            ErrorKind::Permission,
            format_args!(
                "tracepoints need tracefs, which is not mounted; run as root, or mount it with \
                 `sudo mount -t tracefs -o mode=755 nodev {TRACEFS}`"
            ),
        ),
        (None, result) => Error::machine(format_args!(
            "tracepoints need tracefs, which can't be mounted on {TRACEFS} ({}); the kernel needs \
             CONFIG_EVENT_TRACING and must not be locked down",
            result.err().map_or("it lists no events".to_owned(), |error| reason(&error))
        )),
    })
}

/// The directory of a cgroup, named as for `perf stat -G` or by its whole path.
pub fn cgroup_dir(name: &str) -> Result<PathBuf, Error> {
    // Where a v1 hierarchy holds the perf_event controller, the kernel accepts no other.
    let mut trees = mount_points(|kind, options| {
        kind == "cgroup" && options.split(',').any(|option| option == "perf_event")
    });
    trees.extend(mount_points(|kind, _| kind == "cgroup2"));
    let tree = trees.first().ok_or_else(|| {
        Error::machine("no cgroup tree is mounted; run `mount -t cgroup2 none /sys/fs/cgroup`")
    })?;
    let dir = if Path::new(name).starts_with(tree) {
        PathBuf::from(name)
    } else {
        tree.join(name.trim_start_matches('/'))
    };
    if dir.join("cgroup.procs").exists() {
        return Ok(dir);
    }
    check_not_v1(name, tree)?;
    let parent = dir.parent().unwrap_or(tree);
    let siblings = super::file_names(parent).into_iter().filter(|name| parent.join(name).is_dir());
    let last = dir.file_name().unwrap_or_default().to_string_lossy();
    let hint = crate::suggest::did_you_mean(&last, siblings);
    Err(Error::usage(format_args!(
        "there is no cgroup '{}' under {}{}",
        name.escape_debug(),
        tree.display(),
        hint.map(|hint| format!("; {hint}")).unwrap_or_default()
    )))
}

/// For a cgroup that is not in `tree`: says so if it is in a hierarchy of cgroup v1.
pub fn check_not_v1(name: &str, tree: &Path) -> Result<(), Error> {
    for other in mount_points(|kind, _| kind == "cgroup") {
        let relative =
            Path::new(name).strip_prefix(&other).unwrap_or(name.trim_start_matches('/').as_ref());
        if other.join(relative).join("cgroup.procs").exists() {
            return Err(Error::usage(format_args!(
                "'{}' is in the cgroup v1 hierarchy {}, which can't be watched; name a cgroup under {}, or name its processes",
                name.escape_debug(),
                other.display(),
                tree.display()
            )));
        }
    }
    Ok(())
}

/// The mount points whose file system type and options pass `wanted`.
pub fn mount_points(wanted: impl Fn(&str, &str) -> bool) -> Vec<PathBuf> {
    let table = std::fs::read("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind, options) = (fields.next()?, fields.next()?, fields.next()?);
        wanted(kind, options).then(|| point.replace("\\040", " ").into())
    });
    points.collect()
}
