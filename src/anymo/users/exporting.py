"""All that the log has of one user, as JSON values."""

from typing import Any

from anymo.log.events import Event, undamaged
from anymo.log.records import ERASURE
from anymo.users.parts import UserParts


def export(parts: UserParts, id: str) -> dict[str, Any]:
    """Return the user's `messages`, `memory`, every one of its `revisions`, and other `events`."""
    parts.store.last(parts.run_id)  # Raises if the user has been forgotten.
    events = [undamaged(event) for event in parts.log.read(parts.run_id)]
    events = [event for event in events if not event.erased and event.type != ERASURE]
    revisions = [item.to_dict() for item in parts.memory.revisions()]
    return {
        "id": id,
        "messages": [_message(event) for event in events if event.type == "message"],
        "memory": [item.to_dict() for item in parts.memory.approved.list()],
        "revisions": revisions,
        "events": [event.to_dict() for event in events if _is_something_else(event)],
    }


def _message(event: Event) -> dict[str, Any]:
    """Return a message in the form that `User.add` takes."""
    payload = event.payload
    fields = {
        "role": payload.get("role", payload["speaker"]),
        "content": payload["text"],
        "timestamp": event.time.isoformat(),
    }
    if "role" in payload:
        fields["name"] = payload["speaker"]
    return fields | {name: payload[name] for name in ("id", "conversation") if name in payload}


def _is_something_else(event: Event) -> bool:
    """Tell whether `messages` and `revisions` lack it, as with a framework's session item."""
    return event.type != "memory.proposed" and (event.type != "message" or "item" in event.payload)
