"""Reads the conversations that have not been learned from, and notes how far it has come."""

from collections.abc import Callable, Iterator, Sequence

import msgspec

from anymo.learning.by_model import Ask, batches_of, findings_by
from anymo.learning.extraction import findings_in
from anymo.learning.failures import EVENTS_LOOKED_BACK
from anymo.learning.lessons import lessons_in
from anymo.log.events import Event, Log
from anymo.log.runs import event_types
from anymo.log.runs.replay import corrected
from anymo.log.runs.speakers import PERSON, typed_part
from anymo.memory.evidence import Finding, quotable_text, span_of
from anymo.memory.proposing import Proposer

_MARK = "memory.read"
_OPENING = ("run.created", "agent.started")
_TYPES = (*_OPENING, "message", "tool.called", "tool.returned", "correction")


class Report(msgspec.Struct):
    """What one reading did."""

    conversations: int = 0  # Those that had something new.
    proposals: list[str] = []  # Their ids.
    capped: list[str] = []  # The runs that have more, once their proposals have been reviewed.
    unusable: list[str] = []  # The runs for which the model's reply could not be read.


class Reader:
    """Learns with a model if it has one to `ask`, and else with the rules."""

    def __init__(
        self, log: Log, proposer: Proposer, ask: Ask | None = None, window_tokens: int = 0
    ) -> None:
        self._log = log
        self._proposer = proposer
        self._ask = ask
        self._window_tokens = window_tokens
        self.report = Report()

    def read(
        self, run_ids: Sequence[str], progress: Callable[[int, int], None], *, again: bool = False
    ) -> None:
        """Learn from what is new in these runs, or with `again` from all of it."""
        for done, run_id in enumerate(run_ids):
            progress(done, len(run_ids))
            self._read_run(run_id, -1 if again else self._read_so_far(run_id))
        progress(len(run_ids), len(run_ids))

    def _read_run(self, run_id: str, after: int) -> None:
        last = self._log.store.last(run_id)
        if last is None or last.seq <= after:
            return
        start = max(after - EVENTS_LOOKED_BACK, 0)
        events = list(corrected(list(self._log.read(run_id, start, _TYPES))))
        new = [event for event in events if event.seq > after]
        if not any(event.type not in _OPENING for event in new):
            return
        self.report.conversations += 1
        if not self._propose(run_id, list(lessons_in(events, after))):
            return
        for upto, findings in self._findings(run_id, _prompts_in(new)):
            if findings is None:
                self.report.unusable.append(run_id)
                return
            if not self._propose(run_id, findings):
                return
            if self._ask:  # So that Ctrl-C wastes one request at most.
                self._mark(run_id, upto)
        self._mark(run_id, new[-1].seq)

    def _findings(
        self, run_id: str, prompts: dict[int, str]
    ) -> Iterator[tuple[int, list[Finding] | None]]:
        """Yield the number of an event, and what was found up to there."""
        if self._ask is None:
            found = [each for seq, text in prompts.items() for each in findings_in(text, seq)]
            yield max(prompts, default=0), found
            return
        for messages in batches_of(prompts, self._window_tokens):
            findings = findings_by(self._ask, messages)
            yield max(messages), findings and [f for f in findings if self._is_quoted(f, run_id)]

    def _is_quoted(self, finding: Finding, run_id: str) -> bool:
        return all(span_of(quotation, self._log, run_id) for quotation in finding.quotations)

    def _propose(self, run_id: str, findings: list[Finding]) -> bool:
        """Returns whether there was room for all."""
        learned = self._proposer.learn(run_id, findings, is_late=True)
        self.report.proposals += [item.id for item in learned.items if not item.duplicate]
        if learned.is_capped:
            self.report.capped.append(run_id)
        return not learned.is_capped

    def _read_so_far(self, run_id: str) -> int:
        marks = [event.payload for event in self._log.read(_stream(run_id), types=[_MARK])]
        return max((mark["upto"] for mark in marks if mark), default=-1)

    def _mark(self, run_id: str, upto: int) -> None:
        if upto > self._read_so_far(run_id):
            self._log.append(_stream(run_id), [(_MARK, {"upto": upto})])


def _prompts_in(events: list[Event]) -> dict[int, str]:
    prompts = {}
    task = ""
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.RunCreated():
                task = quotable_text(event)
            case event_types.AgentStarted() if task and _is_started_by_a_person(event):
                prompts[0] = typed_part(task)
            case event_types.Message(speaker, text) if speaker == PERSON:
                prompts[event.seq] = typed_part(text)
    return prompts


def _is_started_by_a_person(started: Event) -> bool:
    """The built-in agent says so. Any other run's task is a label that a program gave it."""
    return isinstance(started.payload, dict) and started.payload.get("speaker") == PERSON


def _stream(run_id: str) -> str:
    """The marks are kept beside the run, which would otherwise look as if it had gone on."""
    return f"{run_id}.learning"
