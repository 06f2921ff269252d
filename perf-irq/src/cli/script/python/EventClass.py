"""Samples as objects, with the registers of an Intel PEBS record where the raw data is one."""

import struct

EVTYPE_GENERIC, EVTYPE_PEBS, EVTYPE_PEBS_LL, EVTYPE_IBS = range(4)

_PEBS_SIZE = 144
_PEBS_WITH_LATENCY_SIZE = 176


class PerfEvent:
    event_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_GENERIC,
    ) -> None:
        PerfEvent.event_num += 1
        self.name, self.comm, self.dso, self.symbol = name, comm, dso, symbol
        self.raw_buf, self.ev_type = raw_buf, ev_type

    def show(self) -> None:
        print(
            f"PMU event: name={self.name:>12}, symbol={self.symbol:>24},"
            f" comm={self.comm:>8}, dso={self.dso:>12}"
        )

    def _take_words(self, names: str, offset: int) -> None:
        for index, name in enumerate(names.split()):
            setattr(self, name, struct.unpack_from("Q", self.raw_buf, offset + 8 * index)[0])


class PebsEvent(PerfEvent):
    pebs_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_PEBS,
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        PebsEvent.pebs_num += 1
        self._take_words("flags ip ax bx cx dx si di bp sp", 0)


class PebsNHM(PebsEvent):
    pebs_nhm_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_PEBS_LL,
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        PebsNHM.pebs_nhm_num += 1
        self._take_words("status dla dse lat", _PEBS_SIZE)


def create_event(name: str, comm: str, dso: str, symbol: str, raw_buf: bytes) -> PerfEvent:
    """Picks the class by the size of the raw data, which is all that tells them apart."""
    by_size: dict[int, type[PerfEvent]] = {
        _PEBS_SIZE: PebsEvent,
        _PEBS_WITH_LATENCY_SIZE: PebsNHM,
    }
    return by_size.get(len(raw_buf), PerfEvent)(name, comm, dso, symbol, raw_buf)
