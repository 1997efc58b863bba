"""Locks a run, so that one process or thread works on it, and caches it for its next turn."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from anymo.agent.context_window import Window
from anymo.agent.journal import Journal
from anymo.errors import ConflictError, StorageError
from anymo.log.runs.api import Run
from anymo.storage.lock import locked
from anymo.storage.sqlite import waiting_at_most
from anymo.workspace import Workspace

_MOST_CACHED = 16
_CACHE_LOCK = threading.Lock()


class HeldRun(msgspec.Struct):
    """Two views of a run's events. Both catch up with the log, so keeping them only saves time."""

    journal: Journal
    window: Window | None = None


@contextmanager
def holding(workspace: Workspace, run: Run) -> Iterator[HeldRun]:
    """Lock a run and yield its views, up to date. After an exception they are not kept."""
    with sole_driver(workspace, run.id) as lock:
        held = _cached_or_new(workspace, run)
        yield held
        held.journal.listener = None
        _cache(workspace, held)
        is_completed = held.journal.state.status == "completed"
        if is_completed and os.name != "nt":
            lock.unlink(missing_ok=True)
    if is_completed and os.name == "nt":  # There, a file that anyone holds cannot be deleted.
        with suppress(OSError):
            lock.unlink()


@contextmanager
def sole_driver(workspace: Workspace, run_id: str) -> Iterator[Path]:
    """Hold a run's lock and yield its path, or raise ConflictError if another has it."""
    path = workspace.internals.state.ensure("locks") / run_id
    while True:
        with ExitStack() as held:
            waited_for = _inode_of(path)
            try:
                with waiting_at_most(0.2):
                    held.enter_context(locked(path))
            except StorageError:
                raise ConflictError(
                    f"Another process is driving the run {run_id[:12]}. Try again when it ends."
                ) from None
            # A completed run's lock file is deleted. If that happened during the wait, this lock
            # is on the deleted file and keeps nobody out, so try again.
            if waited_for in (None, _inode_of(path)):
                yield path
                return


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _cached_or_new(workspace: Workspace, run: Run) -> HeldRun:
    with _CACHE_LOCK:
        held = workspace.internals.recent_runs.pop(run.id, None)
    if isinstance(held, HeldRun):
        held.journal.reopen()
        return held
    return HeldRun(Journal(run, workspace.internals.log))


def _cache(workspace: Workspace, held: HeldRun) -> None:
    kept = workspace.internals.recent_runs
    with _CACHE_LOCK:
        kept[held.journal.run.id] = held
        if len(kept) > _MOST_CACHED:
            del kept[next(iter(kept))]
