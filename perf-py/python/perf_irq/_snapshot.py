from __future__ import annotations

import json
from typing import Any

_PLAIN_COLUMNS = (
    *("context", "irq", "action", "name", "cpu", "calls", "handled"),
    *("time_ns", "raw_time_ns", "max_ns", "p50_ns", "p99_ns", "within_noise"),
)


class Snapshot:
    """The results of a session, or of one interval of it. Sessions make them."""

    __module__ = "perf_irq"

    def __init__(self, model_json: str) -> None:
        model = json.loads(model_json)
        self.backend: str = model["backend"]
        self.elapsed_ns: int = model["elapsed_ns"]
        self.events: list[str] = [event["name"] for event in model["events"]]
        """The names of the event columns."""
        self.rows: list[dict[str, Any]] = [_flatten(row, self.events) for row in model["rows"]]
        """One flat dictionary for each context, costliest first. What is unknown is None."""
        self.dropped: dict[str, int] = model["dropped"]
        self.warnings: list[str] = model["warnings"]

    def __repr__(self) -> str:
        return f"<perf_irq.Snapshot: {len(self.rows)} rows over {self.elapsed_ns / 1e9:.3f} s>"


def _flatten(row: dict[str, Any], events: list[str]) -> dict[str, Any]:
    flat = {column: row[column] for column in _PLAIN_COLUMNS}
    for split in ("victim", "cause"):
        for key, value in (row[split] or {}).items():
            if isinstance(value, dict):
                flat.update({f"{split}.{key}.{inner}": value[inner] for inner in value})
            else:
                flat[f"{split}.{key}"] = value
    if row["function"] is not None:
        flat.update(function=row["function"], module=row["module"])
    for name, count in zip(events, row["events"]):
        # The same event twice, or `name=calls`, must not overwrite a column.
        column, copies = name, 1
        while column in flat:
            copies += 1
            column = f"{name}#{copies}"
        flat[column] = count["value"]
        flat[f"{column}.state"] = count["state"]
        flat[f"{column}.coverage"] = count["coverage"]
    return flat
