"""Builds what a model sees of its run from the redacted log, and compacts it as it fills."""

import json
import re
from typing import Any, NamedTuple

from anymo.agent.instructions import instructions_text
from anymo.agent.journal import COMPACTED, Call, Journal, Turn
from anymo.agent.models.messages import Exchange, Request, Result
from anymo.agent.models.reasoning import thoughts_in
from anymo.agent.recollection import Recollection
from anymo.context.compaction import continuation
from anymo.context.packs import Packet
from anymo.context.tokens import count_tokens
from anymo.log.records import ERASURE, MEMORY
from anymo.safety.text import shortened
from anymo.tools.specs import ToolSpec
from anymo.workspace import Workspace

# Shares of the window. The rest is left for the reply.
_COMPACT_ABOVE = 0.75
_KEPT_TURNS_SHARE = 0.2
_SUMMARY_SHARE = 0.1
_RESULTS_SHARE = 0.4
_SMALLEST_WINDOW = 500  # Tokens, as are the next two.
_SMALLEST_RESULT = 100
_OVERHEAD_OF_A_TEXT = 10
_CHARACTERS_IN_A_TOKEN = 3
_GONE = "[This is no longer available.]"
_REQUEST_TO_PROPOSE = (
    "\n\n[If this holds a lasting correction, convention, preference or fact, "
    "call propose_memory with it.]"
)


class _ShownTurn(NamedTuple):
    seq: int
    exchange: Exchange
    tokens: int


class Window:
    """Turns a run's journal into requests that fit a context window of `size` tokens."""

    def __init__(
        self, workspace: Workspace, journal: Journal, recollection: Recollection, size: int
    ) -> None:
        self._recollection = recollection
        self._workspace = workspace
        self._journal = journal
        self.full_size = size
        self._size = size
        self._memory_cursor = workspace.internals.memory.approved.cursor()
        self._built_from: tuple[Any, ...] = ()  # Emptied to make `_refresh` start over.
        self._erasures_from = journal.events[-1].position
        self._turns = journal.turns
        self._rendered_turns = 0
        self._tools: list[ToolSpec] = []
        self._tool_tokens = 0

    def check_memory(self) -> None:
        """Have the next request built anew if any store of memory has changed since last time."""
        cursor = self._workspace.internals.memory.approved.cursor()
        if cursor != self._memory_cursor:
            self._memory_cursor = cursor
            self._built_from = ()

    def request(self, tools: list[ToolSpec]) -> Request:
        """Build the next request, first compacting older turns if the window is nearly full."""
        if tools != self._tools:
            self._tools = tools
            self._tool_tokens = sum(count_tokens(f"{spec.text}{spec.schema}") for spec in tools)
        self._refresh()
        if self.tokens + self._tool_tokens > _COMPACT_ABOVE * self._size:
            self._compact()
        exchanges = [self._opening, *(turn.exchange for turn in self._shown)]
        if not (exchanges[-1].by_person or exchanges[-1].results):
            exchanges.append(Exchange(by_person=True, text="Go on from where you stopped."))
        return Request(
            prefix=self._prefix, tools=tools, exchanges=exchanges, turn_context=self._turn_context
        )

    def shrink(self) -> bool:
        """Halve the window after a provider found it too long. Return whether that saved tokens."""
        before = self.tokens
        self._size = max(min(self._size, before) // 2, _SMALLEST_WINDOW)
        self._built_from = ()
        self._refresh()
        self._compact()
        return self.tokens < before

    def _compact(self) -> None:
        """Replace all but the newest turns by a continuation packet."""
        room = _KEPT_TURNS_SHARE * self._size
        kept = 0
        for turn in reversed(self._shown):
            room -= turn.tokens
            if room < 0 and kept:
                break
            kept += 1
        if kept == len(self._shown):
            return
        budget = int(_SUMMARY_SHARE * self._size)
        self._workspace.compact(self._journal.run.id, budget=budget)
        compaction = {
            "upto": len(self._journal.events),
            "budget": budget,
            "kept_from": self._shown[-kept].seq,
        }
        self._journal.append((COMPACTED, compaction))
        self._refresh()

    def _refresh(self) -> None:
        """Render the new turns, or all of them if something that was shown may have changed."""
        journal = self._journal
        store = self._workspace.internals.log.store
        journal.catch_up()
        last_memory_event = store.last(MEMORY)
        memory_hash = last_memory_event.hash if last_memory_event else None
        new_erasure = next(store.read(None, self._erasures_from, [ERASURE]), None)
        self._erasures_from = journal.events[-1].position + 1
        basis = (memory_hash, journal.compacted)
        journal_was_reset = journal.turns is not self._turns
        if new_erasure or basis != self._built_from or journal_was_reset:
            self._built_from = basis
            self._turns = journal.turns
            self._start_over()
        kept_from = journal.compacted.get("kept_from", 0)
        for turn in journal.turns[self._rendered_turns :]:
            if turn.seq >= kept_from and (turn.text or turn.calls):
                self._show(turn)
        self._rendered_turns = len(journal.turns)

    def _start_over(self) -> None:
        run_id = self._journal.run.id
        self._prefix = self._workspace.prefix(run_id)
        self._prefix += _valid_unicode(instructions_text(self._journal.instructions))
        self._turn_context = self._workspace.turn_context(run_id)
        text = self._opening_text() + self._after_the_prompt(0)
        self._opening = Exchange(by_person=True, text=_valid_unicode(text))
        self._shown: list[_ShownTurn] = []
        self.tokens = sum(map(count_tokens, (self._prefix, self._turn_context, text)))
        self._rendered_turns = 0

    def _opening_text(self) -> str:
        """The task, followed by a worker's context or by the summary of compacted turns."""
        journal = self._journal
        task = journal.task or _GONE
        if journal.compacted:
            earlier = journal.events[: journal.compacted["upto"]]
            packet = continuation(earlier, journal.compacted["budget"])
            message = self._message_being_answered()
            return f"{task}\n\n# Earlier steps, compacted\n{packet.text}{message}"
        handoff = result_text(self._workspace, journal.handoff)
        return f"{task}\n\n# Context\n{handoff}" if handoff else task

    def _message_being_answered(self) -> str:
        """The message that the model was working on, if that very turn was compacted."""
        compacted = self._journal.compacted
        earlier = (turn for turn in reversed(self._journal.turns) if turn.seq < compacted["upto"])
        latest = next((turn for turn in earlier if turn.by_person), None)
        if latest is None or latest.seq >= compacted["kept_from"]:
            return ""
        text = shortened(latest.text, int(_KEPT_TURNS_SHARE * self._size) * _CHARACTERS_IN_A_TOKEN)
        return f"\n\n# The message that you are answering\n{text}"

    def _after_the_prompt(self, seq: int) -> str:
        request = _REQUEST_TO_PROPOSE if seq in self._journal.asked_to_propose else ""
        return self._recollection.text_for(seq) + request

    def _show(self, turn: Turn) -> None:
        said = turn.text + self._after_the_prompt(turn.seq) if turn.by_person else turn.text
        tokens_per_call = int(_RESULTS_SHARE * self._size) // max(len(turn.calls), 1)
        tokens_per_call = max(tokens_per_call, _SMALLEST_RESULT)
        results = tuple(self._result(call, tokens_per_call) for call in turn.calls)
        texts = [said, *thoughts_in(turn.reasoning)]
        texts += [f"{json.dumps(result.arguments)} {result.text}" for result in results]
        tokens = sum(count_tokens(text) + _OVERHEAD_OF_A_TEXT for text in texts)
        exchange = Exchange(turn.by_person, _valid_unicode(said), results, turn.reasoning)
        self._shown.append(_ShownTurn(turn.seq, exchange, tokens))
        self.tokens += tokens

    def _result(self, call: Call, max_tokens: int) -> Result:
        returned = call.returned or {}
        text = result_text(self._workspace, returned) or "(no output)"
        tokens = count_tokens(text)
        if tokens > max_tokens:
            text = shortened(text, len(text) * max_tokens // tokens)
        return Result(
            call_id=call.call_id,
            # An API refuses a history that holds a tool name which it would not accept.
            tool=re.sub(r"[^A-Za-z0-9_-]", "_", call.tool)[:64] or "unnamed",
            arguments=call.arguments if isinstance(call.arguments, dict) else {},
            text=_valid_unicode(text + self._recollection.text_for(call.call_id)),
            failed=bool(returned.get("error")),
        )


def result_text(workspace: Workspace, returned: dict[str, Any]) -> str:
    """Render a call's result, looking up the memory and history it names as they are now."""
    pieces = []
    revision = returned.get("revision")
    if revision:
        standing = workspace.internals.memory.approved.standing([revision])
        pieces.append(str(standing[0].value) if standing else _GONE)
    ids = returned.get("hits")
    if ids:
        passages = workspace.internals.engine.passages(ids)
        for passage in filter(None, map(passages.get, ids)):
            document = passage.document
            why = "approved" if document.verified else "history, not reviewed"
            packet = Packet(
                snippet=passage.text, why_matched=why, source=document.scope, title=document.title
            )
            pieces.append(packet.render())
    return "\n".join(filter(None, [returned.get("output"), *pieces, returned.get("error")]))


def _valid_unicode(text: str) -> str:
    return text.encode("utf-8", "replace").decode()  # A name that is not UTF-8 cannot be sent.
