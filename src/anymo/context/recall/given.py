"""Records which memories each agent has been given, by id and never by text."""

import threading
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from anymo.context.prefix import PREFIX_FROZEN
from anymo.context.recall.records import Match, Recalled
from anymo.log.events import Event, Log
from anymo.log.records import ERASURE
from anymo.log.views import cursor_at, has_reached
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Slot

GIVEN = "memory.given"
COMPACTION = "compaction"  # The moment of a delivery that only says that all before it is lost.


class Delivery(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The payload of a `memory.given` event."""

    ids: list[str]
    again: list[str] = []  # Those of them that come once more, when their trigger matches.
    listed: list[str] = []  # Given as a short line alone.
    at: str = ""  # The moment of the first.
    agent: str = ""  # A subagent's id.
    call_id: str = ""  # Of the built-in agent's call whose result they follow.
    message: int = 0  # Or the number of the event whose message they follow.
    anew: bool = False  # The agent has lost what it was given before.

    def as_event(self) -> tuple[str, dict[str, Any]]:
        """Return the type and payload that the log stores."""
        return GIVEN, msgspec.to_builtins(self)


class Given(msgspec.Struct):
    """What one agent has in its context."""

    had: set[str] = set()
    at_start: set[str] = set()  # Those of `had` that came with the start.
    again: set[str] = set()  # Those of `had` that a sure match brings once more.
    listed: set[str] = set()
    started: datetime | None = None
    awaits_a_start: bool = False  # It was compacted, and has been told nothing since.

    def add(self, delivery: Delivery) -> None:
        """Take note of one more delivery."""
        self.awaits_a_start = delivery.at == COMPACTION
        self.had.update(delivery.ids)
        if delivery.at == "start":
            self.at_start.update(delivery.ids)
        self.again.difference_update(delivery.ids)
        self.again.update(delivery.again)
        self.listed.update(delivery.listed)

    def lacks(self, match: Match) -> bool:
        """Tell whether a match has yet to be given."""
        return match.id not in self.had or (match.is_sure and match.id in self.again)


def delivery_of(recalled: list[Recalled], *, agent: str = "", call_id: str = "") -> Delivery:
    """Return the record of a reply after the start. What it gave in part can still come whole."""
    again = ids_of(each for each in recalled if each.is_an_excerpt)
    at = recalled[0].at
    return Delivery(ids=ids_of(recalled), again=again, at=at, agent=agent, call_id=call_id)


def ids_of(recalled: Iterable[Recalled]) -> list[str]:
    """Return what a `Delivery` records of the things that were given."""
    return [each.id for each in recalled]


def delivery_in(event: Event) -> Delivery:
    """Read a `memory.given` event. One that is erased, or has another shape, gave nothing."""
    try:
        return msgspec.convert(event.payload, Delivery)
    except msgspec.ValidationError:
        return Delivery(ids=[])


def given_in(events: Iterable[Event], agent: str) -> Given:
    """Return what these `memory.given` events gave to one agent."""
    given = Given()
    for event in events:
        delivery = delivery_in(event)
        if delivery.agent == agent:
            if delivery.anew:
                given = Given(started=event.time)
            given.add(delivery)
    return given


class GivenTimes:
    """When each revision last went to an agent in full. It reads only the events that are new."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._cursor = b""
        self._next_position = 0
        self._times: dict[str, datetime] = {}
        self._runs: set[str] = set()

    def by_id(self) -> Mapping[str, datetime]:
        """Return the times as they are now. Later events do not change the result."""
        with self._lock:
            end = self._log.store.last()
            if cursor_at(end) != self._cursor:
                if not has_reached(self._log.store, self._cursor) or self._was_any_erased():
                    self._clear()
                self._times = self._times | self._read_new()
                self._cursor = cursor_at(end)
                self._next_position = end.position + 1 if end else 0
            return self._times

    def _was_any_erased(self) -> bool:
        erasures = self._log.read(None, self._next_position, [ERASURE]) if self._runs else ()
        return any(event.stream in self._runs for event in erasures)

    def _read_new(self) -> dict[str, datetime]:
        times: dict[str, datetime] = {}
        for event in self._log.read(None, self._next_position, [GIVEN, PREFIX_FROZEN]):
            if event.type == GIVEN:
                ids = delivery_in(event).ids
            else:
                ids = event.payload.get("whole", []) if isinstance(event.payload, dict) else []
            times.update(dict.fromkeys(map(str, ids), event.time))
            self._runs.add(event.stream)
        return times


def last_given(log: Log, memory: ApprovedMemory) -> dict[Slot, datetime]:
    """Return when each key's value last went to an agent in full, in any of its versions."""
    times = GivenTimes(log).by_id()
    slots = memory.slots_by_id() if times else {}
    oldest_first = sorted(times, key=times.__getitem__)
    return {slots[id]: times[id] for id in oldest_first if id in slots}
