"""Recalls memory for the built-in agent, as hooks do for coding agents. Only ids are logged."""

from anymo.agent.journal import Call, Journal
from anymo.context.recall import marks, start, wording
from anymo.context.recall.chooser import cut_short
from anymo.context.recall.given import Delivery, Given, delivery_of
from anymo.context.recall.moments import Moment
from anymo.context.recall.records import Recalled
from anymo.context.recall.wording import Limit
from anymo.workspace import Workspace

_FILE_TOOLS = ("read_file", "write_file", "edit_file")
_CHARACTERS_PER_WINDOW_TOKEN = 0.3  # So that one recall takes under a tenth of the window.


class Recollection:
    """Brings memory with the task, with each message, and with the result of each call."""

    def __init__(self, workspace: Workspace, journal: Journal, window_tokens: int) -> None:
        self._memory = workspace.internals.memory.approved
        self._chooser = workspace.internals.chooser
        self._journal = journal
        room = int(window_tokens * _CHARACTERS_PER_WINDOW_TOKEN)
        self._limit = Limit(min(room, Limit().most))

    def with_the_prompt(self) -> None:
        """Recall memory for an unanswered task or message. A task also gets the standing rules."""
        prompt = self._journal.unanswered_prompt
        if prompt is None or prompt.seq in self._journal.deliveries:
            return
        if not self._journal.turns:
            others = self._memory.without(self._in_the_instructions())
            self._record(start.beside_a_prefix(others, self._limit).delivery())
        self._recall(Moment(prompt=prompt.text), message=prompt.seq)

    def after(self, call: Call) -> None:
        """Recall memory for a finished call's file, command or error."""
        if not isinstance(call.arguments, dict):
            return
        path = call.arguments.get("path") if call.tool in _FILE_TOOLS else None
        command = call.arguments.get("command") if call.tool == "shell" else None
        returned = call.returned or {}
        has_failed = call.has_started and returned.get("error")
        moment = Moment(
            files=(path,) if isinstance(path, str) else (),
            commands=(command,) if isinstance(command, str) else (),
            error=f"{returned.get('output') or ''}\n{returned['error']}" if has_failed else "",
        )
        self._recall(moment, call_id=call.call_id)

    def text_for(self, place: str | int) -> str:
        """Return what follows a call's result or a prompt, as memory is now.

        `place` is the call's id, or the number of the prompt's event.
        """
        deliveries = self._journal.deliveries.get(place, [])
        return "".join(self._text_of(each.ids + each.listed) for each in deliveries)

    def _recall(self, moment: Moment, *, call_id: str = "", message: int = 0) -> None:
        given = self._given()
        matches = self._chooser.in_memory(moment, given)
        if matches:
            given.had.update(item.id for item in self._memory.pinned())  # In the prefix.
            chosen = self._chooser.fitting(matches, given, self._limit)
            if chosen:
                self._record(delivery_of(chosen)._replace(call_id=call_id, message=message))

    def _given(self) -> Given:
        """Return what the model still has. What came with a compacted turn may be given again."""
        journal = self._journal
        kept_from = journal.compacted.get("kept_from", 0)
        given = Given().with_also(set(self._in_the_instructions()))
        for place, deliveries in journal.deliveries.items():
            if place == 0 or self._seq_of(place) >= kept_from:
                for delivery in deliveries:
                    given.add(delivery)
        return given

    def _seq_of(self, place: str | int) -> int:
        if isinstance(place, int):
            return place
        call = self._journal.calls.get(place)
        return call.seq if call else -1

    def _in_the_instructions(self) -> list[str]:
        """The rules that were imported from a file which the model has whole."""
        return list(self._journal.instructions.get("memories", ()))

    def _record(self, delivery: Delivery) -> None:
        if delivery.ids or delivery.listed:
            self._journal.append(delivery.as_event())

    def _text_of(self, ids: list[str]) -> str:
        room = self._limit
        recalled = []
        whole = [Recalled.whole(item, "start", "") for item in self._memory.standing(ids)]
        for each in marks.marked(whole, self._memory):
            if not room.holds(wording.line_of(each)):
                each = cut_short(each, self._limit)
            room = room.without(wording.line_of(each))
            recalled.append(each)
        return f"\n\n{wording.reply(recalled).rstrip()}" if recalled else ""
