"""What a handler can ask of its `context` argument."""

from typing import NamedTuple

__all__ = [
    "IrqContext",
    "common_flags",
    "common_lock_depth",
    "common_pc",
    "irq_context",
    "perf_sample_insn",
    "perf_sample_srccode",
    "perf_sample_srcline",
    "perf_script_context",
    "perf_set_itrace_options",
]


class IrqContext(NamedTuple):
    """The code that was running. What does not apply, or is unknown, is None."""

    kind: str
    irq: "int | None"
    action: "int | None"
    name: "str | None"
    label: str

    def __str__(self) -> str:
        return self.label


class Context(NamedTuple):
    """The `context` argument. Scripts read it through the functions below."""

    flags: int
    preempt_count: int
    lock_depth: int
    irq_context: "IrqContext | None"


perf_script_context = Context(0, 0, 0, None)


def irq_context(context: Context) -> "IrqContext | None":
    """The interrupt context that the event fired in, or None if the file does not tell."""
    return context.irq_context


def common_flags(context: Context) -> int:
    return context.flags


def common_pc(context: Context) -> int:
    return context.preempt_count


def common_lock_depth(context: Context) -> int:
    return context.lock_depth


# Instruction traces and source lines are not decoded. These answer as perf does when it has none.


def perf_sample_insn(context: Context) -> None:
    return None


def perf_sample_srcline(context: Context) -> "tuple[None, int]":
    return None, 0


def perf_sample_srccode(context: Context) -> "tuple[None, int, None]":
    return None, 0, None


def perf_set_itrace_options(context: Context, options: str) -> int:
    return -1
