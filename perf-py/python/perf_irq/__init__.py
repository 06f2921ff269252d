"""Count and sample Linux perf events inside interrupt contexts.

    import time, perf_irq

    with perf_irq.Session(softirq="NET_RX", events="cs") as session:
        time.sleep(1)
    for row in session.rows:
        print(row["name"], row["calls"], row["time_ns"], row["cs"])

`perf_irq.perf` stands in for Linux's `perf` module.
"""

from . import perf
from ._btf import use_btf
from ._budget import Budget, Verdict
from ._delay import Late, Noise
from ._diagnosis import Diagnosis, Examination, diagnose
from ._errors import Error, MeasurementWarning, PermissionDenied, UsageError
from ._irqs import Irq, list_irqs
from ._native import __version__
from ._profile import Profile, ProfileComparison
from ._region import Region
from ._rows import Rows
from ._runs import Comparison, Run
from ._sample import Recorder, Sampler
from ._session import Session
from ._snapshot import Snapshot
from ._trial import Trial

__all__ = [
    "Budget",
    "Comparison",
    "Diagnosis",
    "Error",
    "Examination",
    "Irq",
    "Late",
    "MeasurementWarning",
    "Noise",
    "PermissionDenied",
    "Profile",
    "ProfileComparison",
    "Recorder",
    "Region",
    "Rows",
    "Run",
    "Sampler",
    "Session",
    "Snapshot",
    "Trial",
    "UsageError",
    "Verdict",
    "__version__",
    "diagnose",
    "list_irqs",
    "perf",
    "use_btf",
]
