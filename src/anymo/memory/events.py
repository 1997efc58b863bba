"""The events of the log's memory stream as typed records, and their stored form.

A newer Anymo may have written some of them. An unknown event, field or origin changes nothing
that this version serves, so it is passed over. An unknown namespace, type or verdict could decide
who is told what, so it stops memory with the advice to upgrade.
"""

from typing import Annotated, Any, Literal

import msgspec

from anymo.config import MEMORY_TYPES
from anymo.errors import NewerFormatError
from anymo.log.events import Event
from anymo.log.records import ERASURE
from anymo.memory.anchors.records import Anchoring, Span
from anymo.memory.items import NAMESPACES, Revision

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{20}\Z")]
Microseconds = Annotated[int, msgspec.Meta(ge=0, le=10**17)]
Verdict = Literal["approved", "undone", "rejected"]


class Decision(msgspec.Struct, frozen=True):
    """One verdict on a key, in the form in which machines exchange it."""

    id: Id
    verdict: Verdict
    about: Id  # A revision.
    holds: Id | None  # The revision that is the key's value afterwards.
    after: tuple[Id, ...]  # The decisions that its machine had settled on.
    time: Microseconds  # Later than every decision that its machine knew, whatever the clocks say.


class Proposed(msgspec.Struct, frozen=True):
    """A revision waits for review."""

    revision: Revision


class Saved(msgspec.Struct, frozen=True):
    """A revision holds at once."""

    revision: Revision


class Received(msgspec.Struct, frozen=True):
    """A revision came from another machine. The `Merged` that follows says what it means."""

    revision: Revision
    is_flagged: bool  # It matches a threat pattern here, so only an approval here frees it.


class Approved(msgspec.Struct, frozen=True):
    """The owner accepted a proposal."""

    id: str


class Rejected(msgspec.Struct, frozen=True):
    """The owner turned a proposal down."""

    id: str


class Withdrawn(msgspec.Struct, frozen=True):
    """A proposal no longer waits, since another version took its place."""

    id: str


class Undone(msgspec.Struct, frozen=True):
    """The owner took an approval back."""

    id: str


class Merged(msgspec.Struct, frozen=True):
    """Another machine's decision counts here too."""

    decision: Decision


class Tombstones(msgspec.Struct, frozen=True):
    """Another machine forgot these revisions, so they must not come back."""

    revisions: list[str]


class Anchored(msgspec.Struct, frozen=True):
    """These parts of some revisions' text named what the project had at their approval."""

    anchorings: list[Anchoring]


class Kept(msgspec.Struct, frozen=True):
    """The owner keeps a revision although these anchors have gone."""

    id: str
    spans: tuple[Span, ...]


class Erased(msgspec.Struct, frozen=True):
    """What memory adds to the log's record of an erasure."""

    revisions: list[str] = []
    tombstone: str | None = None  # Present, even if empty, when whole keys were forgotten.
    tombstones: list[str] = []
    shared: list[str] | None = None  # The ids that bind other machines. None: all of a whole key.


NewRevision = Proposed | Saved | Received
Ruling = Approved | Rejected | Withdrawn | Undone
MemoryEvent = NewRevision | Ruling | Merged | Tombstones | Anchored | Kept

_TYPE_NAMES: dict[type, str] = {
    Proposed: "memory.proposed",
    Saved: "memory.saved",
    Received: "memory.received",
    Approved: "memory.approved",
    Rejected: "memory.rejected",
    Withdrawn: "memory.withdrawn",
    Undone: "memory.undone",
    Merged: "memory.merged",
    Tombstones: "memory.tombstones",
    Anchored: "memory.anchored",
    Kept: "memory.kept",
    Erased: ERASURE,
}
_RECORD_TYPES = {name: record_type for record_type, name in _TYPE_NAMES.items()}


def encode(record: MemoryEvent) -> tuple[str, dict[str, Any]]:
    """Return the type and payload that the log stores for a record."""
    payload: dict[str, Any]
    if isinstance(record, NewRevision):
        fields = msgspec.structs.asdict(record.revision)
        payload = {name: field for name, field in fields.items() if field or name == "value"}
        if isinstance(record, Received):
            payload["is_flagged"] = record.is_flagged
    elif isinstance(record, Merged):
        payload = msgspec.to_builtins(record.decision)
    elif isinstance(record, Anchored | Kept):
        payload = msgspec.to_builtins(record)
    else:
        payload = msgspec.structs.asdict(record)
    return _TYPE_NAMES[type(record)], payload


def decode(event: Event) -> MemoryEvent | Erased | None:
    """Return the record in an event, or None if it is erased or of a type not known here."""
    record_type = _RECORD_TYPES.get(event.type)
    if record_type is None or event.payload is None:
        return None
    try:
        return _converted(event.payload, record_type)
    except msgspec.ValidationError:
        # It matches its hash, so it is as its writer meant it.
        raise NewerFormatError(f"Memory event {event.seq}") from None


def adds_a_revision(event: Event) -> bool:
    """Tell, without reading its payload, whether an event is a `NewRevision`."""
    return _RECORD_TYPES.get(event.type) in (Proposed, Saved, Received)


def ids_forgotten_by(event: Event) -> list[str]:
    """Return the revisions whose text an event says must go."""
    forgets = _RECORD_TYPES.get(event.type) in (Erased, Tombstones)
    return list(event.payload.get("revisions", ())) if forgets and event.payload else []


def _converted(payload: Any, record_type: type) -> MemoryEvent | Erased:
    if record_type is Proposed:
        return Proposed(_revision(payload))
    if record_type is Saved:
        return Saved(_revision(payload))
    if record_type is Received:
        return Received(_revision(payload), is_flagged=bool(payload.get("is_flagged")))
    if record_type is Merged:
        return Merged(msgspec.convert(payload, Decision))
    record: MemoryEvent | Erased = msgspec.convert(payload, record_type)
    return record


def _revision(payload: Any) -> Revision:
    revision = msgspec.convert(payload, Revision)
    if revision.namespace not in NAMESPACES or revision.type not in MEMORY_TYPES:
        raise msgspec.ValidationError("Unknown namespace or type.")
    return revision
