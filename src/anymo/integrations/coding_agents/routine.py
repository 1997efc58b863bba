"""Handles the usual tool call without opening the workspace, which takes most of a hook's time.

A call is routine if it brings the agent nothing, teaches nothing, and finds the workspace in its
usual state. All that is left is to record it. At the first doubt this module steps back without
having recorded the call, and `hooks.py` does the whole job.

Nothing that is imported here may import msgspec, which alone costs as much as starting Python.
"""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from anymo.context.recall.gathering import Gathering
from anymo.context.recall.given import GIVEN, given_in
from anymo.context.recall.project_paths import ProjectPaths
from anymo.errors import AnymoError
from anymo.integrations.coding_agents.events import HookEvent
from anymo.integrations.coding_agents.tool_events import call_and_result, moment_of
from anymo.log.appending import Appender
from anymo.log.cursors import has_reached
from anymo.log.mark import LogMark
from anymo.log.plain_events import read_plainly
from anymo.log.runs.conversations import Conversations
from anymo.log.stores.base import URL_VARIABLE
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.memory.glance import Glance
from anymo.safety.trust import Trust
from anymo.storage.layout import BACKLOG_FOLDER, CONFIG_FILE, MERGE_JOURNAL, TEAM_FILE, StateFolder
from anymo.storage.sqlite import LockedError, waiting_at_most

_SECONDS_FOR_A_LOCK = 0.1
# Settings without any of these leave hooks as they are. The last two could disguise a word.
_SIGNS_OF_SETTINGS = (b"hooks", b"trust_file_edits", b"\\", b"\0")


def handle_if_routine(
    event: HookEvent, *, client_title: str, root: Path, stores: Sequence[StateFolder]
) -> bool:
    """Record a tool call that needs no answer. Returns False if there may be more to do."""
    if os.environ.get(URL_VARIABLE):
        return False
    with waiting_at_most(_SECONDS_FOR_A_LOCK), closing(SqliteStore(stores[0].path)) as store:
        call = _Call(event, root, stores, store)
        if not call.is_routine():
            return False
        try:
            call.record(client_title)
        except LockedError:  # The whole hook can keep it for later.
            return False
    return True


class _Call:
    def __init__(
        self, event: HookEvent, root: Path, stores: Sequence[StateFolder], store: SqliteStore
    ) -> None:
        self._event = event
        self._root = root
        self._state, *others = stores
        self._personal = [each for each in others if each.path.exists()]
        self._store = store
        self._mark = LogMark(self._state.path)
        self._conversations = Conversations(Appender(store))

    def is_routine(self) -> bool:
        with suppress(AnymoError, OSError):  # The whole hook mends it or reports it.
            is_usual = all(map(_is_as_usual, [self._state, *self._personal]))
            if is_usual and self._has_the_marked_log():
                run_id = self._conversations.run_id(self._event.conversation)
                return not (self._may_bring_memory(run_id) or self._may_teach(run_id))
        return False

    def record(self, client_title: str) -> None:
        run_id, _ = self._conversations.open(self._event.conversation, client_title)
        if self._event.kind == "after a tool":
            self._conversations.append(run_id, call_and_result(self._event.tool))
        with suppress(AnymoError):
            self._mark.advance(self._store)

    def _has_the_marked_log(self) -> bool:
        mark = self._mark.read()
        return bool(mark) and has_reached(self._store, mark)

    def _may_bring_memory(self, run_id: str) -> bool:
        moment = moment_of(self._event)
        if moment.error:
            return True
        given = given_in(read_plainly(self._store, run_id, 0, [GIVEN]), self._event.subagent())
        with Glance() as glance:
            glance.add_store(self._state.path, self._store)
            for personal in self._personal:
                with closing(SqliteStore(personal.path)) as its_log:
                    glance.add_store(personal.path, its_log)
            glance.add_shared(self._root, self._state.path.parent)
            gathering = Gathering(glance, given)
            gathering.add_tool_call(moment, ProjectPaths(self._root, moment.folder))
        return given.awaits_a_start or any(map(given.lacks, gathering.matches()))

    def _may_teach(self, run_id: str) -> bool:
        if not (self._event.kind == "after a tool" and self._event.tool.command):
            return False
        from anymo.learning.failures import EVENTS_LOOKED_BACK, awaits_a_cure

        last = self._store.last(run_id)
        start = max(last.seq - EVENTS_LOOKED_BACK, 0) if last else 0
        types = ["tool.called", "tool.returned"]
        return awaits_a_cure(read_plainly(self._store, run_id, start, types))


def _is_as_usual(state: StateFolder) -> bool:
    """Whether it is the user's own, has its log here, and has no work left over."""
    folder = state.path
    if folder.is_symlink() or not state.is_writable or Trust(folder.parent).is_needed():
        return False
    names = os.listdir(folder)
    if LOG_FILE not in names or TEAM_FILE in names or MERGE_JOURNAL in names:
        return False
    if BACKLOG_FOLDER in names and any((folder / BACKLOG_FOLDER).glob("*.json")):
        return False
    return CONFIG_FILE not in names or _leaves_hooks_alone(folder / CONFIG_FILE)


def _leaves_hooks_alone(settings: Path) -> bool:
    """Looks for words, since a TOML parser takes too long to import."""
    if not settings.is_file():
        return False
    text = settings.read_bytes()
    return not any(sign in text for sign in _SIGNS_OF_SETTINGS)
