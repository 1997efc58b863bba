"""Events as callers see them, and the log that every writer goes through."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from anymo.errors import DamagedLogError
from anymo.log.appending import Appender
from anymo.log.records import EVENT_VERSION, Record, newer_event_error

RECOVERED = "memory.recovered"  # The first event of a log that was started from a copy.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(msgspec.Struct, frozen=True):
    """One entry of the log, such as a message or a tool call in a run.

    Attributes:
        stream: The id of the run that it belongs to.
        seq: Its number in that run, counted from 0.
        type: What kind of thing happened, such as "message" or "tool.called".
        payload: Its content as JSON values, after redaction. None if it is erased or damaged.
        position: Its place in the whole log, counted from 1.
        microseconds: When it happened, since 1970 in UTC. `time` gives this as a datetime.
        erased: Whether its content was forgotten. Its type and time remain.
        damaged: Whether it fails to match its hash. Its type is then "damaged" and its time 0.
        version: The version of its format, which is 1. A higher one comes from a newer Anymo:
            the payload is given as it was stored, and may not mean what it does in version 1.
    """

    stream: str
    seq: int
    type: str
    payload: Any
    position: int
    microseconds: int
    erased: bool = False
    damaged: bool = False
    foreign: str = ""  # The other member of a team who wrote it. Only views are told.
    version: int = EVENT_VERSION

    @property
    def time(self) -> datetime:
        """When it happened, in UTC."""
        return EPOCH + timedelta(microseconds=self.microseconds)

    def to_dict(self) -> dict[str, Any]:
        """Return the event as JSON values, as `anymo show --jsonl` prints it.

        `stream` is named `run_id`, and `version` is there only if a newer Anymo wrote the event.
        """
        fields = {
            "run_id": self.stream,
            "seq": self.seq,
            "type": self.type,
            "time": self.time.isoformat(),
            "payload": self.payload,
            "position": self.position,
            "erased": self.erased,
            "damaged": self.damaged,
        }
        if is_newer(self):
            fields["version"] = self.version
        return fields


class Log(Appender):
    """Redacts events on their way into a store, and checks their hashes on the way out."""

    def origin(self) -> bytes:
        """Return what tells this log from others: the hash of its first event, before any loss."""
        first = self.store.at(1)
        if first and first.type == RECOVERED and first.body:
            return bytes.fromhex(json.loads(first.body)["origin"])
        return first.hash if first else b""

    def read(
        self, stream: str | None = None, start: int = 0, types: Collection[str] | None = None
    ) -> Iterator[Event]:
        """Read one stream from a sequence number, or all of this operator's from a position."""
        return map(as_event, self.store.read(stream, start, types, own=stream is None))


def as_event(record: Record) -> Event:
    """Decode a stored record. One that does not match its hashes comes back flagged `damaged`."""
    erased = record.body is None and record.erased_by is not None
    if record.has_its_envelope() and (erased or record.has_its_payload()):
        return as_unchecked_event(record)
    return Event(
        stream=record.stream,
        seq=record.seq,
        type="damaged",
        payload=None,
        position=record.position,
        microseconds=0,
        damaged=True,
    )


def as_unchecked_event(record: Record) -> Event:
    """Decode a record that needs no check against its hashes, such as one just written."""
    if not record.body:
        payload = None
    elif record.version > EVENT_VERSION:
        payload = _raw_payload(record.body)
    else:
        payload = json.loads(record.body.decode())
    return Event(
        stream=record.stream,
        seq=record.seq,
        type=record.type,
        payload=payload,
        position=record.position,
        microseconds=record.time,
        erased=record.body is None,
        version=record.version,
    )


def is_newer(event: Event) -> bool:
    """Tell whether the event has a version whose meaning this Anymo does not know."""
    return event.version > EVENT_VERSION


def refuse_newer(event: Event) -> None:
    """Raise NewerFormatError, which says to upgrade, if the event has a newer version."""
    if is_newer(event):
        raise newer_event_error(event.stream, event.seq)


def refuse_damaged(event: Event) -> None:
    """Raise DamagedLogError if the event does not match its hash."""
    if event.damaged:
        raise DamagedLogError(
            f"Event {event.seq} of {event.stream} does not match its hash. Run `anymo verify`."
        )


def undamaged(event: Event) -> Event:
    """Return an event that is safe to act on: raise if it is damaged or has a newer version."""
    if event.damaged or event.version > EVENT_VERSION:  # One test, since views call this a lot.
        refuse_damaged(event)
        refuse_newer(event)
    return event


def _raw_payload(body: bytes) -> Any:
    """A newer version's payload need not be JSON. If it is not, it is shown as text."""
    text = body.decode("utf-8", "backslashreplace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
