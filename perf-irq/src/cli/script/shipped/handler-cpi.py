"""Cycles per instruction of each interrupt handler, from a `perf-irq stat record` file."""

import sys

from perf_trace_context import IrqContext

# An event that never ran in a context has no entry there.
sums: "dict[IrqContext | None, dict[str, int]]" = {}


def add(context: "IrqContext | None", event: str, value: int, running: int) -> None:
    events = sums.setdefault(context, {})
    if running:
        events[event] = events.get(event, 0) + value


def stat__cycles(
    cpu: int, thread: int, time: int, val: int, ena: int, run: int, context: "IrqContext | None"
) -> None:
    add(context, "cycles", val, run)


def stat__instructions(
    cpu: int, thread: int, time: int, val: int, ena: int, run: int, context: "IrqContext | None"
) -> None:
    add(context, "instructions", val, run)


stat__cycles_k = stat__cycles
stat__instructions_k = stat__instructions


def trace_end() -> None:
    rows = [(of.get("cycles"), of.get("instructions"), context) for context, of in sums.items()]
    if not any(cycles is not None and instructions is not None for cycles, instructions, _ in rows):
        sys.exit(
            "handler-cpi: the file has no counts of cycles and instructions. Record it with"
            " `perf-irq script record handler-cpi` on a machine with a hardware PMU."
        )
    print(f"{'CYCLES':>16} {'INSTRUCTIONS':>16} {'CPI':>7}  CONTEXT")
    for cycles, instructions, context in sorted(rows, key=lambda row: -(row[0] or 0)):
        cpi = f"{cycles / instructions:.2f}" if cycles is not None and instructions else "-"
        counts = ["<not counted>" if n is None else f"{n:,}" for n in (cycles, instructions)]
        print(f"{counts[0]:>16} {counts[1]:>16} {cpi:>7}  {context or 'unbound'}")
