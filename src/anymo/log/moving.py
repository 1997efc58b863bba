"""Copies a log from one store to another, hash for hash. A move that stops can be run again."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from anymo.errors import DamagedLogError, WorkspaceError
from anymo.log.location import Location
from anymo.log.stale_copies import delete_users_indexes
from anymo.log.stores.base import Store
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.verify import Verification, verify
from anymo.safety.actor import require_person
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder

_STAGED = f"{TEMPORARY_PREFIX}log-"


def to_server(location: Location) -> Verification:
    """Copy the local log to PostgreSQL, verify it there, and delete it here."""
    require_person("move the log")
    state = location.state
    membership = location.membership
    with state.locked("erasure"), closing(SqliteStore(state.path)) as local:
        if not local.last():
            raise WorkspaceError("This workspace has no log on this disk, so nothing is to move.")
        with local.leaving(), closing(location.on_server()) as server:
            before = _verified(local)
            was_member = membership.exists
            try:
                membership.join_as(local.operator())
                _refuse_another_log(server, local)
                server.load(lambda start: local.read(None, start))
                moved = _verified(server, before.checkpoint)
            except BaseException:
                if not was_member:
                    membership.leave()
                raise
        if location.copy:
            location.copy.delete()
    return moved


def to_disk(location: Location) -> Verification:
    """Copy the shared log into a new events.db, and leave the team. The server keeps its log."""
    require_person("move the log")
    state = location.state
    with state.locked("erasure"), closing(location.on_server()) as server:
        with closing(SqliteStore(state.path)) as local:
            if local.last() and not location.membership.exists:
                raise WorkspaceError("This workspace's log is on this disk already.")
            if not _starts_with(server, local):
                if not _starts_with(local, server):
                    raise WorkspaceError("This workspace has a log of its own on this disk.")
                location.membership.leave()  # A move that was interrupted is taken back.
                return _verified(local)
        for left_by_a_kill in state.path.glob(f"{_STAGED}*"):  # No forget would reach it.
            shutil.rmtree(left_by_a_kill)
        with TemporaryDirectory(prefix=_STAGED, dir=state.require()) as scratch:
            moved = copy_into(Path(scratch), server)
            local.delete()
            os.rename(Path(scratch, LOG_FILE), local.path)
        sync_folder(state.path)
        location.watch.mark.forget()
        location.membership.leave()
    return moved


def accept(location: Location) -> Verification:
    """Take the log as it is, whatever was seen of it before."""
    require_person("accept another log")
    with closing(location.open()) as store:
        location.check(store)
        if store.is_shared:
            delete_users_indexes(location.membership.path.parent)
            location.membership.forget_what_was_seen()
        elif location.watch.incident():
            location.watch.accept()
        else:
            raise WorkspaceError(
                "This workspace's log is on its own disk and whole, so nothing is to accept."
            )
        return _verified(store)


def copy_into(folder: Path, source: Store) -> Verification:
    """Copy a log into a new events.db in `folder`. Others may go on writing to the source."""
    with closing(SqliteStore(folder)) as copy:
        copy.adopt(source.operator())
        copy.load(lambda start: source.read(None, start))
        copy.scrub()  # What was erased during the copy.
        return _verified(copy)


def _refuse_another_log(server: Store, local: Store) -> None:
    # Others may have written on top of a move that was interrupted at its end.
    if not (_starts_with(local, server) or _starts_with(server, local)):
        raise WorkspaceError(
            f"{server.name} holds another log, and two cannot be merged. To join "
            "it, run `anymo backup DIR` without ANYMO_LOG_URL and delete "
            ".anymo/events.db; your memory comes back as proposals. To start another, "
            "name a workspace under [log] in anymo.project.toml."
        )


def _starts_with(log: Store, start: Store) -> bool:
    end = start.last()
    if end is None:
        return True
    counterpart = log.at(end.position)
    return counterpart is not None and counterpart.hash == end.hash


def _verified(store: Store, checkpoint: str | None = None) -> Verification:
    result = verify(store, checkpoint)
    if not result.ok:
        raise DamagedLogError(f"The log does not verify. {result.problem}")
    return result
