"""Counts a memory straight from its events, which is several times quicker than building a view."""

from anymo.log.events import Log, undamaged
from anymo.log.records import MEMORY
from anymo.memory import events
from anymo.memory.items import Counts, Revision, Slot


def counts_in(log: Log) -> Counts | None:
    """Count the items and proposals. None if only a view can tell, as after an undo or erasure."""
    has_value: dict[Slot, bool] = {}
    waiting: dict[str, Revision] = {}
    for event in log.read(MEMORY):
        match events.decode(undamaged(event)):
            case events.Proposed(revision):
                waiting[revision.id] = revision
            case events.Saved(revision):
                has_value[revision.slot] = revision.value is not None
            case events.Approved(id) if id in waiting:
                revision = waiting.pop(id)
                has_value[revision.slot] = revision.value is not None
            case events.Rejected(id) | events.Withdrawn(id):
                waiting.pop(id, None)
            case _:
                return None
    return Counts(items=sum(has_value.values()), pending=len(waiting), problems={})
