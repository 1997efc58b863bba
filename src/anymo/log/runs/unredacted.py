"""The exact bytes of work that has not ended. The log holds their hash, and redacted text."""

import hashlib
import os
import re
from pathlib import Path

from anymo.errors import StorageError
from anymo.log.events import Event, Log, is_newer
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

FOLDER = "pending"
_SALT_BYTES = 16  # Without a salt, the hash in the log would confirm a guess at a secret.


class UnredactedFiles:
    """The files in .anymo/pending/, in one folder for each run.

    An event names its file in the field `pending`, and the file goes when the event is forgotten.
    """

    def __init__(self, state: StateFolder, log: Log) -> None:
        self._state = state
        self._log = log
        self._folder = state.path / FOLDER

    @property
    def exists(self) -> bool:
        """Whether any file has ever been kept."""
        return self._folder.is_dir()

    def keep(self, run_id: str, data: bytes) -> str:
        """Store the bytes, and return the name to put in their event."""
        salted = os.urandom(_SALT_BYTES) + data
        name = hashlib.sha256(salted).hexdigest()
        try:
            write_atomically(self._state.ensure(FOLDER, run_id) / name, salted)
        except OSError as error:
            raise StorageError(f"Cannot write to {self._folder}: {error.strerror}.") from error
        return name

    def read(self, run_id: str, name: str) -> bytes | None:
        """Return the bytes, or None if they are gone or are not the ones that were kept."""
        path = self._folder / run_id / name
        if not re.fullmatch(r"[0-9a-f]{64}", name) or not path.is_file():
            return None
        salted = path.read_bytes()
        return salted[_SALT_BYTES:] if hashlib.sha256(salted).hexdigest() == name else None

    def drop(self, run_id: str, name: str) -> None:
        """Delete one file, if it is there."""
        if re.fullmatch(r"[0-9a-f]{64}", name):
            (self._folder / run_id / name).unlink(missing_ok=True)

    def clear(self, run_id: str) -> None:
        """Delete all of a run's files."""
        import shutil  # Hooks pay for each import.

        shutil.rmtree(self._folder / run_id, ignore_errors=True)

    def remove_forgotten(self) -> None:
        """In each run that has erased events, delete the files that no event names any more."""
        for folder in filter(os.path.isdir, self._folder.glob("*")):
            self._remove_forgotten_in(folder)

    def follow_erasure(self, run_id: str) -> None:
        """Do as `remove_forgotten` for one run, which another user of a shared log may erase."""
        folder = self._folder / run_id
        if self._log.store.is_shared and any(folder.glob("*")):
            with self._state.locked("erasure"):
                self._remove_forgotten_in(folder)

    def _remove_forgotten_in(self, folder: Path) -> None:
        events = list(self._log.read(folder.name))
        if not any(event.erased for event in events):
            return
        if any(is_newer(event) and not event.erased for event in events):
            # It may name its files another way. Only a newer Anymo erases in such a run.
            return
        named = _files_named_by(events)
        for file in folder.glob("*"):
            if file.name not in named:
                file.unlink()


def _files_named_by(events: list[Event]) -> set[str]:
    payloads = [event.payload for event in events if isinstance(event.payload, dict)]
    return {payload["pending"] for payload in payloads if isinstance(payload.get("pending"), str)}
