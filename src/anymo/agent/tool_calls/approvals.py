"""An approval holds for the exact bytes that were shown. Each repeat needs one of its own."""

import os
from typing import Any

from anymo.agent.journal import Approval, Call, Journal
from anymo.agent.owner import Options, Owner, Paused
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.safety.actor import is_agent
from anymo.safety.processes import MAX_OUTPUT, shortened
from anymo.safety.redact import redact

_AGAIN = b"again"


class Approvals:
    def __init__(
        self,
        journal: Journal,
        pending: UnredactedFiles,
        owner: Owner,
        options: Options,
        is_cloned: bool,
    ) -> None:
        self._journal, self._pending, self._owner = journal, pending, owner
        self._options, self._is_cloned = options, is_cloned

    def may_run(self, call: Call, details: str, exact: bytes) -> bool:
        beforehand = self._options.yes or call.tool in self._options.allow
        return self._settle(call, details, exact, f"Allow this {call.tool}?", beforehand)

    def may_repeat(self, call: Call, details: str) -> bool:
        """No flag given beforehand covers this: only a person can know what happened."""
        details = f"This call was interrupted, and may or may not have taken effect:\n{details}"
        return self._settle(call, details, _AGAIN, "Run it again?", False)

    def withdrawals(self, call: Call) -> list[tuple[str, Any]]:
        waiting = (approval for approval in call.approvals if approval.granted is None)
        reason = {"reason": "It no longer applies.", "withdrawn": True}
        return [("approval.denied", {"approval_id": approval.id, **reason}) for approval in waiting]

    def _settle(
        self, call: Call, details: str, exact: bytes, question: str, beforehand: bool
    ) -> bool:
        approval = self._standing(call, exact) or self._request(call, details, exact)
        if approval.granted is not None:
            return approval.granted
        if is_agent():
            raise Paused(details)
        if self._options.answer is not None and self._is_from_before(approval):
            granted, reason = self._options.answer, "on resuming"
        elif beforehand:
            granted, reason = True, "allowed beforehand"
        elif (decision := self._owner.decide(details, question)) is None:
            raise Paused(details)
        else:
            granted, reason = decision, "at the terminal"
        type = "approval.granted" if granted else "approval.denied"
        self._journal.append((type, {"approval_id": approval.id, "reason": reason}))
        return granted

    def _standing(self, call: Call, exact: bytes) -> Approval | None:
        for approval in reversed(call.approvals):
            # A log that came with a clone can claim any decision.
            is_foreign = self._is_cloned and approval.granted and self._is_from_before(approval)
            is_spent = approval.was_used and exact == _AGAIN
            is_usable = not (is_spent or is_foreign or approval.is_withdrawn)
            if is_usable and self._pending.read(self._journal.run.id, approval.pending) == exact:
                return approval
        return None

    def _request(self, call: Call, details: str, exact: bytes) -> Approval:
        request = {
            "approval_id": os.urandom(6).hex(),
            "call_id": call.call_id,
            "action": shortened(redact(details), MAX_OUTPUT),
            "pending": self._pending.keep(self._journal.run.id, exact),
        }
        self._journal.append(*self.withdrawals(call), ("approval.requested", request))
        return self._journal.calls[call.call_id].approvals[-1]

    def _is_from_before(self, approval: Approval) -> bool:
        return approval.seq < self._journal.first_own_seq
