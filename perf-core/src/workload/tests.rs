use rustix::event::{PollFd, PollFlags, poll};

use super::*;

fn run(command: &[&str]) -> Result<Exit, StartError> {
    let mut workload = Workload::hold(command).unwrap();
    workload.release()?;
    poll(&mut [PollFd::new(&workload, PollFlags::IN)], None).unwrap();
    Ok(workload.wait().unwrap())
}

#[test]
fn the_status_is_a_shells() {
    assert_eq!(run(&["sh", "-c", "exit 7"]).unwrap().code, 7);
    let killed = run(&["sh", "-c", "kill -TERM $$"]).unwrap();
    assert_eq!((killed.code, killed.signal), (143, Some(libc::SIGTERM)));
    let missing = run(&["no-such-program"]).unwrap_err();
    assert_eq!(missing.code(), 127);
    assert_eq!(missing.to_string(), "cannot run 'no-such-program': No such file or directory");
    assert_eq!(run(&["/etc/passwd"]).unwrap_err().code(), 126);
}

#[test]
fn sigpipe_is_not_left_ignored() {
    assert_eq!(run(&["sh", "-c", "kill -PIPE $$"]).unwrap().signal, Some(libc::SIGPIPE));
}

#[test]
fn a_held_command_never_runs() {
    let dir = tempfile::tempdir().unwrap();
    let mark = dir.path().join("ran");
    let hold = || Workload::hold([OsStr::new("touch"), mark.as_os_str()]).unwrap();
    drop(hold());
    // Closing the gate is all that our death would do. A second child must not keep it open.
    let (mut orphan, _bystander) = (hold(), hold());
    orphan.gate = None;
    assert_eq!(orphan.wait().unwrap().code, 126);
    assert!(!mark.exists());

    let mut released = hold();
    released.release().unwrap();
    released.wait().unwrap();
    assert!(mark.exists());
}

#[test]
fn a_held_child_lets_go_of_our_descriptors() {
    let (mut reader, writer) = io::pipe().unwrap();
    let _held = Workload::hold(["true"]).unwrap();
    drop(writer);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}
