from __future__ import annotations

import os
from typing import TypedDict

from . import _native


class Irq(TypedDict):
    """One row of /proc/interrupts. `counts` has one entry for each online CPU."""

    label: str
    irq: int | None
    actions: list[str]
    counts: list[int]
    measurable: bool


def list_irqs(root: str | os.PathLike[str] = "/") -> list[Irq]:
    """The interrupts of this machine, or of the copy of /proc and /sys under `root`."""
    return _native.list_irqs(root)
