"""Users' search indexes that are kept on disk, each user's in a folder named by their token."""

import shutil
from pathlib import Path

from anymo.errors import StorageError
from anymo.log.records import ERASURE
from anymo.log.stale_copies import USER_INDEXES
from anymo.log.stores.base import Store
from anymo.safety.trust import Trust

_CLEANED = "cleaned"  # Holds the position of the log up to which erasures have been followed.
_ATTEMPTS = 5


class IndexFolders:
    """Makes the folders, and deletes one whenever anything of its user is erased."""

    def __init__(self, store: Store, trust: Trust) -> None:
        self._store = store
        self._trust = trust

    @property
    def exists(self) -> bool:
        """Whether any user has had a folder."""
        return self._path.is_dir()

    def has(self, token: str) -> bool:
        """Tell whether a user has a folder."""
        return (self._path / token).is_dir()

    def is_named_in(self, error: StorageError) -> bool:
        """Tell whether an error is about one of these folders, and so not about the log."""
        return str(self._path) in str(error)

    def of(self, token: str) -> Path:
        """Return a user's folder, which is created if need be."""
        folder = self._path / token
        try:
            self._path.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from error
        if folder.is_symlink() or self._path.is_symlink():
            raise StorageError(f"{folder} is a link. Anymo keeps its data in real folders only.")
        return folder

    def remove(self, token: str) -> None:
        """Delete a user's folder, if they have one."""
        if not token.isalnum() or self._path.is_symlink():
            return
        folder = self._path / token
        # A running search creates and deletes SQLite journals there, which can fail an attempt.
        for _ in range(_ATTEMPTS):
            try:
                shutil.rmtree(folder)
                return
            except OSError as error:
                obstacle = error
            if not folder.exists():
                return
        raise StorageError(f"Cannot delete {folder}: {obstacle.strerror or obstacle}.")

    def remove_forgotten(self) -> None:
        """Delete the folders of the users of whom something has been erased since the last time."""
        end = self._store.last() if self.exists and not self._path.is_symlink() else None
        if end is None:
            return
        for erasure in self._store.read(None, self._cleaned(end.position) + 1, [ERASURE]):
            self.remove(erasure.stream.partition(".")[0])
        (self._path / _CLEANED).write_text(str(end.position))

    @property
    def _path(self) -> Path:
        return self._trust.own_folder() / USER_INDEXES

    def _cleaned(self, end: int) -> int:
        try:
            position = int((self._path / _CLEANED).read_text())
        except (FileNotFoundError, ValueError):
            return 0
        return position if position <= end else 0
