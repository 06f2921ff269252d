from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from . import _native
from ._arguments import Items, flag, selectors, task_ids, texts, whole, words
from ._errors import UsageError, warn_once
from ._rows import Rows, from_records
from ._snapshot import Snapshot, from_model

_Self = TypeVar("_Self", bound="Session")


class Session:
    """Counts inside interrupt contexts, from `start()` or `with` until `close()`.

    The arguments are the options of `perf-irq stat`. One with a value takes that option's text, a
    number, or a list of either. `events=[]` counts calls and time only. `trace_ns` keeps each
    call that takes at least so long, for `invocations()`. With `around_ns`, such a call goes to
    `incidents()` instead, with all that ran for that long before and after it.
    """

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        hardirq: Items = None,
        irq_thread: Items = None,
        irq: Items = None,
        softirq: Items = None,
        napi: Items = None,
        workqueue: Items = None,
        outside_irq: bool = False,
        unbound: bool = False,
        events: str | Iterable[str] | None = None,
        cpus: Items = None,
        pid: Items = None,
        tid: Items = None,
        cgroup: Items = None,
        by: str | Iterable[str] | None = None,
        inside: str | Iterable[str] | None = None,
        raw: bool = False,
        latency: bool = False,
        trace_ns: float | None = None,
        backend: Literal["ebpf", "native", "proc"] | None = None,
        around_ns: float | None = None,
    ) -> None:
        if backend not in (None, "ebpf", "native", "proc"):
            raise UsageError(f"{backend!r} is no back end; use ebpf, native or proc")
        splits = [part.strip() for text in texts("by", by) for part in text.split(",")]
        functions = selectors("inside", inside)
        splits += ["inside"] if functions else []
        self._request = {
            "hardirq": selectors("hardirq", hardirq),
            "irq_thread": selectors("irq_thread", irq_thread),
            "irq": selectors("irq", irq),
            "softirq": selectors("softirq", softirq),
            "napi": selectors("napi", napi),
            "workqueue": selectors("workqueue", workqueue),
            "outside_irq": flag("outside_irq", outside_irq),
            "unbound": flag("unbound", unbound),
            "events": None if events is None else ",".join(texts("events", events)),
            "cpus": ",".join(selectors("cpus", cpus)) or None,
            "pids": task_ids("pid", pid),
            "tids": task_ids("tid", tid),
            "cgroups": words("cgroup", cgroup),
            "by": splits,
            "inside": functions,
            "raw": flag("raw", raw),
            "latency": flag("latency", latency),
            "trace_ns": whole("trace_ns", trace_ns),
            "around_ns": whole("around_ns", around_ns),
            "backend": backend,
        }
        self._running: _native.Session | None = None
        self._final: Snapshot | None = None
        self._last_calls = Rows()
        self._last_incidents: list[dict[str, Any]] = []
        self._warned: set[tuple[str, str | None]] = set()

    def start(self: _Self) -> _Self:
        """Begins counting. A closed session can start again, from zero."""
        if self._running is not None and not self._running.is_inherited():
            raise UsageError("the session is running already")
        self._final, self._last_calls, self._last_incidents = None, Rows(), []
        self._running = _native.Session(self._request)
        return self

    def snapshot(self) -> Snapshot:
        """Everything since the start. After `close()`, everything up to it."""
        return self._final or self._take(self._live().snapshot())

    def interval(self) -> Snapshot:
        """Everything since the previous `interval()`, or since the start."""
        return self._take(self._live().interval())

    def invocations(self) -> Rows:
        """The calls of at least `trace_ns` since this was last called, in the order they ended."""
        if not self._keeps_calls():
            raise UsageError("the session keeps no single calls; give it trace_ns and no around_ns")
        if self._final is not None:
            calls, self._last_calls = self._last_calls, Rows(columns=self._last_calls.columns)
            return calls
        model, lost = self._live().invocations()
        if lost:
            # The snapshot has the loss among its caveats, and raises it as a warning.
            self.snapshot()
        return from_records(json.loads(model))

    def incidents(self) -> list[dict[str, Any]]:
        """The slow calls since this was last called, as `trace --around` writes them in JSON."""
        if self._request["around_ns"] is None:
            raise UsageError("the session keeps no incidents; give it trace_ns and around_ns")
        found, self._last_incidents = self._last_incidents, []
        return found if self._final is not None else json.loads(self._live().incidents())

    @property
    def rows(self) -> Rows:
        """`snapshot().rows`, ready for `pandas.DataFrame`."""
        return self.snapshot().rows

    def close(self) -> None:
        """Stops counting and releases every descriptor. The results stay."""
        # A forked child only lets go, and any later use says why there are no results.
        if self._running is not None and self._running.is_inherited():
            self._running.close()
            return
        running, self._running = self._running, None
        if running is not None:
            try:
                if self._keeps_calls():
                    self._last_calls = from_records(json.loads(running.invocations()[0]))
                if self._request["around_ns"] is not None:
                    self._last_incidents = json.loads(running.incidents())
                model = running.snapshot()
            finally:
                running.close()
            self._final = self._take(model)

    def __enter__(self: _Self) -> _Self:
        return self if self._running is not None else self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _keeps_calls(self) -> bool:
        return self._request["trace_ns"] is not None and self._request["around_ns"] is None

    def _live(self) -> _native.Session:
        if self._running is None:
            raise UsageError("the session is not running; use it in a `with` block or call start()")
        return self._running

    def _take(self, model_json: str) -> Snapshot:
        snapshot = from_model(model_json)
        warn_once(snapshot._caveats, self._warned, stacklevel=4)
        return snapshot
