"""Profiles, compares, traces and judges NET_RX under loopback load. Run it as root."""

import socket

from perf_irq import Budget, Comparison, Run, Sampler, Session


def send(datagrams: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        for _ in range(datagrams):
            own.sendto(b"x", own.getsockname())
            own.recv(1)


with Sampler(softirq="NET_RX") as sampler:
    send(100_000)
    print("hottest:", sampler.profile().rows[0]["symbol"])

for path, datagrams in (("before.data", 10_000), ("after.data", 30_000)):
    with Session(softirq="NET_RX", events=[]) as session:
        send(datagrams)
    Run(session.snapshot()).store(path)
for row in Comparison(Run.load("before.data"), Run.load("after.data")).rows:
    print(f"{row['measure']}: {row['a']:.0f} -> {row['b']:.0f}")

with Session(softirq="NET_RX", events=[], trace_ns=0) as session:
    send(1000)
calls = session.invocations()
print("traced:", len(calls), "calls, the slowest", max(call["time_ns"] for call in calls), "ns")
for breach in Budget(max_ns=1e9, calls=500).judge(session.snapshot()).breaches:
    print("over budget:", breach["name"], breach["limit"], breach["measured"])
