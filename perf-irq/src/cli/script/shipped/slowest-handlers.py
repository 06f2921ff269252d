"""The longest calls of hardirq handlers and softirqs, without the handlers that cut into them."""

import argparse
import heapq

from perf_irq_calls import Call, Pairing
from Util import nsecs_str

parser = argparse.ArgumentParser(
    prog="perf-irq script report slowest-handlers", description=__doc__
)
parser.add_argument("count", type=int, nargs="?", default=10, help="how many calls to show")
count = parser.parse_args().count
if count < 1:
    parser.error("count must be 1 or more")

slowest: "list[tuple[int, int, Call]]" = []


def keep_if_slow(call: Call) -> None:
    add = heapq.heappush if len(slowest) < count else heapq.heappushpop
    add(slowest, (call.own_time, -pairing.paired, call))


pairing = Pairing(keep_if_slow)
globals().update(pairing.handlers())


def trace_end() -> None:
    pairing.report_gaps("slowest-handlers")
    print(f"The {len(slowest)} slowest of {pairing.paired} calls\n")
    print(f"{'TIME(us)':>10} {'START':>15} {'CPU':>4}  {'INTERRUPTED':<16} CONTEXT")
    for time, _, call in sorted(slowest, reverse=True):
        start = nsecs_str(call.start)
        print(f"{time / 1000:10.3f} {start:>15} {call.cpu:4}  {call.comm:<16} {call}")
