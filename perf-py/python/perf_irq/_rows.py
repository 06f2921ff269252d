from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any


class Rows(list[dict[str, Any]]):
    """A list of flat dictionaries, which knows its `columns` even when it is empty.

    `pandas.DataFrame(rows, columns=rows.columns)` has those columns whatever was measured.
    """

    __module__ = "perf_irq"

    def __init__(self, rows: Iterable[dict[str, Any]] = (), columns: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.columns = list(columns)


def from_records(records: Mapping[str, Any]) -> Rows:
    """`records` has `columns`, and `rows` that are lists of values."""
    columns = records["columns"]
    return Rows((dict(zip(columns, values)) for values in records["rows"]), columns)
