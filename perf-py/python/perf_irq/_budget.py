from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import whole
from ._errors import UsageError
from ._snapshot import Snapshot


@dataclass(frozen=True)
class Verdict:
    """How a snapshot fared against a budget. It is true if it passed."""

    passed: bool
    """Whether every call was seen and kept to the budget."""
    breaches: list[dict[str, Any]]
    """Each offender, with the name of the `limit` and what was `measured`."""
    unseen_calls: int
    """Calls that were dropped, and so could have gone over a limit unseen."""
    untimed: list[dict[str, Any]]
    """The interrupts that ran and have no time, if a limit is on time."""
    gaps: list[dict[str, Any]]
    """The warnings beside which one of the limits is not proven."""

    def __bool__(self) -> bool:
        return self.passed


def _share(option: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, (int, float)) and 0 <= value < math.inf):
        raise UsageError(f"{option} takes a share of one CPU, such as 0.02, not {value!r}")
    return value


class Budget:
    """Limits on each context, or on their total. They judge raw time, and may be reached."""

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        max_ns: float | None = None,
        p99_ns: float | None = None,
        cpu_share: float | None = None,
        calls: int | None = None,
        total_cpu_share: float | None = None,
        total_calls: int | None = None,
    ) -> None:
        self._limits = {
            "max_ns": whole("max_ns", max_ns),
            "p99_ns": whole("p99_ns", p99_ns),
            "cpu_share": _share("cpu_share", cpu_share),
            "calls": whole("calls", calls),
            "total_cpu_share": _share("total_cpu_share", total_cpu_share),
            "total_calls": whole("total_calls", total_calls),
        }
        if all(limit is None for limit in self._limits.values()):
            raise UsageError("a budget needs a limit: max_ns, p99_ns, cpu_share or calls")

    def judge(self, snapshot: Snapshot) -> Verdict:
        return Verdict(**json.loads(_native.judge(self._limits, snapshot._json)))
