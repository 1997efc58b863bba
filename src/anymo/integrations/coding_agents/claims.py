"""Lets one hook take an event that a client sends to several.

Some clients run each other's hooks, and a plugin may stand beside a project's own settings. The
first hook to get an event claims it, and each other hook then adds itself to that claim. So a hook
that gets the same prompt again makes a new claim, and the prompt is recorded again.
"""

import binascii
import json
import time
from contextlib import suppress
from typing import NamedTuple

from anymo.errors import AnymoError
from anymo.integrations.coding_agents.events import HookEvent
from anymo.log.runs.conversations import text_of
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most

_FILE = "hook-claims"
_KEPT_SECONDS = 60  # Longer than two hooks may take, one after the other.
_MOST_KEPT = 500


class _Claim(NamedTuple):
    event: int
    time: int  # In seconds.
    hooks: list[int]


def is_first_to_get(event: HookEvent, *, sender: str, hook: str, state: StateFolder) -> bool:
    """Tell whether no other hook has taken this event. `hook` is any text that names this one."""
    new = _Claim(_mark_of(event, sender), int(time.time()), [])
    name = _checksum(hook)
    with suppress(AnymoError, OSError), waiting_at_most(0.3), state.locked(_FILE):
        claims = [*_recent(state, new.time), new]
        claim = next(each for each in claims if each.event == new.event and name not in each.hooks)
        claim.hooks.append(name)
        kept = [each for each in claims if each.hooks]
        write_atomically(state.path / _FILE, json.dumps(kept).encode(), sync=False)
        return claim is new
    return True  # Twice is better than never.


def _recent(state: StateFolder, now: int) -> list[_Claim]:
    """A file that is missing or damaged holds no claim."""
    file = state.path / _FILE
    if file.is_file():
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            rows = json.loads(file.read_bytes())[-_MOST_KEPT:]
            kept = [_Claim(event, at, list(hooks)) for event, at, hooks in rows]
            return [each for each in kept if abs(now - each.time) < _KEPT_SECONDS]
    return []


def _mark_of(event: HookEvent, sender: str) -> int:
    """Only ten bits come from what was said or done, so that it cannot confirm a guess at that."""
    tool = event.tool
    content = _checksum(f"{event.text}{tool.command}{tool.files}{text_of(tool.output)}") % 1024
    return _checksum(
        f"{sender} {event.conversation} {event.kind} {event.agent} {tool.id} {content}"
    )


def _checksum(text: str) -> int:
    return binascii.crc32(text.encode("utf-8", "replace"))
