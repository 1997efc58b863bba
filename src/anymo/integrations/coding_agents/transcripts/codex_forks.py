"""Tells whose history a line of a Codex rollout is.

A fork's rollout starts with a copy of its parent's, in which every line has the time of the fork.
The parent's may start with a copy too. No mark of a copy's end is common to all versions of
Codex, so several signs are weighed.
"""

import re
from typing import Protocol

import msgspec

from anymo.integrations.coding_agents.transcripts.records import (
    Line,
    object_at,
    text_at,
    written_time,
)
from anymo.integrations.coding_agents.transcripts.times import microseconds
from anymo.log.runs.conversations import Entry

# A copy is written at once, so a pause between two lines shows its end. In microseconds.
_SHORT_PAUSE = 1_000_000  # The end is likely.
_LONG_PAUSE = 5_000_000  # The end is certain.
_TIMED_ID = r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"  # UUID version 7.


class Imported(Protocol):
    """What the log holds already."""

    def has_said(self, conversation: str, entry: Entry) -> bool | None:
        """Tell whether a conversation has this message, or None if that cannot be known."""

    def has_exactly(self, conversation: str, entry: Entry) -> bool:
        """Tell whether a conversation has, or once had, this entry at this very time."""


class Session(msgspec.Struct):
    """The rollout's own session, or one that it descends from."""

    id: str
    is_a_subagent: bool = False
    began: int | None = None
    has_header: bool = False


class Lineage:
    """Follows a rollout's lines, and knows the session and the turn that each belongs to."""

    def __init__(self, file_name: str) -> None:
        self._sessions = [Session(file_name)]  # Its own, then each parent whose copy goes on.
        self._first_own_ordinal: int | None = None
        self._forked_at: int | None = None
        self._last_time: int | None = None
        self._has_paused = False
        self.is_certain = False  # The line itself, or its turn, says whose it is.
        self.turn_began: int | None = None

    @property
    def own(self) -> Session:
        """The session whose rollout this is."""
        return self._sessions[0]

    @property
    def current(self) -> Session:
        """The session whose history the latest line is."""
        return self._sessions[-1]

    @property
    def is_in_a_copy(self) -> bool:
        """Whether the latest line is inherited."""
        return len(self._sessions) > 1

    def follow(self, line: Line) -> None:
        """Take note of the next line."""
        payload = object_at(line, "payload") or line
        if self.is_in_a_copy:
            self._follow_the_clock(line)
        if line.get("type") == "session_meta":
            self._follow_a_header(line, payload)
        elif line.get("type") == "turn_context" or payload.get("type") == "task_started":
            began = _time_in(text_at(payload, "turn_id"))  # A turn keeps its id in a copy.
            if began:
                self._follow_a_turn(began)
        elif payload.get("type") in ("task_complete", "turn_aborted"):
            self.is_certain = False
        ordinal = line.get("ordinal")
        if self._first_own_ordinal is not None and isinstance(ordinal, int):
            self.is_certain = True
            if ordinal >= self._first_own_ordinal:
                self.end_the_copy()

    def weigh_a_prompt(self, prompt: Entry, imported: Imported) -> None:
        """Where the lines do not say, a copy ends at the first prompt that the parent lacks.

        If the log cannot tell that, it ends at the first prompt after a pause.
        """
        while self.is_in_a_copy and not self.is_certain:
            has_said = imported.has_said(self.current.id, prompt)
            if has_said or (has_said is None and not self._has_paused):
                return
            self._sessions.pop()

    def end_the_copy(self) -> None:
        """Take all further lines for the session's own."""
        del self._sessions[1:]

    def time_of_a_copy(self, written: int | None) -> int | None:
        """Return the best time known for an inherited line, given the one that it has."""
        has_kept_its_time = written and self._forked_at and written < self._forked_at
        if has_kept_its_time:
            return written
        return self.turn_began or self.current.began or written

    def _follow_a_header(self, line: Line, header: Line) -> None:
        """A copy starts with its parent's header. A session's header again ends the copy in it."""
        id = text_at(header, "id")
        ordinal = header.get("subagent_history_start_ordinal")
        ids = [session.id for session in self._sessions]
        if not self.own.has_header:
            self.own.id = id or self.own.id
            self._forked_at = self._last_time = microseconds(written_time(line))
            self._first_own_ordinal = ordinal if isinstance(ordinal, int) else None
        elif id not in ids:
            return
        elif id != self.current.id or self.current.has_header:
            del self._sessions[ids.index(id) + 1 :]
            return
        session = self.current
        session.has_header = True
        session.is_a_subagent = "subagent" in object_at(header, "source")
        session.began = microseconds(header.get("timestamp")) or _time_in(id)
        parent = _copied_from(header)
        if parent and parent not in (session.id, *ids):
            self._sessions.append(
                Session(id=parent, is_a_subagent=session.is_a_subagent, began=_time_in(parent))
            )

    def _follow_a_turn(self, began: int) -> None:
        """A turn that began before a fork is inherited, and a later one ends that fork's copy."""
        self.turn_began = began
        while self.is_in_a_copy:
            child = self._sessions[-2]
            forked = _time_in(child.id) or child.began or self._forked_at
            if forked is None:
                return
            if began < forked:
                self.is_certain = True
                return
            self._sessions.pop()

    def _follow_the_clock(self, line: Line) -> None:
        time = microseconds(written_time(line))
        if time is None or self._last_time is None or time <= self._last_time:
            return
        pause = time - self._last_time
        self._last_time = time
        self._has_paused = self._has_paused or pause >= _SHORT_PAUSE
        if pause >= _LONG_PAUSE:
            self.end_the_copy()


def _copied_from(header: Line) -> str:
    """With `history_base`, a fork refers to its parent's file and copies nothing."""
    if header.get("subagent_history_start_ordinal"):
        return text_at(header, "forked_from_id") or text_at(header, "parent_thread_id")
    return "" if header.get("history_base") else text_at(header, "forked_from_id")


def _time_in(id: str) -> int | None:
    """A UUID of version 7 starts with the millisecond at which it was made."""
    timed = re.fullmatch(_TIMED_ID, id)
    return microseconds(int(timed[1] + timed[2], 16)) if timed else None
