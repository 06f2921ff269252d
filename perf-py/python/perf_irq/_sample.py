from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from . import _native, _profile
from ._arguments import Items, Path, flag, whole
from ._errors import UsageError, warn_once
from ._profile import DEFAULT_KEYS, Profile
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Running = TypeVar("_Running")


class _Selection(TypedDict, total=False):
    """The arguments of `Session` that apply to sampling."""

    hardirq: Items
    irq_thread: Items
    irq: Items
    softirq: Items
    napi: Items
    workqueue: Items
    outside_irq: bool
    unbound: bool
    events: str | Iterable[str] | None
    cpus: Items
    pid: Items
    tid: Items
    cgroup: Items


_SELECTORS = " ".join(_Selection.__annotations__)


def _requests(
    selection: _Selection,
    *,
    stacks: bool,
    jitter: bool,
    all_cgroups: bool,
    packets: bool,
    **numbers: int | None,
) -> tuple[Mapping[str, object], Mapping[str, object]]:
    for name in selection:
        if name not in _SELECTORS.split():
            raise UsageError(f"sampling takes no {name}; it selects with: {_SELECTORS}")
    if numbers["frequency"] is not None and numbers["period"] is not None:
        raise UsageError("frequency and period exclude each other: give one")
    wholes = {name: whole(name, number) for name, number in numbers.items()}
    flags = {
        "stacks": flag("stacks", stacks),
        "jitter": flag("jitter", jitter),
        "all_cgroups": flag("all_cgroups", all_cgroups),
    }
    flags["packets"] = flag("packets", packets)
    return Session(**selection)._request, {**wholes, **flags}


def _check_idle(running: object) -> None:
    if running is not None:
        raise UsageError("it is sampling already")


def _live(running: _Running | None) -> _Running:
    if running is None:
        raise UsageError("it is not sampling; use it in a `with` block or call start()")
    return running


class Sampler:
    """Samples inside interrupt contexts, from `start()` or `with` until `close()`.

    `selection` is the arguments of `Session` that choose contexts, events, CPUs and tasks.
    """

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        frequency: int | None = None,
        period: int | None = None,
        stacks: bool = False,
        jitter: bool = False,
        all_cgroups: bool = False,
        buffer_pages: int | None = None,
        **selection: Unpack[_Selection],
    ) -> None:
        self._requests = _requests(
            selection,
            stacks=stacks,
            jitter=jitter,
            all_cgroups=all_cgroups,
            packets=False,
            frequency=frequency,
            period=period,
            buffer_pages=buffer_pages,
        )
        self._running: _native.Sampler | None = None
        self._warned: set[Any] = set()

    def start(self) -> Sampler:
        _check_idle(self._running)
        self._running = _native.Sampler(*self._requests)
        return self

    def profile(
        self,
        seconds: float = 0,
        *,
        by: str | Iterable[str] = DEFAULT_KEYS,
        callers: bool = False,
        only: Mapping[str, Items] | None = None,
    ) -> Profile:
        """The samples since the last call, and those of the next `seconds`.

        Between calls they wait in memory, up to 256 MiB.
        """
        model = _live(self._running).profile(seconds, _profile.request(by, callers, only))
        return _profile.from_model(model, self._warned)

    def close(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.close()

    def __enter__(self) -> Sampler:
        return self if self._running is not None else self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()


class Recorder:
    """As `Sampler`, into a perf.data file. An earlier file becomes `PATH.old`."""

    __module__ = "perf_irq"

    samples: int | None = None
    """How many are in the file, once it is closed."""

    def __init__(
        self,
        path: Path,
        *,
        frequency: int | None = None,
        period: int | None = None,
        stacks: bool = False,
        jitter: bool = False,
        all_cgroups: bool = False,
        packets: bool = False,
        buffer_pages: int | None = None,
        **selection: Unpack[_Selection],
    ) -> None:
        self._path = path
        self._requests = _requests(
            selection,
            stacks=stacks,
            jitter=jitter,
            all_cgroups=all_cgroups,
            packets=packets,
            frequency=frequency,
            period=period,
            buffer_pages=buffer_pages,
        )
        self._running: _native.Recorder | None = None

    def start(self) -> Recorder:
        _check_idle(self._running)
        self._running, self.samples = _native.Recorder(*self._requests, self._path), None
        return self

    def record_for(self, seconds: float) -> None:
        """Waits for `seconds`. Samples are stored until `close()`, with or without this."""
        _live(self._running).record_for(seconds)

    def close(self) -> None:
        """Stores the samples that are waiting, and completes the file."""
        running, self._running = self._running, None
        recorded = None if running is None else running.finish()
        if recorded is not None:
            self.samples, details = json.loads(recorded)
            warn_once(details, set())

    def __enter__(self) -> Recorder:
        return self if self._running is not None else self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()
