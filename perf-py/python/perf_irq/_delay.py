"""The time that a task loses. Results are the JSON of `perf-irq noise` and `perf-irq late`."""

from __future__ import annotations

import json
from typing import Any

from . import _native
from ._arguments import Items, flag, selectors, task_ids, whole, words
from ._budget import Budget, Verdict
from ._errors import UsageError, warn_once
from ._rows import Rows

_NOT_RUNNING = "it is not running; use it in a `with` block"


def _request(cpus: Items, worst: int | None, priority: int | None, **own: object) -> dict[str, Any]:
    shared = {
        "cpus": ",".join(selectors("cpus", cpus)) or None,
        "worst": whole("worst", worst),
        "priority": whole("priority", priority),
    }
    tasks: dict[str, Any] = {"pids": [], "tids": [], "cgroups": []}
    return {**tasks, "period_ns": None, "per_cpu": False, **shared, **own}


def _decode(text: str, warned: set[Any]) -> dict[str, Any]:
    result, warnings = json.loads(text)
    warn_once(warnings, warned, stacklevel=4)
    return dict(result)


class Noise:
    """Keeps `cpus` busy for the length of a `with` block, and accounts for all that they lose."""

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        cpus: Items,
        threshold_ns: float | None = None,
        worst: int = 0,
        priority: int | None = None,
        per_cpu: bool = False,
    ) -> None:
        self._request = _request(
            cpus,
            worst,
            priority,
            threshold_ns=whole("threshold_ns", threshold_ns),
            per_cpu=flag("per_cpu", per_cpu),
        )
        self._running: _native.Noise | None = None
        self._final: _native.NoiseReport | None = None
        self._warned: set[Any] = set()

    def report(self) -> dict[str, Any]:
        """Everything so far or, after the block, up to its end."""
        return _decode(self._report().json(), self._warned)

    @property
    def rows(self) -> Rows:
        """One for each source, costliest first, ready for `pandas.DataFrame`."""
        report = self._report()
        return Rows(_decode(report.json(), self._warned)["rows"], report.columns())

    def breaches(self, budget: Budget) -> dict[str, float]:
        """Each limit that the gaps broke, with what was measured. Raises `Error` if unproven."""
        return dict(self._report().breaches(budget._limits))

    def __enter__(self) -> Noise:
        self._running, self._final = _native.Noise(self._request), None
        return self

    def __exit__(self, *exception: object) -> None:
        if self._running is not None and not self._running.is_inherited():
            running, self._running = self._running, None
            self._final = running.finish()

    def _report(self) -> _native.NoiseReport:
        if self._running is not None:
            return self._running.report()
        if self._final is None:
            raise UsageError(_NOT_RUNNING)
        return self._final


class Late:
    """Explains the long waits of `pid`, `tid` or `cgroup` for the length of a `with` block.

    Without a task, it runs a periodic thread of its own, or one on each of `cpus`.
    """

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        pid: Items = None,
        tid: Items = None,
        cgroup: Items = None,
        cpus: Items = None,
        slower_than_ns: float | None = None,
        worst: int | None = None,
        period_ns: float | None = None,
        priority: int | None = None,
    ) -> None:
        self._request = _request(
            cpus,
            worst,
            priority,
            pids=task_ids("pid", pid),
            tids=task_ids("tid", tid),
            cgroups=words("cgroup", cgroup),
            threshold_ns=whole("slower_than_ns", slower_than_ns),
            period_ns=whole("period_ns", period_ns),
        )
        self._running: _native.Late | None = None
        self._last_wakeups = "[]"
        self._final: _native.LateSummary | None = None
        self._warned: set[Any] = set()

    def wakeups(self) -> list[dict[str, Any]]:
        """The late ones since this was last called. With `worst`, they come after the block."""
        if self._final is None:
            return list(json.loads(self._live().wakeups()))
        text, self._last_wakeups = self._last_wakeups, "[]"
        return list(json.loads(text))

    def summary(self) -> dict[str, Any]:
        """The figures of all waits, long or not, and the `culprits` behind them."""
        return _decode((self._final or self._live().summary()).json(), self._warned)

    def judge(self, budget: Budget) -> Verdict:
        """Holds all waits so far against a budget, as `perf-irq late --budget` does."""
        return Verdict(**json.loads((self._final or self._live().summary()).judge(budget._limits)))

    def __enter__(self) -> Late:
        self._running, self._final = _native.Late(self._request), None
        return self

    def __exit__(self, *exception: object) -> None:
        if self._running is not None and not self._running.is_inherited():
            running, self._running = self._running, None
            self._last_wakeups, self._final = running.finish()
            _decode(self._final.json(), self._warned)

    def _live(self) -> _native.Late:
        if self._running is None:
            raise UsageError(_NOT_RUNNING)
        return self._running
