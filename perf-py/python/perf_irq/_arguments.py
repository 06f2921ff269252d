"""Checks what callers pass, so that a mistake is named and never widens a measurement."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Any, Union

from ._errors import UsageError

_LARGEST_ID = 2**31 - 1

Path = Union[str, "os.PathLike[str]"]
_Item = Union[int, Path]
Items = Union[_Item, Iterable[_Item], None]


def texts(option: str, value: object) -> list[str]:
    """Text, a path, a number, or a list of them, as the texts of a command line."""
    if value is None:
        return []
    is_list = isinstance(value, Iterable) and not isinstance(value, (str, bytes, bytearray))
    items: Any = value if is_list else [value]
    return [_text(option, item) for item in items]


def _text(option: str, item: Any) -> str:
    if isinstance(item, (str, os.PathLike)):
        return os.fsdecode(item)
    if hasattr(item, "__index__") and not isinstance(item, bool):
        return str(operator.index(item))
    raise UsageError(f"{option} takes text, a number or a list of them, not {item!r}")


def selectors(option: str, value: object) -> list[str]:
    found = texts(option, value)
    # Taken as "not given", a value that turned out empty would select everything.
    if value is not None and not found:
        raise UsageError(f"{option} is an empty list; name at least one, or leave it out")
    if not all(text.replace(",", "").strip() for text in found):
        raise UsageError(f"{option} is empty; name at least one, or leave it out")
    return found


def words(option: str, value: object) -> list[str]:
    """As `selectors`, with each text split at its commas."""
    parts = [part.strip() for text in selectors(option, value) for part in text.split(",")]
    return selectors(option, parts or None)


def task_ids(option: str, value: object) -> list[int]:
    found = words(option, value)
    for word in found:
        if not (word.isascii() and word.isdigit() and int(word) <= _LARGEST_ID):
            raise UsageError(f"{word!r} is no {option}; give a task's number, or leave it out")
    return [int(word) for word in found]


def id_or_any(what: str, value: int, largest: int = _LARGEST_ID) -> int:
    if not -1 <= operator.index(value) <= largest:
        raise UsageError(f"{value} is no {what}; give its number, or -1 for any")
    return value


def flag(option: str, value: object) -> bool:
    if value not in (None, False, True):
        raise UsageError(f"{option} takes True or False, not {value!r}")
    return bool(value)


def whole(option: str, value: Any) -> int | None:
    """A count or a time in nanoseconds. `50e3` will do."""
    if value is None:
        return None
    is_number = isinstance(value, float) or hasattr(value, "__index__")
    if not is_number or isinstance(value, bool) or not 0 <= value < 2**63 or value % 1:
        raise UsageError(f"{option} takes a whole number from 0 up, not {value!r}")
    return int(value)
