"""The records of a ring buffer or a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from . import _constants as abi
from ._text import printable

if TYPE_CHECKING:
    from ._evsel import evsel

_NO_U64 = 2**64 - 1


class callchain_node(NamedTuple):
    ip: int
    symbol: str | None
    dso: str | None


class branch_entry(NamedTuple):
    from_ip: int
    to_ip: int
    mispred: bool
    predicted: bool
    cycles: int


class event:
    """What every record has. A field that was not sampled has the value that perf gives it."""

    type: int
    misc: int
    evsel: evsel | None = None
    sample_ip: int = 0
    sample_pid: int = -1
    sample_tid: int = -1
    sample_time: int = _NO_U64
    sample_addr: int = 0
    sample_id: int = _NO_U64
    sample_stream_id: int = _NO_U64
    sample_period: int = 0
    sample_cpu: int = 2**32 - 1

    def _fill(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)

    def _describe(self, kind: str, names: str = "", **more: object) -> str:
        fields = {"type": kind, **{name: getattr(self, name) for name in names.split()}, **more}
        text = ", ".join(f"{name}: {value}" for name, value in fields.items())
        return "{ " + printable(text) + " }"


class sample_event(event):
    """A sample. A tracepoint's fields are attributes too. Only files give symbols."""

    raw_buf: bytes = b""
    symbol: str | None = None
    dso: str | None = None
    irq_context: dict[str, Any] | None = None
    """`kind`, `irq`, `action`, `name` and `label`, where a file tells."""
    fields: dict[str, Any]
    """The tracepoint's fields, those that another attribute hides included."""

    def _fill(self, fields: dict[str, Any]) -> None:
        super()._fill({"fields": {}, **fields})
        self.callchain = [callchain_node(*node) for node in fields.get("callchain", ())]
        self.brstack = [branch_entry(*entry) for entry in fields.get("brstack", ())]

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["fields"][name]
        except KeyError:
            raise AttributeError(f"the sample has no field {name!r}") from None

    def __repr__(self) -> str:
        return self._describe("sample")


class mmap_event(event):
    pid: int
    tid: int
    start: int
    len: int
    pgoff: int
    filename: str

    def __repr__(self) -> str:
        place = {"start": hex(self.start), "length": hex(self.len), "offset": hex(self.pgoff)}
        return self._describe("mmap", "pid tid", **place, filename=self.filename)


class task_event(event):
    pid: int
    ppid: int
    tid: int
    ptid: int
    time: int

    def __repr__(self) -> str:
        kind = "fork" if self.type == abi.RECORD_FORK else "exit"
        # Linux's module has no space before this one's brace.
        return self._describe(kind, "pid ppid tid ptid time")[:-2] + "}"


class comm_event(event):
    pid: int
    tid: int
    comm: str

    def __repr__(self) -> str:
        return self._describe("comm", "pid tid comm")


class lost_event(event):
    id: int
    lost: int

    def __repr__(self) -> str:
        return self._describe("lost", id=hex(self.id), lost=hex(self.lost))


class read_event(event):
    pid: int
    tid: int

    def __repr__(self) -> str:
        return self._describe("read", "pid tid")


class throttle_event(event):
    time: int
    id: int
    stream_id: int

    def __repr__(self) -> str:
        kind = "throttle" if self.type == abi.RECORD_THROTTLE else "unthrottle"
        return self._describe(kind, "time id stream_id")


class context_switch_event(event):
    next_prev_pid: int
    next_prev_tid: int

    def __repr__(self) -> str:
        out = int(self.misc & abi.RECORD_MISC_SWITCH_OUT != 0)
        return self._describe("context_switch", "next_prev_pid next_prev_tid", switch_out=out)


class stat_event(event):
    """A counter's totals in a stat file. `thread` is a position in the thread map."""

    id: int
    cpu: int
    thread: int
    val: int
    ena: int
    run: int

    def __repr__(self) -> str:
        return self._describe("stat", "id cpu thread val ena run")


class stat_round_event(event):
    """The end of an interval (`stat_round_type` 0) or of the run (1)."""

    time: int
    stat_round_type: int

    def __repr__(self) -> str:
        return self._describe("stat_round", "stat_round_type time")


_CLASSES: dict[int, type[event]] = {
    abi.RECORD_MMAP: mmap_event,
    abi.RECORD_MMAP2: mmap_event,
    abi.RECORD_LOST: lost_event,
    abi.RECORD_COMM: comm_event,
    abi.RECORD_EXIT: task_event,
    abi.RECORD_FORK: task_event,
    abi.RECORD_THROTTLE: throttle_event,
    abi.RECORD_UNTHROTTLE: throttle_event,
    abi.RECORD_READ: read_event,
    abi.RECORD_SAMPLE: sample_event,
    abi.RECORD_LOST_SAMPLES: lost_event,
    abi.RECORD_SWITCH: context_switch_event,
    abi.RECORD_SWITCH_CPU_WIDE: context_switch_event,
    abi.RECORD_STAT: stat_event,
    abi.RECORD_STAT_ROUND: stat_round_event,
}


def from_record(fields: dict[str, Any], owner: evsel | None) -> Any:
    made = _CLASSES.get(fields["type"], event)()
    made._fill(fields)
    made.evsel = owner
    return made
