"""Takes a tool call from the log through approval to its result, so that it happens once."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from anymo.agent.journal import Call, Journal
from anymo.agent.models.messages import ToolCall
from anymo.agent.owner import AskedCall, Owner
from anymo.agent.tool_calls.approvals import Approvals
from anymo.agent.tool_calls.plugin_hooks import PluginHooks
from anymo.agent.tool_calls.toolbox import Toolbox
from anymo.errors import AnymoError, InputError, ServerError, StorageError, ToolError
from anymo.log.payloads import encode_payload
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.safety.known_keys import mask_known_keys
from anymo.safety.processes import MAX_OUTPUT
from anymo.safety.redact import redact
from anymo.safety.text import shortened
from anymo.tools.builtin import UNRECORDED

UNKNOWN_OUTCOME = "It was interrupted, and its outcome is unknown. Check its effect."
_MAX_LOGGED_BYTES = 4 << 20


class Calls:
    """Logs a run's tool calls before their effect and their results after it."""

    def __init__(
        self,
        *,
        journal: Journal,
        unredacted: UnredactedFiles,
        toolbox: Toolbox,
        approvals: Approvals,
        hooks: PluginHooks,
        owner: Owner,
    ) -> None:
        self._journal = journal
        self._unredacted = unredacted
        self._toolbox = toolbox
        self._approvals = approvals
        self._hooks = hooks
        self._owner = owner

    def events_for(self, calls: Iterable[ToolCall]) -> list[tuple[str, dict[str, Any]]]:
        """Build the events that announce these calls, and keep their exact arguments aside."""
        events: dict[str, dict[str, Any]] = {}
        for given_id, tool, arguments in calls:
            call_id = self._unique_id(given_id, events)
            exact = mask_known_keys(arguments).encode("utf-8", "surrogatepass")
            events[call_id] = {
                "call_id": call_id,
                "tool": tool[:200],
                "arguments": _for_the_log(tool, exact),
                "pending": self._unredacted.keep(self._journal.run.id, exact),
            }
            if self._toolbox.is_a_function(tool):
                events[call_id]["is_a_function"] = True
        return [("tool.called", event) for event in events.values()]

    def settle(self, call: Call) -> dict[str, Any]:
        """Carry out or refuse an open call, log its result, and return that result."""
        self._owner.activity(f"{call.tool} {payload_text(call.arguments)}")
        try:
            result = self._approve_and_perform(call)
        except (ServerError, StorageError):
            raise  # The model cannot fix these. The call stays open.
        except AnymoError as error:
            result = {"error": shortened(redact(str(error)), MAX_OUTPUT)}
        call = self._journal.calls.get(call.call_id, call)
        returned = ("tool.returned", {"call_id": call.call_id, **result})
        self._journal.append(*self._approvals.withdrawals(call), returned)
        for name in (call.pending, *(approval.pending for approval in call.approvals)):
            self._unredacted.drop(self._journal.run.id, name)
        if result.get("error"):
            self._owner.activity(f"  {result['error']}")
        if call.has_started:
            logged = self._journal.calls.get(call.call_id, call).returned or {}
            self._hooks.fire("tool.after", call.tool, arguments=call.arguments, **logged)
        return result

    def _unique_id(self, given: str, in_this_reply: Collection[str]) -> str:
        """The provider's id for a call if it is safe to log and new, or else a numbered one."""
        earlier = self._journal.calls
        is_safe = re.fullmatch(r"[\w-]{1,40}", given, re.ASCII) and redact(given) == given
        if is_safe and given not in earlier and given not in in_this_reply:
            return given
        number = len(earlier) + len(in_this_reply)
        while True:
            numbered = f"call{number:05}"
            if numbered not in earlier and numbered not in in_this_reply:
                return numbered
            number += 1

    def _approve_and_perform(self, call: Call) -> dict[str, Any]:
        exact = self._unredacted.read(self._journal.run.id, call.pending)
        if exact is None:
            raise ToolError("This call's record is gone. Check its effect before calling again.")
        arguments = _parsed(exact)
        if call.has_started and not self._toolbox.is_repeatable(call.tool):
            shown = f"{call.tool}\n{payload_text(arguments)}"
            decision = self._approvals.may_repeat(call, self._asked(call, exact, shown))
            if not decision.granted:
                said = f" The owner said: {decision.reason}" if decision.reason else ""
                raise ToolError(UNKNOWN_OUTCOME + said)
        action = self._toolbox.prepare(call.tool, arguments)
        refusal = self._hooks.fire("tool.before", call.tool, arguments=call.arguments)
        if refusal:
            raise ToolError(refusal)
        # A call that paused for approval still needs it, even from an `Agent` with no `approve`.
        was_asked_about = call.is_a_function and call.approvals and not call.has_started
        while action.is_risky or was_asked_about:
            asked = self._asked(call, exact, action.details)
            decision = self._approvals.may_run(call, asked, action.exact)
            if not decision.granted:
                raise ToolError(self._denial(decision.reason))
            # The file may have changed while the question was open.
            approved = action
            action = self._toolbox.prepare(call.tool, arguments)
            if action.exact == approved.exact:
                break
        self._journal.append(("tool.started", {"call_id": call.call_id}))
        return action.perform()

    def _asked(self, call: Call, exact: bytes, details: str) -> AskedCall:
        """Its arguments are a copy, so that a callback cannot change what runs."""
        return AskedCall(
            run_id=self._journal.run.id, tool=call.tool, arguments=_parsed(exact), details=details
        )

    def _denial(self, reason: str) -> str:
        if reason:
            return f"The owner denied this call, and said: {reason}"
        turns = self._journal.turns
        if turns and turns[-1].by_person:  # The message may well ask for another way.
            return "The owner denied this call, and sent the message that follows."
        return "The owner denied this call. Do not try it another way."


def _parsed(exact: bytes) -> dict[str, Any]:
    try:
        arguments = json.loads(exact.decode("utf-8", "surrogatepass"))
        # The parser lets NaN and lone surrogates through, and this does not.
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "reason", error)
        raise InputError(f"The arguments are not valid JSON ({reason}). Send one object.") from None
    if not isinstance(arguments, dict):
        raise InputError("The arguments must be one JSON object.")
    return arguments


def _for_the_log(tool: str, exact: bytes) -> Any:
    """The arguments as they are logged: whole if possible, or else as shortened text."""
    try:
        arguments = _parsed(exact)
        if tool in UNRECORDED:
            return {name: "(not recorded)" for name in ("key", "value") if name in arguments}
        if len(encode_payload({"arguments": arguments})) <= _MAX_LOGGED_BYTES:
            return arguments
    except InputError:
        pass
    text = "" if tool in UNRECORDED else exact.decode("utf-8", "replace")
    return shortened(redact(text), 2000)
