"""Events as callers see them, and the log that every writer goes through."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from anymo.errors import DamagedLogError, InputError
from anymo.log.payloads import encode_payload
from anymo.log.records import ERASURE, EVENT_VERSION, Draft, Ranges, Record
from anymo.log.stores.base import Store
from anymo.safety.redact import redact

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(msgspec.Struct, frozen=True):
    """An erased event has no payload. A damaged one has no payload, type or time to trust."""

    stream: str
    seq: int
    type: str
    payload: Any
    position: int
    microseconds: int
    erased: bool = False
    damaged: bool = False
    foreign: str = ""  # The other member of a team who wrote it. Only views are told.
    version: int = EVENT_VERSION  # A higher one cannot be read without understanding it.

    @property
    def time(self) -> datetime:
        return EPOCH + timedelta(microseconds=self.microseconds)

    def to_dict(self) -> dict[str, Any]:
        return {
            "run_id": self.stream,
            "seq": self.seq,
            "type": self.type,
            "time": self.time.isoformat(),
            "payload": self.payload,
            "position": self.position,
            "erased": self.erased,
            "damaged": self.damaged,
        }


class Log:
    def __init__(self, store: Store) -> None:
        self.store = store

    def append(
        self,
        stream: str,
        events: Iterable[tuple[str, Any]],
        expected_seq: int | None = None,
        times: Iterable[int | None] | None = None,
    ) -> list[Record]:
        """Append (type, payload) pairs, all or none. They are durable when this returns."""
        drafts = [
            Draft(_checked_type(type), encode_payload(payload), (), time)
            for (type, payload), time in zip(events, times or repeat(None), strict=False)
        ]
        return self.store.append(stream, drafts, expected_seq)

    def erase(
        self,
        stream: str,
        seqs: Ranges,
        expected_seq: int | None = None,
        then: Iterable[tuple[str, Any]] = (),
        **more: Any,
    ) -> None:
        """Erase payloads, and in the same step append the event that records it for good."""
        draft = Draft(ERASURE, encode_payload({"seqs": seqs, **more}), seqs)
        following = (Draft(_checked_type(type), encode_payload(payload)) for type, payload in then)
        self.store.append(stream, [draft, *following], expected_seq)

    def read(
        self, stream: str | None = None, start: int = 0, types: Collection[str] | None = None
    ) -> Iterator[Event]:
        """One stream, or else this operator's part of the log."""
        return map(as_event, self.store.read(stream, start, types, own=stream is None))


def as_event(record: Record) -> Event:
    erased = record.body is None and record.erased_by is not None
    if not (record.has_its_envelope() and (erased or record.has_its_payload())):
        return Event(record.stream, record.seq, "damaged", None, record.position, 0, damaged=True)
    return just_written(record)


def just_written(record: Record) -> Event:
    """The event of a record that needs no check against its hashes."""
    payload = json.loads(record.body.decode()) if record.body else None
    erased = record.body is None
    return Event(
        stream=record.stream,
        seq=record.seq,
        type=record.type,
        payload=payload,
        position=record.position,
        microseconds=record.time,
        erased=erased,
        version=record.version,
    )


def undamaged(event: Event) -> Event:
    if event.damaged:
        raise DamagedLogError(
            f"Event {event.seq} of {event.stream} does not match its hash. Run `anymo verify`."
        )
    return event


def _checked_type(type: Any) -> str:
    if not (isinstance(type, str) and _is_valid_type(type)):
        raise InputError(
            "An event type is a letter, then up to 63 letters, digits, '.', '_', ':', '/' or '-'."
            f" It can never be erased, so it may not hold a secret; {ERASURE} is reserved."
        )
    return type


@lru_cache(maxsize=256)
def _is_valid_type(type: str) -> bool:
    shaped = re.fullmatch(r"[A-Za-z][A-Za-z0-9._:/-]{0,63}", type)
    return bool(shaped) and type != ERASURE and redact(type) == type
