from __future__ import annotations

import json
from typing import Any

from ._errors import without_keys
from ._rows import Rows, from_records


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
    rows: Rows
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
    """The same for the warnings, `untimed` and `dropped` together: all that the rows may lack."""
    _json: str
    _event_keys: list[str]
    _caveats: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<perf_irq.Snapshot: {len(self.rows)} rows over {self.elapsed_ns / 1e9:.3f} s>"


def from_model(model_json: str) -> Snapshot:
    model, made = json.loads(model_json), Snapshot()
    stored = model["snapshot"]
    made.backend, made.elapsed_ns = stored["backend"], stored["elapsed_ns"]
    made.started_at, made.steal_ns = stored["started_at"], stored["steal_ns"]
    made.untimed, made.dropped = stored["untimed"], stored["dropped"]
    made.time_squeeze = stored.get("time_squeeze")
    made.warnings, made.warning_details = stored["warnings"], stored["warning_details"]
    made.caveats, made._caveats = without_keys(model["caveats"]), model["caveats"]
    made.events, made._event_keys = model["event_columns"], model["event_keys"]
    made.rows, made._json = from_records(model["rows"]), model_json
    return made


def counts_of(snapshot: Snapshot) -> dict[str, int | None]:
    """The only row's counts. With no other columns beside them, events keep their own names."""
    row = snapshot.rows[0]
    return {key: row[column] for key, column in zip(snapshot._event_keys, snapshot.events)}
