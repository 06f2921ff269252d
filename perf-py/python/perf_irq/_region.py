from __future__ import annotations

import threading
from collections.abc import Iterable

from ._arguments import selectors
from ._errors import UsageError
from ._session import Session
from ._snapshot import counts_of


class Region:
    """Counts events in the calling thread while a block of code runs, as `perf stat` would.

    with perf_irq.Region("task-clock,page-faults") as region:
        work()
    print(region.counts["page-faults"])
    """

    __module__ = "perf_irq"

    def __init__(self, events: str | Iterable[str]) -> None:
        self._events = selectors("events", events)
        self._session: Session | None = None
        self._inside = False

    def __enter__(self) -> Region:
        if self._inside:
            raise UsageError("the region is counting already; make another for an inner block")
        thread = threading.get_native_id()
        self._session = Session(unbound=True, events=self._events or None, tid=thread).start()
        self._inside = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._inside = False
        if self._session is not None:
            self._session.close()

    @property
    def counts(self) -> dict[str, int | None]:
        """Each event's count; None for one that was not counted."""
        if self._session is None:
            raise UsageError("the region has not run; use it in a `with` block")
        return counts_of(self._session.snapshot())
