"""Every hardirq and softirq as it ends, with what raised each softirq and how long it waited."""

import argparse

from perf_irq_calls import Call, Pairing
from Util import nsecs_str

parser = argparse.ArgumentParser(prog="perf-irq script report irq-timeline", description=__doc__)
parser.parse_args()


def show(call: Call) -> None:
    if pairing.paired == 1:
        print(f"{'START':>15} {'CPU':>4} {'TIME(us)':>10} {'WAIT(us)':>10}  CONTEXT")
    wait = "" if call.raised is None else f"{(call.start - call.raised) / 1000:.3f}"
    cause = f" <- {call.raised_by}" if call.raised_by else ""
    start = nsecs_str(call.start)
    print(f"{start:>15} {call.cpu:4} {call.own_time / 1000:10.3f} {wait:>10}  {call}{cause}")


pairing = Pairing(show)
globals().update(pairing.handlers())


def trace_end() -> None:
    pairing.report_gaps("irq-timeline")
