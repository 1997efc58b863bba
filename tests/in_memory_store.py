"""The simplest store of events, to show that the contract asks for nothing of a database."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence

from anymo.log.records import ERASURE, GENESIS, Draft, Ranges, Record, erased_ranges, seal
from anymo.log.stores.base import check_expected


class InMemoryStore:
    name, is_shared = "memory", False

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._streams: dict[str, list[Record]] = {}
        self._lock = threading.Lock()

    def append(
        self, stream: str, drafts: Sequence[Draft], expected_seq: int | None = None
    ) -> list[Record]:
        with self._lock:
            seq = len(self._of(stream))
            check_expected(stream, expected_seq, seq)
            previous = self._records[-1].hash if self._records else GENESIS
            records = seal(drafts, stream, seq, len(self._records), previous, self.operator())
            for draft, record in zip(drafts, records, strict=True):
                self._add(record, draft.erases)
            return list(records)

    def read(
        self,
        stream: str | None = None,
        start: int = 0,
        types: Collection[str] | None = None,
        *,
        own: bool = False,
    ) -> Iterator[Record]:
        with self._lock:
            found = self._of(stream)[max(start - (stream is None), 0) :]
            found = [r for r in found if not own or r.operator == self.operator()]
            return iter([r for r in found if not types or r.type in types])

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        with self._lock:
            for record in [*records(len(self._records) + 1)]:
                self._add(record, erased_ranges(record))

    def operator(self) -> str:
        return "memory"

    def at(self, position: int) -> Record | None:
        return self._records[position - 1] if 0 < position <= len(self._records) else None

    def last(self, stream: str | None = None) -> Record | None:
        return next(reversed(self._of(stream)), None)

    def streams(self, first_type: str, prefix: str = "", *, by_time: bool = False) -> list[str]:
        firsts = [records[0] for records in reversed(list(self._streams.values()))]
        firsts = [record for record in firsts if record.operator == self.operator()]
        if by_time:
            firsts.sort(key=lambda record: record.time, reverse=True)
        return [r.stream for r in firsts if r.type == first_type and r.stream.startswith(prefix)]

    def scrub(self) -> None:
        """An erased payload is simply no longer referenced."""

    def check(self) -> None:
        """There is no structure besides the records."""

    def close(self) -> None:
        """Nothing is held open."""

    def _add(self, record: Record, erases: Ranges) -> None:
        earlier = self._streams.setdefault(record.stream, [])
        for old in (old for first, last in erases for old in earlier[first : last + 1]):
            if old.type != ERASURE and old.erased_by is None:
                erased = old._replace(salt=None, body=None, erased_by=record.position)
                earlier[old.seq] = self._records[old.position - 1] = erased
        earlier.append(record)
        self._records.append(record)

    def _of(self, stream: str | None) -> list[Record]:
        return self._records if stream is None else self._streams.get(stream, [])
