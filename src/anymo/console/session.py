"""What one console keeps between requests. None of it outlives the process."""

import os
import threading
import time
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from anymo.console.checkup import Checkups
from anymo.console.setup import Setup
from anymo.context.recall.given_times import GivenTimes
from anymo.errors import AnymoError, ConflictError
from anymo.log.runs.outline import Outlines
from anymo.log.runs.status_view import RunStatusView
from anymo.skills.library import FOLDER, PROPOSED
from anymo.storage.sync_link import LINK_FILE
from anymo.workspace import Workspace

_SCAN_SECONDS = 3
_NOTICES_KEPT = 20
_NOTICE_SECONDS = 60


class Offer(msgspec.Struct, frozen=True):
    """A notice's Undo or Redo button, with the form that it posts."""

    label: str
    action: str
    fields: list[tuple[str, str]]
    key: str = ""  # Its keyboard shortcut.


class Notice(msgspec.Struct, frozen=True):
    """The outcome of an action, which the next page shows once."""

    text: str
    is_error: bool = False
    typed: str = ""  # What was refused, so that it is not lost.
    goes_to: str = ""  # The next page's address, if that is not the page of the form.
    selects: str = ""  # The id of a proposal to select on the next page.
    offer: Offer | None = None
    undone_edits: dict[str, str] = {}  # For a proposal's editor, the revision to start from.
    made: float = msgspec.field(default_factory=time.monotonic)


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """A verdict on one or more proposals, kept so that it can be undone. It has only ids."""

    id: str
    queue: str  # The address of its page.
    verdict: str
    rival: str  # The revision that the reviewer chose to replace, if any.
    revisions: Sequence[tuple[str, str]]  # Each proposal, and what was approved for it, if any.
    edited: frozenset[str]  # Those of the proposals that were approved with an edit.


class Session:
    """The workspace, the cached views and the recent decisions that all requests share."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.internals = workspace.internals
        self.run_status = RunStatusView(self.internals.log)
        self.outlines = Outlines(self.internals.log)
        self.memory = self.internals.memory.browser()
        self.curator = self.internals.memory.curator()
        self.given_times = GivenTimes(self.internals.log)
        self.checkups = Checkups(workspace)
        self.setup = Setup(workspace, self.run_status)
        self.decisions: deque[Decision] = deque(maxlen=100)
        self.taken_back_for_users: list[str] = []  # Ids of proposals.
        self.notices: dict[str, Notice] = {}
        # A version and its text, in one value since several threads use them.
        self._cached_prefix: tuple[object, str] = (None, "")
        self._scanning = threading.Lock()
        self._next_scan = 0.0
        self.pulse()
        self.run_status.requests()  # Reads the log once, before the first page.
        self.setup.record()

    def keep_notice(self, notice: Notice) -> str:
        """Hold a notice until a page shows it, and return the id by which that page finds it."""
        id = os.urandom(6).hex()
        self.notices[id] = notice
        for old in list(self.notices)[:-_NOTICES_KEPT]:
            self.notices.pop(old, None)  # Another thread may have taken it.
        return id

    def take_decision(self, id: str, queue: str) -> Decision:
        """Remove a decision from those that can be undone, and return it."""
        for decision in list(self.decisions):
            if (decision.id, decision.queue) == (id, queue):
                with suppress(ValueError):  # Another thread has taken it.
                    self.decisions.remove(decision)
                    return decision
        raise ConflictError("That has been undone already, or can no longer be undone.")

    def pulse(self) -> str:
        """Look for edits to the memory files every few seconds, and return the version.

        Open pages poll this, so that rendering a page never has to scan the files.
        """
        for id, notice in list(self.notices.items()):
            if time.monotonic() > notice.made + _NOTICE_SECONDS:  # Its text may be forgotten since.
                self.notices.pop(id, None)
        if time.monotonic() > self._next_scan and self._scanning.acquire(blocking=False):
            try:
                with suppress(AnymoError):  # A page shows it.
                    self.workspace.memory.status()
            finally:
                self._next_scan = time.monotonic() + _SCAN_SECONDS
                self._scanning.release()
        return self.version()

    def version(self) -> str:
        """Return a text that changes whenever any page might have changed."""
        end = self.internals.log.store.last()
        state = self.internals.state.path
        stamps = []
        for path in (state / LINK_FILE, *(state / FOLDER / PROPOSED).glob("*")):
            with suppress(OSError):
                stamps.append(os.stat(path).st_mtime_ns)
        with suppress(AnymoError):
            stamps.append(zlib.crc32(self.internals.memory.approved.cursor()))
        return f"{end.position if end else 0}.{sum(stamps)}"

    def prefix(self) -> str:
        """Return the prefix that a new run would get, cached until what it shows changes."""
        skills = self.internals.skills.index_lines()
        today = time.gmtime()[:3]
        version = (self.internals.memory.approved.cursor(), today, skills)
        cached_version, text = self._cached_prefix
        if version != cached_version:
            text = self.workspace.prefix()
            self._cached_prefix = (version, text)
        return text
