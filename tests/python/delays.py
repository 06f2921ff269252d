"""Noise, late wake-ups, incidents and diagnoses."""

import datetime
import os
import socket
import subprocess
import time

import perf_irq
from support import need_btf, no_leaks, raises, send_datagrams


def test_noise_sees_a_task_that_shares_its_cpu():
    need_btf()
    with no_leaks(), perf_irq.Noise(cpus=0, worst=2) as noise:
        subprocess.run(["taskset", "-c", "0", "sleep", "0.1"], check=True)
    report = noise.report()
    assert sum(row["lost_ns"] for row in noise.rows) == report["lost_ns"] > 0
    assert "task" in {row["source"] for row in noise.rows} and len(report["worst"]) == 2
    assert noise.breaches(perf_irq.Budget(max_ns=2000)) == {"max_ns": report["max_ns"]}
    with raises(perf_irq.UsageError, "cpus="), perf_irq.Noise(cpus=None):
        pass


def test_late_explains_our_own_sleeps():
    need_btf()
    with perf_irq.Late(pid=os.getpid(), worst=3) as late:
        for _ in range(20):
            time.sleep(0.002)
    wakeups, summary = late.wakeups(), late.summary()
    assert len(wakeups) == 3 and summary["wakeups"] >= 15, summary
    assert all(sum(part["ns"] for part in it["parts"]) == it["late_ns"] for it in wakeups)
    assert late.wakeups() == []
    assert not {it["task"]["comm"] for it in wakeups} & {"perf-irq-watch"}
    ranked = sum(it["ns"] for it in summary["culprits"])
    assert ranked > 0 and ranked + summary["unranked_ns"] == summary["histogram"]["sum"]
    breaches = late.judge(perf_irq.Budget(max_ns=1)).breaches
    assert [it["measured"] for it in breaches] == [summary["max_ns"]]
    with raises(perf_irq.UsageError, "no cgroup"), perf_irq.Late(cgroup="no-such-cgroup"):
        pass


def test_a_session_keeps_incidents_and_the_time_of_day():
    need_btf()
    before = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S")
    with perf_irq.Session(softirq="NET_RX", events=[], trace_ns=1, around_ns=1e6) as session:
        send_datagrams(100)
        time.sleep(0.1)
    incident = session.incidents()[0]
    assert incident["call"] in incident["calls"]
    assert before < session.snapshot().started_at < incident["at"]


def test_a_diagnosis_finds_a_full_socket_and_is_saved():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as unread,
        perf_irq.Examination(probes=False, save="kept") as examination,
    ):
        unread.bind(("127.0.0.1", 0))
        for _ in range(5000):
            unread.sendto(bytes(1000), unread.getsockname())
    found = examination.diagnosis
    first = found.findings[0]
    assert found.has_problem and first["code"] == "receive_drops", found
    assert first["subject"]["pid"] == os.getpid() and "slow_handler" in found.not_checked
    assert perf_irq.diagnose(root="kept").report == found.report and "PROBLEM" in str(found)
    with raises(perf_irq.UsageError, "not empty"):
        perf_irq.diagnose(0.1, save="kept")
