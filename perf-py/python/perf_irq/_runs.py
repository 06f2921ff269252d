from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from typing import Any

from . import _native
from ._arguments import Path
from ._errors import MeasurementWarning, warn_once, without_keys
from ._rows import Rows, from_records
from ._snapshot import Snapshot, from_model


class Run:
    """One snapshot, or one for each repeat, as `perf-irq stat record` stores them.

    Of several totals of one session, each repeat is what came after the one before.
    """

    __module__ = "perf_irq"

    def __init__(self, repeats: Snapshot | Iterable[Snapshot]) -> None:
        snapshots = [repeats] if isinstance(repeats, Snapshot) else repeats
        self._run = _native.Run([snapshot._json for snapshot in snapshots])

    @classmethod
    def load(cls, path: Path) -> Run:
        """Reads a file of `store`, `perf-irq stat record` or `perf stat record`."""
        run = cls([])
        run._run = _native.Run.load(path)
        for damage in run._run.warnings():
            warnings.warn(damage, MeasurementWarning, stacklevel=2)
        return run

    def store(self, path: Path) -> None:
        """Writes a file with mode 0600. An earlier one becomes `PATH.old`."""
        self._run.store(path)

    @property
    def repeats(self) -> list[Snapshot]:
        """Each repeat or, for a run of intervals, their sum."""
        return [from_model(repeat) for repeat in self._run.repeats()]


class Comparison:
    """Run `b` against run `a`, context by context."""

    __module__ = "perf_irq"

    rows: Rows
    """One for each measure of each context, with the columns of `stat diff --format csv`."""
    total: Rows
    """The measures of all contexts together, such as `time_ns/request`."""
    warning_details: list[dict[str, Any]]
    """How the runs differ, and their caveats, each as its `code`, `subject` and `message`."""

    def __init__(self, a: Run, b: Run) -> None:
        rows, total, details = json.loads(a._run.compare(b._run))
        self.rows, self.total = from_records(rows), from_records(total)
        self.warning_details = without_keys(details)
        # Both runs may have the same caveat, and each is news.
        for detail in details:
            warn_once([detail], set())
