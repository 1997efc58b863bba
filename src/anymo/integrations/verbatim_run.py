"""A run that holds a framework's state, which must come back exactly although the log redacts.

A payload that redaction would change is kept whole in pending/, and its event names it there.
"""

import json
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec

from anymo.errors import InputError, OvertakenError, StorageError
from anymo.internals import Internals
from anymo.log.cursors import cursor_at
from anymo.log.events import Event, undamaged
from anymo.log.payloads import MAX_BYTES, encode_payload, is_kept_as_it_is
from anymo.log.records import ERASURE, Draft, Ranges, Record
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.forgetting import erase_run, refuse_if_not_erasable
from anymo.log.views import Follower
from anymo.users.own_log import Outdated
from anymo.users.parts import UserParts


class Entry(msgspec.Struct, frozen=True):
    """One event of a framework's state, before any redaction."""

    type: str
    payload: dict[str, Any]
    # More fields, encoded so that the log's redaction cannot read them.
    opaque: dict[str, Any] = {}
    hides_a_secret: bool = False  # What the writer of `opaque` found in them.


class VerbatimRun:
    """A run's entries of the given `types`, kept in memory. Hold `lock` while using one.

    A subclass extends `clear` and `fold` to build its own state. Other types are passed over. An
    event of a newer version raises NewerFormatError, since the state would be wrong without it.
    """

    def __init__(
        self, parts: Internals | UserParts, id: str, task: str | None, types: Collection[str]
    ) -> None:
        self.id = id
        self.lock = threading.RLock()
        self._parts = parts
        self._task = task
        self._types = types
        self._follower = Follower(parts.log, id)
        self._cursor = b""
        self.clear()

    def clear(self) -> None:
        """Empty the state in memory. The log is not changed."""
        self.entries: dict[int, Entry] = {}
        self.next_seq = 0

    def fold(self, seq: int, entry: Entry) -> None:
        """Add one entry to the state in memory."""
        self.entries[seq] = entry

    def apply(self, event: Event) -> None:
        """Take in an event from the log, restoring its exact payload if it was redacted."""
        payload = undamaged(event).payload
        if event.type == ERASURE:
            self._rebuild_without(payload["seqs"])
            self._parts.pending.follow_erasure(self.id)
        elif event.type in self._types and isinstance(payload, dict):
            self.fold(event.seq, Entry(event.type, self._exact(event.seq, payload)))
        self.next_seq = event.seq + 1

    def catch_up(self) -> None:
        """Apply whatever has been appended to the run since it was last read."""
        cursor = self._cursor
        self._cursor = b""  # If this fails, the next one starts again.
        if not cursor:
            self.clear()
        self._cursor = self._follower.catch_up(cursor, self)

    def append(self, entries: Callable[[], Sequence[Entry]]) -> None:
        """Append what `entries` returns. It is called again if another process wrote first."""
        if not self._cursor:
            self.catch_up()
        while True:
            try:
                if not self.next_seq and self._task is not None:
                    self._append([Entry("run.created", {"task": self._task})])
                return self._append(entries())
            except OvertakenError:
                self.catch_up()

    def erase(self) -> None:
        """Forget the whole run for good. It can be appended to afterwards."""
        log = self._parts.log
        if self._has_content():
            refuse_if_not_erasable(log, self.id)
            with self._parts.eraser.erasing():
                erase_run(log, Artifacts(self._parts.state, log), self.id)
        self._cursor = b""
        self.clear()

    def _has_content(self) -> bool:
        log = self._parts.log
        last = log.store.last(self.id)
        if last is None:
            return False
        if last.type != ERASURE:
            return True
        return any(not event.erased and event.type != ERASURE for event in log.read(self.id))

    def _rebuild_without(self, erased: Ranges) -> None:
        entries = self.entries
        self.clear()
        for seq, entry in entries.items():
            if not any(first <= seq <= last for first, last in erased):
                self.fold(seq, entry)

    def _append(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        bodies = [_encoded(entry) for entry in entries]
        # Decoded again, so that the state is what a reader would get and shares nothing mutable.
        exact = [json.loads(body) for body in bodies]
        drafts = [Draft(entry.type, body) for entry, body in zip(entries, bodies, strict=True)]
        to_redact = {
            n: entry for n, entry in enumerate(entries) if not _fits_the_log(entry, bodies[n])
        }
        if to_redact:
            records = self._append_redacted(drafts, to_redact)
        else:
            records = self._parts.log.store.append(self.id, drafts, self.next_seq)
        for record, payload in zip(records, exact, strict=True):
            self.fold(record.seq, Entry(record.type, payload))
        self._cursor = cursor_at(records[-1])
        self.next_seq = records[-1].seq + 1

    def _append_redacted(self, drafts: list[Draft], to_redact: dict[int, Entry]) -> list[Record]:
        """Append the drafts, but move the exact bytes of those at these indexes into files."""
        unredacted = self._parts.pending
        names = []
        # Under the lock, or a clean-up could take the bytes before their event exists.
        with self._parts.state.locked("erasure"):
            for n, entry in to_redact.items():
                name = unredacted.keep(self.id, drafts[n].body)
                names.append(name)
                drafts[n] = Draft(entry.type, _redacted(entry.payload, name))
            try:
                return self._parts.log.store.append(self.id, drafts, self.next_seq)
            except (OvertakenError, Outdated):
                for name in names:
                    unredacted.drop(self.id, name)
                raise

    def _exact(self, seq: int, payload: dict[str, Any]) -> dict[str, Any]:
        if "pending" not in payload:
            return payload
        data = self._parts.pending.read(self.id, str(payload["pending"]))
        if data is None:
            raise StorageError(
                f"Event {seq} of run {self.id} held a secret or a home path, so its exact bytes "
                "were kept in .anymo/pending/ and not in the log. They are not on this machine."
            )
        return dict(json.loads(data))


def _encoded(entry: Entry) -> bytes:
    return json.dumps(entry.payload | entry.opaque, separators=(",", ":")).encode()


def _fits_the_log(entry: Entry, body: bytes) -> bool:
    if len(body) > MAX_BYTES or entry.hides_a_secret:
        return False
    try:
        return is_kept_as_it_is(entry.payload)
    except InputError:  # Too deep for the log, or with NaN.
        return False


def _redacted(payload: dict[str, Any], name: str) -> bytes:
    try:
        return encode_payload(payload | {"pending": name})
    except InputError:
        return encode_payload({"pending": name})
