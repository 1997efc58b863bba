"""What a store of events must do, and one that does it in memory."""

import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import msgspec

from anymo.errors import ConflictError
from anymo.log.records import ERASURE, GENESIS, Draft, Record, seal


class Store(Protocol):
    """Positions count 1, 2, 3 across the log, and sequence numbers 0, 1, 2 in each stream."""

    def append(
        self, stream: str, drafts: Sequence[Draft], expected_seq: int | None = None
    ) -> list[Record]:
        """Write all of the drafts, with their erasures, or none. Durable on return."""

    def read(
        self, stream: str | None = None, start: int = 0, types: Collection[str] | None = None
    ) -> Iterator[Record]:
        """In order from `start`: a sequence number in a stream, or a position in the log."""

    def operator(self) -> str:
        """The random id that this writer's events carry."""

    def at(self, position: int) -> Record | None: ...

    def last(self, stream: str | None = None) -> Record | None: ...

    def streams(self, first_type: str, prefix: str = "") -> list[str]:
        """The streams that start with this type of event, newest first."""

    def scrub(self) -> None:
        """Destroy the bytes that erased payloads left behind."""

    def check(self) -> None:
        """Raise if the store's own structure is damaged."""

    def close(self) -> None: ...


def check_expected(stream: str, expected_seq: int | None, seq: int) -> None:
    if expected_seq is not None and expected_seq != seq:
        raise ConflictError(
            f"The next event of {stream} is number {seq}, not {expected_seq}. "
            "Read it again, then retry."
        )


class MemoryStore:
    def __init__(self) -> None:
        self._records: list[Record] = []
        self._streams: dict[str, list[Record]] = {}
        self._lock = threading.Lock()

    def append(
        self, stream: str, drafts: Sequence[Draft], expected_seq: int | None = None
    ) -> list[Record]:
        with self._lock:
            own = self._streams.get(stream, [])
            check_expected(stream, expected_seq, len(own))
            previous = self._records[-1].hash if self._records else GENESIS
            records = seal(drafts, stream, len(own), len(self._records), previous, self.operator())
            for draft, record in zip(drafts, records, strict=True):
                for old in (old for first, last in draft.erases for old in own[first : last + 1]):
                    if old.type != ERASURE and old.erased_by is None:
                        old.salt, old.body, old.erased_by = None, None, record.position
                own.append(record)
                self._streams[stream] = own
            self._records += records
            return [msgspec.structs.replace(record) for record in records]

    def read(
        self, stream: str | None = None, start: int = 0, types: Collection[str] | None = None
    ) -> Iterator[Record]:
        with self._lock:
            found = self._own(stream)[max(start - (stream is None), 0) :]
            return iter([msgspec.structs.replace(r) for r in found if not types or r.type in types])

    def operator(self) -> str:
        return "memory"

    def at(self, position: int) -> Record | None:
        return self._records[position - 1] if 0 < position <= len(self._records) else None

    def last(self, stream: str | None = None) -> Record | None:
        return next(reversed(self._own(stream)), None)

    def streams(self, first_type: str, prefix: str = "") -> list[str]:
        firsts = [records[0] for records in reversed(list(self._streams.values()))]
        return [r.stream for r in firsts if r.type == first_type and r.stream.startswith(prefix)]

    def scrub(self) -> None:
        """An erased payload is simply no longer referenced."""

    def check(self) -> None:
        """There is no structure besides the records."""

    def close(self) -> None:
        """Nothing is held open."""

    def _own(self, stream: str | None) -> list[Record]:
        return self._records if stream is None else self._streams.get(stream, [])
