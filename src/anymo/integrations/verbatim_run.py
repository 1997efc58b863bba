"""A run that holds a framework's state, which must come back exactly although the log redacts.

A payload that redaction would change is kept whole in pending/, and its event names it there.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from anymo.errors import InputError, OvertakenError, StorageError
from anymo.log.events import Event, undamaged
from anymo.log.payloads import MAX_BYTES, encode_payload, is_kept_as_it_is
from anymo.log.records import ERASURE, Draft
from anymo.log.runs.api import erase_run
from anymo.log.runs.artifacts import Artifacts
from anymo.log.views import Follower, cursor_at
from anymo.workspace import Internals


class Entry(msgspec.Struct, frozen=True):
    type: str
    payload: dict[str, Any]
    # More fields, in a form that the log's redaction cannot read. Their writer has read them.
    opaque: dict[str, Any] = {}
    hides_a_secret: bool = False


class VerbatimRun:
    """Hold `lock` while using one. A subclass folds the entries into its own state."""

    def __init__(self, parts: Internals, id: str, task: str) -> None:
        self.id, self.lock = id, threading.RLock()
        self._parts, self._task, self._follower = parts, task, Follower(parts.log, id)
        self._cursor = b""
        self.clear()

    def clear(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.next_seq = 0

    def fold(self, seq: int, entry: Entry) -> None:
        self.entries[seq] = entry

    def apply(self, event: Event) -> None:
        payload = undamaged(event).payload
        if event.type == ERASURE:
            ranges, kept = payload["seqs"], self.entries
            self.clear()
            for seq, entry in kept.items():
                if not any(first <= seq <= last for first, last in ranges):
                    self.fold(seq, entry)
        elif isinstance(payload, dict):
            self.fold(event.seq, Entry(event.type, self._exact(event.seq, payload)))
        self.next_seq = event.seq + 1

    def catch_up(self) -> None:
        cursor, self._cursor = self._cursor, b""  # If this fails, the next one starts again.
        if not cursor:
            self.clear()
        self._cursor = self._follower.catch_up(cursor, self)

    def append(self, entries: Callable[[], Sequence[Entry]]) -> None:
        """`entries` is asked again if another process wrote since the state that it builds on."""
        if not self._cursor:
            self.catch_up()
        while True:
            try:
                if not self.next_seq:
                    self._append([Entry("run.created", {"task": self._task})])
                return self._append(entries())
            except OvertakenError:
                self.catch_up()

    def erase(self) -> None:
        log, state = self._parts.log, self._parts.state
        if (last := log.store.last(self.id)) and (last.type != ERASURE or self._has_content()):
            with self._parts.eraser.erasing():
                erase_run(log, Artifacts(state, log), self.id)
        self._cursor = b""
        self.clear()

    def _has_content(self) -> bool:
        return any(not e.erased and e.type != ERASURE for e in self._parts.log.read(self.id))

    def _append(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        bodies = [json.dumps(e.payload | e.opaque, separators=(",", ":")).encode() for e in entries]
        exact = [*map(json.loads, bodies)]
        kept = [n for n, entry in enumerate(entries) if not _fits_the_log(entry, bodies[n])]
        names = {}
        # Under the lock, or a clean-up could take the bytes before their event exists.
        with self._parts.state.locked("erasure") if kept else contextlib.nullcontext():
            for n in kept:
                names[n] = self._parts.pending.keep(self.id, bodies[n])
                bodies[n] = _redacted(entries[n].payload, names[n])
            drafts = [Draft(entry.type, body) for entry, body in zip(entries, bodies, strict=True)]
            try:
                records = self._parts.log.store.append(self.id, drafts, self.next_seq)
            except OvertakenError:
                for name in names.values():
                    self._parts.pending.drop(self.id, name)
                raise
        for record, payload in zip(records, exact, strict=True):
            self.fold(record.seq, Entry(record.type, payload))
        self._cursor, self.next_seq = cursor_at(records[-1]), records[-1].seq + 1

    def _exact(self, seq: int, payload: dict[str, Any]) -> dict[str, Any]:
        if "pending" not in payload:
            return payload
        if (data := self._parts.pending.read(self.id, str(payload["pending"]))) is None:
            raise StorageError(
                f"Event {seq} of run {self.id} held a secret or a home path, so its exact bytes "
                "were kept in .anymo/pending/ and not in the log. They are not on this machine."
            )
        return dict(json.loads(data))


def _fits_the_log(entry: Entry, body: bytes) -> bool:
    with contextlib.suppress(InputError):  # Too deep for the log, or with NaN.
        fits = len(body) <= MAX_BYTES and not entry.hides_a_secret
        return fits and is_kept_as_it_is(entry.payload)
    return False


def _redacted(payload: dict[str, Any], name: str) -> bytes:
    try:
        return encode_payload(payload | {"pending": name})
    except InputError:
        return encode_payload({"pending": name})
