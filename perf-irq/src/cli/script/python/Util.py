"""Small conversions that scripts for perf expect."""

import errno
import functools
import importlib
import os
from typing import Any

NSECS_PER_SEC = 1_000_000_000

FUTEX_WAIT = 0
FUTEX_WAKE = 1
FUTEX_PRIVATE_FLAG = 1 << 7
FUTEX_CLOCK_REALTIME = 1 << 8
FUTEX_CMD_MASK = ~FUTEX_PRIVATE_FLAG & ~FUTEX_CLOCK_REALTIME


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    return nsecs + NSECS_PER_SEC * secs


def nsecs_secs(nsecs: int) -> float:
    return nsecs / NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> str:
    seconds, rest = divmod(int(nsecs), NSECS_PER_SEC)
    return f"{seconds:5}.{rest:09}"


def add_stats(dict: Any, key: object, value: float) -> None:
    """Keeps (least, greatest, average, count) under `key`.

    As in perf, the average is a moving one, in which the newest value has half the weight.
    """
    least, greatest, average, count = dict.get(key, (value, value, value, 0))
    average = (average + value) / 2 if count else value
    dict[key] = (min(least, value), max(greatest, value), average, count + 1)


def clear_term() -> None:
    print("\033[H\033[2J")


@functools.lru_cache(maxsize=1024)
def syscall_name(id: int) -> str:
    """A system call's name on this machine if the `audit` module is installed, else its number."""
    try:
        audit = importlib.import_module("audit")
        machine = audit.audit_name_to_machine(os.uname().machine)
        return str(audit.audit_syscall_to_name(id, machine) or id)
    except (ImportError, AttributeError, OSError, OverflowError):
        return str(id)


def strerror(nr: int) -> str:
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")
