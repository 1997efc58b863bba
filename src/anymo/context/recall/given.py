"""Records which memories each agent has been given, by id and never by text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from anymo.context.recall.moments import Match
from anymo.log.runs.tool_calls import EventLike

if TYPE_CHECKING:
    from anymo.context.recall.records import Recalled
    from anymo.log.events import Event
    from anymo.log.plain_events import PlainEvent

GIVEN = "memory.given"
COMPACTION = "compaction"  # The moment of a delivery that only says that all before it is lost.


class Delivery(NamedTuple):
    """The payload of a `memory.given` event."""

    ids: list[str] = []
    again: list[str] = []  # Those of them that come once more, when their trigger matches.
    listed: list[str] = []  # Given as a short line alone.
    at: str = ""  # The moment of the first.
    agent: str = ""  # A subagent's id.
    call_id: str = ""  # Of the built-in agent's call whose result they follow.
    message: int = 0  # Or the number of the event whose message they follow.
    anew: bool = False  # The agent has lost what it was given before.

    def as_event(self) -> tuple[str, dict[str, Any]]:
        """Return the type and payload that the log stores."""
        fields = {name: value for name, value in self._asdict().items() if value}
        return GIVEN, {"ids": self.ids, **fields}


class Given:
    """What one agent has in its context."""

    def __init__(self, started: int | None = None) -> None:
        self.started = started  # In microseconds since 1970.
        self.had: set[str] = set()
        self.at_start: set[str] = set()  # Those of `had` that came with the start.
        self.again: set[str] = set()  # Those of `had` that a sure match brings once more.
        self.listed: set[str] = set()
        self.awaits_a_start = False  # It was compacted, and has been told nothing since.

    @property
    def is_nothing(self) -> bool:
        """Whether no delivery to the agent has been recorded."""
        return self.started is None and not (self.had or self.listed or self.awaits_a_start)

    def with_also(self, ids: set[str]) -> "Given":
        """Return the same, as if these memories had come with the start too."""
        more = Given(self.started)
        more.had = self.had | ids
        more.at_start = self.at_start | ids
        more.again = self.again
        more.listed = self.listed
        return more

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


def delivery_of(recalled: "Sequence[Recalled]", *, agent: str = "", call_id: str = "") -> Delivery:
    """Return the record of a reply after the start. What it gave in part can still come whole."""
    again = ids_of(each for each in recalled if each.is_an_excerpt)
    at = recalled[0].at
    return Delivery(ids=ids_of(recalled), again=again, at=at, agent=agent, call_id=call_id)


def ids_of(recalled: "Iterable[Recalled]") -> list[str]:
    """Return what a `Delivery` records of the things that were given."""
    return [each.id for each in recalled]


def delivery_in(event: EventLike) -> Delivery:
    """Read a `memory.given` event. One that is erased, or has another shape, gave nothing."""
    payload = event.payload if isinstance(event.payload, dict) else {}
    fields = {name: value for name, value in payload.items() if name in Delivery._fields}
    is_well_formed = "ids" in fields and all(map(_has_its_type, fields.items()))
    return Delivery(**fields) if is_well_formed else Delivery()


def _has_its_type(field: tuple[str, Any]) -> bool:
    name, value = field
    if type(value) is not type(Delivery._field_defaults[name]):
        return False
    return not isinstance(value, list) or all(isinstance(id, str) for id in value)


def given_in(events: "Iterable[Event | PlainEvent]", agent: str) -> Given:
    """Return what these `memory.given` events gave to one agent."""
    given = Given()
    for event in events:
        delivery = delivery_in(event)
        if delivery.agent == agent:
            if delivery.anew:
                given = Given(started=event.microseconds)
            given.add(delivery)
    return given
