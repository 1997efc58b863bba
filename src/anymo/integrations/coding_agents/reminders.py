"""The short lines by which a hook keeps memory filling: to the agent, and to its owner."""

from contextlib import suppress

from anymo.context.hook_context import Listener
from anymo.internals import Internals
from anymo.log.runs.backlog import Batch
from anymo.log.runs.conversations import Entry
from anymo.safety.text import counted
from anymo.storage.sqlite import LockedError, waiting_at_most

WHAT_TO_PROPOSE = (
    "Call anymo_memory_propose (or run `anymo memory save KEY TEXT --propose`) for what will "
    "still matter in later conversations: the user's corrections, conventions and preferences, "
    "and facts that the code does not show. Not for this task's details.\n"
)
_REQUEST = (
    "If this prompt holds a lasting correction, convention, preference or fact, "
    "call anymo_memory_propose with it.\n"
)
_ANNOUNCED = "memory.announced"


def request_to_propose(prompt: str, *, rules_have_run: bool) -> str:
    """Return the line that asks the agent, if the prompt may hold more than the rules found."""
    from anymo.learning.extraction import rule_based
    from anymo.learning.hints import may_be_lasting  # Hooks pay for each import.

    proposed = [sentence for _, sentence in rule_based(prompt)] if rules_have_run else []
    return _REQUEST if may_be_lasting(prompt, proposed) else ""


def notice_of_proposals(parts: Internals, listener: Listener) -> str:
    """Return the line that tells the owner of waiting proposals, once in a conversation."""
    with suppress(LockedError), waiting_at_most(0.1):
        waiting = parts.memory.proposer.count_waiting()
        if waiting and not _was_announced(parts, listener):
            entries = [Entry(_ANNOUNCED, {"waiting": waiting})]
            parts.backlog.record(
                Batch(conversation=listener.conversation, client=listener.client, entries=entries)
            )
            proposals = counted(waiting, "memory proposal")
            return f"Anymo: {proposals} to review. Run `anymo review` in your own terminal."
    return ""


def _was_announced(parts: Internals, listener: Listener) -> bool:
    kept = [entry.type for entry in parts.backlog.entries_of(listener.conversation)]
    return _ANNOUNCED in kept or any(parts.log.read(listener.run_id, types=[_ANNOUNCED]))
