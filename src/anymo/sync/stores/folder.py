"""A store in a local or mounted folder."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from anymo.errors import ConflictError, OutageError
from anymo.safety.redact import hide_home
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.lock import locked
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.stores.base import BLOBS, HEAD, Store, StoredHead, is_blob_name

_STAGED = f"{TEMPORARY_PREFIX}sync"  # One name, so that the next write replaces what a kill left.


class FolderStore(Store):
    """Keeps the head and each blob as a file. A lock file lets one machine commit at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.url = hide_home(str(folder))

    def head(self) -> StoredHead:
        """Read the head's file. A folder that does not exist is an empty store."""
        return StoredHead(self._read(self.folder / HEAD, MAX_HEAD))

    def get(self, name: str, limit: int) -> bytes | None:
        """Read at most `limit` + 1 bytes of a blob, or return None if it is missing."""
        return self._read(self.folder / BLOBS / name, limit)

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        """Under the folder's lock, write the blobs, flush them to disk, and replace the head."""
        with self._as_outage():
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
        """List the blobs, leaving out any other file in their folder."""
        # Not with glob, which takes a folder that it may not read for an empty one.
        with self._as_outage():
            try:
                return set(filter(is_blob_name, os.listdir(self.folder / BLOBS)))
            except FileNotFoundError:
                return set()

    def delete(self, names: Collection[str]) -> None:
        """Remove all of the blobs' files that can be. One that is already gone is no error."""
        failures = []
        for name in names:
            try:
                (self.folder / BLOBS / name).unlink(missing_ok=True)
            except OSError as error:
                failures.append(error)
        if failures:
            with self._as_outage():
                raise failures[0]

    def _read(self, path: Path, limit: int) -> bytes | None:
        with self._as_outage():
            try:  # Without O_NONBLOCK, a named pipe would wait for a writer.
                descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
            except FileNotFoundError:
                return None
            with open(descriptor, "rb") as file:
                return file.read(limit + 1)

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutageError(f"Cannot use the store {self.url}: {error.strerror}.") from error
