"""Trials of settings. Results are the JSON of `perf-irq try`."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from . import _native
from ._arguments import Items, Path, flag, texts, whole
from ._errors import MeasurementWarning, UsageError, warn_once
from ._session import Session


class Trial:
    """Measures with and without `settings` in alternating rounds, and puts them back.

    The arguments are the options of `perf-irq try`. `margin` is a fraction. `session` is a
    `Session` that has not been started, and says what to measure during each run.
    """

    __module__ = "perf_irq"

    def __init__(
        self,
        settings: str | Iterable[str] | None = None,
        *,
        workload: Items = None,
        duration_ns: float | None = None,
        apply: str | None = None,
        revert: str | None = None,
        score: str | None = None,
        figure: str | None = None,
        higher_is_better: bool = False,
        rounds: int | None = None,
        warmup: int | None = None,
        pause_ns: float | None = None,
        margin: float | None = None,
        session: Session | None = None,
    ) -> None:
        if (apply is None) != (revert is None):
            raise UsageError("apply and revert go together; give both")
        self._request = {
            "settings": texts("settings", settings),
            "commands": None if apply is None else (apply, revert),
            "workload": texts("workload", workload),
            "duration_ns": whole("duration_ns", duration_ns),
            "score": score,
            "figure": figure,
            "higher_is_better": flag("higher_is_better", higher_is_better),
            "rounds": whole("rounds", rounds),
            "warmup": whole("warmup", warmup),
            "pause_ns": whole("pause_ns", pause_ns),
            "margin": margin,
            "session": (session or Session())._request,
        }
        self._report: _native.TrialReport | None = None

    def plan(self) -> dict[str, Any]:
        """The writes that `run` would make, and its `cautions`. It changes nothing."""
        return dict(json.loads(_native.plan_trial(self._request)))

    def run(
        self, progress: Callable[[int, int, float | None], object] | None = None
    ) -> dict[str, Any]:
        """Runs all rounds. Whatever ends it, the machine is put back before it returns or raises.

        `progress` gets the round (0 in the warm-up), the number of rounds and the seconds left.
        """
        self._report = None
        self._report = _native.run_trial(self._request, _caution, progress or (lambda *_: None))
        result, details = json.loads(self._report.json())
        warn_once(details, set())
        return dict(result)

    def store(self, directory: Path) -> None:
        """Writes the last run's sides as `a.data` and `b.data`, for `Run.load` and `diff`."""
        if self._report is None:
            raise UsageError("the trial has no result; run it first")
        os.makedirs(directory, exist_ok=True)
        self._report.store(directory)

    @staticmethod
    def undo() -> dict[str, Any]:
        """Puts back what a trial left that was killed together with its guardian."""
        return dict(json.loads(_native.undo_trial()))


def _caution(text: str) -> None:
    warnings.warn(text, MeasurementWarning, stacklevel=3)
