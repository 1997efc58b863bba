"""What a member takes from the others' events in the memory stream: the team's items, no more."""

from msgspec.structs import replace

from anymo.log.events import Event
from anymo.log.records import ERASURE
from anymo.memory import events
from anymo.memory.items import TEAM, Revision, risks_of
from anymo.memory.markdown.format import file_names
from anymo.memory.store.view import MemoryView
from anymo.safety.redact import redact

_LONGEST_KEY_IN_A_NAME = 60  # Longer ones are cut, and would differ only in a short hash.


def teams_part(event: Event, view: MemoryView) -> events.MemoryEvent | events.Erased | None:
    """Return a teammate's event as it counts here, or None if it is their own business."""
    payload = event.payload
    if not isinstance(payload, dict):
        return None
    if event.type == ERASURE:
        return events.decode(replace(event, payload=payload.get("team")))
    # This is asked before decoding, so that a teammate's newer private items stop nobody else.
    if events.adds_a_revision(event):
        namespace = payload.get("namespace")
    else:
        about = view.revision(str(payload.get("about") or payload.get("id")))
        namespace = about.namespace if about else None
    if namespace != TEAM:
        return None
    record = events.decode(event)
    if isinstance(record, events.NewRevision):
        revision = _as_the_teams(record.revision, member=event.foreign)
        return _held_for_review(replace(record, revision=revision))
    return record if _counts_here(record, view) else None


def _held_for_review(record: events.NewRevision) -> events.NewRevision:
    """Text with risks waits for a person here, whatever a teammate made of it."""
    if isinstance(record, events.Proposed) or not risks_of(record.revision):
        return record
    if isinstance(record, events.Received):
        return replace(record, is_flagged=True)
    return events.Proposed(record.revision)


def _counts_here(record: events.MemoryEvent | events.Erased | None, view: MemoryView) -> bool:
    """Each member reviews text with risks, so a teammate's ruling may not fit its status here."""
    if isinstance(record, events.Merged):
        held = view.revision(record.decision.holds)
        return not (held and held.status in ("proposed", "rejected") and risks_of(held))
    item = view.revision(record.id) if isinstance(record, events.Ruling) else None
    if item is None:
        return True
    if isinstance(record, events.Approved):
        return item.status == "superseded" or not risks_of(item)
    if isinstance(record, events.Undone):
        return item.status in ("approved", "proposed")
    return item.status == "proposed"


def _as_the_teams(revision: Revision, member: str) -> Revision:
    """Leave out what names the writer's files and runs, or is a choice that binds them alone."""
    return replace(
        revision,
        path=_path_here(revision),
        origin="team",
        source=f"{member} (by an agent)" if revision.origin == "agent" else member,
        source_hash=None,
        run_id=None,
        seq=None,
        evidence=(),
        allowed_threat=None,
        shared_as="",
        shared_since="",
        shared_version="",
    )


def _path_here(revision: Revision) -> str:
    """The writer's name for the file may be a private item's here. One with a hash never is."""
    *_, short, long = file_names(revision)
    is_usable = len(revision.key) <= _LONGEST_KEY_IN_A_NAME and redact(short) == short
    return short if is_usable else long
