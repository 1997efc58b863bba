"""What a member takes from the others' events in the memory stream: the team's items, no more."""

from collections.abc import Callable
from typing import Any

import msgspec

from anymo.config import MEMORY_TYPES
from anymo.errors import DamagedLogError
from anymo.log.events import Event, Log
from anymo.log.records import ERASURE
from anymo.memory.items import TEAM, Content, Item, Slot
from anymo.memory.markdown.format import file_names
from anymo.safety.redact import redact

_LONGEST_KEY_IN_A_NAME = 60  # Longer ones are cut, and would differ only in a short hash.
_REVISIONS = ("memory.proposed", "memory.saved", "memory.received")
# These name the writer's files and runs, or are a choice that binds the writer alone.
_PERSONAL = ("source", "source_hash", "run_id", "seq", "allowed_threat")


def is_the_teams(slot: Slot, log: Log) -> bool:
    return slot[0] == TEAM and log.store.is_shared


def as_served(event: Event, revision: Callable[[str | None], Item | None]) -> Event:
    """The event as it counts here. Without a payload, it does not count."""
    return msgspec.structs.replace(event, payload=event.payload and _payload(event, revision))


def _payload(event: Event, revision: Callable[[str | None], Item | None]) -> dict[str, Any] | None:
    payload: dict[str, Any] = event.payload
    if event.type == ERASURE:
        return payload.get("team")
    if event.type in _REVISIONS:
        return _revision(event) if payload.get("namespace") == TEAM else None
    about = revision(payload.get("about") or payload.get("id"))
    return payload if about and about.namespace == TEAM else None


def _revision(event: Event) -> dict[str, Any]:
    key, type = event.payload.get("key"), event.payload.get("type")
    if not isinstance(key, str) or type not in MEMORY_TYPES:
        raise DamagedLogError(f"Memory event {event.seq} is malformed.")
    # The writer's name for the file may be that of a private item here. One with a hash never is.
    *_, short, long = file_names(Content(namespace=TEAM, key=key, value=None, type=type))
    path = short if len(key) <= _LONGEST_KEY_IN_A_NAME and redact(short) == short else long
    kept = {name: field for name, field in event.payload.items() if name not in _PERSONAL}
    source = event.foreign + " (by an agent)" * (event.payload.get("origin") == "agent")
    return kept | {"path": path, "origin": "team", "source": source}
