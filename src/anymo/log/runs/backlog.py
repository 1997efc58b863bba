"""Keeps what a hook could not append because the log was locked, and appends it later.

The files stay beside the log, wherever that goes. A clone could bring such files too, so in a
.anymo/ that needs trust only those count that this user has signed.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import StorageError
from anymo.log.payloads import encode_payload
from anymo.log.runs.conversations import Conversations, Entry
from anymo.safety.trust import Trust, own_key
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import BACKLOG_FOLDER, StateFolder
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


class _StoredEntry(msgspec.Struct):
    """An `Entry` as a file has it: with the names of its fields."""

    type: str
    payload: dict[str, Any]
    microseconds: int | None = None


class Backlog:
    """One file for each batch that waits, named so that they sort by time."""

    def __init__(
        self,
        state: StateFolder,
        trust: Trust,
        conversations: Conversations,
        learn: Callable[[str, list[Entry], int], object],
    ) -> None:
        self._state = state
        self._trust = trust
        self._folder = state.path / BACKLOG_FOLDER
        self._learn = learn
        self.conversations = conversations

    def record(self, batch: Batch) -> None:
        """Append a batch. If the log is locked, or earlier ones still wait, keep it."""
        if not self._state.is_writable:
            return  # A read-only workspace still gives its memory.
        if not any(self._own_files()):
            with suppress(LockedError), waiting_at_most(_PATIENCE_SECONDS):
                self._append(batch)
                return
        self._keep(batch)

    def append_all(self) -> None:
        """Append what waits, or in a hook some of it. Raises LockedError."""
        if not any(self._own_files()):
            return
        with locked(self._folder / "appending.lock"):
            for file in islice(self._own_files(), _BATCHES_IN_A_HOOK if has_a_deadline() else None):
                batch = _read(file)
                if batch and not self._is_in_the_log(batch):
                    self._append(batch)
                try:
                    file.unlink()
                except OSError as error:
                    raise StorageError(f"Cannot delete {file}: {error.strerror}.") from error

    def entries_of(self, conversation: str) -> list[Entry]:
        """Return what waits of one conversation, oldest first."""
        batches = map(_read, self._own_files(_ending(conversation)))
        return [entry for batch in batches if batch for entry in batch.entries]

    def remove_foreign(self) -> None:
        """Delete the batches that will never be appended, and that an erasure would miss."""
        for file in self._files():
            if not self._is_own(file):
                file.unlink(missing_ok=True)

    def _files(self, ending: str = ".json") -> list[Path]:
        if not os.path.isdir(self._folder) or self._folder.is_symlink():
            return []
        return sorted(filter(Path.is_file, self._folder.glob(f"[0-9]*{ending}")))

    def _own_files(self, ending: str = ".json") -> Iterator[Path]:
        return filter(self._is_own, self._files(ending))

    def _is_own(self, file: Path) -> bool:
        if not self._trust.is_needed():
            return True
        try:
            return not file.is_symlink() and _signature(file.read_bytes()) in file.name
        except OSError:
            return False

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
            _StoredEntry(entry.type, json.loads(encode_payload(entry.payload)), now)
            for entry in batch.entries
        ]
        kept = msgspec.structs.asdict(batch) | {"entries": redacted}
        content = json.dumps(msgspec.to_builtins(kept)).encode()
        signature = "unsigned"
        with suppress(OSError):  # The user's data folder may be read-only.
            signature = _signature(content)
        name = f"{now}-{os.getpid()}-{signature}{_ending(batch.conversation)}"
        write_atomically(self._state.ensure(BACKLOG_FOLDER) / name, content)

    def _is_in_the_log(self, batch: Batch) -> bool:
        store = self.conversations.log.store
        run_id = self.conversations.run_id(batch.conversation)
        last = store.last(run_id)
        first = batch.entries[0]
        recent = store.read(run_id, max(last.seq - _EVENTS_CHECKED, 0)) if last else ()
        return any((each.type, each.time) == (first.type, first.microseconds) for each in recent)


def _signature(content: bytes) -> str:
    return hashlib.blake2b(content, key=own_key(), digest_size=16).hexdigest()


def _ending(conversation: str) -> str:
    return f"-{hashlib.sha256(ascii(conversation).encode()).hexdigest()[:12]}.json"


def _read(file: Path) -> Batch | None:
    """None if another process has just appended it, or if it is damaged."""
    try:
        fields = msgspec.convert(json.loads(file.read_bytes()), dict[str, Any])
        stored = msgspec.convert(fields.get("entries"), list[_StoredEntry])
        entries = [Entry(each.type, each.payload, each.microseconds) for each in stored]
        batch = msgspec.convert(fields | {"entries": entries}, Batch)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None
    return batch if batch.entries else None
