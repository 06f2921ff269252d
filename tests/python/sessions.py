"""Counting in interrupt contexts, and in a region of code."""

import json
import mmap
import os
import pathlib
import subprocess
import sys
import warnings

import perf_irq
from support import command, forked, need_btf, no_leaks, raises, send_datagrams, skip


def test_intervals_add_up_to_the_total():
    need_btf()
    with perf_irq.Session(softirq="NET_RX", events="net:netif_receive_skb") as session:
        packets = []
        for count in (100, 300):
            send_datagrams(count)
            packets.append(session.interval().rows[0]["net:netif_receive_skb"])
    assert packets[0] >= 100 and packets[1] >= 300, packets
    assert session.rows[0]["net:netif_receive_skb"] >= sum(packets)
    final = session.rows
    send_datagrams(10)
    assert session.rows == final


def test_the_proc_back_end_has_calls_and_no_times():
    with perf_irq.Session(softirq="NET_RX", backend="proc") as session:
        send_datagrams(200)
    [row] = session.rows
    assert row["calls"] >= 190 and row["time_ns"] is None, row
    assert (session.snapshot().backend, session.snapshot().untimed) == ("proc", [])


def test_a_loss_is_warned_of_once_however_it_grows():
    def model(nmis):
        untimed = [{"name": "NMI", "cpu": None, "calls": nmis}]
        snapshot = {"backend": "ebpf", "elapsed_ns": 1, "started_at": None, "steal_ns": None}
        snapshot.update(untimed=untimed, dropped={}, warnings=[], warning_details=[])
        caveats = [
            {"code": "untimed", "subject": "NMI", "message": f"{nmis} NMI"},
            {"code": "blind_spot", "subject": str(nmis), "message": f"line {nmis}"},
        ]
        shown = {"rows": {"columns": [], "rows": []}, "event_columns": [], "event_keys": []}
        return json.dumps({"snapshot": snapshot, "caveats": caveats, **shown})

    session = perf_irq.Session()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        snapshots = [session._take(model(nmis)) for nmis in (9, 24)]
    assert [str(warning.message) for warning in caught] == ["9 NMI", "line 9", "line 24"]
    assert snapshots[1].untimed[0]["calls"] == 24


def test_rows_go_into_a_data_frame():
    need_btf()
    # The environment is fresh, so pandas is borrowed from the Python that made it.
    code = "import importlib.util as u; print(u.find_spec('pandas').origin)"
    found = subprocess.run(["python3", "-c", code], capture_output=True, text=True, check=False)
    if found.returncode:
        skip("needs the Python module pandas")
    sys.path.append(os.path.dirname(os.path.dirname(found.stdout)))
    import pandas

    with perf_irq.Session(softirq=["NET_RX"], events=["cs"], by="cpu,victim") as session:
        send_datagrams(200)
    frame = pandas.DataFrame(session.rows)
    assert frame[frame["victim.pid"] == os.getpid()]["calls"].sum() >= 200, frame
    assert frame["cs"].dtype.kind == "i" and set(frame["cs.state"]) == {"counted"}, frame


def test_a_region_counts_its_own_code():
    pages = 1000
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    with perf_irq.Region("page-faults,syscalls:sys_enter_getppid") as region:
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1
            os.getppid()
    os.getppid()
    assert region.counts["syscalls:sys_enter_getppid"] == pages, region.counts
    assert pages <= region.counts["page-faults"] < 2 * pages, region.counts


def test_an_event_that_was_not_counted_is_none():
    with warnings.catch_warnings(), perf_irq.Region("cs,software/config=999/") as region:
        warnings.simplefilter("ignore")
    assert region.counts["software/config=999/"] is None, region.counts
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with perf_irq.Session(unbound=True, events="cs,software/config=999/") as session:
            pass
    assert session.rows[0]["software/config=999/.state"] == "not-supported"


def test_the_list_of_interrupts_is_the_commands():
    listed = json.loads(command("list", "irqs", "--format", "json").stdout)["irqs"]
    keys = ("label", "irq", "actions", "measurable")
    ours = {irq["label"]: [irq[key] for key in keys] for irq in perf_irq.list_irqs()}
    assert listed and all(ours[irq["label"]] == [irq[key] for key in keys] for irq in listed)


def test_errors_have_the_commands_messages():
    for option, value in (("irq", "no-such-handler"), ("softirq", "NET_RZ")):
        with raises(perf_irq.UsageError) as caught:
            perf_irq.Session(**{option: value}).start()
        assert str(caught[0]) in command("stat", f"--{option}={value}", "true").stderr
    with raises(ValueError, "cyclez"):
        perf_irq.Session(events="cyclez").start()
    with raises(ValueError, "empty list"):
        perf_irq.Session(irq=[])
    with raises(perf_irq.Error, "not running"):
        perf_irq.Session().snapshot()


def test_no_rights_is_a_permission_error():
    need_btf()
    os.setuid(65534)
    with raises(PermissionError, "root"):
        perf_irq.Session(events=[]).start()


def test_a_file_without_btf_is_refused():
    with raises(perf_irq.UsageError, "has no BTF"):
        perf_irq.use_btf(__file__)


def test_closing_releases_every_descriptor():
    need_btf()
    with no_leaks():
        with raises(ZeroDivisionError), perf_irq.Session(events="cs") as session:
            raise ZeroDivisionError
        session.close()
        with raises(perf_irq.UsageError):
            perf_irq.Session(irq="no-such-handler").start()
    assert session.snapshot().elapsed_ns > 0


def test_a_forked_child_leaves_the_parents_session_alone():
    need_btf()

    def use():
        for call in (session.snapshot, session.interval, lambda: region.counts):
            with raises(perf_irq.UsageError, "fork()"):
                call()

    for events in ("net:netif_receive_skb", []):
        session = perf_irq.Session(softirq="NET_RX", events=events)
        with session, perf_irq.Region("syscalls:sys_enter_getppid") as region:
            threads = os.listdir("/proc/self/task")
            forked(use)
            send_datagrams(100)
            os.getppid()
            assert os.listdir("/proc/self/task") == threads
        assert session.rows[0][events or "calls"] >= 100, session.rows
        assert region.counts == {"syscalls:sys_enter_getppid": 1}


def test_arguments_take_text_numbers_and_lists():
    me = os.getpid()
    for pid in (me, str(me), [me], (f" {me}",)):
        session = perf_irq.Session(unbound=1, raw=0, pid=pid, events="syscalls:sys_enter_getppid")
        with session:
            os.getppid()
        assert session.rows[0]["syscalls:sys_enter_getppid"] == 1
    with raises(perf_irq.UsageError, "no-such-group"):
        perf_irq.Session(unbound=True, cgroup=pathlib.Path("/no-such-group")).start()
    for option, values in {
        "cpus": ["", " ", [""], 1.5],
        "irq": ["", b"36", True],
        "pid": [-1, "x", "1,", 2**32, []],
        "cgroup": [""],
        "raw": ["no"],
    }.items():
        for value in values:
            with raises(perf_irq.UsageError, option):
                perf_irq.Session(**{option: value})
    with raises(perf_irq.UsageError, "back end"):
        perf_irq.Session(backend="auto")


def test_events_with_clashing_names_keep_their_counts():
    names = ["x", "x", "calls", "name", "cpu"]
    events = [f"syscalls:sys_enter_getppid/name={name}/" for name in names]
    events[1] = "syscalls:sys_enter_getpgrp/name=x/"
    with perf_irq.Region(events) as region:
        os.getppid()
    assert region.counts == {"x": 1, "x#2": 0, "calls": 1, "name": 1, "cpu": 1}, region.counts
    with perf_irq.Session(unbound=True, pid=os.getpid(), events=events) as session:
        os.getppid()
    snapshot = session.snapshot()
    assert snapshot.events == ["x", "x#2", "calls#2", "name#2", "cpu#2"]
    assert [snapshot.rows[0][event] for event in snapshot.events] == [1, 0, 1, 1, 1]


def test_every_row_has_the_keys_of_its_split():
    need_btf()
    for by, keys in {
        "function": {"function", "module"},
        "cause": {"cause.name", "cause.sender.pid", "function"},
        "owner": {"owner.pid", "owner.comm", "owner.cgroup", "owner.fate", "is_part"},
    }.items():
        with perf_irq.Session(events=[], by=by) as session:
            send_datagrams(10)
        rows = session.rows
        assert rows and all(keys <= row.keys() == rows[0].keys() for row in rows), rows
