"""Pairs the irq:* entry and exit tracepoints into calls. The shipped scripts share it."""

import sys
from typing import Any, Callable

from Core import symbol_str

__all__ = ["Call", "Pairing"]


class Call:
    """One run of a hardirq handler or a softirq. Times are in nanoseconds."""

    def __init__(self, kind: str, number: int, name: str, cpu: int, start: int, comm: str) -> None:
        self.kind, self.number, self.name = kind, number, printable(name)
        self.cpu, self.start, self.comm = cpu, start, printable(comm)
        self.end = start
        self.nested = 0
        # For a softirq: when it was first raised, and in which call, if the file shows that.
        self.raised: int | None = None
        self.raised_by: Call | None = None

    @property
    def own_time(self) -> int:
        return self.end - self.start - self.nested

    def __str__(self) -> str:
        line = f" {self.number}" if self.kind == "hardirq" else ""
        return f"{self.kind}{line} {self.name}"


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


class Pairing:
    """Hands each finished call to `finished`. Its `handlers()` go into the script's globals."""

    def __init__(self, finished: Callable[[Call], None]) -> None:
        self.finished = finished
        self.open: dict[int, list[Call]] = {}
        self.pending: dict[tuple[int, int], tuple[int, Call | None]] = {}
        # By CPU, the softirqs that have run since its last gap. Any other may have been raised
        # in the gap. A CPU is absent if it had none; -1 stands for the absent ones.
        self.run_since_gap: dict[int, set[int]] = {}
        self.paired = 0
        self.unpaired = 0

    def handlers(self) -> "dict[str, Callable[..., None]]":
        names = "irq_handler_entry irq_handler_exit softirq_raise softirq_entry softirq_exit"
        handlers = {f"irq__{name}": getattr(self, name) for name in names.split()}
        # By this one perf-irq knows a script that pairs, and refuses files with only some hits.
        return {**handlers, "perf_irq__gap": self.gap}

    def gap(self, cpu: int) -> None:
        """Events of this CPU, or of any if it is -1, are missing here."""
        for gone in [each for each in self.open if cpu in (-1, each)]:
            self.unpaired += len(self.open.pop(gone))
        if cpu == -1:
            self.run_since_gap.clear()
        self.run_since_gap[cpu] = set()

    def irq_handler_entry(self, *event: Any) -> None:
        self.enter("hardirq", event, event[9])

    def irq_handler_exit(self, *event: Any) -> None:
        self.leave("hardirq", event)

    def softirq_raise(self, *event: Any) -> None:
        stack = self.open.get(event[2])
        self.pending.setdefault(
            (event[2], event[8]), (time_of(event), stack[-1] if stack else None)
        )

    def softirq_entry(self, *event: Any) -> None:
        name = symbol_str("irq__softirq_entry", "vec", event[8]) or str(event[8])
        call = self.enter("softirq", event, name)
        raised = self.pending.pop((call.cpu, call.number), (None, None))
        gaps = self.run_since_gap
        if (call.cpu in gaps or -1 in gaps) and call.number not in gaps.setdefault(call.cpu, set()):
            gaps[call.cpu].add(call.number)
        else:
            call.raised, call.raised_by = raised

    def softirq_exit(self, *event: Any) -> None:
        self.leave("softirq", event)

    def enter(self, kind: str, event: "tuple[Any, ...]", name: str) -> Call:
        call = Call(kind, event[8], name, event[2], time_of(event), event[6])
        # A handler does not interrupt itself, so one that is still open has lost its exit.
        if self.unwind_to(kind, event):
            self.unpaired += 1
        self.open.setdefault(call.cpu, []).append(call)
        return call

    def leave(self, kind: str, event: "tuple[Any, ...]") -> None:
        call = self.unwind_to(kind, event)
        if call is None:
            self.unpaired += 1
            return
        call.end = time_of(event)
        for outer in self.open[call.cpu][-1:]:
            outer.nested += call.end - call.start
        self.paired += 1
        self.finished(call)
        # A softirq that raises itself would otherwise chain all its runs together.
        call.raised_by = None

    def unwind_to(self, kind: str, event: "tuple[Any, ...]") -> "Call | None":
        stack = self.open.get(event[2], [])
        for depth, call in enumerate(stack):
            if (call.kind, call.number) == (kind, event[8]):
                self.unpaired += len(stack) - depth - 1
                del stack[depth:]
                return call
        return None

    def report_gaps(self, script: str) -> None:
        """Says what could not be paired, and fails if nothing could."""
        if not self.paired:
            sys.exit(
                f"{script}: the file has no complete hardirq or softirq."
                f" Record one with `perf-irq script record {script}`."
            )
        unpaired = self.unpaired + sum(map(len, self.open.values()))
        if unpaired:
            print(f"{script}: left out {unpaired} calls with no entry or no exit", file=sys.stderr)


def time_of(event: "tuple[Any, ...]") -> int:
    return int(event[3] * 1_000_000_000 + event[4])
