"""Keeps what a hook could not append because the log was locked, and appends it later."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from anymo.errors import StorageError
from anymo.log.payloads import encode_payload
from anymo.log.runs.conversations import Conversations, Entry
from anymo.storage.atomic import write_atomically
from anymo.storage.lock import locked
from anymo.storage.sqlite import LockedError, has_a_deadline, waiting_at_most

_BATCHES_IN_A_HOOK = 50
_PATIENCE_SECONDS = 0.5
_EVENTS_CHECKED = 100  # A batch that was appended just before a kill is among a run's last.


class Batch(msgspec.Struct, frozen=True, kw_only=True):
    """The entries of one hook."""

    conversation: str
    client: str
    entries: list[Entry]
    is_a_lesson: bool = False  # Memory may be proposed from its entries.


class Backlog:
    """One file for each batch that waits, named so that they sort by time."""

    def __init__(
        self,
        views: Callable[[], Path],
        conversations: Conversations,
        learn: Callable[[str, list[Entry], int], object],
    ) -> None:
        self._views = views
        self._learn = learn
        self.conversations = conversations

    def record(self, batch: Batch) -> None:
        """Append a batch. If the log is locked, or earlier ones still wait, keep it."""
        if self._views().exists() and not os.access(self._views(), os.W_OK):
            return  # A read-only workspace still gives its memory.
        if not self._files():
            with suppress(LockedError), waiting_at_most(_PATIENCE_SECONDS):
                self._append(batch)
                return
        self._keep(batch)

    def append_all(self) -> None:
        """Append what waits, or in a hook some of it. Raises LockedError."""
        if not self._files():
            return
        with locked(self._folder / "appending.lock"):
            for file in self._files()[: _BATCHES_IN_A_HOOK if has_a_deadline() else None]:
                batch = _read(file)
                if batch and not self._is_in_the_log(batch):
                    self._append(batch)
                try:
                    file.unlink()
                except OSError as error:
                    raise StorageError(f"Cannot delete {file}: {error.strerror}.") from error

    def entries_of(self, conversation: str) -> list[Entry]:
        """Return what waits of one conversation, oldest first."""
        ending = _ending(conversation)
        batches = [_read(file) for file in self._files() if file.name.endswith(ending)]
        return [entry for batch in batches if batch for entry in batch.entries]

    @property
    def _folder(self) -> Path:
        return self._views() / "backlog"

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.json")) if os.path.isdir(self._folder) else []

    def _append(self, batch: Batch) -> None:
        first = batch.entries[0]
        run_id, _ = self.conversations.open(batch.conversation, batch.client, first.microseconds)
        seq = self.conversations.append(run_id, batch.entries)
        if batch.is_a_lesson:
            with suppress(LockedError):  # `anymo learn` will find it in the log.
                self._learn(run_id, batch.entries, seq)

    def _keep(self, batch: Batch) -> None:
        now = time.time_ns() // 1000
        redacted = [
            Entry(entry.type, json.loads(encode_payload(entry.payload)), now)
            for entry in batch.entries
        ]
        kept = msgspec.structs.replace(batch, entries=redacted)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        name = f"{now}-{os.getpid()}{_ending(batch.conversation)}"
        write_atomically(self._folder / name, json.dumps(msgspec.to_builtins(kept)).encode())

    def _is_in_the_log(self, batch: Batch) -> bool:
        store = self.conversations.log.store
        run_id = self.conversations.run_id(batch.conversation)
        last = store.last(run_id)
        first = batch.entries[0]
        recent = store.read(run_id, max(last.seq - _EVENTS_CHECKED, 0)) if last else ()
        return any((each.type, each.time) == (first.type, first.microseconds) for each in recent)


def _ending(conversation: str) -> str:
    return f"-{hashlib.sha256(ascii(conversation).encode()).hexdigest()[:12]}.json"


def _read(file: Path) -> Batch | None:
    """None if another process has just appended it, or if it is damaged."""
    try:
        batch = msgspec.convert(json.loads(file.read_bytes()), Batch)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None
    return batch if batch.entries else None
