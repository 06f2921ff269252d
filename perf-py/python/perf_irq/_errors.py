"""The messages are those of the perf-irq command, with keyword arguments in place of its flags."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any


class Error(OSError):
    """The request failed. Unless a subclass says otherwise, this machine can't do it."""

    __module__ = "perf_irq"


class UsageError(Error, ValueError):
    """The request or its input is wrong: an unknown interrupt or event, or a damaged file."""

    __module__ = "perf_irq"


class PermissionDenied(Error, PermissionError):
    """The process lacks the rights."""

    __module__ = "perf_irq"


class MeasurementWarning(UserWarning):
    """Something that a reader must know before trusting the numbers."""

    __module__ = "perf_irq"

    code: str = "other"
    """What it is about, as a stable word such as `blind_spot`."""
    subject: str | None = None
    """The line, CPU, event or tool that it concerns."""


def warn_once(details: Iterable[dict[str, Any]], said: set[Any], stacklevel: int = 3) -> None:
    """Raises the warnings that are not in `said`, even with other figures, and adds them to it."""
    for detail in details:
        key = (detail["code"], detail.get("key", detail["subject"]))
        if key not in said:
            said.add(key)
            warning = MeasurementWarning(detail["message"])
            warning.code, warning.subject = detail["code"], detail["subject"]
            warnings.warn(warning, stacklevel=stacklevel)


def without_keys(details: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{name: detail[name] for name in ("code", "subject", "message")} for detail in details]
