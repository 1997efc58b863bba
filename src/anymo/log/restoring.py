"""Puts a backup in the place of a workspace's log, without bringing back what was forgotten."""

import os
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec

from anymo.errors import AnymoError, DamagedError, DamagedLogError, StorageError, WorkspaceError
from anymo.log.backup import PUBLIC_FILES, SETTINGS_AND_SKILLS, copy_files
from anymo.log.cursors import cursor_at
from anymo.log.events import Log
from anymo.log.location import Location
from anymo.log.past_erasures import PastErasure, erase_again, erasures_in, remembered_with
from anymo.log.runs.artifacts import Artifacts
from anymo.log.stale_copies import REPLACED, RESTORING, delete_views
from anymo.log.stores.base import URL_VARIABLE
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.verify import Verification, verify
from anymo.safety.actor import require_person
from anymo.safety.trust import Trust
from anymo.storage.atomic import sync_folder, write_atomically
from anymo.storage.layout import STATE_FOLDER, StateFolder


class Restored(msgspec.Struct, frozen=True, kw_only=True):
    """What a restore did."""

    events: int
    checkpoint: str | None
    erased_again: int
    replaced: str  # The folder that has what was there before. It opens as a workspace.
    unreadable: str = ""  # Why the replaced log could not tell all that it had forgotten.


def is_a_backup(folder: Path) -> bool:
    """Tell whether a folder, or the .anymo/ that it is, holds a log."""
    return (_state_in(folder).path / LOG_FILE).is_file()


class Restore:
    """One backup and the workspace that it is to go into, which need not open."""

    def __init__(self, state: StateFolder, folder: Path) -> None:
        require_person("restore")
        self._state = state
        self._backup = _state_in(folder)
        self._trust = Trust(state.path.parent)
        self._location = Location(state, self._trust)
        if not is_a_backup(folder):
            raise WorkspaceError(f"{folder} is no backup: it has no {STATE_FOLDER}/{LOG_FILE}.")
        if self._backup.path.resolve() == state.path.resolve():
            raise WorkspaceError(f"{folder} is this workspace. Name the folder of its backup.")
        if self._location.is_on_a_server or self._location.membership.exists:
            raise WorkspaceError(
                f"This workspace's log is on PostgreSQL. Restore into a new folder without "
                f"{URL_VARIABLE}, and go on from there with `anymo log move --to postgres`."
            )

    def check(self) -> Verification:
        """Verify the backup, and raise DamagedError if it is not whole."""
        with closing(SqliteStore(self._backup.path)) as backup:
            verification = verify(backup, None, Artifacts(self._backup, Log(backup)).check)
        if not verification.ok:
            raise DamagedError(f"Nothing was restored. In the backup: {verification.problem}")
        return verification

    def is_of_another_workspace(self) -> bool:
        """Tell whether the log here is known to have begun otherwise than the backup's."""
        with (
            suppress(AnymoError),
            closing(SqliteStore(self._state.path)) as ours,
            closing(SqliteStore(self._backup.path)) as theirs,
        ):
            return Log(ours).origin() not in (b"", Log(theirs).origin())
        return False

    def run(self) -> Restored:
        """Replace the log. If this is cut short, nothing is lost, and it can be run again."""
        state = self._state
        try:
            _require_closed(state.path / LOG_FILE)
            with (
                state.locked("erasure"),
                state.locked("memory"),
                TemporaryDirectory(prefix=RESTORING, dir=state.path) as scratch,
            ):
                return self._run_in(Path(scratch))
        except OSError as error:
            raise StorageError(f"Cannot restore into {state.path}: {error.strerror}.") from error

    def _run_in(self, scratch: Path) -> Restored:
        with closing(SqliteStore(self._backup.path)) as backup:
            backup.copy_to(scratch)
        with closing(SqliteStore(scratch)) as staged:
            erased, unreadable = self._erase_again_in(staged, scratch)
            staged.scrub()
            verification = verify(staged)
            if not verification.ok:
                raise DamagedError(f"Nothing was restored. {verification.problem}")
            artifacts = Artifacts(self._backup, Log(staged))
            names = {file.name for file in artifacts.in_use()}
        for name in names:
            write_atomically(self._state.ensure("artifacts") / name, artifacts.read(name))
        with open(scratch / LOG_FILE, "rb+") as written:
            os.fsync(written.fileno())
        return Restored(
            events=verification.events,
            checkpoint=verification.checkpoint,
            erased_again=erased,
            replaced=str(self._swap_in(scratch / LOG_FILE, names)),
            unreadable=unreadable,
        )

    def _erase_again_in(self, staged: SqliteStore, scratch: Path) -> tuple[int, str]:
        """The log that is replaced knows what was forgotten. Git's copy knows it of memory."""
        witnesses = [self._state.path]
        copy = self._location.copy
        if copy and copy.cursor():
            witnesses.append(Path(mkdtemp(dir=scratch)))
            copy.start_a_log_in(witnesses[-1])
        erasures: list[PastErasure] = []
        unreadable = ""
        for folder in witnesses:
            try:
                with closing(SqliteStore(folder)) as witness:
                    erasures.extend(erasures_in(witness))
                    if folder == self._state.path and not _begin_alike(witness, staged):
                        unreadable = "The log from which the backup was made is not here."
            except (DamagedError, DamagedLogError) as error:
                unreadable = str(error).partition(" and was left")[0]
        erasures = remembered_with(erasures, self._state.path)
        return sum(erase_again(staged, erasure) for erasure in erasures), unreadable

    def _swap_in(self, log_file: Path, artifacts: set[str]) -> Path:
        state = self._state
        home = Path(
            mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-%H%M%S}-", dir=state.ensure(REPLACED))
        )
        kept = StateFolder(home, create=True)
        kept.ensure()
        copy_files(SETTINGS_AND_SKILLS, source=state, target=kept)
        for file in (state.path / "artifacts").glob("*"):
            target = kept.ensure("artifacts") / file.name
            if file.name in artifacts:
                write_atomically(target, file.read_bytes())
            else:
                file.rename(target)
        self._location.watch.mark.forget()
        self._location.watch.accept()
        if self._location.copy:
            self._location.copy.delete()
        delete_views(self._trust.own_folder())
        # The WAL is moved before the new log comes, on which it would be replayed.
        for name in ("memory", LOG_FILE, f"{LOG_FILE}-wal", f"{LOG_FILE}-shm"):
            with suppress(FileNotFoundError):
                (state.path / name).rename(kept.path / name)
        log_file.replace(state.path / LOG_FILE)
        sync_folder(state.path)
        for settings in state.path.glob("*.toml"):
            settings.unlink()
        copy_files(SETTINGS_AND_SKILLS, source=self._backup, target=state)
        # These left with memory/. The backup may lack them, and the next forget deletes `kept`.
        copy_files(PUBLIC_FILES, source=kept, target=state)
        copy_files(PUBLIC_FILES, source=self._backup, target=state)
        return home


def _require_closed(log_file: Path) -> None:
    """Windows moves no file that is open, which would stop a restore halfway."""
    if os.name == "nt" and log_file.exists():
        try:
            log_file.rename(log_file)
        except PermissionError:
            raise StorageError(
                f"Nothing was restored: {log_file} cannot be replaced while a program has it open. "
                "Close the coding clients and consoles that use this workspace, and try again."
            ) from None


def _begin_alike(one: SqliteStore, other: SqliteStore) -> bool:
    """A log that was recovered from git's copy begins otherwise, and has lost its runs."""
    return cursor_at(one.at(1)) == cursor_at(other.at(1))


def _state_in(folder: Path) -> StateFolder:
    return StateFolder(folder.parent if folder.name == STATE_FOLDER else folder, create=False)
