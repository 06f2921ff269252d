"""Prints the forks, new names and exits of a process and its children, until it ends.

It is written for Linux's `perf` module.
"""

import re
import sys

import perf

root = int(sys.argv[1])
cpus = perf.cpu_map()
threads = perf.thread_map(-1)
evsel = perf.evsel(
    type=perf.TYPE_SOFTWARE,
    config=perf.COUNT_SW_DUMMY,
    task=1,
    comm=1,
    mmap=0,
    freq=0,
    wakeup_events=1,
    watermark=1,
    sample_id_all=1,
    sample_type=perf.SAMPLE_PERIOD | perf.SAMPLE_TID | perf.SAMPLE_CPU | perf.SAMPLE_TIME,
)
evsel.open(cpus=cpus, threads=threads)
evlist = perf.evlist(cpus, threads)
evlist.add(evsel)
evlist.mmap()
print("watching", flush=True)

events = []


def read_all():
    for cpu in cpus:
        while event := evlist.read_on_cpu(cpu):
            events.append(event)


while not any(event.type == perf.RECORD_EXIT and event.pid == root for event in events):
    evlist.poll(timeout=-1)
    read_all()
read_all()

family = {root} | {e.pid for e in events if e.type == perf.RECORD_FORK and e.ppid == root}
lines = []
for event in events:
    if isinstance(event, (perf.task_event, perf.comm_event)) and event.pid in family:
        # The kernel reads the clock anew for each listener.
        text = re.sub(r"time: \d+", "time: T", str(event))
        lines.append(f"cpu {event.sample_cpu} {event.sample_pid}/{event.sample_tid} {text}")
print(*sorted(lines), sep="\n")
