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
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import AccessError, AnymoError, ConflictError, MergeError, StorageError
from anymo.isolation.patches import Change
from anymo.log.events import Log
from anymo.safety.contained import ContainedFolder
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.layout import MERGE_JOURNAL, StateFolder
from anymo.storage.sqlite import waiting_at_most

COMPLETED = "merge.completed"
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
    """Writes approved changes into the workspace, and undoes a merge that was cut short."""

    def __init__(self, root: Path, state: StateFolder, log: Log) -> None:
        self._state = state
        self._log = log
        self._journal_path = state.path / MERGE_JOURNAL
        self.files = ContainedFolder(root)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other merges out, after first undoing any that was left half done."""
        with self._state.locked("merge"):
            self._settle_journal("The process ended during the merge.")
            yield

    def recover(self) -> None:
        """Undo a merge whose process died. If the lock is held, that merge is still alive."""
        with suppress(StorageError), waiting_at_most(0.2), self.locked():
            pass

    def apply(
        self, run_id: str, changes: Sequence[Change], events: Sequence[tuple[str, Any]]
    ) -> None:
        """Make every change and append `events`, or do neither. The caller holds the lock."""
        # Deletions go first, since a new folder may take the place of a deleted file.
        changes = sorted(changes, key=lambda change: change.after is not None)
        (started,) = self._log.append(run_id, [("merge.started", {"files": len(changes)})])
        folders = sorted(_folders_above(change.path for change in changes))
        journal = _Journal(
            run_id=run_id,
            seq=started.seq,
            entries=[_entry_for(change) for change in changes],
            new_folders=[os.fsencode(folder) for folder in folders if not self._is_folder(folder)],
        )
        encoded = msgspec.msgpack.encode(journal)
        try:
            write_atomically(self._journal_path, encoded, staged_as=_TEMPORARY)
            for change in changes:
                if self._content(change.path) != change.before:
                    raise ConflictError(f"{change.path} changed during the merge.")
                self._put(change.path, change.after, executable=change.is_executable)
            self._sync(folders)
            self._log.append(run_id, [*events, (COMPLETED, {"files": len(changes)})])
        except BaseException as error:
            was_completed = self._settle_journal(str(error) or "Interrupted.")
            if was_completed and isinstance(error, Exception):
                return  # The log took the events after all.
            if isinstance(error, AnymoError | OSError):
                raise MergeError(
                    f"Nothing was merged, and the work stays staged. {error}"
                ) from error
            raise
        with suppress(OSError):  # Whoever takes the lock next removes it.
            self._journal_path.unlink()

    def _settle_journal(self, reason: str) -> bool:
        """Roll back the journal's merge unless it completed. Return whether it had."""
        if not self._journal_path.exists():
            return False
        try:
            journal = msgspec.msgpack.decode(self._journal_path.read_bytes(), type=_Journal)
            is_complete = any(self._log.read(journal.run_id, journal.seq, [COMPLETED]))
            if not is_complete:
                edited_since = self._roll_back(journal)
                ending = ("merge.rolled_back", {"reason": reason, "edited_since": edited_since})
                with suppress(StorageError):  # The tree matters more than the record.
                    self._log.append(journal.run_id, [ending])
            self._journal_path.unlink()
        except (AccessError, OSError, msgspec.DecodeError) as error:
            raise StorageError(
                f"An unfinished merge cannot be undone yet: {error} "
                f"The old content is in {self._journal_path}, and the next command tries again."
            ) from error
        return is_complete

    def _roll_back(self, journal: _Journal) -> list[str]:
        """Put the old content back. Return the files edited since, which are left as they are."""
        entries = {os.fsdecode(entry.path): entry for entry in reversed(journal.entries)}
        written = {path: entry for path, entry in entries.items() if entry.after_hash}
        deleted = {path: entry for path, entry in entries.items() if not entry.after_hash}
        folders = _folders_above(entries)
        for folder in folders:
            with suppress(AccessError):
                self._put(folder + _TEMPORARY, None)

        failures: list[AccessError] = []
        edited_since = self._restore_all(written, failures)
        for folder in map(os.fsdecode, reversed(journal.new_folders)):
            with suppress(AccessError), self.files.parent(self._parts(folder)) as (dir_fd, name):
                os.rmdir(name, dir_fd=dir_fd)
        # Deleted files come back last, since a new folder may have stood in the place of one.
        edited_since += self._restore_all(deleted, failures)
        self._sync([folder for folder in folders if self._is_folder(folder)])
        if failures:
            raise failures[0]
        return edited_since

    def _restore_all(self, entries: dict[str, _Entry], failures: list[AccessError]) -> list[str]:
        """Return the files edited since. An error goes to `failures`, and stops no other file."""
        edited_since = []
        for path, entry in entries.items():
            try:
                if not self._restore(path, entry):
                    edited_since.append(path)
            except AccessError as error:
                failures.append(error)
        return edited_since

    def _restore(self, path: str, entry: _Entry) -> bool:
        """Undo the merge's write if it still stands. Return whether the file is as it was."""
        try:
            now = self._content(path)
        except AccessError:
            return False
        is_untouched = now == entry.before and (now is None or self._mode(path) == entry.mode)
        if _hash(now) == entry.after_hash and not is_untouched:
            self._put(path, entry.before, mode=entry.mode)
            return True
        return now == entry.before

    def _mode(self, path: str) -> int:
        return stat.S_IMODE(os.lstat(f"{self.files.root}/{path}").st_mode)

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(f"{self.files.root}/{path}")

    def _content(self, path: str) -> bytes | None:
        if not os.path.lexists(f"{self.files.root}/{path}"):
            return None
        return self.files.read_exact(path.split("/"))

    def _put(
        self,
        path: str,
        data: bytes | None,
        *,
        mode: int | None = None,
        executable: bool | None = None,
    ) -> None:
        """Write a file, or delete it if `data` is None."""
        with self.files.parent(self._parts(path), create=data is not None) as (dir_fd, name):
            if data is None:
                os.unlink(name, dir_fd=dir_fd)
                return
            write_atomically(
                name, data, dir_fd=dir_fd, staged_as=_TEMPORARY, mode=mode, alone=False
            )
            if executable is not None:
                new_mode = os.stat(name, dir_fd=dir_fd).st_mode & 0o7666
                if executable:
                    new_mode |= (new_mode & 0o444) >> 2  # Whoever may read it may run it.
                os.chmod(name, new_mode, dir_fd=dir_fd)

    def _parts(self, path: str) -> tuple[str, ...]:
        return self.files.checked(path.rstrip("/").split("/"))

    def _sync(self, folders: Sequence[str]) -> None:
        for folder in folders:
            sync_folder(f"{self.files.root}/{folder}")


def _entry_for(change: Change) -> _Entry:
    return _Entry(
        path=os.fsencode(change.path),
        before=change.before,
        mode=change.old_mode,
        after_hash=_hash(change.after),
    )


def _folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder on the way to these paths, each ending in a slash. The root is ""."""
    folders: set[str] = set()
    for path in paths:
        folders.update(accumulate((f"{part}/" for part in path.split("/")[:-1]), initial=""))
    return folders


def _hash(content: bytes | None) -> bytes | None:
    return None if content is None else hashlib.sha256(content).digest()
