"""The exact bytes of work that has not ended. The log holds their hash, and redacted text."""

import hashlib
import os
import re
import shutil

from anymo.errors import StorageError
from anymo.log.events import Log
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

FOLDER = "pending"
_SALT = 16  # Or the hash in the log would confirm a guess at a secret.


class UnredactedFiles:
    """An event names its bytes in the field `pending`, and they go when it is forgotten."""

    def __init__(self, state: StateFolder, log: Log) -> None:
        self._state, self._log = state, log
        self._folder = state.path / FOLDER

    def keep(self, run_id: str, data: bytes) -> str:
        salted = os.urandom(_SALT) + data
        name = hashlib.sha256(salted).hexdigest()
        try:
            write_atomically(self._state.ensure(FOLDER, run_id) / name, salted)
        except OSError as error:
            raise StorageError(f"Cannot write to {self._folder}: {error.strerror}.") from error
        return name

    def read(self, run_id: str, name: str) -> bytes | None:
        """None if the bytes are gone, or are not the ones that were kept."""
        path = self._folder / run_id / name
        if not re.fullmatch(r"[0-9a-f]{64}", name) or not path.is_file():
            return None
        salted = path.read_bytes()
        return salted[_SALT:] if hashlib.sha256(salted).hexdigest() == name else None

    def drop(self, run_id: str, name: str) -> None:
        if re.fullmatch(r"[0-9a-f]{64}", name):
            (self._folder / run_id / name).unlink(missing_ok=True)

    def clear(self, run_id: str) -> None:
        shutil.rmtree(self._folder / run_id, ignore_errors=True)

    def remove_forgotten(self) -> None:
        for folder in filter(os.path.isdir, self._folder.glob("*")):
            events = list(self._log.read(folder.name))
            if any(event.erased for event in events):
                named = {e.payload.get("pending") for e in events if isinstance(e.payload, dict)}
                for file in folder.iterdir():
                    if file.name not in named:
                        file.unlink()
