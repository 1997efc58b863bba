"""Reads Gemini CLI's chats.

A chat is a journal: a later line may change a message, replace them all or take some back. So its
entries are held until its end.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import msgspec

from anymo.integrations.coding_agents.transcripts.gemini_messages import (
    answer_in,
    call_entries,
    prompt_in,
)
from anymo.integrations.coding_agents.transcripts.records import (
    Line,
    Record,
    Tally,
    at_time,
    object_at,
    objects_in,
    text_at,
    written_time,
)
from anymo.integrations.coding_agents.transcripts.times import microseconds
from anymo.log.runs.conversations import Entry, message
from anymo.log.runs.speakers import AGENT, ASSISTANT, PERSON

_CLIENT = "Gemini CLI"
_TYPES = ("user", "gemini", "info", "error", "warning")
_JUST_BEFORE = 5_000_000  # Microseconds.


def is_gemini(line: Line) -> bool:
    """Tell whether a line is a chat's header, one of its messages, or a change to them."""
    if "projectHash" in line or "$set" in line or "$rewindTo" in line:
        return True
    if "sessionId" in line:
        return "messages" in line and "type" not in line
    return line.get("type") in _TYPES and "id" in line and "content" in line


class _Message(msgspec.Struct, eq=False):
    """One message of a chat, as far as it has been read. `as_hooked` is as in `Record`."""

    time: int | None
    is_an_answer: bool
    said: list[Entry] = []
    as_hooked: Entry | None = None
    calls: dict[str, list[Entry]] = {}  # By id.

    @property
    def words(self) -> tuple[bool, str]:
        """Its side and its text without spaces, by which a copy of it is recognised."""
        sent = [self.as_hooked] if self.as_hooked else self.said
        text = "".join(each.payload["text"] for each in sent)
        return self.is_an_answer, "".join(text.split())

    def is_from(self, now: int | None) -> bool:
        """Tell whether it was written at this time, or just before."""
        return now is not None and self.time is not None and abs(now - self.time) < _JUST_BEFORE


class GeminiReader:
    """Turns a chat's lines into records.

    Messages that a compression dropped are kept, since they were said. Rewound ones are not.
    """

    def __init__(self, file_name: str, tally: Tally) -> None:
        self._file_name = file_name
        self._tally = tally
        self._session = ""
        self._start_a_chat()

    def read(self, line: Line) -> Iterator[Record]:
        """Apply a line. Only the header of another chat yields anything."""
        if "$rewindTo" in line:
            self._rewind_to(text_at(line, "$rewindTo"))
        elif "$set" in line:
            self._set(object_at(line, "$set"))
        elif "sessionId" in line or "projectHash" in line:
            if self._session and text_at(line, "sessionId") != self._session:
                yield from self.finish()
            self._session = text_at(line, "sessionId")
            self._is_a_subagent = line.get("kind") == "subagent"
            for fields in objects_in(line.get("messages")):  # The older format is only this line.
                self._add(fields)
        else:
            self._add(line)

    def finish(self) -> Iterator[Record]:
        """Yield the chat as it stands."""
        for is_an_answer, group in groupby(self._kept, key=lambda each: each.is_an_answer):
            messages = list(group)
            whole = _whole_answer(messages) if is_an_answer else None
            for each in messages:
                calls = [entry for entries in each.calls.values() for entry in entries]
                yield Record(
                    client=_CLIENT,
                    conversation=self._session or self._file_name,
                    entries=[*each.said, *calls],
                    as_hooked=whole or each.as_hooked,
                    formerly=self._file_name,
                )
        self._start_a_chat()

    def _start_a_chat(self) -> None:
        self._session = ""
        self._is_a_subagent = False
        self._kept: dict[_Message, None] = {}  # An ordered set of those that have entries.
        self._by_id: dict[str, _Message] = {}
        self._history: dict[str, _Message] = {}  # By id, those that the client still shows.

    def _add(self, fields: Line) -> None:
        """A message is written again whenever it grows."""
        id = text_at(fields, "id") or f"message {len(self._by_id)}"
        if id not in self._by_id:
            time = microseconds(written_time(fields))
            self._by_id[id] = _Message(time, is_an_answer=fields.get("type") == "gemini")
        held = self._by_id[id]
        self._history[id] = held
        if fields.get("type") in ("user", "gemini"):
            self._take_the_text(held, fields)
            self._take_the_calls(held, fields)
        if held.said or held.calls:
            self._kept[held] = None
        elif not held.is_an_answer:  # An answer is empty until its calls are added.
            self._tally.pass_over(fields)

    def _take_the_text(self, held: _Message, fields: Line) -> None:
        id = text_at(fields, "id")
        if held.is_an_answer:
            said = message(ASSISTANT, answer_in(fields.get("content")), id)
        else:
            speaker = AGENT if self._is_a_subagent else PERSON
            said = message(speaker, prompt_in(fields.get("content")), id)
            typed = prompt_in(fields.get("displayContent"))
            if said and typed.startswith("/"):  # The content is what the command stands for.
                held.as_hooked = said[0]
                said = message(speaker, typed, id)
        if said and held.said:
            held.said = at_time(said, held.said[0].microseconds)
        elif said:
            held.said = self._tally.dated(said, fields)

    def _take_the_calls(self, held: _Message, fields: Line) -> None:
        """A result may later be masked to save room, so the first one stands."""
        for place, call in enumerate(objects_in(fields.get("toolCalls"))):
            id = text_at(call, "id") or f"call {place}"
            has_ended = len(held.calls.get(id, [])) > 1
            if not has_ended:
                timed = call if written_time(call) else fields
                held.calls[id] = self._tally.dated(call_entries(call), timed)

    def _rewind_to(self, id: str) -> None:
        """Drop this message and all after it. An unknown id drops nothing."""
        while id in self._history:
            _, last = self._history.popitem()
            if last in self._kept:
                del self._kept[last]
                self._tally.passed_over["rewound"] += 1

    def _set(self, changes: Line) -> None:
        self._session = text_at(changes, "sessionId") or self._session
        if isinstance(changes.get("messages"), list):
            now = microseconds(changes.get("lastUpdated"))
            self._replace_the_history(objects_in(changes["messages"]), now)

    def _replace_the_history(self, listed: list[Line], now: int | None) -> None:
        """To compress or mask its history, the client copies messages under new ids.

        The copies are new in this list, or were written just before it.
        """
        ids = {text_at(fields, "id") for fields in listed}
        displaced: dict[tuple[bool, str], list[_Message]] = defaultdict(list)
        for id, held in self._history.items():
            if id not in ids and held.said:
                displaced[held.words].append(held)
        self._history = {}
        may_be_copies = {id for id in ids if id not in self._by_id or self._by_id[id].is_from(now)}
        for fields in listed:
            self._relist(fields)
        for id, held in reversed(list(self._history.items())):  # The end is what gets copied.
            if id in may_be_copies and not held.calls and displaced[held.words]:
                self._kept.pop(held, None)
                original = displaced[held.words].pop()
                self._history[id] = original
                self._by_id[id] = original

    def _relist(self, fields: Line) -> None:
        """Put a message in the new history. A known one keeps its text, which a list may cut."""
        id = text_at(fields, "id")
        held = self._by_id.get(id)
        if held is None:
            self._add(fields)
            return
        self._history[id] = held
        if held in self._kept:
            self._take_the_calls(held, fields)


def _whole_answer(messages: list[_Message]) -> Entry | None:
    """A hook is given all that the model said between two prompts, as one text."""
    texts = [entry.payload["text"] for each in messages for entry in each.said]
    whole = message(ASSISTANT, "\n".join(texts)) if len(texts) > 1 else []
    return whole[0] if whole else None
