"""Writes a merge wholly or not at all.

The old content goes into a journal first. The merge counts once `merge.completed` is in the log,
and a journal without that event is rolled back, by this process or by the next.
"""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import msgspec

from anymo.errors import AccessError, AnymoError, ConflictError, MergeError, StorageError
from anymo.isolation.patches import Change
from anymo.log.events import Log
from anymo.safety.contained import ContainedFolder
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most

COMPLETED = "merge.completed"
_JOURNAL = "merge.journal"
_TEMPORARY = f"{TEMPORARY_PREFIX}merge"  # One name, so that a rollback knows what a kill left.


class _Entry(msgspec.Struct, array_like=True):
    path: bytes
    before: bytes | None
    mode: int | None
    after_hash: bytes | None


class _Journal(msgspec.Struct):
    run_id: str
    seq: int
    entries: list[_Entry]
    new_folders: list[bytes]


class Merger:
    def __init__(self, state: StateFolder, log: Log) -> None:
        self._state, self._log = state, log
        self._path = state.path / _JOURNAL
        self.files = ContainedFolder(state.path.parent)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """No other merge runs meanwhile, and none is left half done."""
        with self._state.locked("merge"):
            self._finish("The process ended during the merge.")
            yield

    def recover(self) -> None:
        if self._path.exists():
            # If the lock is held, that merge is still alive.
            with suppress(StorageError), waiting_at_most(0.2), self.turn():
                pass

    def apply(
        self, run_id: str, changes: Sequence[Change], events: Sequence[tuple[str, Any]]
    ) -> None:
        """Within a turn. `events` are appended if, and only if, every change is made."""
        changes = sorted(changes, key=lambda change: change.after is not None)
        (started,) = self._log.append(run_id, [("merge.started", {"files": len(changes)})])
        entries = [
            _Entry(os.fsencode(c.path), c.before, c.old_mode, _hash(c.after)) for c in changes
        ]
        folders = sorted({folder for change in changes for folder in _folders_of(change.path)})
        new = [os.fsencode(f) for f in folders if not os.path.isdir(f"{self.files.root}/{f}")]
        journal = msgspec.msgpack.encode(_Journal(run_id, started.seq, entries, new))
        try:
            write_atomically(self._path, journal, staged_as=_TEMPORARY)
            for change in changes:
                if self._content(change.path) != change.before:
                    raise ConflictError(f"{change.path} changed during the merge.")
                self._put(change.path, change.after, None, change.is_executable)
            self._sync(folders)
            self._log.append(run_id, [*events, (COMPLETED, {"files": len(changes)})])
        except BaseException as error:
            if self._finish(str(error) or "Interrupted.") and isinstance(error, Exception):
                return  # The log took the events after all.
            if isinstance(error, AnymoError | OSError):
                raise MergeError(
                    f"Nothing was merged, and the work stays staged. {error}"
                ) from error
            raise
        with suppress(OSError):  # The next turn removes it.
            self._path.unlink()

    def _finish(self, reason: str) -> bool:
        """Whether the journal's merge had completed."""
        if not self._path.exists():
            return False
        try:
            journal = msgspec.msgpack.decode(self._path.read_bytes(), type=_Journal)
            is_complete = any(self._log.read(journal.run_id, journal.seq, [COMPLETED]))
            if not is_complete:
                left = self._roll_back(journal)
                ending = ("merge.rolled_back", {"reason": reason, "edited_since": left})
                with suppress(StorageError):  # The tree matters more than the record.
                    self._log.append(journal.run_id, [ending])
            self._path.unlink()
        except (AccessError, OSError, msgspec.DecodeError) as error:
            raise StorageError(
                f"An unfinished merge cannot be undone yet: {error} "
                f"The old content is in {self._path}, and the next command tries again."
            ) from error
        return is_complete

    def _roll_back(self, journal: _Journal) -> list[str]:
        """Returns the files that someone has edited since. Those are left as they are."""
        entries = {os.fsdecode(entry.path): entry for entry in reversed(journal.entries)}
        folders = {folder for path in entries for folder in _folders_of(path)}
        for folder in folders:
            with suppress(AccessError):
                self._put(folder + _TEMPORARY, None)
        failures: list[AccessError] = []

        def restore(paths: Iterable[str]) -> Iterator[str]:
            for path in paths:
                try:
                    if not self._restore(path, entries[path]):
                        yield path
                except AccessError as error:  # The other files must not wait for this one.
                    failures.append(error)

        left = [*restore(path for path, entry in entries.items() if entry.after_hash)]
        for folder in map(os.fsdecode, reversed(journal.new_folders)):
            with suppress(AccessError), self.files.parent(self._parts(folder)) as (dir_fd, name):
                os.rmdir(name, dir_fd=dir_fd)
        # Deleted files come back last, since a new folder may have stood in the place of one.
        left += restore(path for path, entry in entries.items() if not entry.after_hash)
        self._sync([folder for folder in folders if os.path.isdir(f"{self.files.root}/{folder}")])
        if failures:
            raise failures[0]
        return left

    def _restore(self, path: str, entry: _Entry) -> bool:
        try:
            now = self._content(path)
        except AccessError:
            return False
        is_untouched = now == entry.before and (
            now is None or stat.S_IMODE(os.lstat(f"{self.files.root}/{path}").st_mode) == entry.mode
        )
        if _hash(now) == entry.after_hash and not is_untouched:
            self._put(path, entry.before, entry.mode)
            return True
        return now == entry.before

    def _content(self, path: str) -> bytes | None:
        if not os.path.lexists(f"{self.files.root}/{path}"):
            return None
        return self.files.read_exact(path.split("/"))

    def _put(
        self, path: str, data: bytes | None, mode: int | None = None, executable: bool | None = None
    ) -> None:
        with self.files.parent(self._parts(path), create=data is not None) as (dir_fd, name):
            if data is None:
                os.unlink(name, dir_fd=dir_fd)
                return
            write_atomically(
                name, data, dir_fd=dir_fd, staged_as=_TEMPORARY, mode=mode, alone=False
            )
            if executable is not None:
                plain = os.stat(name, dir_fd=dir_fd).st_mode & 0o7666
                os.chmod(name, plain | (plain & 0o444) >> 2 if executable else plain, dir_fd=dir_fd)

    def _parts(self, path: str) -> tuple[str, ...]:
        return self.files.checked(path.rstrip("/").split("/"))

    def _sync(self, folders: Sequence[str]) -> None:
        for folder in folders:
            sync_folder(f"{self.files.root}/{folder}")


def _folders_of(path: str) -> Iterator[str]:
    return accumulate((f"{part}/" for part in path.split("/")[:-1]), initial="")


def _hash(content: bytes | None) -> bytes | None:
    return None if content is None else hashlib.sha256(content).digest()
