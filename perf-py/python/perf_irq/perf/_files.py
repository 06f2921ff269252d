"""Reading perf.data."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any

from .. import _native
from .._errors import MeasurementWarning, PermissionDenied, UsageError
from . import _constants as abi
from ._events import from_record, sample_event
from ._evsel import evsel, wrap
from ._text import printable


class data:
    """Names a perf.data file, by its path or by a descriptor that stays the caller's."""

    def __init__(self, path: str | os.PathLike[str] = "perf.data", fd: int = -1) -> None:
        self._path = os.fspath(path)
        self._fd = fd

    def __repr__(self) -> str:
        return printable(os.fsdecode(self._path)) if self._fd == -1 else f"descriptor {self._fd}"

    def _open(self) -> _native.Recording:
        try:
            descriptor = os.open(self._path, os.O_RDONLY) if self._fd == -1 else os.dup(self._fd)
        except OSError as error:
            kind = PermissionDenied if isinstance(error, PermissionError) else UsageError
            raise kind(f"cannot read {self}: {error.strerror}") from None
        try:
            return _native.Recording(repr(self), descriptor)
        finally:
            os.close(descriptor)


class thread:
    """What `session.find_thread` returns."""

    tid: int
    _comm: str

    def comm(self) -> str:
        return self._comm


class session:
    """Hands a file's samples to `sample(event)`, and its counts to `stat(event, name)`."""

    def __init__(
        self,
        data: data,
        sample: Callable[[sample_event], object] | None = None,
        stat: Callable[[Any, str | None], object] | None = None,
    ) -> None:
        self._sample, self._stat = sample, stat
        self._file = data._open()
        self._evsels: dict[int, evsel] = {}

    def process_events(self) -> None:
        """Reads to the end of the file, in order of time, and closes it."""
        lost = {abi.RECORD_LOST: 0, abi.RECORD_LOST_SAMPLES: 0}
        try:
            for index, fields in chain.from_iterable(iter(self._file.read, [])):
                owner = None if index is None else self._evsel(index)
                if fields["type"] in lost:
                    lost[fields["type"]] += fields["lost"]
                elif fields["type"] == abi.RECORD_SAMPLE:
                    if self._sample:
                        self._sample(from_record(fields, owner))
                elif self._stat:
                    self._stat(from_record(fields, owner), owner._event.name() if owner else None)
            messages = self._file.warnings()
        finally:
            self._file.close()
        # perf 6.1 and later repeat the first total as the second.
        if count := max(lost.values()):
            messages.append(f"{count} records were lost while recording, and are missing here")
        for message in messages:
            warnings.warn(message, MeasurementWarning, stacklevel=2)

    def find_thread(self, pid: int) -> thread | None:
        """A thread as it is known at this point of the file, or None."""
        comm = self._file.comm(pid)
        if comm is None:
            return None
        found = thread()
        found.tid, found._comm = pid, comm
        return found

    def _evsel(self, index: int) -> evsel:
        if index not in self._evsels:
            self._evsels[index] = wrap(self._file.event(index))
        return self._evsels[index]
