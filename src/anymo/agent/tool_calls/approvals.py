"""An approval holds for the exact bytes that were shown. Each repeat needs one of its own."""

import os
from typing import Any

from msgspec.structs import replace

from anymo.agent.journal import Approval, Call, Journal
from anymo.agent.owner import AskedCall, Decision, Options, Owner, Paused
from anymo.agent.tool_calls.allowances import allows
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.safety.actor import is_agent
from anymo.safety.processes import MAX_OUTPUT
from anymo.safety.redact import redact
from anymo.safety.text import shortened

# Kept in place of a call's exact bytes when the question is whether to repeat it.
_REPEAT = b"again"
_INTERRUPTED = "This call was interrupted, and may or may not have taken effect:"


class Approvals:
    """Decides whether a call may run: from the log, from the options, or by asking the owner."""

    def __init__(
        self,
        *,
        journal: Journal,
        unredacted: UnredactedFiles,
        owner: Owner,
        options: Options,
        is_cloned: bool,
    ) -> None:
        self._journal = journal
        self._unredacted = unredacted
        self._owner = owner
        self._options = options
        self._is_cloned = is_cloned

    def may_run(self, call: Call, asked: AskedCall, exact: bytes) -> Decision:
        """Say whether the effect described by `exact` is approved. Raise Paused if nobody says."""
        approval = self._approval_for(call, asked.details, exact)
        return self._decide(approval, asked, is_allowed_beforehand=self._is_allowed(asked))

    def may_repeat(self, call: Call, asked: AskedCall) -> Decision:
        """Ask whether to run an interrupted call again. No flag given beforehand covers this."""
        asked = replace(asked, details=f"{_INTERRUPTED}\n{asked.details}", is_a_repeat=True)
        approval = self._approval_for(call, asked.details, _REPEAT)
        return self._decide(approval, asked, is_allowed_beforehand=False)

    def withdrawals(self, call: Call) -> list[tuple[str, Any]]:
        """Build the events that take back the call's unanswered questions."""
        waiting = (approval for approval in call.approvals if approval.granted is None)
        reason = {"reason": "It no longer applies.", "withdrawn": True}
        return [("approval.denied", {"approval_id": approval.id, **reason}) for approval in waiting]

    def _is_allowed(self, asked: AskedCall) -> bool:
        allowances = list(self._options.allow)
        for seq, allowance in self._journal.allowances.items():
            if not self._is_cloned or seq >= self._journal.first_own_seq:
                allowances.append(allowance)
        is_covered = any(allows(each, asked.tool, asked.arguments) for each in allowances)
        return self._options.yes or is_covered

    def _decide(
        self, approval: Approval, asked: AskedCall, *, is_allowed_beforehand: bool
    ) -> Decision:
        options = self._options
        if approval.granted is not None:
            return Decision(approval.granted, approval.said)
        if is_agent():
            raise Paused(asked.details)
        if options.answer is not None and self._is_from_before(approval):
            return self._record(approval, Decision(options.answer, options.reason), "on resuming")
        if is_allowed_beforehand:
            return self._record(approval, Decision(granted=True), "allowed beforehand")
        answer = self._owner.decide(asked.details, asked)
        if answer is None:
            raise Paused(asked.details)
        decision = answer if isinstance(answer, Decision) else Decision(answer)
        return self._record(approval, decision, "when asked")

    def _record(self, approval: Approval, decision: Decision, occasion: str) -> Decision:
        fields = {"approval_id": approval.id, "reason": occasion}
        if decision.reason:
            fields["said"] = decision.reason
        if decision.allows:
            fields["allows"] = decision.allows
        event_type = "approval.granted" if decision.granted else "approval.denied"
        self._journal.append((event_type, fields))
        return decision

    def _approval_for(self, call: Call, details: str, exact: bytes) -> Approval:
        """The latest request about these exact bytes that still holds, or else a new one."""
        for approval in reversed(call.approvals):
            # A log that came with a clone can claim any decision.
            is_foreign = self._is_cloned and approval.granted and self._is_from_before(approval)
            is_spent = approval.was_used and exact == _REPEAT
            if is_spent or is_foreign or approval.is_withdrawn:
                continue
            if self._unredacted.read(self._journal.run.id, approval.pending) == exact:
                return approval
        return self._request(call, details, exact)

    def _request(self, call: Call, details: str, exact: bytes) -> Approval:
        request = {
            "approval_id": os.urandom(6).hex(),
            "call_id": call.call_id,
            "action": shortened(redact(details), MAX_OUTPUT),
            "pending": self._unredacted.keep(self._journal.run.id, exact),
        }
        self._journal.append(*self.withdrawals(call), ("approval.requested", request))
        return self._journal.calls[call.call_id].approvals[-1]

    def _is_from_before(self, approval: Approval) -> bool:
        return approval.seq < self._journal.first_own_seq
