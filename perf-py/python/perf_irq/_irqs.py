from __future__ import annotations

from typing import TypedDict

from . import _native


class Irq(TypedDict):
    """One row of /proc/interrupts. `counts` has one entry for each online CPU."""

    label: str
    irq: int | None
    actions: list[str]
    counts: list[int]
    measurable: bool


def list_irqs() -> list[Irq]:
    """The interrupts of this machine."""
    return _native.list_irqs()
