"""What a model sees of its run: the log as redacted, compacted when the window fills."""

import json
import re
from typing import Any

from anymo.agent.journal import COMPACTED, Call, Journal, Turn
from anymo.agent.models.messages import Exchange, Request, Result
from anymo.context.compaction import continuation
from anymo.context.packs import Packet
from anymo.context.tokens import count_tokens
from anymo.log.records import ERASURE
from anymo.memory.api import threat_in
from anymo.memory.store.view import STREAM, MemoryView
from anymo.safety.processes import shortened
from anymo.tools.specs import ToolSpec
from anymo.workspace import Workspace

# Shares of the window. The rest is left for the reply.
_FULL, _KEPT, _PACKET, _RESULTS = 0.75, 0.2, 0.1, 0.4
_GONE = "[This is no longer available.]"


class Window:
    def __init__(self, workspace: Workspace, journal: Journal, size: int) -> None:
        self._workspace, self._journal, self._size = workspace, journal, size
        self._built_from: tuple[Any, ...] = ()
        self._erasures_from = journal.events[-1].position
        self._turns = journal.turns
        self._rendered = 0
        self._tools: tuple[list[ToolSpec], int] = [], 0
        self._skills = workspace.internals.skills.index_lines()

    def request(self, tools: list[ToolSpec]) -> Request:
        if tools != self._tools[0]:
            self._tools = tools, sum(count_tokens(f"{s.text}{s.schema}") for s in tools)
        self._refresh()
        if self.tokens + self._tools[1] > _FULL * self._size:
            self._compact()
        exchanges = [self._opening, *(exchange for _, exchange, _ in self._shown)]
        if not (exchanges[-1].by_person or exchanges[-1].results):
            exchanges.append(Exchange(True, "Go on from where you stopped."))
        return Request(self._prefix, tools, exchanges, self._turn_context)

    def shrink(self) -> bool:
        """The provider's window proved smaller than its profile says. False if nothing can go."""
        before = self.tokens
        self._size = max(min(self._size, before) // 2, 500)
        self._built_from = ()
        self._refresh()
        self._compact()
        return self.tokens < before

    def _compact(self) -> None:
        """Replace all but the newest turns by a continuation packet."""
        room, kept = _KEPT * self._size, 0
        for _, _, tokens in reversed(self._shown):
            room -= tokens
            if room < 0 and kept:
                break
            kept += 1
        if kept == len(self._shown):
            return
        budget = int(_PACKET * self._size)
        self._workspace.compact(self._journal.run.id, budget=budget)
        upto, kept_from = len(self._journal.events), self._shown[-kept][0]
        self._journal.append((COMPACTED, {"upto": upto, "budget": budget, "kept_from": kept_from}))
        self._refresh()

    def _refresh(self) -> None:
        """Only new turns are rendered, unless something that was shown may have changed."""
        journal, log = self._journal, self._workspace.internals.log
        journal.catch_up()
        memory = log.store.last(STREAM)
        position, self._erasures_from = self._erasures_from, journal.events[-1].position + 1
        was_erased = next(log.store.read(None, position, [ERASURE]), None)
        basis = (memory and memory.hash, journal.compacted)
        if was_erased or basis != self._built_from or journal.turns is not self._turns:
            self._built_from, self._turns = basis, journal.turns
            self._start_over()
        for turn in journal.turns[self._rendered :]:
            if turn.seq >= journal.compacted.get("kept_from", 0) and (turn.text or turn.calls):
                self._show(turn)
        self._rendered = len(journal.turns)

    def _start_over(self) -> None:
        journal, run_id = self._journal, self._journal.run.id
        self._prefix = self._workspace.prefix(run_id, skills=self._skills)
        self._turn_context = self._workspace.turn_context(run_id)
        text = journal.task or _GONE
        if not journal.compacted and (handoff := result_text(self._workspace, journal.handoff)):
            text += f"\n\n# Context\n{handoff}"
        if compacted := journal.compacted:
            packet = continuation(journal.events[: compacted["upto"]], compacted["budget"])
            text += f"\n\n# Earlier steps, compacted\n{packet.text}"
        self._opening = Exchange(True, _valid(text))
        self._shown: list[tuple[int, Exchange, int]] = []
        self.tokens = sum(map(count_tokens, (self._prefix, self._turn_context, text)))
        self._rendered = 0

    def _show(self, turn: Turn) -> None:
        most = max(int(_RESULTS * self._size) // max(len(turn.calls), 1), 100)
        results = tuple(self._result(call, most) for call in turn.calls)
        texts = [turn.text, *(f"{json.dumps(r.arguments)} {r.text}" for r in results)]
        tokens = sum(count_tokens(text) + 10 for text in texts)
        self._shown.append((turn.seq, Exchange(turn.by_person, _valid(turn.text), results), tokens))
        self.tokens += tokens

    def _result(self, call: Call, most: int) -> Result:
        fields = call.returned or {}
        text = result_text(self._workspace, fields) or "(no output)"
        if (tokens := count_tokens(text)) > most:
            text = shortened(text, len(text) * most // tokens)
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        # An API refuses a history that names a tool in a way that it would not take.
        tool = re.sub(r"[^A-Za-z0-9_-]", "_", call.tool)[:64] or "unnamed"
        return Result(call.call_id, tool, arguments, _valid(text), bool(fields.get("error")))


def result_text(workspace: Workspace, returned: dict[str, Any]) -> str:
    """A call's result, with the memory and history that it names as they stand now."""
    pieces = []
    if revision := returned.get("revision"):
        pieces.append(workspace.internals.memory.read(lambda ledger: _value(ledger, revision)))
    if ids := returned.get("hits"):
        found = workspace.internals.engine.passages(ids)
        for passage in filter(None, map(found.get, ids)):
            document = passage.document
            why = "approved" if document.verified else "history, not reviewed"
            packet = Packet(
                snippet=passage.text, why_matched=why, source=document.scope, title=document.title
            )
            pieces.append(packet.render())
    return "\n".join(filter(None, [returned.get("output"), *pieces, returned.get("error")]))


def _value(ledger: MemoryView, revision: str) -> str:
    item = ledger.revision(revision)
    stands = item and item.status in ("approved", "superseded") and ledger.item(item.slot)
    return str(item.value) if item and stands and not threat_in(item) else _GONE


def _valid(text: str) -> str:
    return text.encode("utf-8", "replace").decode()  # A name that is not UTF-8 cannot be sent.
