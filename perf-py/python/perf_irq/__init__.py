"""Count Linux perf events inside interrupt contexts.

    import time, perf_irq

    with perf_irq.Session(softirq="NET_RX", events="cs") as session:
        time.sleep(1)
    for row in session.rows:
        print(row["name"], row["calls"], row["time_ns"], row["cs"])

`perf_irq.perf` stands in for Linux's `perf` module.
"""

from . import perf
from ._errors import Error, MeasurementWarning, PermissionDenied, UsageError
from ._irqs import Irq, list_irqs
from ._native import __version__
from ._region import Region
from ._session import Session
from ._snapshot import Snapshot

__all__ = [
    "Error",
    "Irq",
    "MeasurementWarning",
    "PermissionDenied",
    "Region",
    "Session",
    "Snapshot",
    "UsageError",
    "__version__",
    "list_irqs",
    "perf",
]
