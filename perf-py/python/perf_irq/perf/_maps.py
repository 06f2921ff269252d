from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator

from .. import _native
from .._arguments import id_or_any


class _Numbers:
    _numbers: list[int]

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> int:
        return self._numbers[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._numbers})"


class cpu_map(_Numbers):
    """The CPUs of a list such as "0-3,8". None is every online CPU, and "" is any CPU (-1)."""

    def __init__(self, cpustr: str | None = None) -> None:
        self._numbers = [-1] if cpustr in ("", "-1") else list(_native.cpus(cpustr))


class thread_map(_Numbers):
    """The threads of a process, one thread, or a user's threads. The default is every task (-1)."""

    def __init__(self, pid: int = -1, tid: int = -1, uid: int = -1) -> None:
        pid, tid = id_or_any("process", pid), id_or_any("thread", tid)
        uid = id_or_any("user", uid, largest=2**32 - 1)
        if pid != -1:
            self._numbers = _native.threads(pid or os.getpid())
        elif tid == -1 and uid != -1:
            self._numbers = list(_threads_of_user(uid))
        else:
            self._numbers = [tid]


def cpus_of(numbers: Iterable[int]) -> cpu_map:
    cpus = cpu_map("")
    cpus._numbers = list(numbers)
    return cpus


def threads_of(numbers: Iterable[int]) -> thread_map:
    threads = thread_map()
    threads._numbers = list(numbers)
    return threads


def _threads_of_user(uid: int) -> Iterator[int]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        # A process may end while we look.
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == uid:
                yield from _native.threads(int(pid))
