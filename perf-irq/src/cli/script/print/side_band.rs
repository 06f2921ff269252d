//! The records that are not samples, in perf's words.

use perf_core::internal::data::Item;
use perf_core::internal::sampling::{Record, Task};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Show {
    /// Also print forks, exits and changes of name
    #[arg(long)]
    show_task_events: bool,

    /// Also print context switches, if they were recorded
    #[arg(long)]
    show_switch_events: bool,

    /// Also print where records were lost
    #[arg(long)]
    show_lost_events: bool,
}

impl Show {
    /// `None` for a record that was not asked for.
    pub fn describe(&self, item: &Item<'_>) -> Option<String> {
        let task = |kind, task: Task| {
            let [pid, tid, ppid, ptid] =
                [task.pid, task.tid, task.ppid, task.ptid].map(|id| id as i32);
            format!("PERF_RECORD_{kind}({pid}:{tid}):({ppid}:{ptid})")
        };
        Some(match item.record {
            Record::Fork(fork) if self.show_task_events => task("FORK", fork),
            Record::Exit(exit) if self.show_task_events => task("EXIT", exit),
            Record::Comm(comm) if self.show_task_events => {
                let exec = if comm.exec { " exec" } else { "" };
                let name = String::from_utf8_lossy(comm.name);
                format!("PERF_RECORD_COMM{exec}: {name}:{}/{}", comm.pid as i32, comm.tid as i32)
            }
            Record::Switch { out, preempted, other } if self.show_switch_events => {
                let (way, whose) = match (out, preempted) {
                    (true, true) => ("OUT preempt", "next"),
                    (true, false) => ("OUT", "next"),
                    (false, _) => ("IN", "prev"),
                };
                match other.map(|(pid, tid)| (pid as i32, tid as i32)) {
                    Some((pid, tid)) => format!(
                        "PERF_RECORD_SWITCH_CPU_WIDE {way:11}  {whose} pid/tid: {pid:5}/{tid:<5}"
                    ),
                    None => format!("PERF_RECORD_SWITCH {way:11}"),
                }
            }
            Record::Lost { lost, .. } if self.show_lost_events => {
                format!("PERF_RECORD_LOST lost {lost}")
            }
            _ => return None,
        })
    }
}
