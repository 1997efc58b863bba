"""Adds a person's message to a run, as the start of another turn."""

from typing import Any

from anymo.agent.journal import Call, Journal
from anymo.agent.tool_calls.calls import UNKNOWN_OUTCOME
from anymo.errors import InputError
from anymo.log.runs.speakers import AGENT, PERSON
from anymo.safety.actor import is_agent
from anymo.safety.text import abridged

_NOT_RUN = "Not run, since the owner stopped the turn."


def speaker() -> str:
    """Say who is giving a task or a message. Nothing is learned from an agent's."""
    return AGENT if is_agent() else PERSON


def message_events(journal: Journal, text: str, *, is_answered: bool) -> list[tuple[str, Any]]:
    """Build the events that add a message, or raise InputError if the run cannot take it now.

    `is_answered` says that a decision on the waiting call comes with the message.
    """
    short_id = journal.run.id[:12]
    if not text.strip():
        raise InputError("The message is empty.")
    if not journal.is_task:
        raise InputError(f"The run {short_id} runs a skill's steps, and has no model to talk to.")
    waiting = list(journal.state.pending_approvals.values())
    if waiting and not is_answered:
        raise InputError(
            f"The message was not added, since the run {short_id} waits for an approval. Settle "
            f"this first, with `anymo resume {short_id} --approve` or `--deny` (in Python, "
            f"`approve=True` or `False`): {abridged(waiting[0], 300)}"
        )
    left_over = [] if waiting else journal.open_calls.values()
    dropped = [_dropped(call) for call in left_over if not _has_a_decision(call)]
    return [*dropped, ("message", {"speaker": speaker(), "text": text})]


def _has_a_decision(call: Call) -> bool:
    """Tell whether the call has an answer, as from the console, that the run has yet to act on."""
    return any(not (each.was_used or each.is_withdrawn) for each in call.approvals)


def _dropped(call: Call) -> tuple[str, Any]:
    error = UNKNOWN_OUTCOME if call.has_started else _NOT_RUN
    return "tool.returned", {"call_id": call.call_id, "error": error}
