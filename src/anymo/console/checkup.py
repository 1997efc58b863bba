"""Checks that read a whole workspace, in the background. A page shows their latest findings."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from anymo.agent.models.providers import Providers
from anymo.config import PROJECT_FILE
from anymo.errors import AnymoError
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.verify import Verification, latest_checkpoint
from anymo.storage.layout import CONFIG_FILE
from anymo.workspace import Workspace

_PATIENCE_SECONDS = 0.5  # A small workspace is checked before its page is sent.
_REST_FACTOR = 5  # A slow check rests this many times as long as it ran.
_LONGEST_TRUSTED_SECONDS = 120  # Some changes touch no watched file, as in PostgreSQL.


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """What one check found, and when it began to look."""

    value: Any = None
    error: str = ""
    time: datetime
    is_outdated: bool = False  # What it read has changed since.

    @property
    def age(self) -> float:
        """How many seconds old it is."""
        return (datetime.now(UTC) - self.time).total_seconds()


class Check:
    """Runs one check in a background thread, and again when what it reads has changed.

    `stamp` tells that cheaply: it returns another value after each change.
    """

    def __init__(self, check: Callable[[], object], stamp: Callable[[], object]) -> None:
        self._check = check
        self._stamp = stamp
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._latest: tuple[Finding, object] | None = None  # With the stamp from before it.
        self._rest_until = 0.0

    def finding(self) -> Finding | None:
        """Return the latest finding, or None while there is none."""
        latest = self._latest
        if latest is None:
            return None
        finding, stamp = latest
        return msgspec.structs.replace(finding, is_outdated=stamp != self._stamp())

    def is_due(self) -> bool:
        """Tell whether the finding is missing, outdated or old, and the check has rested."""
        finding = self.finding()
        if finding is None:
            return True
        is_doubtful = finding.is_outdated or finding.age > _LONGEST_TRUSTED_SECONDS
        return is_doubtful and time.monotonic() >= self._rest_until

    def start(self, *, keep_finding: bool) -> threading.Thread | None:
        """Start the check and return its thread, unless it is running already."""
        with self._lock:
            if self._thread and self._thread.is_alive():
                return None
            if not keep_finding:
                self._latest = None
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
            return self._thread

    def _run(self) -> None:
        began = datetime.now(UTC)
        stamp = None
        try:
            stamp = self._stamp()
            finding = Finding(value=self._check(), time=began)
        except (AnymoError, OSError) as error:
            finding = Finding(error=str(error), time=began)
        if finding.age > _PATIENCE_SECONDS:
            self._rest_until = time.monotonic() + _REST_FACTOR * finding.age
        self._latest = (finding, stamp)


class Checkups:
    """The health page's slow checks, each with the files that it depends on."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = workspace.internals.log.store
        state = workspace.internals.state.path
        self._log_files = [state / LOG_FILE, state / f"{LOG_FILE}-wal"]
        settings = [state / CONFIG_FILE, workspace.root / PROJECT_FILE]
        self._checks = {
            "chain": Check(self._verify, self._log_stamp),
            "providers": Check(lambda: Providers(workspace).summaries(), lambda: _stamp(settings)),
            "status": Check(
                workspace.status, lambda: (self._log_stamp(), _stamp([workspace.root, *settings]))
            ),
        }

    def findings(self) -> dict[str, Finding | None]:
        """Start the checks that are due, wait a moment for them, and return the latest findings."""
        due = [check for check in self._checks.values() if check.is_due()]
        _wait_for([check.start(keep_finding=True) for check in due])
        return {name: check.finding() for name, check in self._checks.items()}

    def start_all(self) -> None:
        """Drop the findings, and run every check again."""
        _wait_for([check.start(keep_finding=False) for check in self._checks.values()])

    def _verify(self) -> Verification:
        if isinstance(self._store, SqliteStore):
            self._store.drop_cache()
        return self._workspace.verify()

    def _log_stamp(self) -> object:
        return latest_checkpoint(self._store), _stamp(self._log_files)


def _wait_for(threads: Sequence[threading.Thread | None]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for thread in filter(None, threads):
        thread.join(max(deadline - time.monotonic(), 0))


def _stamp(paths: Sequence[Path]) -> list[tuple[int, ...]]:
    stamps: list[tuple[int, ...]] = []
    for path in paths:
        try:
            found = os.stat(path)
        except OSError:
            stamps.append(())
        else:
            stamps.append((found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    return stamps
