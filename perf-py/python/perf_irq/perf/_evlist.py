from __future__ import annotations

import select
from collections.abc import Iterable, Iterator
from typing import IO, Any

from .. import _native
from .._errors import UsageError
from . import _constants as abi
from ._events import from_record
from ._evsel import evsel, wrap
from ._maps import cpu_map, cpus_of
from ._text import printable


class evlist:
    """Events that are opened together and share one ring buffer for each CPU."""

    def __init__(
        self, cpus: Iterable[int] | None = None, threads: Iterable[int] | None = None
    ) -> None:
        self._cpus = None if cpus is None else list(cpus)
        self._threads = None if threads is None else list(threads)
        self._evsels: list[evsel] = []
        self._rings: dict[int, list[_native.Ring]] = {}
        self._owners: dict[int, evsel] = {}
        self._mapped: list[_native.Counter] = []
        self._ended: set[int] = set()

    def __len__(self) -> int:
        return len(self._evsels)

    def __getitem__(self, index: int) -> evsel:
        return self._evsels[index]

    def __iter__(self) -> Iterator[evsel]:
        return iter(self._evsels)

    def __repr__(self) -> str:
        return f"evlist([{','.join(printable(event._event.name()) for event in self)}])"

    def __enter__(self) -> evlist:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add(self, event: evsel) -> int:
        """Adds an event, open or not, and returns how many there are now."""
        if not event._counters:
            event._place(self._cpus, self._threads)
        self._evsels.append(event)
        return len(self)

    def all_cpus(self) -> cpu_map:
        return cpus_of(sorted({cpu for event in self for cpu in event.cpus()}))

    def config(self) -> None:
        """Sets the events up for sampling with `perf record`'s defaults. They open disabled."""
        for event in self:
            event.sample_type |= abi.SAMPLE_IP | abi.SAMPLE_TID | abi.SAMPLE_TIME
            event.sample_type |= abi.SAMPLE_CPU | abi.SAMPLE_PERIOD
            event.sample_id_all = 1
            event.disabled = not event._group
            if event.type == abi.TYPE_TRACEPOINT:
                event.sample_type |= abi.SAMPLE_RAW
                event.sample_period = event.sample_period or 1
            elif not event.sample_period:
                event.freq, event.sample_freq = 1, 4000

    def open(self, group: bool = False) -> None:
        """Opens the events that are not open yet. If one fails, all are closed."""
        closed = [event for event in self if not event._counters]
        if group:
            for index, event in enumerate(closed):
                event._group = closed[:index]
        # A member that joins a running group may not start until the task is next scheduled.
        leaders = {event._group[0] for event in closed if event._group}
        held = [event for event in closed if event in leaders and not event.disabled]
        try:
            for event in held:
                event._event.set("disabled", 1)
            for event in closed:
                event.open(self._cpus, self._threads)
            for event in held:
                event.enable()
        except BaseException:
            self.close()
            raise
        finally:
            for event in held:
                event._event.set("disabled", 0)

    def close(self) -> None:
        """Releases every descriptor and ring buffer."""
        self._unmap()
        for event in self:
            event.close()

    def enable(self) -> None:
        # Members come before their leader, so that a group starts as one.
        for event in reversed(self._evsels):
            event.enable()

    def disable(self) -> None:
        for event in self:
            event.disable()

    def mmap(self, pages: int = 128, overwrite: bool = False) -> None:
        """Maps the ring buffers. `overwrite` has no effect, as in Linux's module."""
        if self._rings:
            raise UsageError("the ring buffers are mapped already")
        # Counters can share a ring if they have the same CPU or, with no CPU, the same thread.
        rings: dict[tuple[int, int], _native.Ring] = {}
        try:
            for event in self:
                for (cpu, thread), counter in event._open_counters().items():
                    place = (cpu, thread if cpu == -1 else -1)
                    if place in rings:
                        rings[place].add(counter)
                    else:
                        rings[place] = _native.Ring(counter, pages)
                        self._rings.setdefault(cpu, []).append(rings[place])
                    self._owners[counter.id()] = event
                    self._mapped.append(counter)
        except BaseException:
            self._unmap()
            raise

    def poll(self, timeout: int = -1) -> int:
        """Waits up to `timeout` milliseconds for records; returns how many counters are ready."""
        self._need_rings()
        descriptors = [counter.fileno() for counter in self._open_counters()]
        if not descriptors:
            raise UsageError("every event has been closed; close the evlist, then open and mmap it")
        # A counter whose thread has ended is ready for ever, so it counts once unless all are so.
        poll = select.poll()
        for descriptor in set(descriptors) - self._ended or descriptors:
            poll.register(descriptor, select.POLLIN)
        ready = poll.poll(timeout)
        self._ended.update(descriptor for descriptor, state in ready if state & select.POLLHUP)
        return len(ready)

    def get_pollfd(self) -> list[IO[str]]:
        """The counters as files, for a poll loop of one's own.

        `close()` closes those that the caller has not closed with `os.close`.
        """
        return [open(counter.lend(), closefd=False) for counter in self._open_counters()]  # noqa: SIM115

    def read_on_cpu(self, cpu: int, sample_id_all: bool = True) -> Any:
        """The next record of one CPU, or None if there is none now."""
        self._need_rings()
        if cpu not in self._rings:
            raise UsageError(f"CPU {cpu} has no ring buffer; these have: {sorted(self._rings)}")
        for ring in self._rings[cpu]:
            record = ring.read()
            if record is not None:
                counter_id, fields = record
                return from_record(fields, self._owners.get(counter_id))
        return None

    def _open_counters(self) -> list[_native.Counter]:
        """The mapped counters that their events have not closed since."""
        still_open = {counter for event in self for counter in event._counters.values()}
        return [counter for counter in self._mapped if counter in still_open]

    def _need_rings(self) -> None:
        if not self._rings:
            raise UsageError("the events have no ring buffers; call mmap() first")

    def _unmap(self) -> None:
        for rings in self._rings.values():
            for ring in rings:
                ring.close()
        self._rings, self._owners, self._mapped, self._ended = {}, {}, [], set()


def parse_events(
    input: str, cpus: Iterable[int] | None = None, threads: Iterable[int] | None = None
) -> evlist:
    """The events of a string as `-e` takes it. With no maps, they count on every CPU."""
    events = evlist(cpus, threads)
    for group in _native.parse_events(input):
        members: list[evsel] = []
        for event in group:
            members.append(wrap(event, members))
            events.add(members[-1])
    return events
