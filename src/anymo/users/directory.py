"""Which streams are whose. Only here is a user's id stored, and in a payload that can be erased.

The directory is a tree of short streams in the log, so that no process needs a file to look a user
up. An entry goes into the first stream with room along the digits of its id's hash. A stream's name
thus has only as many digits as it shares with other users, and cannot confirm a guess at an id.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from anymo.errors import InputError, OvertakenError
from anymo.log.events import as_event, undamaged
from anymo.log.records import ERASURE, Draft, Record
from anymo.log.stores.base import Store, operator_of_users
from anymo.safety.redact import redact

MAX_ID_CHARACTERS = 1000
_JOINED = "user.joined"
_ENTRIES_IN_A_STREAM = 16
_DIGITS = "0123456789abcdef"


class Entry(msgspec.Struct, frozen=True):
    """One user, from their first write until they are forgotten."""

    id: str  # After redaction.
    mark: str  # The hash of the exact id.
    token: str  # Random. It names the user's streams.
    salt: str  # For hashes that outlast the user, such as the tombstones of keys.

    @classmethod
    def new(cls, id: str) -> "Entry":
        """Make an entry with streams that nobody has had."""
        return cls(redact(id), mark_of(id), os.urandom(10).hex(), os.urandom(16).hex())


def mark_of(id: str) -> str:
    """Return the hash by which a user is looked up, or raise InputError if the id is invalid."""
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID_CHARACTERS:
        raise InputError(f"A user's id is text of 1 to {MAX_ID_CHARACTERS:,} characters.")
    return hashlib.sha256(id.encode("utf-8", "surrogatepass")).hexdigest()


class Directory:
    """The users of one operator. Any number of processes may change it at once."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def find(self, mark: str) -> Entry | None:
        """Return a user's entry. Looking creates nothing, not even a log."""
        if self._store.last() is None:
            return None
        return _entry_along(self._path_of(mark), mark)

    def require_undamaged(self, mark: str) -> None:
        """Raise DamagedLogError if damage may be why a user is not found."""
        for _, records in self._path_of(mark):
            for record in records:
                undamaged(as_event(record))

    def add(self, entry: Entry) -> Entry:
        """Add a user's entry and return it. If they already have one, return that instead."""
        draft = Draft(_JOINED, _encoded(entry))
        while True:
            path = list(self._path_of(entry.mark))
            known = _entry_along(path, entry.mark)
            if known:
                return known
            stream, records = path[-1]
            with suppress(OvertakenError):
                self._store.append(stream, [draft], len(records), operator_of_users(self._store))
                return entry

    def erase(self, entry: Entry) -> int:
        """Erase an entry, and return how many events lost their content."""
        for stream, records in self._path_of(entry.mark):
            for record in _records_with(entry.token, records):
                seqs = [[record.seq, record.seq]]
                draft = Draft(ERASURE, json.dumps({"seqs": seqs}).encode(), erases=seqs)
                self._store.append(stream, [draft], None, operator_of_users(self._store))
                return 1
        return 0

    def entries(self) -> Iterator[Entry]:
        """Yield every user's entry."""
        unread = [self._root()] if self._store.last() else []
        while unread:
            stream = unread.pop()
            records = list(self._store.read(stream))
            yield from (_entry_in(each) for each in records if each.type == _JOINED and each.body)
            if len(records) >= _ENTRIES_IN_A_STREAM:
                unread += [stream + digit for digit in _DIGITS]

    def was_ever_used(self) -> bool:
        """Tell whether anyone was entered, even if they have been forgotten since."""
        return self._store.last() is not None and self._store.last(self._root()) is not None

    def _root(self) -> str:
        return f"users.{operator_of_users(self._store)}."

    def _path_of(self, mark: str) -> Iterator[tuple[str, list[Record]]]:
        """Yield the streams that may hold a user, with their events. The last one has room."""
        stream = self._root()
        for digit in hashlib.sha256(f"{stream}{mark}".encode()).hexdigest():
            records = list(self._store.read(stream))
            yield stream, records
            if len(records) < _ENTRIES_IN_A_STREAM:
                return
            stream += digit


def _entry_along(path: Iterable[tuple[str, list[Record]]], mark: str) -> Entry | None:
    for _, records in path:
        for record in _records_with(mark, records):
            return _entry_in(record)
    return None


def _records_with(mark_or_token: str, records: list[Record]) -> Iterator[Record]:
    """The bytes are searched before an entry is decoded, since lookups must be fast."""
    for record in records:
        if record.body and mark_or_token.encode() in record.body:
            entry = _entry_in(record)
            if mark_or_token in (entry.mark, entry.token):
                yield record


def _entry_in(record: Record) -> Entry:
    return msgspec.convert(undamaged(as_event(record)).payload, Entry)


def _encoded(entry: Entry) -> bytes:
    """Not by `encode_payload`, whose redaction would take the random fields for secrets."""
    text = json.dumps(msgspec.structs.asdict(entry), ensure_ascii=False)
    return text.encode("utf-8", "backslashreplace")
