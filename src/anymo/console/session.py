"""What one console keeps between requests. None of it outlives the process."""

import os
import threading
import time
from collections import deque
from contextlib import suppress

import msgspec

from anymo.console.checkup import Checkups
from anymo.console.setup import Setup
from anymo.errors import AnymoError
from anymo.log.runs.status_view import RunStatusView
from anymo.memory.paging import Queue
from anymo.memory.store.view import STREAM
from anymo.skills.library import FOLDER, PROPOSED
from anymo.storage.sync_link import LINK_FILE
from anymo.workspace import Workspace

_SCAN_SECONDS = 3


class Notice(msgspec.Struct, frozen=True):
    text: str
    is_error: bool = False
    typed: str = ""  # What was refused, so that it is not lost.
    goes_to: str = ""
    selects: str = ""  # A proposal.
    can_undo: bool = False


class Decision(msgspec.Struct, frozen=True):
    id: str
    said: str
    revisions: list[tuple[str, str]]  # Each proposal, and what was approved for it, if anything.


class Session:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.parts = workspace, workspace.internals
        self.roster, self.queue = RunStatusView(self.parts.log), Queue()
        self.checkups, self.setup = Checkups(workspace), Setup(workspace, self.roster)
        self.decisions: deque[Decision] = deque(maxlen=100)
        self.notices: dict[str, Notice] = {}
        self._prefix: tuple[object, str] = None, ""
        self._scanning, self._next_scan = threading.Lock(), 0.0
        self.pulse()
        self.roster.requests()  # Reads the log once, before the first page.
        self.setup.record()

    def pulse(self) -> str:
        """The version, after a look for outside edits. Pages leave that look to this."""
        if time.monotonic() > self._next_scan and self._scanning.acquire(blocking=False):
            try:
                with suppress(AnymoError):  # A page shows it.
                    self.workspace.memory.status()
            finally:
                self._next_scan = time.monotonic() + _SCAN_SECONDS
                self._scanning.release()
        return self.version()

    def version(self) -> str:
        """Differs whenever a page might."""
        end, state = self.parts.log.store.last(), self.parts.state.path
        stamps = []
        for path in (state / LINK_FILE, *(state / FOLDER / PROPOSED).glob("*")):
            with suppress(OSError):
                stamps.append(os.stat(path).st_mtime_ns)
        return f"{end.position if end else 0}.{sum(stamps)}.{self.checkups.count}"

    def prefix(self) -> str:
        end, skills = self.parts.log.store.last(STREAM), self.parts.skills.index_lines()
        if self._prefix[0] != (version := (end and end.hash, time.gmtime()[:3], skills)):
            self._prefix = version, self.workspace.prefix(skills=skills)
        return self._prefix[1]
