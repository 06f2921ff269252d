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
    ) -> Profile:
        """Reads a perf.data file. `only` keeps some samples, as in `{"softirq": "NET_RX"}`."""
        return from_model(_native.read_profile(path, request(by, callers, only)), set())

    def __repr__(self) -> str:
        return f"<perf_irq.Profile: {len(self.rows)} rows of {self.samples} samples>"


def request(by: object, callers: bool, only: Mapping[str, Items] | None) -> dict[str, object]:
    lists = [
        (name, text)
        for name, value in (only or {}).items()
        for text in (words if name in ("pid", "tid") else selectors)(name, value)
    ]
    return {"by": words("by", by), "callers": flag("callers", callers), "only": lists}


def from_model(model_json: str, warned: set[Any]) -> Profile:
    model, made = json.loads(model_json), Profile()
    made.rows, made.stacks = model["rows"], model["stacks"]
    made.samples, made.lost, made.throttled = model["samples"], model["lost"], model["throttled"]
    made.warning_details = without_keys(model["warnings"])
    warn_once(model["warnings"], warned, stacklevel=4)
    return made
