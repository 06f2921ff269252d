"""Trials. They change only a file of their own."""

import ctypes
import os
import signal
import subprocess

import perf_irq
from support import need_btf, no_leaks, raises, skip

WORKLOAD = ["sh", "-c", "if [ -e on ]; then echo took 90; else echo took 100; fi"]


def own_journal():
    """Gives this process a /run of its own, so that it meets no other trial."""
    new_mount_namespace = 0x20000
    if ctypes.CDLL(None).unshare(new_mount_namespace):
        skip("needs a mount namespace")
    subprocess.run("mount --make-rprivate / && mount -t tmpfs run /run", shell=True, check=True)


def trial(**options):
    change = {"apply": "touch on", "revert": "rm on", "rounds": 4, "pause_ns": 0}
    return perf_irq.Trial(workload=WORKLOAD, score=r"took (\d+)", **change, **options)


def test_a_trial_judges_stores_and_puts_back():
    need_btf()
    own_journal()
    ours, rounds = trial(), set()
    assert ours.plan()["revert"] == "rm on"
    with no_leaks():
        report = ours.run(lambda number, _rounds, _seconds: rounds.add(number))
    assert (report["verdict"], report["score"]["change"]) == ("better", -0.1), report
    assert report["restored"] and not os.path.exists("on") and rounds == {0, 1, 2, 3, 4}
    ours.store("sides")
    assert len(perf_irq.Run.load("sides/b.data").repeats) == 4
    with raises(perf_irq.UsageError, "the settings are"):
        perf_irq.Trial("no/such=1").plan()


def test_ctrl_c_is_raised_once_all_is_put_back():
    own_journal()
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(*_):
        if os.path.exists("on"):
            signal.raise_signal(signal.SIGINT)

    with raises(KeyboardInterrupt):
        trial(session=perf_irq.Session(backend="proc")).run(interrupt)
    assert not os.path.exists("on") and perf_irq.Trial.undo()["put_back"] == []
