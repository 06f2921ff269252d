"""`from perf_irq import perf`."""

import gc
import json
import mmap
import os
import select
import subprocess
import threading

import perf_irq
from perf_irq import perf
from support import ended_by_ctrl_c, forked, no_leaks, perf_tool, raises, skip

GETPPID = "syscalls:sys_enter_getppid"


def this_thread():
    return perf.thread_map(tid=threading.get_native_id())


def dummy(**fields):
    return perf.evsel(type=perf.TYPE_SOFTWARE, config=perf.COUNT_SW_DUMMY, freq=0, **fields)


def drain(evlist):
    return [e for cpu in evlist.all_cpus() for e in iter(lambda c=cpu: evlist.read_on_cpu(c), None)]


def test_it_has_the_names_and_numbers_of_linuxs_module():
    code = """import json, perf
print(json.dumps({name: value if isinstance(value, int) else None
                  for name, value in vars(perf).items() if name[0] != '_'}))"""
    theirs = subprocess.run(["/usr/bin/python3", "-c", code], capture_output=True, check=False)
    if theirs.returncode:
        skip("needs Linux's perf module for /usr/bin/python3")
    for name, value in json.loads(theirs.stdout).items():
        assert value in (getattr(perf, name), None), name


def test_counters_count_while_enabled_and_read_as_differences():
    with perf.parse_events(f"{{{GETPPID},task-clock}}", threads=this_thread()) as evlist:
        evlist.open()
        calls, clock = evlist
        place = (calls.cpus()[0], calls.threads()[0])
        for switch, count in ((evlist.enable, 7), (evlist.disable, 0), (evlist.enable, 7)):
            switch()
            for _ in range(7):
                os.getppid()
            assert calls.read(*place).val == count
        counts = clock.read(*place)
        assert counts.val > 0 and counts.ena == counts.run > 0, counts
        assert str(clock) == "evsel(task-clock)" and clock.config == perf.COUNT_SW_TASK_CLOCK


def test_events_of_different_shapes_share_a_ring():
    evlist = perf.evlist(perf.cpu_map(), this_thread())
    evlist.add(dummy(mmap=1, mmap_data=1, comm=1, sample_id_all=0))
    closes = perf.evsel(
        type=perf.TYPE_TRACEPOINT,
        config=perf.tracepoint("syscalls", "sys_enter_close"),
        freq=0,
        sample_period=1,
        sample_type=perf.SAMPLE_RAW | perf.SAMPLE_TID | perf.SAMPLE_TIME,
    )
    evlist.add(closes)
    evlist.open()
    evlist.mmap()
    with open(__file__, "rb") as file:
        descriptor = file.fileno()
        mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)
    events = drain(evlist)
    samples = [event for event in events if isinstance(event, perf.sample_event)]
    assert descriptor in [sample.fd for sample in samples], samples
    assert all(s.evsel is closes and s.sample_pid == os.getpid() for s in samples)
    assert os.path.realpath(__file__) in [e.filename for e in events if e.type == perf.RECORD_MMAP]
    assert perf.tracepoint("no", "such") == -1


def test_a_full_ring_says_how_much_was_lost():
    evlist = perf.parse_events(GETPPID, threads=this_thread())
    evlist.config()
    evlist.open()
    evlist.mmap(pages=1)
    evlist.enable()
    for _ in range(5000):
        os.getppid()
    events = drain(evlist)
    os.getppid()
    events += drain(evlist)
    [lost] = [event.lost for event in events if isinstance(event, perf.lost_event)]
    assert lost + len(events) - 1 == 5001


def test_a_child_leaves_a_read_event():
    evlist = perf.evlist(perf.cpu_map(), this_thread())
    clock = {"type": perf.TYPE_SOFTWARE, "config": perf.COUNT_SW_TASK_CLOCK}
    evlist.add(perf.evsel(**clock, inherit=1, inherit_stat=1))
    evlist.open()
    evlist.mmap()
    # The kernel may swap a parent's counters with a child's, and then that child leaves none.
    children = [subprocess.Popen("true") for _ in range(10)]
    ended = {child.pid for child in children if child.wait() == 0}
    read = {event.pid for event in drain(evlist) if isinstance(event, perf.read_event)}
    assert read and read <= ended, (read, ended)


def test_poll_lets_threads_run_and_answers_ctrl_c():
    evlist = perf.evlist(threads=this_thread())
    evlist.add(dummy())
    evlist.open()
    evlist.mmap()
    assert evlist.poll(timeout=1) == 0
    with ended_by_ctrl_c():
        evlist.poll(timeout=-1)


def test_reading_a_pipe_lets_threads_run_and_answers_ctrl_c():
    reader, writer = os.pipe()
    os.write(writer, b"PERFILE2")
    with no_leaks(), ended_by_ctrl_c():
        perf.session(perf.data(fd=reader)).process_events()


def test_closing_releases_every_descriptor():
    with no_leaks():
        evlist = perf.parse_events("cs,page-faults")
        evlist.open()
        evlist.mmap()
        evlist.close()
        half_good = perf.parse_events("cs,software/config=999/")
        with raises(OSError):
            half_good.open()
    with raises(perf_irq.UsageError, "not open"):
        evlist[0].read(0, -1)


def test_mistakes_are_named():
    with raises(TypeError, "sample_tipe"):
        perf.evsel(sample_tipe=1)
    with raises(ValueError, "precise_ip"):
        perf.evsel(precise_ip=4)
    with raises(ValueError, "cannot read missing.data"):
        perf.session(perf.data("missing.data"))
    for option in ("pid", "tid", "uid"):
        with raises(perf_irq.UsageError, "-5 is no"):
            perf.thread_map(**{option: -5})
    for place in ({"threads": [-5]}, {"cpus": [-5], "threads": [0]}):
        with raises(perf_irq.UsageError, "-5 is no"):
            dummy().open(**place)
    evlist = perf.parse_events("cs")
    with raises(ValueError, "call mmap() first"):
        evlist.poll()
    evlist.open()
    with raises(ValueError, "power of two"):
        evlist.mmap(pages=3)


def test_a_files_samples_are_those_that_perf_prints():
    perf_tool("record -o perf.data -N --no-bpf-event -g -e sched:sched_switch sleep 0.01")
    lines = []

    def sample(event):
        comm = session.find_thread(event.sample_tid).comm()
        assert event.callchain[0].symbol == event.symbol and event.prev_pid == event.sample_tid
        assert str(event.evsel) == "evsel(sched:sched_switch)"
        lines.append([comm, str(event.sample_tid), f"{event.sample_ip:x}", event.symbol])

    with no_leaks():
        session = perf.session(perf.data("perf.data"), sample=sample)
        session.process_events()
    theirs = perf_tool("script -G -F comm,tid,ip,sym").decode().splitlines()
    assert lines and lines == [line.split() for line in theirs], (lines, theirs)


def test_a_files_counts_are_those_that_perf_prints():
    perf_tool("stat record -o perf.data -e page-faults true")
    seen = []
    perf.session(perf.data(), stat=lambda *both: seen.append(both)).process_events()
    [(count, name), (end, no_name)] = seen
    theirs = perf_tool("script").decode().splitlines()[1].split()[2:]
    assert [*map(str, (count.val, count.ena, count.run, end.time)), name] == theirs
    assert no_name is None and isinstance(end, perf.stat_round_event)


def test_a_group_that_its_leader_samples_gives_every_member():
    perf_tool("record -o perf.data -N --no-bpf-event -e {cpu-clock,page-faults}:S python3 -c 1")
    seen = []
    perf.session(perf.data(), sample=seen.append).process_events()
    ours = [[str(event.sample_period), str(event.evsel)[6:-1] + ":"] for event in seen]
    theirs = [line.split() for line in perf_tool("script -F period,event").decode().splitlines()]
    assert ours == theirs and len({name for _, name in ours}) == 2, (ours, theirs)


def test_a_repr_escapes_names():
    evlist = perf.evlist(threads=this_thread())
    evlist.add(dummy(comm=1))
    evlist.open()
    evlist.mmap()
    with open("/proc/thread-self/comm", "wb") as comm:
        comm.write("a\x1b[2J\x9b".encode())
    [event] = drain(evlist)
    assert event.comm == "a\x1b[2J\x9b" and repr(event).endswith(r"comm: a\x1b[2J\x9b }"), event


def test_a_forked_child_can_only_close_the_parents_events():
    def use():
        for call in (evlist.disable, lambda: evlist.read_on_cpu(-1), lambda: evlist.poll(0)):
            with raises(perf_irq.UsageError, "fork()"):
                call()

    with perf.parse_events(GETPPID, threads=this_thread()) as evlist:
        evlist.config()
        evlist.open()
        evlist.mmap()
        evlist.enable()
        forked(use)
        os.getppid()
        assert len(drain(evlist)) == 1


def test_poll_passes_over_closed_events_and_ended_threads():
    child = subprocess.Popen("cat", stdin=subprocess.PIPE)
    evlist = perf.evlist(threads=[threading.get_native_id(), child.pid])
    evlist.add(dummy())
    evlist.add(dummy())
    evlist.open()
    evlist.mmap()
    evlist[1].close()
    assert evlist.poll(0) == 0 and len(evlist.get_pollfd()) == 2
    child.communicate()
    assert [evlist.poll(0), evlist.poll(0)] == [1, 0]
    evlist[0].close()
    with raises(perf_irq.UsageError, "closed"):
        evlist.poll(0)


def test_a_caller_may_close_the_descriptors_that_it_polls_as_tuned_does():
    with no_leaks():
        cpus, threads = perf.cpu_map(), perf.thread_map()
        fields = perf.SAMPLE_TID | perf.SAMPLE_CPU
        evsel = dummy(task=1, comm=1, mmap=0, wakeup_events=1, watermark=1, sample_type=fields)
        evsel.open(cpus=cpus, threads=threads)
        evlist = perf.evlist(cpus, threads)
        evlist.add(evsel)
        evlist.mmap()
        poll = select.poll()
        for file in evlist.get_pollfd():
            poll.register(file)
        with subprocess.Popen(["true"]) as child:
            pass
        assert poll.poll(5000)
        assert (perf.RECORD_COMM, child.pid) in [(event.type, event.tid) for event in drain(evlist)]

        closed = [file.name for file in evlist.get_pollfd()]
        for number in closed:
            os.close(number)
        others = [os.open(os.devnull, os.O_RDONLY) for _ in closed]
        assert others == closed
        del evlist, evsel
        gc.collect()
        # Each of these fails if the evlist has closed the number again.
        for number in others:
            os.close(number)
