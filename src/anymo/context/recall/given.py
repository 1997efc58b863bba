"""Records which memories each agent has been given, by id and never by text."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from anymo.context.prefix import PREFIX_FROZEN
from anymo.context.recall.records import Match, Recalled
from anymo.log.events import Event, Log
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Slot

GIVEN = "memory.given"


class Delivery(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The payload of a `memory.given` event."""

    ids: list[str]
    again: list[str] = []  # Those of them that come once more, when their trigger matches.
    listed: list[str] = []  # Given as a short line alone.
    at: str = ""  # The moment of the first.
    agent: str = ""  # A subagent's id.
    call_id: str = ""  # Of the built-in agent's call whose result they follow.
    anew: bool = False  # The agent has lost what it was given before.

    def as_event(self) -> tuple[str, dict[str, Any]]:
        """Return the type and payload that the log stores."""
        return GIVEN, msgspec.to_builtins(self)


class Given(msgspec.Struct):
    """What one agent has in its context."""

    at_start: set[str] = set()
    again: set[str] = set()
    listed: set[str] = set()
    later: set[str] = set()

    def add(self, delivery: Delivery) -> None:
        """Take note of one more delivery."""
        if delivery.anew:
            for ids in (self.at_start, self.again, self.listed, self.later):
                ids.clear()
        (self.at_start if delivery.at == "start" else self.later).update(delivery.ids)
        self.again.update(delivery.again)
        self.listed.update(delivery.listed)

    def has(self, id: str) -> bool:
        """Tell whether the agent was given this in full."""
        return id in self.at_start or id in self.later

    def was_answered_at_start(self, match: Match) -> bool:
        """Tell whether the start has left nothing to do about a match."""
        return match.id in self.at_start and not (match.is_sure and match.id in self.again)

    def lacks(self, match: Match) -> bool:
        """Tell whether a match has yet to be given."""
        return not (self.was_answered_at_start(match) or match.id in self.later)


def ids_of(recalled: Iterable[Recalled]) -> list[str]:
    """Return what a `Delivery` records of the things that were given."""
    return [each.id for each in recalled]


def delivery_in(event: Event) -> Delivery:
    """Read a `memory.given` event. One that is erased, or has another shape, gave nothing."""
    try:
        return msgspec.convert(event.payload, Delivery)
    except msgspec.ValidationError:
        return Delivery(ids=[])


def given_to(log: Log, run_id: str, agent: str) -> Given:
    """Return what a conversation's main agent ("") or one of its subagents has."""
    given = Given()
    for delivery in map(delivery_in, log.read(run_id, types=[GIVEN])):
        if delivery.agent == agent:
            given.add(delivery)
    return given


def last_given(log: Log, memory: ApprovedMemory) -> dict[Slot, datetime]:
    """Return when each key's value last went to an agent in full, in any of its versions."""
    times: dict[str, datetime] = {}
    for event in log.read(types=[GIVEN, PREFIX_FROZEN]):
        if event.type == GIVEN:
            ids = delivery_in(event).ids
        else:
            ids = event.payload.get("whole", []) if isinstance(event.payload, dict) else []
        times.update(dict.fromkeys(map(str, ids), event.time))
    slots = memory.slots_by_id() if times else {}
    oldest_first = sorted(times, key=times.__getitem__)
    return {slots[id]: times[id] for id in oldest_first if id in slots}
