from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from . import _native
from ._errors import without_keys

_KEYS = ("context", "irq", "action", "name", "cpu")
_FIGURES, _LATENCY_FIGURES, _WORK_FIGURES = _native.figures()
_CALL_COLUMNS = (
    *_KEYS,
    *("start_ns", "end_ns", "time_ns", "raw_time_ns", "latency_ns", "victim.pid", "victim.comm"),
    "at",
    "steal_ns",
)
_DEVICE_COLUMNS = ("device.name", "device.queue", "device.netns")
_PART_SPLITS = {"callback", "device", "inside"}
_LONGEST_PART_COLUMNS = [
    f"longest_part.{name}" for name in ("function", "module", *_DEVICE_COLUMNS, "time_ns")
]
# Every row has these, though the model leaves out what does not apply.
_SPLIT_COLUMNS = {
    "victim": ("victim.pid", "victim.comm"),
    "cgroup": ("victim.pid", "victim.comm", "victim.cgroup"),
    "cause": (
        *("cause.context", "cause.irq", "cause.action", "cause.name"),
        *("cause.sender.cpu", "cause.sender.pid", "cause.sender.comm", "function", "module"),
    ),
    "function": ("function", "module"),
    "callback": ("is_part", "function", "module", "callback"),
    "device": ("is_part", *_DEVICE_COLUMNS, "work.unit", "work.count", *_WORK_FIGURES),
    "inside": ("is_part", "inside", "module"),
}
_EVENT_COLUMNS = {"": "value", ".state": "state", ".coverage": "coverage"}


class Snapshot:
    """The results of a session, or of one interval of it. Only sessions and runs make them."""

    __module__ = "perf_irq"

    backend: str
    started_at: str | None
    """The wall-clock time of its start, in RFC 3339. None in a run that an old version stored."""
    elapsed_ns: int
    steal_ns: int | None
    """What the hypervisor took from the measured CPUs. None where that is not reported."""
    events: list[str]
    """The names of the event columns."""
    rows: list[dict[str, Any]]
    """One flat dictionary for each context, costliest first. What is unknown is None."""
    untimed: list[dict[str, Any]] | None
    """What /proc counted and no probe can see. None if that was not checked."""
    time_squeeze: int | None
    """How often NET_RX stopped with packets still waiting. None unless it is selected."""
    dropped: dict[str, int]
    warnings: list[str]
    warning_details: list[dict[str, Any]]
    """Each warning as its stable `code`, its `subject` and its `message`."""
    caveats: list[dict[str, Any]]
    """The same for all that casts doubt on the rows: the warnings, `untimed` and `dropped`."""
    _json: str
    _event_names: list[str]
    _caveats: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<perf_irq.Snapshot: {len(self.rows)} rows over {self.elapsed_ns / 1e9:.3f} s>"


def from_model(model_json: str, by: list[str], latency: bool) -> Snapshot:
    (model, caveats), made = json.loads(model_json), Snapshot()
    made.backend, made.elapsed_ns = model["backend"], model["elapsed_ns"]
    made.dropped, made.warnings = model["dropped"], model["warnings"]
    made.warning_details = model["warning_details"]
    made.started_at, made.steal_ns = model.get("started_at"), model.get("steal_ns")
    made.time_squeeze = model.get("time_squeeze")
    made.untimed, made._caveats = model["untimed"], caveats
    made.caveats, made._json = without_keys(caveats), model_json
    columns = [*_KEYS, *_FIGURES, "within_noise", *(_LATENCY_FIGURES if latency else ())]
    columns += [name for split in by for name in _SPLIT_COLUMNS.get(split, (split,))]
    columns += ["cause.function"] if {"cause", "callback"} <= set(by) else []
    made._event_names = [event["name"] for event in model["events"]]
    made.events = _distinct(made._event_names, columns)
    made.rows = [_flatten(row, columns, made.events) for row in model["rows"]]
    return made


def calls_from_model(
    calls_json: str, event_names: list[str], by: list[str]
) -> list[dict[str, Any]]:
    columns = [*_CALL_COLUMNS, *(_LONGEST_PART_COLUMNS if _PART_SPLITS.intersection(by) else ())]
    events = _distinct(event_names, columns)
    return [
        {**_flatten(call, columns, []), **dict(zip(events, call["events"]))}
        for call in json.loads(calls_json)
    ]


def counts_of(snapshot: Snapshot) -> dict[str, int | None]:
    """The only row's counts. With no other columns beside them, events keep their own names."""
    names = _distinct(snapshot._event_names, ())
    return {name: snapshot.rows[0][column] for name, column in zip(names, snapshot.events)}


def _distinct(names: list[str], columns: Iterable[str]) -> list[str]:
    """The same event twice, or `name=calls`, must not overwrite a column."""
    taken, distinct = set(columns), []
    for name in names:
        column, copies = name, 1
        while any(column + suffix in taken for suffix in _EVENT_COLUMNS):
            copies += 1
            column = f"{name}#{copies}"
        taken.update(column + suffix for suffix in _EVENT_COLUMNS)
        distinct.append(column)
    return distinct


def _flatten(row: dict[str, Any], columns: Iterable[str], events: list[str]) -> dict[str, Any]:
    flat = {}
    for column in columns:
        value: Any = row
        for key in column.split("."):
            value = None if value is None else value.get(key)
        flat[column] = value
    for column, count in zip(events, row["events"]):
        flat.update({column + suffix: count[key] for suffix, key in _EVENT_COLUMNS.items()})
        if "calls" in count:
            flat[f"{column}.calls"] = count["calls"]
    return flat
