"""Checks that look at the real files, by reading alone: settings, locks, views and sizes."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from anymo.config import load_local_settings, load_settings
from anymo.doctor.findings import Finding, from_error
from anymo.errors import DamagedError, ForeignDatabaseError, SettingsError
from anymo.log.stores.sqlite import LOG_FILE
from anymo.safety.text import counted
from anymo.safety.trust import Trust
from anymo.search.index import tables
from anymo.storage import sqlite
from anymo.storage.checkouts import MEMORY_COPY, side_folder_of
from anymo.storage.layout import StateFolder
from anymo.storage.stamps import stamp

# The bytes that SQLite locks while it writes: of a WAL's index, and of any other database.
_WAL_WRITE_LOCK = 120
_RESERVED_LOCK = 0x4000_0001
_SECONDS_LOCKED = 1.5  # A hook waits no longer.
_NOT_INDEXES = ("memory.db", "anchors.db", "team.db")


def check_settings(root: Path, state: StateFolder) -> Iterator[Finding]:
    """Report each settings file that cannot be read, and hooks that are switched off."""
    try:
        load_settings(root)
    except SettingsError as error:
        yield from_error("settings", error)
    hooks = load_local_settings(state.path).hooks
    if not hooks.recall:
        text = "Hooks give no memory, since .anymo/config.toml has `recall = false`."
        yield Finding("settings", "advice", text, "Remove that line, unless you mean it.")


def check_access(check: str, state: StateFolder) -> Iterator[Finding]:
    """Report what keeps Anymo from writing to a store: a link, permissions or a lock."""
    log = state.path / LOG_FILE
    if state.path.is_symlink() or state.path.is_file():
        text = f"{state.path} is a link or a file, and Anymo keeps its data in real folders only."
        yield Finding(check, "problem", text, "Move it away, or put a real folder in its place.")
    elif log.exists() and not log.is_file():
        yield Finding(check, "problem", f"{log} is not a file.", "Move it away.")
    elif not state.is_writable or (log.exists() and not os.access(log, os.W_OK)):
        text = f"{state.path} is read-only, so nothing new is stored."
        command = f"chmod -R u+rwX {shlex.quote(str(state.path))}"
        cure = "Make it writable." if os.name == "nt" else f"Run `{command}`."
        yield Finding(check, "problem", text, cure)
    locks = [(Path(f"{log}-shm"), _WAL_WRITE_LOCK, log), (log, _RESERVED_LOCK, log)]
    locks.append((state.path / "memory.lock", _RESERVED_LOCK, state.path / "memory"))
    for file, byte, guarded in locks:
        if _stays_locked(file, byte):
            cure = "Wait for that process, or end it. Hooks keep their events until then."
            yield Finding(check, "problem", f"Another process keeps {guarded} locked.", cure)
            return


def check_backlog(state: StateFolder) -> Iterator[Finding]:
    """Report the events that hooks could not append."""
    count = sum(1 for _ in state.path.glob("backlog/[0-9]*.json"))
    if count and not Trust(state.path.parent).is_needed():  # A clone's are never appended.
        text = f"The log was locked for {counted(count, 'hook')}, whose events wait in a backlog."
        yield Finding("log", "advice", text, "Run `anymo status`, which appends them.")


def check_unfinished(root: Path, state: StateFolder) -> Iterator[Finding]:
    """Report the work that a process left half done, and that the next command finishes."""
    side = side_folder_of(root) if root != state.path.parent else None
    markers = {
        (side or state.path) / "merge.journal": "A merge of staged changes has not finished.",
        state.path / "cleanup-pending": "Bytes of what you forgot may still be on disk.",
    }
    for marker, text in markers.items():
        if marker.exists():
            yield Finding("log", "advice", text, "Run `anymo status`, which cleans up.")


def check_views(root: Path, state: StateFolder) -> Iterator[Finding]:
    """Check the index, and the other databases that Anymo can build again."""
    indexes = _indexes(root, state)
    side = side_folder_of(state.path.parent)
    others = [_folder_of_views(state) / name for name in ("memory.db", "anchors.db")]
    others += [side / MEMORY_COPY] if side else []
    faults = [_fault_of(path, "index") for path in indexes]
    yield from filter(None, faults)
    if not indexes:
        yield Finding("index", "ok", "There is none yet. The first search builds it.")
    elif not any(faults):
        yield Finding("index", "ok", "It is sound. Each search brings it up to date.")
    yield from filter(None, (_fault_of(path, "memory") for path in others))


def sizes_of(root: Path, state: StateFolder) -> dict[str, int]:
    """Return the bytes on this disk. A team's log is on its server."""
    return {
        "log": _size_of(list(state.path.glob(f"{LOG_FILE}*"))),
        "artifacts": _size_of(list(state.path.glob("artifacts/*"))),
        "index": _size_of(_indexes(root, state)),
    }


def _folder_of_views(state: StateFolder) -> Path:
    """As `Trust.own_folder`, which would create it."""
    trust = Trust(state.path.parent)
    return trust.find_private_folder() if trust.is_needed() else state.path


def _indexes(root: Path, state: StateFolder) -> list[Path]:
    views = _folder_of_views(state)
    folders = [views / "query" if views == state.path else views]
    side = side_folder_of(root) if root != state.path.parent else None
    folders += [side / "query"] if side else []
    found = (path for folder in folders for path in folder.glob("*.db"))
    return sorted(path for path in found if path.name not in _NOT_INDEXES)


def _fault_of(path: Path, check: str) -> Finding | None:
    if not path.is_file() or Path(f"{path}-journal").exists():  # With one, it is being written.
        return None
    before = stamp(path.stat())
    try:
        with sqlite.translating_errors(path), closing(sqlite.connect_to_read(path)) as db:
            if check == "index" and not path.name.endswith(".vectors.db"):
                sqlite.schema_version(db, tables.APPLICATION_ID, tables.VERSION)
            # Enough for a file that is garbage or cut short. A search mends any deeper damage.
            sqlite.value(db, "SELECT count(*) FROM sqlite_schema")
    except ForeignDatabaseError as error:
        return from_error(check, error)
    except DamagedError:
        if before == stamp(path.stat()):
            cure = "Delete it, or leave it: Anymo builds it again, and nothing is lost."
            return Finding(check, "advice", f"{path} is damaged.", cure)
    return None


def _stays_locked(path: Path, byte: int) -> bool:
    deadline = time.monotonic() + _SECONDS_LOCKED
    while _is_locked(path, byte):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.01)
    return False


def _is_locked(path: Path, byte: int) -> bool:
    """Asks the system, since taking the lock through SQLite would write."""
    if sys.platform == "win32" or not path.is_file():
        return False
    with suppress(OSError), path.open("rb", buffering=0) as file:
        file.seek(byte)
        try:
            os.lockf(file.fileno(), os.F_TEST, 1)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _size_of(files: list[Path]) -> int:
    size = 0
    for file in files:
        with suppress(OSError):
            size += file.lstat().st_size
    return size
