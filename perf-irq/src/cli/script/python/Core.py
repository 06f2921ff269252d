"""Names for the values of tracepoint fields, and containers that scripts for perf expect."""

from collections import defaultdict
from typing import Any


def autodict() -> "defaultdict[Any, Any]":
    """A dictionary whose missing entries are dictionaries of the same kind."""
    return defaultdict(autodict)


# Both are [event][field]["values"][number] = name. They fill before an event's first sample.
flag_fields = autodict()
symbolic_fields = autodict()

trace_flags = {
    0x00: "NONE",
    0x01: "IRQS_OFF",
    0x02: "IRQS_NOSUPPORT",
    0x04: "NEED_RESCHED",
    0x08: "HARDIRQ",
    0x10: "SOFTIRQ",
}


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    flag_fields[event_name][field_name]["delim"] = delim


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    flag_fields[event_name][field_name]["values"][value] = field_str


def define_symbolic_field(event_name: str, field_name: str) -> None:
    symbolic_fields[event_name][field_name].setdefault("values", autodict())


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    symbolic_fields[event_name][field_name]["values"][value] = field_str


def _names_of_bits(names: "dict[int, str]", bits: int) -> "list[str]":
    if bits == 0:
        return [names[0]] if 0 in names else []
    found = []
    for mask in sorted(names):
        if mask != 0 and mask & ~bits == 0:
            found.append(names[mask])
            bits ^= mask
    return found


def flag_str(event_name: str, field_name: str, value: int) -> str:
    """The names of the bits set in a field that its event prints as flags."""
    field = flag_fields[event_name][field_name]
    between = " {} ".format(field["delim"]) if field.get("delim") else ""
    return between.join(_names_of_bits(field.get("values", {}), value))


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    """The name of a field's value, such as NET_RX for a softirq's 3; empty if it has none."""
    return str(symbolic_fields[event_name][field_name].get("values", {}).get(value, ""))


def trace_flag_str(value: int) -> str:
    """The names of the bits in common_flags(context)."""
    return " | ".join(_names_of_bits(trace_flags, value))


def taskState(state: int) -> str:
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


class EventHeaders:
    """The arguments that every tracepoint handler gets, as one object."""

    def __init__(
        self,
        common_cpu: int,
        common_secs: int,
        common_nsecs: int,
        common_pid: int,
        common_comm: str,
        common_callchain: "list[dict[str, Any]]",
    ) -> None:
        self.cpu, self.pid, self.comm = common_cpu, common_pid, common_comm
        self.secs, self.nsecs = common_secs, common_nsecs
        self.callchain = common_callchain

    def ts(self) -> int:
        return self.secs * 1_000_000_000 + self.nsecs

    def ts_format(self) -> str:
        return f"{self.secs}.{self.nsecs // 1000:06}"
