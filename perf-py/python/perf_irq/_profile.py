from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._arguments import Items, Path, flag, selectors, words
from ._errors import warn_once, without_keys

DEFAULT_KEYS = ("context", "symbol")


class Profile:
    """Samples, added up. `Sampler.profile` and `Profile.read` make one."""

    __module__ = "perf_irq"

    rows: list[dict[str, Any]]
    """For each event, the heaviest first: the keys of `by`, `samples`, `period` and `share`."""
    stacks: list[dict[str, Any]]
    """With `callers`, each distinct stack. Its `frames` are function names, the leaf first."""
    samples: int
    """The samples of all events, before `only` was applied."""
    packets: int | None
    """Those received, if they were recorded, and `only` and `time` left all their samples."""
    lost: int
    throttled: int
    warning_details: list[dict[str, Any]]

    @staticmethod
    def read(
        path: Path,
        *,
        by: str | Iterable[str] = DEFAULT_KEYS,
        callers: bool = False,
        only: Mapping[str, Items] | None = None,
        time: str | None = None,
    ) -> Profile:
        """Reads a perf.data file. `only` keeps some samples, as in `{"softirq": "NET_RX"}`.

        `time` keeps a range of seconds, as `report --time` does: `"+1,+2.5"`.
        """
        return from_model(_native.read_profile(path, request(by, callers, only, time)), set())

    def __repr__(self) -> str:
        return f"<perf_irq.Profile: {len(self.rows)} rows of {self.samples} samples>"


class ProfileComparison:
    """The recording at `b` against that at `a`. The keywords are those of `Profile.read`."""

    __module__ = "perf_irq"

    event: str
    """The first event of which both have samples."""
    rows: list[dict[str, Any]]
    """The greatest change first, with the columns of `diff --format csv`."""
    total: dict[str, Any]
    """The same figures for all samples together."""
    warning_details: list[dict[str, Any]]

    def __init__(
        self,
        a: Path,
        b: Path,
        *,
        by: str | Iterable[str] = DEFAULT_KEYS,
        only: Mapping[str, Items] | None = None,
        time: str | None = None,
    ) -> None:
        model = _native.compare_profiles(a, b, request(by, False, only, time))
        self.event, self.rows, self.total, details = json.loads(model)
        self.warning_details = without_keys(details)
        for detail in details:
            warn_once([detail], set())


def request(
    by: object, callers: bool, only: Mapping[str, Items] | None, time: str | None = None
) -> dict[str, object]:
    lists = [
        (name, text)
        for name, value in (only or {}).items()
        for text in (words if name in ("pid", "tid") else selectors)(name, value)
    ]
    return {"by": words("by", by), "callers": flag("callers", callers), "only": lists, "time": time}


def from_model(model_json: str, warned: set[Any]) -> Profile:
    model, made = json.loads(model_json), Profile()
    made.rows, made.stacks = model["rows"], model["stacks"]
    made.samples, made.lost, made.throttled = model["samples"], model["lost"], model["throttled"]
    made.packets = model["packets"]
    made.warning_details = without_keys(model["warnings"])
    warn_once(model["warnings"], warned, stacklevel=4)
    return made
