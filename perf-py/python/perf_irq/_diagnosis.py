"""What is wrong with a machine's interrupts. Results are the JSON of `perf-irq diagnose`."""

from __future__ import annotations

import json
import time
from typing import Any

from . import _native
from ._arguments import Items, Path, flag, selectors, task_ids
from ._errors import UsageError
from ._rows import Rows

_COLUMNS = ["code", "severity", "subject", "summary", "cost", "evidence", "fix", "try", "more"]
_DEFAULT_SECONDS = 10
_LONGEST_SECONDS = 10**9


def _request(
    cpus: Items, pid: Items, cgroup: Items, probes: bool, save: Path | None
) -> dict[str, Any]:
    return {
        "cpus": selectors("cpus", cpus),
        "pids": task_ids("pid", pid),
        "cgroups": selectors("cgroup", cgroup),
        "probes": flag("probes", probes),
        "save": save,
    }


class Diagnosis:
    """The findings, worst first. It prints as `perf-irq diagnose --all` does."""

    __module__ = "perf_irq"

    def __init__(self, encoded: str, text: str) -> None:
        self._text = text
        #: All of the command's JSON.
        self.report: dict[str, Any] = json.loads(encoded)
        self.verdict: str = self.report["verdict"]
        self.findings = Rows(self.report["findings"], _COLUMNS)
        #: The codes that were checked and found well.
        self.checked: list[str] = self.report["checked"]
        #: Why each of the other codes could not be checked.
        self.not_checked: dict[str, str] = {
            it["code"]: it["why"] for it in self.report["not_checked"]
        }

    @property
    def has_problem(self) -> bool:
        """Whether any finding is a problem, and not only a notice."""
        return any(finding["severity"] == "problem" for finding in self.findings)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Diagnosis: {self.verdict}>"


class Examination:
    """Watches this machine for the length of a `with` block, and then has its `diagnosis`.

    `cpus` are audited as isolated ones. `pid` and `cgroup` ask what holds one service up.
    """

    __module__ = "perf_irq"

    def __init__(
        self,
        *,
        cpus: Items = None,
        pid: Items = None,
        cgroup: Items = None,
        probes: bool = True,
        save: Path | None = None,
    ) -> None:
        self._request = _request(cpus, pid, cgroup, probes, save)
        self._running: _native.Examination | None = None
        self._final: Diagnosis | None = None

    @property
    def diagnosis(self) -> Diagnosis:
        """What was found, once the block has ended."""
        if self._final is None:
            raise UsageError("there is no diagnosis until its `with` block has ended")
        return self._final

    def __enter__(self) -> Examination:
        self._running, self._final = _native.Examination(self._request), None
        return self

    def __exit__(self, *exception: object) -> None:
        if self._running is not None and not self._running.is_inherited():
            running, self._running = self._running, None
            self._final = Diagnosis(*running.finish())


def diagnose(
    seconds: float | None = None,
    *,
    root: Path | None = None,
    before: Path | None = None,
    cpus: Items = None,
    pid: Items = None,
    cgroup: Items = None,
    probes: bool = True,
    save: Path | None = None,
) -> Diagnosis:
    """Watches this machine for `seconds`, ten by default, or judges the files under `root`.

    An earlier copy, `before`, gives rates. `seconds` then says how far apart the two are, where
    they have no proc/uptime.
    """
    is_number = isinstance(seconds, (int, float)) and not isinstance(seconds, bool)
    if seconds is not None and not (is_number and 0 < seconds < _LONGEST_SECONDS):
        raise UsageError(f"seconds takes a number above 0, not {seconds!r}")
    if root is None:
        if before is not None:
            raise UsageError("before is an earlier copy of root; give that too")
        with Examination(cpus=cpus, pid=pid, cgroup=cgroup, probes=probes, save=save) as watch:
            time.sleep(seconds or _DEFAULT_SECONDS)
        return watch.diagnosis
    if seconds is not None and before is None:
        raise UsageError("files have no duration; seconds says how far apart root and before are")
    apart_ns = None if seconds is None else int(seconds * 1e9)
    request = _request(cpus, pid, cgroup, probes, save)
    return Diagnosis(*_native.diagnose_files(request, root, before, apart_ns))
