"""A copy of what cannot be rebuilt, which opens as a workspace."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from anymo.errors import DamagedLogError, StorageError, WorkspaceError
from anymo.log.events import Log
from anymo.log.moving import copy_into
from anymo.log.runs.artifacts import Artifacts
from anymo.log.stores.base import Store
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.verify import Verification, verify
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder, write_atomically
from anymo.storage.layout import STATE_FOLDER, StateFolder

_WRITTEN_BY_PEOPLE = ("*.toml", "skills/**/*")


def back_up(state: StateFolder, store: Store, artifacts: Artifacts, to: Path) -> Verification:
    """Copy the log, artifacts, settings and skills into `to`, and return the copy's check."""
    target = to / STATE_FOLDER
    if os.path.lexists(target):
        raise WorkspaceError(f"{to} is already a workspace. Back up into a new folder.")
    if to.resolve().is_relative_to(state.path):
        raise WorkspaceError(f"A backup inside {STATE_FOLDER}/ would be lost with it.")
    try:
        to.mkdir(parents=True, exist_ok=True)
        # Staged, so that a backup is whole or absent. No erasure can remove an artifact meanwhile.
        with (
            tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=to) as scratch,
            state.locked("erasure"),
        ):
            staged = StateFolder(Path(scratch), create=True)
            verification = _copy_log_and_artifacts(store, artifacts, staged)
            _copy_settings_and_skills(state, staged)
            if verification.events:
                with open(staged.path / LOG_FILE, "rb+") as written:
                    os.fsync(written.fileno())
            sync_folder(staged.path)
            shutil.move(staged.path, target)
        sync_folder(to)
    except OSError as error:
        raise StorageError(f"Cannot back up to {to}: {error.strerror}.") from error
    return verification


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
    return verification


def _copy_settings_and_skills(state: StateFolder, staged: StateFolder) -> None:
    for pattern in _WRITTEN_BY_PEOPLE:
        for file in state.path.glob(pattern):
            if file.is_file():
                *folders, name = file.relative_to(state.path).parts
                write_atomically(staged.ensure(*folders) / name, file.read_bytes())
