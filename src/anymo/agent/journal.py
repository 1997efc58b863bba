"""Works out where a run stands from its events, in the same way for a live and a resumed run."""

import copy
from collections.abc import Callable
from typing import Any

import msgspec

from anymo.context.recall.given import GIVEN, Delivery, delivery_in
from anymo.errors import NewerFormatError
from anymo.log.events import Event, Log, refuse_newer, undamaged
from anymo.log.records import ERASURE
from anymo.log.runs.api import Run
from anymo.log.runs.event_types import INSTRUCTED, REASONED
from anymo.log.runs.replay import RunState, advanced, corrected
from anymo.log.runs.speakers import ASSISTANT

AGENT = "anymo"
ASKED_TO_PROPOSE = "memory.asked"
COMPACTED = "compaction.applied"
_ROLES = ("task", "skill")
_CALL_FIELDS = ("call_id", "tool", "arguments", "pending", "expect", "is_a_function")


class Approval(msgspec.Struct):
    """A question to the owner about one call. `granted` is None until it is answered."""

    id: str
    pending: str  # The name of the unredacted file that holds exactly what was shown.
    seq: int
    granted: bool | None = None
    said: str = ""  # The owner's reason for a no.
    is_withdrawn: bool = False
    was_used: bool = False  # The call has started since.


class Call(msgspec.Struct):
    """One tool call, and how far it has come. `returned` is None while it is open."""

    call_id: str
    tool: str
    arguments: Any = None  # Redacted.
    pending: str = ""  # The name of the unredacted file that holds the exact arguments.
    expect: str = ""
    is_a_function: bool = False  # Its tool is a Python program's own.
    seq: int = 0
    has_started: bool = False
    approvals: list[Approval] = []
    returned: dict[str, Any] | None = None


class Turn(msgspec.Struct):
    """A person's message, or one reply of the model with the calls that it made."""

    seq: int
    by_person: bool = False
    speaker: str = ASSISTANT
    text: str = ""
    calls: list[Call] = []
    reasoning: dict[str, Any] = {}  # What its provider needs back with it.


class Journal:
    """A run's turns, calls and approvals, kept in step with its events."""

    def __init__(self, run: Run, log: Log) -> None:
        self.run = run
        self.listener: Callable[[Event], object] | None = None
        self._log = log
        self._reset()
        self.catch_up()
        self.first_own_seq = len(self.events)  # Earlier events were there before this driver.

    @property
    def is_task(self) -> bool:
        """Whether a model works on this run. Otherwise it runs a skill's steps."""
        return self.started.get("role") == "task"

    @property
    def has_work_left(self) -> bool:
        """Whether resuming the run without a message would do anything."""
        status = self.state.status
        has_steps_left = self.open_calls or (self.calls and status != "failed")
        return bool(self.task and (self.is_task or has_steps_left) and status != "completed")

    @property
    def last_reply(self) -> str | None:
        """The text of the latest turn, which in a completed run is the model's answer."""
        return self.turns[-1].text if self.turns else None

    @property
    def unanswered_prompt(self) -> Turn | None:
        """The task or the latest message, if the model has yet to reply to it."""
        if self.turns:
            return self.turns[-1] if self.turns[-1].by_person else None
        speaker = self.started.get("speaker", "")
        return Turn(0, by_person=True, speaker=speaker, text=self.task) if self.task else None

    def reopen(self) -> None:
        """Catch up when the run is locked again. Its log may have been replaced meanwhile."""
        last = self.events[-1]
        if next(self._log.read(self.run.id, last.seq), None) != last:
            self._reset()
        self.catch_up()
        self.first_own_seq = len(self.events)

    def report_to(self, listener: Callable[[Event], object] | None, first_seq: int) -> None:
        """Tell the listener of each event from `first_seq` on, now and as they come."""
        self.listener = listener
        self._report(first_seq)

    def append(self, *events: tuple[str, Any]) -> None:
        """Add events to the run, all or none, and apply them."""
        self.run.append_batch(events)
        self.catch_up()

    def catch_up(self) -> None:
        """Apply the run's new events, including those of others, such as an erasure."""
        known = len(self.events)
        new = self._read_from(known)
        if self.events and any(event.type in (ERASURE, "correction") for event in new):
            self._reset()
            new = self._read_from(0)
        self.events += new
        advanced(self.state, new)
        for event in corrected(new):
            self._apply(event, event.payload if isinstance(event.payload, dict) else {})
        self._report(known)

    def _report(self, first_seq: int) -> None:
        if self.listener:
            for event in self.events[first_seq:]:
                self.listener(copy.deepcopy(event))  # What it changes must not reach the run.

    def _read_from(self, seq: int) -> list[Event]:
        events = list(map(undamaged, self._log.read(self.run.id, seq)))
        for event in events:
            require_understood(event)
        return events

    def _reset(self) -> None:
        self.events: list[Event] = []
        self.state = RunState()
        self.cached_tokens = 0
        self.task: str | None = None
        self.started: dict[str, Any] = {}
        self.handoff: dict[str, Any] = {}
        self.instructions: dict[str, Any] = {}
        self.turns: list[Turn] = []
        self.calls: dict[str, Call] = {}
        self.open_calls: dict[str, Call] = {}
        self.found_tools: list[str] = []
        self.compacted: dict[str, int] = {}
        self.used_tools: set[str] = set()  # Those that have run.
        self.used_functions: set[str] = set()  # Those of a Python program that were called.
        self.allowances: dict[int, str] = {}  # For the rest of the run, by their event's number.
        # The memory that was recalled, by a call's id or a message's `seq`. The task's `seq` is 0.
        self.deliveries: dict[str | int, list[Delivery]] = {}
        self.asked_to_propose: set[int] = set()  # By a message's `seq` too.
        self._approvals: dict[str, Approval] = {}

    def _apply(self, event: Event, fields: dict[str, Any]) -> None:
        call = self.calls.get(str(fields.get("call_id")))
        match event.type:
            case "run.created":
                self.task = fields.get("task")
            case "agent.started" if not self.started:
                self.started = fields
            case "handoff.created":
                self.handoff = fields
            case "provider.responded":
                self.turns.append(Turn(event.seq))
                self.cached_tokens += fields.get("cached_tokens", 0)
            case "message" if fields.get("speaker") == ASSISTANT and self.turns:
                self.turns[-1].text = str(fields.get("text", ""))
            case "message" if fields.get("text"):
                speaker = str(fields.get("speaker"))
                text = str(fields["text"])
                self.turns.append(Turn(event.seq, by_person=True, speaker=speaker, text=text))
            case "tool.called" if fields.get("call_id") and "pending" in fields:
                self._open_call(fields, event.seq)
            case "approval.requested" if call:
                approval = Approval(
                    id=fields["approval_id"], pending=fields.get("pending", ""), seq=event.seq
                )
                call.approvals.append(approval)
                self._approvals[approval.id] = approval
            case "approval.granted" | "approval.denied":
                self._decide(event, fields)
            case "tool.started" if call:
                call.has_started = True
                self.used_tools.add(call.tool)
                for approval in call.approvals:
                    approval.was_used = True
            case "tool.returned" if call:
                call.returned = fields
                self.open_calls.pop(call.call_id, None)
                self.found_tools += fields.get("found", ())
            case _ if event.type == REASONED and self.turns:
                self.turns[-1].reasoning = fields
            case _ if event.type == COMPACTED and fields:
                self.compacted = fields
            case _ if event.type == GIVEN:
                delivery = delivery_in(event)
                place = delivery.call_id or delivery.message
                self.deliveries.setdefault(place, []).append(delivery)
            case _ if event.type == INSTRUCTED:
                self.instructions = fields
            case _ if event.type == ASKED_TO_PROPOSE and "message" in fields:
                self.asked_to_propose.add(fields["message"])

    def _decide(self, event: Event, fields: dict[str, Any]) -> None:
        asked = self._approvals.get(str(fields.get("approval_id")))
        if asked:
            asked.granted = event.type == "approval.granted"
            asked.said = str(fields.get("said", ""))
            asked.is_withdrawn = "withdrawn" in fields
            if asked.granted and fields.get("allows"):
                self.allowances[event.seq] = str(fields["allows"])

    def _open_call(self, fields: dict[str, Any], seq: int) -> None:
        call = Call(**{name: fields[name] for name in _CALL_FIELDS if name in fields}, seq=seq)
        self.calls[call.call_id] = call
        self.open_calls[call.call_id] = call
        if call.is_a_function:
            self.used_functions.add(call.tool)
        if self.turns:
            self.turns[-1].calls.append(call)


def require_understood(event: Event) -> None:
    """Raise NewerFormatError if a run cannot safely go on past this event.

    Unknown types and fields are passed over. An event of a higher version is not, and nor
    is an unknown role, which decides how the run is driven.
    """
    refuse_newer(event)
    if event.type == "agent.started" and isinstance(event.payload, dict):
        role = event.payload.get("role")
        if event.payload.get("agent") == AGENT and role and role not in _ROLES:
            raise NewerFormatError(f"The run {event.stream[:12]}")
