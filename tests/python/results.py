"""Traces, budgets, profiles and stored runs, held against the command."""

import collections
import csv
import errno
import json
import os
import time
import warnings

import perf_irq
from support import command, ended_by_ctrl_c, forked, need_btf, no_leaks, raises, send_datagrams


def net_rx(datagrams, **options):
    need_btf()
    with perf_irq.Session(softirq="NET_RX", **{"events": [], **options}) as session:
        send_datagrams(datagrams)
    return session


def check_figures(names):
    snapshot = net_rx(200, latency=True).snapshot()
    perf_irq.Run(snapshot).store("run.data")
    [theirs] = json.loads(command("stat", "report", "-irun.data", "--format=json").stdout)["rows"]
    theirs.update({f"latency_{name}": value for name, value in theirs["latency"].items()})
    assert {"unhandled", "ksoftirqd_calls", "raw_max_ns", "latency_p99_ns"} <= set(names)
    assert {name: snapshot.rows[0][name] for name in names} == {n: theirs[n] for n in names}
    assert perf_irq.Run.load("run.data").repeats[0].rows == snapshot.rows


def test_a_comparison_is_the_commands():
    for path, datagrams in (("a.data", 100), ("b.data", 2000)):
        repeats = [net_rx(datagrams, events="cs", by="cpu").snapshot() for _ in range(3)]
        perf_irq.Run(repeats).store(path)
    comparison = perf_irq.Comparison(perf_irq.Run.load("a.data"), perf_irq.Run.load("b.data"))
    ours = comparison.rows
    assert comparison.total[0].items() <= ours[0].items()
    printed = command("stat", "diff", "a.data", "b.data", "--format=csv").stdout
    theirs = [row for row in csv.DictReader(printed.splitlines()) if row["context"] != "total"]
    assert len(ours) == len(theirs) == 6
    for our, their in zip(ours, theirs):
        assert our.keys() == their.keys() and our["measure"] == their["measure"]
        for name in ("a", "b", "a_spread", "b_spread", "change", "significant"):
            assert our[name] == json.loads(their[name] or "null"), (our, their)
        assert our["verdict"] == their["verdict"]


def test_devices_and_callbacks_are_columns():
    session = net_rx(500, by="device,callback", trace_ns=0)
    polls = [row for row in session.rows if row["device.name"] == "lo"]
    assert sum(row["packets"] for row in polls) >= 475, session.rows
    assert {(row["function"], row["is_part"]) for row in polls} == {("process_backlog", True)}
    assert "lo" in {call["longest_part.device.name"] for call in session.invocations()}


def test_a_bad_file_is_an_error_with_its_errno():
    for read in (perf_irq.Run.load, perf_irq.Profile.read):
        with raises(perf_irq.UsageError, "missing.data") as caught:
            read("missing.data")
        assert caught[0].errno == errno.ENOENT
    with raises(perf_irq.UsageError, "no results"):
        perf_irq.Run([]).store("empty.data")
    assert not os.path.exists("empty.data")


def test_messages_name_keywords_and_warnings_have_codes():
    with raises(perf_irq.UsageError, 'select it with softirq="NET_RX"'):
        perf_irq.Session(hardirq="NET_RX").start()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with perf_irq.Session(unbound=True, events="cs,software/config=999/") as session:
            pass
    raised = [(warning.message.code, warning.message.subject) for warning in caught]
    assert raised == [(it["code"], it["subject"]) for it in session.snapshot().caveats]
    assert ("event_not_supported", "software/config=999/") in raised, raised


def test_traced_calls_have_their_events_by_name():
    session = net_rx(300, events="net:netif_receive_skb", trace_ns=0)
    calls = session.invocations()
    assert sum(call["net:netif_receive_skb"] for call in calls) >= 300
    assert sum(call["victim.pid"] == os.getpid() for call in calls) >= 280
    assert session.invocations() == []
    with raises(perf_irq.UsageError, "trace_ns"):
        net_rx(1).invocations()


def steal_by_cpu():
    with open("/proc/stat") as stat:
        return [line.split()[8] for line in stat if line.startswith("cpu")][1:]


def test_a_budget_passes_only_what_keeps_to_it():
    steal_before = steal_by_cpu()
    snapshot = net_rx(100).snapshot()
    was_stolen = steal_by_cpu() != steal_before
    [row] = snapshot.rows
    assert not perf_irq.Budget(max_ns=row["raw_max_ns"], calls=10**9).judge(snapshot).breaches
    verdict = perf_irq.Budget(max_ns=row["raw_max_ns"] - 1).judge(snapshot)
    # The longest call may be a pause, which is no breach, but only if the hypervisor took time.
    is_pause = any(gap["code"] == "paused" for gap in verdict.gaps)
    assert not is_pause or was_stolen and row["raw_max_ns"] >= 1_000_000, verdict.gaps
    breaches = [(breach["limit"], breach["measured"]) for breach in verdict.breaches]
    assert not verdict and breaches == ([] if is_pause else [("max_ns", row["raw_max_ns"])])
    for limits in ({}, {"max_ns": -1}, {"max_ns": 50e-6}, {"cpu_share": "2%"}, {"calls": True}):
        with raises(perf_irq.UsageError):
            perf_irq.Budget(**limits)


def test_a_recording_has_a_sample_for_each_packet():
    need_btf()
    options = {"softirq": "NET_RX", "events": "net:netif_receive_skb", "stacks": True}
    with no_leaks(), perf_irq.Recorder("perf.data", **options) as recorder:
        forked(recorder.close)
        send_datagrams(500)
        with ended_by_ctrl_c():
            recorder.record_for(600)
    assert recorder.samples >= 500
    [row] = perf_irq.Profile.read("perf.data", by="context,pid", only={"pid": os.getpid()}).rows
    assert (row["context"], row["pid"], row["share"]) == ("softirq:NET_RX", os.getpid(), 1)
    assert 480 <= row["samples"] <= recorder.samples

    ours, theirs = collections.Counter(), collections.Counter()
    for stack in perf_irq.Profile.read("perf.data", callers=True).stacks:
        ours[stack["frames"][0]] += stack["samples"]
    for line in command("report", "--format=folded").stdout.splitlines():
        frames, samples = line.rsplit(" ", 1)
        theirs[frames.split(";")[-1]] += int(samples)
    assert ours and ours == theirs, (ours, theirs)


def test_a_sampler_gives_each_sample_once():
    need_btf()
    options, mine = {"softirq": "NET_RX", "events": "net:netif_receive_skb"}, {"pid": os.getpid()}
    with no_leaks(), perf_irq.Sampler(**options) as sampler:
        forked(sampler.close)
        for datagrams in (1000, 100):
            send_datagrams(datagrams)
            [row] = sampler.profile(by="context", only=mine).rows
            assert 0.9 * datagrams <= row["samples"] < datagrams + 500, row
        for mistake in ({"by": "colour"}, {"only": {"colour": "red"}}, {"seconds": -1}):
            with raises(perf_irq.UsageError):
                sampler.profile(**mistake)
    with raises(perf_irq.UsageError, "not sampling"):
        sampler.profile()


def test_a_recorder_needs_no_calls_to_keep_its_samples():
    need_btf()
    options = {"softirq": "NET_RX", "events": "net:netif_receive_skb", "pid": os.getpid()}
    with perf_irq.Recorder("perf.data", buffer_pages=128, **options) as recorder:
        for _ in range(24):
            send_datagrams(500)
            time.sleep(0.06)
    assert recorder.samples >= 11_500


def test_advice_on_lost_samples_names_a_keyword():
    need_btf()
    options = {"softirq": "NET_RX", "events": "net:netif_receive_skb", "buffer_pages": 1}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with perf_irq.Recorder("perf.data", stacks=True, **options):
            send_datagrams(10_000)
    assert any("raise buffer_pages=" in str(warning.message) for warning in caught), caught


def test_totals_of_one_session_are_not_averaged():
    need_btf()
    totals = []
    with perf_irq.Session(softirq="NET_RX", events=[], pid=os.getpid()) as session:
        for _ in range(3):
            send_datagrams(1000)
            totals.append(session.snapshot())
    rounds = [repeat.rows[0]["calls"] for repeat in perf_irq.Run(totals).repeats]
    assert sum(rounds) == totals[2].rows[0]["calls"] and min(rounds) > 500, rounds


def test_an_empty_result_has_its_columns():
    need_btf()
    with perf_irq.Session(hardirq="all", events="cs", by="victim", trace_ns=3600e9) as session:
        calls = session.invocations()
    assert calls == [] and {"name", "victim.pid", "cs"} <= set(calls.columns)
    assert session.invocations().columns == calls.columns
    assert {"calls", "victim.comm", "cs.state"} <= set(session.rows.columns)
    assert all(list(row) == session.rows.columns for row in session.rows)


def test_recordings_are_compared_and_cut_to_a_time():
    need_btf()
    options = {"softirq": "NET_RX", "events": "net:netif_receive_skb", "pid": os.getpid()}
    for path, datagrams in [("a.data", 500), ("b.data", 1500)]:
        with perf_irq.Recorder(path, period=1, stacks=True, packets=True, **options):
            send_datagrams(datagrams)
    comparison = perf_irq.ProfileComparison("a.data", "b.data", by="context")
    (row,) = comparison.rows
    assert row["a_samples"] >= 450 and row["b_samples"] >= 1400, row
    assert row["change"] == row["b_period"] - row["a_period"] == comparison.total["change"]
    assert abs(row["per_packet.b"] - 1) < 0.1 and row["per_packet.verdict"] == "within spread", row
    layers = perf_irq.Profile.read("a.data", by="layer", only={"layer": "netdev"})
    assert [row["layer"] for row in layers.rows] == ["netdev"] and layers.packets >= 450
    assert perf_irq.Profile.read("a.data", time="+0,").rows
    assert not perf_irq.Profile.read("a.data", time="+1000,").rows


def test_a_budget_on_the_total():
    need_btf()
    with perf_irq.Session(softirq="NET_RX", events=[], pid=os.getpid()) as session:
        send_datagrams(100)
    (breach,) = perf_irq.Budget(total_calls=10).judge(session.snapshot()).breaches
    assert (breach["limit"], breach["name"]) == ("total_calls", "(total)")
