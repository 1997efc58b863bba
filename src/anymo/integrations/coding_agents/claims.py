"""Lets one hook take an event that a client sends to several.

Some clients run each other's hooks, and a plugin may stand beside a project's own settings. So
each hook counts how often it has been sent an event, and takes it when it is ahead of the others.
The same prompt typed twice is then still recorded twice.
"""

import time
import zlib
from contextlib import suppress

import msgspec

from anymo.errors import AnymoError
from anymo.integrations.coding_agents.events import HookEvent
from anymo.log.runs.conversations import text_of
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most

_FILE = "hook-claims"
_KEPT_SECONDS = 60  # Longer than two hooks may take, one after the other.
_MOST_KEPT = 500


class _Sighting(msgspec.Struct, frozen=True, array_like=True):
    event: int
    hook: int
    time: float


def is_first_to_get(event: HookEvent, *, client: str, hook: str, state: StateFolder) -> bool:
    """Tell whether no other hook has taken this event. `hook` is any text that names this one."""
    seen = _Sighting(_mark_of(event, client), _checksum(hook), time.time())
    with suppress(AnymoError, OSError), waiting_at_most(0.3), state.locked(_FILE):
        sightings = [*_recent(state, seen.time), seen]
        write_atomically(state.path / _FILE, msgspec.msgpack.encode(sightings), sync=False)
        hooks = [each.hook for each in sightings if each.event == seen.event]
        others = set(hooks) - {seen.hook}
        return all(hooks.count(seen.hook) > hooks.count(other) for other in others)
    return True  # Twice is better than never.


def _recent(state: StateFolder, now: float) -> list[_Sighting]:
    file = state.path / _FILE
    kept: list[_Sighting] = []
    if file.is_file():
        with suppress(msgspec.DecodeError):
            kept = msgspec.msgpack.decode(file.read_bytes(), type=list[_Sighting])
    return [each for each in kept[-_MOST_KEPT:] if abs(now - each.time) < _KEPT_SECONDS]


def _mark_of(event: HookEvent, client: str) -> int:
    """Only eight bits come from what was said, so that it cannot confirm a guess at that."""
    said = _checksum(event.text or text_of(event.tool.output)) & 0xFF
    names = (client, event.conversation, event.kind, event.tool.id, said)
    return _checksum(ascii(names))


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "replace"))
