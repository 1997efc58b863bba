"""Takes in what another system remembered, under that system's own ids as keys."""

from collections.abc import Sequence

import msgspec

from anymo.memory import events
from anymo.memory.corrections import completed
from anymo.memory.items import Content, Grounds, Item, Slot, risks_of
from anymo.memory.store.session import WriteSession


class Arrival(msgspec.Struct, frozen=True, kw_only=True):
    """One memory, checked and scanned for threats."""

    content: Content
    position: str  # In the export.
    source: str  # The system's name.
    details: str  # What else the system knew of it. No model is given this.
    microseconds: int  # When it was last changed there.


class Intake(msgspec.Struct):
    """What became of some arrivals."""

    approved: int = 0
    proposed: int = 0
    unchanged: int = 0
    forgotten: list[Arrival] = []  # Their keys were forgotten here, and must not come back.


def take_in(session: WriteSession, arrivals: Sequence[Arrival], *, approve: bool) -> Intake:
    """Store those that are new to their keys. None is compared with the item of another key."""
    intake = Intake()
    records: dict[Slot, events.MemoryEvent] = {}
    times: list[int] = []
    for arrival in sorted(arrivals, key=lambda each: each.microseconds):
        slot = arrival.content.slot
        if slot in records:  # A key's second version must see the first.
            session.writer.append(list(records.values()), times)
            records, times = {}, []
        if session.writer.was_forgotten(slot):
            intake.forgotten.append(arrival)
            continue
        record = _event_for(session, arrival, approve=approve)
        if record is None:
            intake.unchanged += 1
            continue
        if isinstance(record, events.Proposed):
            intake.proposed += 1
        else:
            intake.approved += 1
        records[slot] = record
        times.append(arrival.microseconds)
    session.writer.append(list(records.values()), times)
    return intake


def _event_for(
    session: WriteSession, arrival: Arrival, *, approve: bool
) -> events.MemoryEvent | None:
    slot = arrival.content.slot
    content = completed(arrival.content, session.view.item(slot))
    may_hold = approve and _may_replace(session.view.holding(slot), arrival)
    # Any earlier revision counts, so that an import neither nags nor undoes a decision.
    same = [old for old in session.view.revisions(slot) if old.value == content.value]
    if same:
        is_approved = may_hold and same[-1].status == "proposed" and not risks_of(same[-1])
        return events.Approved(same[-1].id) if is_approved else None
    revision = session.writer.draft(
        content, origin="import", source=arrival.source, grounds=Grounds(reason=arrival.details)
    )
    if may_hold and not risks_of(content):
        return events.Saved(revision)
    return events.Proposed(revision)


def _may_replace(held: Item | None, arrival: Arrival) -> bool:
    """What was changed here, or came from a newer export, gives way only after a review."""
    if held is None:
        return True
    held_since = round(held.created.timestamp() * 10**6)
    return held.origin == "import" and held_since <= arrival.microseconds
