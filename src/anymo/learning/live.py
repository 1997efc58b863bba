"""Learns from what a hook has just recorded."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from anymo.log.events import Log
from anymo.log.runs.conversations import Entry
from anymo.log.runs.speakers import PERSON

if TYPE_CHECKING:  # Most hooks find nothing to propose, and do without the import.
    from anymo.memory.proposing import Proposer


def learn_from(
    proposer: "Callable[[], Proposer]",
    log: Log,
    run_id: str,
    entries: Sequence[Entry],
    last_seq: int,
) -> None:
    """Propose what a person's prompt says, or what a command that worked teaches."""
    for seq, entry in enumerate(entries, last_seq - len(entries) + 1):
        if entry.payload.get("speaker") == PERSON:
            from anymo.learning.extraction import findings_in  # Hooks pay for each import.

            findings = findings_in(entry.payload["text"], seq)
            if findings:
                proposer().learn(run_id, findings)
        elif entry.type == "tool.called" and "error" not in entries[-1].payload:
            from anymo.learning.failures import EVENTS_LOOKED_BACK, awaits_a_cure

            events = list(log.read(run_id, max(seq - EVENTS_LOOKED_BACK, 0)))
            if awaits_a_cure(event for event in events if event.seq < seq):
                from anymo.learning.lessons import lessons_in

                proposer().learn(run_id, lessons_in(events, after=seq - 1), is_late=True)
