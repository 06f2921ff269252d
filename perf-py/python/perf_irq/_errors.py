"""The messages are those of the perf-irq command."""


class Error(OSError):
    """The request failed. Unless a subclass says otherwise, this machine can't do it."""

    __module__ = "perf_irq"


class UsageError(Error, ValueError):
    """The request or its input is wrong: an unknown interrupt or event, or a damaged file."""

    __module__ = "perf_irq"


class PermissionDenied(Error, PermissionError):
    """The process lacks the rights."""

    __module__ = "perf_irq"


class MeasurementWarning(UserWarning):
    """Something that a reader must know before trusting the numbers."""

    __module__ = "perf_irq"
