"""Erases the content of a run's events, and of the events and artifacts that depend on them."""

from collections.abc import Iterable, Iterator

from anymo.log.events import Event, Log
from anymo.log.records import (
    ERASURE,
    EVENT_VERSION,
    Record,
    as_ranges,
    is_newer_record,
    newer_event_error,
)
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import ARTIFACT, Artifacts
from anymo.log.runs.replay import STATUS_TYPES


def erase_run(log: Log, artifacts: Artifacts, id: str, chosen: set[int] | None = None) -> int:
    """Erase the chosen events of a run, or all, and return how many lost their content.

    Call it inside `Eraser.erasing`, which then removes the copies.
    """
    seqs = set()
    for record in _with_content(log, id):
        _refuse_newer_content(record)
        if chosen is None or record.seq in chosen:
            seqs.add(record.seq)
    seqs |= _requests_settled_by(seqs, log.read(id, types=STATUS_TYPES))
    if seqs:
        # A model's reasoning may repeat what is erased, and no search would show it there.
        reasoning = log.read(id, types=[event_types.REASONED])
        seqs |= {event.seq for event in reasoning if not event.erased}
        artifact_events = log.read(id, types=[ARTIFACT])
        artifacts.mark_for_removal(event for event in artifact_events if event.seq in seqs)
        log.erase(id, as_ranges(seqs))
    return len(seqs)


def refuse_if_not_erasable(log: Log, id: str) -> None:
    """Raise NewerFormatError if `erase_run` would, but before anything has been written."""
    for record in _with_content(log, id):
        _refuse_newer_content(record)


def _with_content(log: Log, id: str) -> Iterator[Record]:
    for record in log.store.read(id):
        if record.erased_by is None and record.type != ERASURE:
            yield record


def _refuse_newer_content(record: Record) -> None:
    """Such an event may have copies that this Anymo cannot find, or depend on the others."""
    # The first test spares ordinary events the hashing that the second needs.
    if record.version != EVENT_VERSION and is_newer_record(record):
        raise newer_event_error(record.stream, record.seq)


def _requests_settled_by(seqs: set[int], events: Iterable[Event]) -> set[int]:
    """Approval requests that would wait again if these decisions were erased without them."""
    requests: dict[str, int] = {}
    settled = set()
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.ApprovalRequested(id) if not event.erased:
                requests[id] = event.seq
            case event_types.ApprovalDecided(id) if event.seq in seqs and id in requests:
                settled.add(requests[id])
    return settled
