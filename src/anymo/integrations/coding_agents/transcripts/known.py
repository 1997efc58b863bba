"""Tells which entries of a transcript the log has already.

What each run holds is kept in a temporary database, so memory stays flat at any size.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw
import msgspec

from anymo.integrations.coding_agents.transcripts.records import Record
from anymo.log.events import Event, Log, refuse_newer
from anymo.log.payloads import encode_payload
from anymo.log.runs.conversations import (
    ATTACHED_FILES,
    MADE_UP_CALL,
    Conversations,
    Entry,
    without_hidden,
)
from anymo.log.runs.speakers import INJECTED, PERSON
from anymo.safety.redact import redact
from anymo.storage import sqlite

_SCRATCH = Path("a temporary file")  # What errors call the nameless database.
_TYPES = ("message", "tool.called", "tool.returned")
_PLUGIN_PREFIX = r"\A/[\w-]+:"  # A transcript has "/plugin:review" where "/review" was typed.


class Run(msgspec.Struct):
    """The run that a conversation is imported into."""

    id: str
    is_new: bool
    forgotten_until: int | None = None  # The time of its last erased event.
    has_made_up_calls: bool = False


class Known:
    """Pairs a transcript's entries with the log's events.

    An event with an id stands for every entry with that id. Any other stands for one entry.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._conversations = Conversations(log)
        self._erased = Counter[str]()  # By run.
        self._erased_at = Counter[tuple[str, int | None]]()  # By run and time.
        self._hooked: tuple[Entry | None, bool] = (None, False)  # `_is_hooked`'s last answer.
        self.conversations = 0
        with sqlite.translating_errors(_SCRATCH):
            self._db = sqlite.connect(None)
        # A mark is the hash of an entry. `unmatched` counts the log's entries with that mark
        # that no line of the transcript has been paired with yet.
        self._execute(
            """PRAGMA journal_mode = OFF; BEGIN;
            CREATE TABLE marks (mark INTEGER PRIMARY KEY, unmatched INTEGER);
            CREATE TABLE runs (
                conversation BLOB PRIMARY KEY, id, is_new, forgotten_until, has_made_up_calls,
                is_used
            )"""
        )

    def close(self) -> None:
        """Delete the temporary database."""
        with sqlite.translating_errors(_SCRATCH):
            self._db.close()

    def open(self, record: Record) -> Run:
        """Return the run for a record's conversation, and start it if there is none."""
        name = record.conversation
        run = self._run_of(name, record.formerly, ignores_ids=record.is_inherited)
        sql = "UPDATE runs SET is_used = 1 WHERE conversation = ? AND NOT is_used"
        if self._changes_a_row(sql, _as_key(name)):
            self.conversations += 1
            if run.is_new:
                self._conversations.open(name, record.client, record.entries[0].microseconds)
        return run

    def new_runs(self) -> Iterator[str]:
        """Yield the ids of the runs that this import started."""
        with sqlite.translating_errors(_SCRATCH):
            for (id,) in self._db.execute("SELECT id FROM runs WHERE is_new AND is_used"):
                yield id

    def match(self, run: Run, entry: Entry, record: Record) -> bool:
        """Tell whether the log has an entry of a record, or had it until it was forgotten."""
        return self._match_recorded(run, entry, record) or self._match_forgotten(run, entry, record)

    def has_said(self, conversation: str, entry: Entry) -> bool | None:
        """Tell whether a conversation has this message, or None if that cannot be known."""
        run = self._run_of(conversation, "", ignores_ids=True)
        sql = "SELECT 1 FROM marks WHERE mark = ? AND unmatched"
        if self._execute(sql, _mark_of_content(run.id, entry.type, entry.payload)):
            return True
        return None if run.is_new or run.forgotten_until is not None else False

    def has_exactly(self, conversation: str, entry: Entry) -> bool:
        """Tell whether a conversation has, or once had, this entry at this very time."""
        mark = _mark_of_content("", entry.type, entry.payload)
        run_id = self._conversations.run_id(conversation)
        for event in self._log.read(run_id, types=[entry.type]):
            if entry.microseconds in (event.microseconds, None):
                payload = event.payload if isinstance(event.payload, dict) else {}
                if event.erased or _mark_of_content("", event.type, payload) == mark:
                    return True
        return False

    def _run_of(self, conversation: str, formerly: str, *, ignores_ids: bool) -> Run:
        """Find a conversation's run without starting it. The first time, note what it holds."""
        sql = "SELECT id, is_new, forgotten_until, has_made_up_calls FROM runs WHERE conversation=?"
        rows = self._execute(sql, _as_key(conversation))
        if rows:
            return Run(*rows[0])
        names = dict.fromkeys([conversation, formerly or conversation])
        ids = list(map(self._conversations.run_id, names))
        existing = [id for id in ids if self._log.store.last(id)]
        run = Run(id=(existing or ids)[0], is_new=not existing)
        for id in existing:
            for event in self._log.read(id, types=_TYPES):
                self._note(run, event, ignores_ids=ignores_ids)
        sql = "INSERT INTO runs VALUES (?, ?, ?, ?, ?, 0)"
        self._execute(sql, _as_key(conversation), *msgspec.structs.astuple(run))
        return run

    def _note(self, run: Run, event: Event, *, ignores_ids: bool) -> None:
        refuse_newer(event)  # It could not be recognised, and would be added a second time.
        if event.erased:
            time = event.microseconds
            self._erased[run.id] += 1
            self._erased_at[run.id, time] += 1
            run.forgotten_until = max(time, run.forgotten_until or time)
        if event.erased or not isinstance(event.payload, dict):
            return
        call_id = str(event.payload.get("call_id"))
        if event.type == "tool.called" and call_id.startswith(MADE_UP_CALL):
            run.has_made_up_calls = True
            self._add_unmatched(_mark_of_a_call(run.id, event.payload))
        if ignores_ids:
            self._add_unmatched(_mark_of_content(run.id, event.type, event.payload))
        else:
            self._add_unmatched(_mark(run.id, event.type, event.payload))

    def _match_recorded(self, run: Run, entry: Entry, record: Record) -> bool:
        """What has an id is known for good. What has none is matched one for one, by content."""
        payload = entry.payload
        has_an_id = payload.get("id") or payload.get("call_id")
        if has_an_id and not self._add_if_new(_mark(run.id, entry.type, payload)):
            return True
        may_be_hooked = entry.type == "tool.called" and run.has_made_up_calls
        if may_be_hooked and self._pair_off(_mark_of_a_call(run.id, payload)):
            self._add_if_new(_mark(run.id, "tool.returned", payload))  # A hook records both.
            return True
        if payload.get("call_id"):
            return False
        if entry.type == "message" and record.as_hooked and self._is_hooked(run, record.as_hooked):
            return True
        # A hook may have recorded the same message without its id.
        return self._pair_off(_mark_of_content(run.id, entry.type, payload))

    def _is_hooked(self, run: Run, whole: Entry) -> bool:
        """Tell whether a hook recorded this message. Consecutive records may share one."""
        if self._hooked[0] is not whole:
            mark = _mark_of_content(run.id, whole.type, whole.payload)
            self._hooked = whole, self._pair_off(mark)
        return self._hooked[1]

    def _match_forgotten(self, run: Run, entry: Entry, record: Record) -> bool:
        """An erased event cannot be recognised, so nothing from before it is added again.

        Without times, the first unknown entries stand for the erased ones. If a fork's copy was
        erased, it had the time of its turn, and may stand for any entry of that turn.
        """
        if run.forgotten_until is None:
            return False
        if entry.microseconds is None:
            self._erased[run.id] -= 1
            return self._erased[run.id] >= 0
        if self._erased_at[run.id, record.turn_began] > 0:
            self._erased_at[run.id, record.turn_began] -= 1
            return True
        return entry.microseconds <= run.forgotten_until

    def _add_unmatched(self, mark: int) -> None:
        sql = "INSERT INTO marks VALUES (?, 1) ON CONFLICT DO UPDATE SET unmatched = unmatched + 1"
        self._execute(sql, mark)

    def _add_if_new(self, mark: int) -> bool:
        return self._changes_a_row("INSERT OR IGNORE INTO marks VALUES (?, 0)", mark)

    def _pair_off(self, mark: int) -> bool:
        """Use up one unmatched event with this mark, and tell whether there was one."""
        sql = "UPDATE marks SET unmatched = unmatched - 1 WHERE mark = ? AND unmatched"
        return self._changes_a_row(sql, mark)

    def _changes_a_row(self, sql: str, *parameters: Any) -> bool:
        self._execute(sql, *parameters)
        return self._db.changes() > 0

    def _execute(self, sql: str, *parameters: Any) -> list[Any]:
        try:  # Not a context manager, since this runs twice for each entry.
            return self._db.execute(sql, parameters).fetchall()
        except apsw.Error as error:
            raise sqlite.translate(error, _SCRATCH) from error


def _as_key(conversation: str) -> bytes:
    return conversation.encode("utf-8", "replace")


def _mark(run_id: str, type: str, payload: dict[str, Any]) -> int:
    """A 64-bit hash that is the same for an entry and for its event in the log."""
    if type == "message":
        speaker = payload.get("speaker")
        if speaker in INJECTED:  # A hook, or an older Anymo, may have taken it for the person.
            speaker = PERSON
        parts = [redact(str(part or "")) for part in (payload.get("id"), speaker)]
        identity = "\0".join([*parts, _words_of(payload)]).encode("utf-8", "replace")
    else:
        identity = encode_payload(payload.get("call_id") or {**payload, "id": None})
    return _hash(f"{run_id}{type}".encode() + identity)


def _mark_of_content(run_id: str, type: str, payload: dict[str, Any]) -> int:
    return _mark(run_id, type, {**payload, "id": None})


def _mark_of_a_call(run_id: str, payload: dict[str, Any]) -> int:
    """By its tool and arguments, for a call whose id a hook had to make up."""
    stored = json.loads(encode_payload([payload.get("tool"), payload.get("arguments")]))
    return _hash(f"{run_id}{MADE_UP_CALL}{json.dumps(stored, sort_keys=True)}".encode())


def _words_of(message: dict[str, Any]) -> str:
    """Its text without what differs between a hook, a transcript and an older Anymo's import."""
    text = without_hidden(str(message.get("text")).partition(ATTACHED_FILES)[0])
    return "".join(re.sub(_PLUGIN_PREFIX, "/", text).split())


def _hash(identity: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest(), signed=True)
