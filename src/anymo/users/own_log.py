"""The log as one user has it: two streams, and no way to name any other."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from anymo.errors import OvertakenError
from anymo.log.events import Log
from anymo.log.records import ERASURE, MEMORY, Draft, Record, as_ranges
from anymo.log.runs.forgetting import refuse_if_not_erasable
from anymo.log.stores.base import Store, check_expected, operator_of_users
from anymo.users.directory import Directory, Entry

_CLOSED = b'"closed": true'


class Outdated(Exception):
    """The user was forgotten, or another process gave them other streams. Look them up again."""


class OwnStore:
    """A `Store` in which `memory` is the user's memory, and every other name is their history.

    Forgetting ends each stream with an erasure that closes it. Every append states the number
    that it expects, so none can follow that erasure, whichever process makes it.

    Attributes:
        is_entered: Whether the user has been in the directory. The first append enters them.
    """

    is_shared = False  # No teammate writes to these streams.

    def __init__(self, whole: Store, entry: Entry, *, is_entered: bool) -> None:
        self.name = whole.name
        self.entry = entry
        self.is_entered = is_entered
        self._whole = whole
        self._directory = Directory(whole)
        self._history = entry.token
        self._memory = f"{entry.token}.{MEMORY}"

    def append(
        self,
        stream: str,
        drafts: Sequence[Draft],
        expected_seq: int | None = None,
        operator: str = "",
    ) -> list[Record]:
        """Write all of the drafts or none. Raises Outdated if the user has been forgotten."""
        while True:
            last = self.last(stream)
            seq = last.seq + 1 if last else 0
            check_expected(stream, expected_seq, seq)
            if last is None:
                self._enter()
            with suppress(OvertakenError):
                return self._whole.append(self._named(stream), drafts, seq, self.operator())

    def read(
        self,
        stream: str | None = None,
        start: int = 0,
        types: Collection[str] | None = None,
        *,
        own: bool = False,
    ) -> Iterator[Record]:
        """Yield a stream's records from a sequence number."""
        return self._whole.read(self._named(stream), start, types) if self.is_entered else iter(())

    def at(self, position: int) -> Record | None:
        """Return the record at a position, if it is the user's."""
        record = self._whole.at(position) if position else None
        return record if record and record.stream in (self._history, self._memory) else None

    def last(self, stream: str | None = None) -> Record | None:
        """Return a stream's newest record. Raises Outdated if the user has been forgotten."""
        record = self._whole.last(self._named(stream)) if self.is_entered else None
        if _closes(record):
            raise Outdated
        return record

    def operator(self) -> str:
        """Return the operator that all users' events carry."""
        return operator_of_users(self._whole)

    def streams(self, first_type: str, prefix: str = "", *, by_time: bool = False) -> list[str]:
        """List the user's history, which is their one run."""
        return [self._history] if self._history.startswith(prefix) else []

    def erase(self) -> int:
        """Erase all that the log has of the user, and return how many events lost their content.

        The id goes last, so that an erasure which was cut short can be found and finished.
        """
        streams = (self._memory, self._history)
        for stream in streams:
            refuse_if_not_erasable(Log(self._whole), stream)
        return sum(map(self._close, streams)) + self._directory.erase(self.entry)

    def is_being_erased(self) -> bool:
        """Tell whether `erase` has begun, in any process."""
        return any(_closes(self._whole.last(each)) for each in (self._memory, self._history))

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        """Refuse, since only a whole log is copied."""
        raise NotImplementedError

    def scrub(self) -> None:
        """Do nothing: the whole log does this."""

    def check(self) -> None:
        """Do nothing: the whole log does this."""

    def close(self) -> None:
        """Do nothing: the connection is the workspace's."""

    def _named(self, stream: str | None) -> str:
        return self._memory if stream == MEMORY else self._history

    def _enter(self) -> None:
        """Add the user to the directory, or check that they are still in it.

        A restored log may lack their entry, and `forget` could then not find these streams.
        """
        directory = self._directory
        entry = directory.find(self.entry.mark) if self.is_entered else directory.add(self.entry)
        if entry != self.entry:
            raise Outdated
        self.is_entered = True

    def _close(self, stream: str) -> int:
        while True:
            last = None
            seqs = []
            for last in self._whole.read(stream):
                if last.erased_by is None and last.type != ERASURE:
                    seqs.append(last.seq)
            if _closes(last):
                return 0
            ranges = as_ranges(seqs)
            draft = Draft(ERASURE, json.dumps({"seqs": ranges, "closed": True}).encode(), ranges)
            with suppress(OvertakenError):
                self._whole.append(stream, [draft], last.seq + 1 if last else 0, self.operator())
                return len(seqs)


class OwnLog(Log):
    """The `Log` over one user's store."""

    store: OwnStore

    def origin(self) -> bytes:
        """Return a salt that is erased with the user, so that no tombstone confirms a guess."""
        return bytes.fromhex(self.store.entry.salt)


def _closes(record: Record | None) -> bool:
    return record is not None and record.type == ERASURE and _CLOSED in (record.body or b"")
