"""Where a run stands, as a fold over its events. A live run and a resumed one share this path."""

from typing import Any

import msgspec

from anymo.log.events import Event, Log, undamaged
from anymo.log.records import ERASURE
from anymo.log.runs.api import Run
from anymo.log.runs.replay import corrected

COMPACTED = "compaction.applied"


class Approval(msgspec.Struct):
    id: str
    pending: str  # Names the exact bytes that were shown.
    seq: int
    granted: bool | None = None
    is_withdrawn: bool = False
    was_used: bool = False  # The call has started since.


class Call(msgspec.Struct):
    call_id: str
    tool: str
    arguments: Any = None  # Redacted. `pending` names the exact ones.
    pending: str = ""
    expect: str = ""
    has_started: bool = False
    approvals: list[Approval] = []
    returned: dict[str, Any] | None = None


class Turn(msgspec.Struct):
    seq: int
    by_person: bool = False
    text: str = ""
    calls: list[Call] = []


class Journal:
    def __init__(self, run: Run, log: Log) -> None:
        self.run, self._log = run, log
        self._reset()
        self.catch_up()
        self.first_own_seq = len(self.events)

    @property
    def is_task(self) -> bool:
        """Whether a model works on it. Otherwise it runs a skill's steps."""
        return self.started.get("role") == "task"

    def append(self, *events: tuple[str, Any]) -> None:
        self.run.append_batch(events)
        self.catch_up()

    def catch_up(self) -> None:
        """Also takes in what others have done to the run, such as forgetting part of it."""
        new = list(map(undamaged, self._log.read(self.run.id, len(self.events))))
        if self.events and any(event.type in (ERASURE, "correction") for event in new):
            self._reset()
            new = list(map(undamaged, self._log.read(self.run.id)))
        self.events += new
        for event in corrected(new):
            self._apply(event, event.payload if isinstance(event.payload, dict) else {})

    def _reset(self) -> None:
        self.events: list[Event] = []
        self.task: str | None = None
        self.started: dict[str, Any] = {}
        self.handoff: dict[str, Any] = {}
        self.turns: list[Turn] = []
        self.calls: dict[str, Call] = {}
        self.open_calls: dict[str, Call] = {}
        self.found_tools: list[str] = []
        self.compacted: dict[str, int] = {}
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
            case "message" if fields.get("speaker") == "assistant" and self.turns:
                self.turns[-1].text = str(fields.get("text", ""))
            case "message" if fields.get("text"):
                self.turns.append(Turn(event.seq, True, str(fields["text"])))
            case "tool.called" if fields.get("call_id") and "pending" in fields:
                known = ("call_id", "tool", "arguments", "pending", "expect")
                call = Call(**{name: fields[name] for name in known if name in fields})
                self.calls[call.call_id] = self.open_calls[call.call_id] = call
                if self.turns:
                    self.turns[-1].calls.append(call)
            case "approval.requested" if call:
                approval = Approval(fields["approval_id"], fields.get("pending", ""), event.seq)
                call.approvals.append(approval)
                self._approvals[approval.id] = approval
            case "approval.granted" | "approval.denied":
                if asked := self._approvals.get(str(fields.get("approval_id"))):
                    asked.granted = event.type == "approval.granted"
                    asked.is_withdrawn = "withdrawn" in fields
            case "tool.started" if call:
                call.has_started = True
                for approval in call.approvals:
                    approval.was_used = True
            case "tool.returned" if call:
                call.returned = fields
                self.open_calls.pop(call.call_id, None)
                self.found_tools += fields.get("found", ())
            case _ if event.type == COMPACTED and fields:
                self.compacted = fields
