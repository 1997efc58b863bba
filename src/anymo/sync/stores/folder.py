"""A store in a folder."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from anymo.errors import ConflictError, OutageError
from anymo.safety.redact import hide_home
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.lock import locked
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.stores.base import BLOBS, HEAD, Store, StoredHead, is_name

_STAGED = f"{TEMPORARY_PREFIX}sync"  # One name, so that the next write replaces what a kill left.


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self.folder, self.url = folder, hide_home(str(folder))

    def head(self) -> StoredHead:
        return StoredHead(self._read(self.folder / HEAD, MAX_HEAD))

    def get(self, name: str, limit: int) -> bytes | None:
        return self._read(self.folder / BLOBS / name, limit)

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        with self._translating():
            (self.folder / BLOBS).mkdir(parents=True, exist_ok=True)
            with locked(self.folder / "lock"):
                if self.head() != replacing:
                    raise ConflictError("Another machine has synced meanwhile.")
                for name, blob in blobs.items():
                    path = self.folder / BLOBS / name
                    write_atomically(path, blob, alone=False, staged_as=_STAGED)
                for folder in (self.folder / BLOBS, self.folder, self.folder.parent):
                    sync_folder(folder)
                write_atomically(self.folder / HEAD, head, staged_as=_STAGED)

    def names(self) -> set[str]:
        return set(filter(is_name, (path.name for path in (self.folder / BLOBS).glob("*"))))

    def delete(self, names: Collection[str]) -> None:
        with self._translating():
            for name in names:
                (self.folder / BLOBS / name).unlink(missing_ok=True)

    def _read(self, path: Path, limit: int) -> bytes | None:
        with self._translating():
            try:  # Without O_NONBLOCK, a named pipe would wait for a writer.
                descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
            except FileNotFoundError:
                return None
            with open(descriptor, "rb") as file:
                return file.read(limit + 1)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutageError(f"Cannot use the store {self.url}: {error.strerror}.") from error
