from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .. import _native
from .._arguments import id_or_any
from .._errors import Error, UsageError
from . import _constants as abi
from ._maps import cpu_map, cpus_of, thread_map, threads_of
from ._text import printable

# The order in which Linux's module takes them without their names.
_POSITIONAL = (
    *("type", "config", "sample_freq", "sample_period", "sample_type", "read_format", "disabled"),
    *("inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel", "exclude_hv"),
    *("exclude_idle", "mmap", "context_switch", "comm", "freq", "inherit_stat", "enable_on_exec"),
    *("task", "watermark", "precise_ip", "mmap_data", "sample_id_all", "wakeup_events"),
    *("bp_type", "bp_addr", "bp_len"),
)
_DEFAULTS = {"sample_type": abi.SAMPLE_PERIOD | abi.SAMPLE_TID, "freq": 1, "sample_id_all": 1}


class counts_values(NamedTuple):
    """A count, with the nanoseconds for which its counter was enabled and running."""

    val: int
    ena: int
    run: int
    id: int = 0
    lost: int = 0


def tracepoint(sys: str, name: str) -> int:
    """The `config` of a tracepoint, or -1 if there is no such tracepoint."""
    found = _native.tracepoint_id(sys, name)
    return -1 if found is None else found


class evsel:
    """One event. Its arguments and attributes are the fields of perf_event_attr."""

    def __init__(self, *positional: int, **fields: int) -> None:
        if len(positional) > len(_POSITIONAL):
            raise TypeError(f"evsel() takes at most {len(_POSITIONAL)} arguments without names")
        fields.update(zip(_POSITIONAL, positional))
        # These two share a field, so one that is 0 must not overwrite the other.
        rates = {name: fields.pop(name, 0) for name in ("sample_freq", "sample_period")}
        if all(rates.values()):
            raise UsageError("give sample_freq or sample_period, not both")
        self._event = _native.Event()
        self._counters: dict[tuple[int, int], _native.Counter] = {}
        self._last_read: dict[tuple[int, int], tuple[int, int, int]] = {}
        self._cpus: list[int] = []
        self._threads: list[int] = []
        self._group: list[evsel] = []
        for name, value in {**_DEFAULTS, **fields, "sample_period": sum(rates.values())}.items():
            self._event.set(name, value)

    def __getattr__(self, name: str) -> int:
        value = None if name.startswith("_") else self._event.get(name)
        if value is None:
            raise AttributeError(f"perf_event_attr has no field {name!r}")
        return value

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_") or self._event.get(name) is None:
            super().__setattr__(name, value)
        elif self._counters:
            raise UsageError(f"cannot change {name}: {self} is open")
        else:
            self._event.set(name, value)

    def __repr__(self) -> str:
        return f"evsel({printable(self._event.name())})"

    def open(
        self,
        cpus: Iterable[int] | None = None,
        threads: Iterable[int] | None = None,
        group: bool = False,
        inherit: bool = False,
    ) -> None:
        """Opens a counter for each CPU and thread. `group` has no effect, as in Linux's module."""
        self.close()
        self._place(cpus, threads)
        if inherit:
            self._event.set("inherit", 1)
        try:
            for cpu in self._cpus:
                for thread in self._threads:
                    leaders = (other._counters.get((cpu, thread)) for other in self._group)
                    leader = next(filter(None, leaders), None)
                    self._counters[cpu, thread] = self._event.open(cpu, thread, leader)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for counter in self._counters.values():
            counter.close()
        self._counters.clear()
        self._last_read.clear()

    def enable(self) -> None:
        for counter in self._open_counters().values():
            counter.enable()

    def disable(self) -> None:
        for counter in self._open_counters().values():
            counter.disable()

    def cpus(self) -> cpu_map:
        return cpus_of(self._cpus)

    def threads(self) -> thread_map:
        return threads_of(self._threads)

    @property
    def ids(self) -> list[int]:
        return [counter.id() for counter in self._counters.values()]

    def read(self, cpu: int, thread: int) -> counts_values:
        """What one of `cpus()` and one of `threads()` counted since the previous read."""
        counter = self._open_counters().get((cpu, thread))
        if counter is None:
            raise UsageError(
                f"{self} is not open for CPU {cpu} and thread {thread};"
                f" it is open for CPUs {self._cpus} and threads {self._threads}"
            )
        now = counter.read()
        if now is None:
            raise Error(f"{self} is pinned, and the PMU had no place for it")
        before = self._last_read.get((cpu, thread), (0, 0, 0))
        self._last_read[cpu, thread] = now
        val, ena, run = (total - earlier for total, earlier in zip(now, before))
        return counts_values(val, ena, run, counter.id())

    def _place(self, cpus: Iterable[int] | None, threads: Iterable[int] | None) -> None:
        self._threads = [-1] if threads is None else [id_or_any("thread", t) for t in threads]
        if cpus is None:
            cpus = cpu_map() if self._threads == [-1] else [-1]
        self._cpus = [cpu for cpu in cpus if self._event.serves(id_or_any("CPU", cpu))]

    def _open_counters(self) -> dict[tuple[int, int], _native.Counter]:
        # An event whose PMU serves none of the chosen CPUs has nothing to open.
        if not self._counters and (self._cpus or not self._threads):
            raise UsageError(f"{self} is not open; call open() first")
        return self._counters


def wrap(event: _native.Event, group: Sequence[evsel] = ()) -> evsel:
    made = evsel()
    made._event, made._group = event, list(group)
    return made
