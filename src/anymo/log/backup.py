"""A copy of what cannot be rebuilt, which opens as a workspace."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from anymo.errors import AnymoError, DamagedLogError, StorageError, WorkspaceError
from anymo.log.cursors import cursor_at, has_reached
from anymo.log.events import Log
from anymo.log.moving import copy_into
from anymo.log.runs.artifacts import Artifacts
from anymo.log.stores.base import Store
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.verify import Verification, verify
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.layout import STATE_FOLDER, StateFolder
from anymo.storage.sync_link import LINK_FILE

_STAGED = f"{TEMPORARY_PREFIX}backup-"
SETTINGS_AND_SKILLS = ("*.toml", LINK_FILE, "skills/**/*")
PUBLIC_FILES = ("memory/public/**/*",)  # The only files in memory/ that the log cannot rebuild.


def back_up(state: StateFolder, store: Store, artifacts: Artifacts, to: Path) -> Verification:
    """Copy the log, artifacts, settings, skills and public files into `to`, and verify the copy."""
    target = to / STATE_FOLDER
    if os.path.lexists(target) and not _is_an_earlier_backup(target, state, store):
        raise WorkspaceError(
            f"{to} is already a workspace, or a backup with events that this log lacks. "
            "Back up into a new folder, or get them back with `anymo restore --backup`."
        )
    if to.resolve().is_relative_to(state.path):
        raise WorkspaceError(f"A backup inside {STATE_FOLDER}/ would be lost with it.")
    try:
        to.mkdir(parents=True, exist_ok=True)
        # It is built in a temporary folder, so that a backup is whole or absent.
        # The lock keeps an erasure from removing an artifact meanwhile.
        with (
            tempfile.TemporaryDirectory(prefix=_STAGED, dir=to) as scratch,
            state.locked("erasure") if state.is_writable else nullcontext(),
        ):
            staged = StateFolder(Path(scratch), create=True)
            verification = _copy_log_and_artifacts(store, artifacts, staged)
            copy_files(SETTINGS_AND_SKILLS + PUBLIC_FILES, source=state, target=staged)
            with open(staged.path / LOG_FILE, "rb+") as written:
                os.fsync(written.fileno())
            sync_folder(staged.path)
            if target.exists():
                target.rename(Path(scratch, "earlier"))
            shutil.move(staged.path, target)
        sync_folder(to)
        for left_by_a_kill in to.glob(f"{_STAGED}*"):  # It may hold what was forgotten since.
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
    except OSError as error:
        raise StorageError(f"Cannot back up to {to}: {error.strerror}.") from error
    return verification


def _is_an_earlier_backup(target: Path, state: StateFolder, store: Store) -> bool:
    """Tell whether it is a backup of which this log has every event, and so may be replaced."""
    if target.is_symlink() or target.resolve() == state.path.resolve():
        return False
    with suppress(AnymoError), closing(SqliteStore(target)) as earlier:
        last = earlier.last()
        if last is None:
            return earlier.is_a_backup()
        # Release 0.1.0 did not tell its backups from a workspace, which has memory's files.
        is_a_backup = earlier.is_a_backup() or not (target / "memory").exists()
        return is_a_backup and has_reached(store, cursor_at(last))
    return False


def _copy_log_and_artifacts(
    store: Store, artifacts: Artifacts, staged: StateFolder
) -> Verification:
    if isinstance(store, SqliteStore):
        store.copy_to(staged.ensure())
    else:
        copy_into(staged.ensure(), store)
    with closing(SqliteStore(staged.path)) as copy:
        verification = verify(copy)
        if not verification.ok:
            raise DamagedLogError(f"No backup was made. {verification.problem}")
        for file in set(artifacts.in_use(Log(copy))):
            write_atomically(staged.ensure("artifacts") / file.name, artifacts.read(file.name))
        copy.make_it_a_backup()
    return verification


def copy_files(patterns: Iterable[str], *, source: StateFolder, target: StateFolder) -> None:
    """Copy the files that match from one .anymo/ to another, over any of the same name."""
    for pattern in patterns:
        for file in source.path.glob(pattern):
            if file.is_file():
                *folders, name = file.relative_to(source.path).parts
                write_atomically(target.ensure(*folders) / name, _content_of(file))


def _content_of(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise StorageError(f"Cannot read {file}: {error.strerror}.") from error
