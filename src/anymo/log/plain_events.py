"""Reads a run without `events.py`, whose import would double the time of a tool's hook."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from anymo.errors import DamagedLogError
from anymo.log.records import EVENT_VERSION, Record
from anymo.log.stores.base import Store


class PlainEvent(NamedTuple):
    """An intact event of the version that this Anymo writes."""

    stream: str
    type: str
    payload: Any  # None if it was erased.
    microseconds: int


def read_plainly(store: Store, stream: str, start: int, types: Collection[str]) -> list[PlainEvent]:
    """Read a stream's events of some types. Raises DamagedLogError if any is not plain."""
    return [_decoded(record) for record in store.read(stream, start, types)]


def _decoded(record: Record) -> PlainEvent:
    is_intact = record.has_its_envelope() and (record.body is None or record.has_its_payload())
    if not is_intact or record.version != EVENT_VERSION:
        raise DamagedLogError(f"Event {record.seq} of {record.stream} cannot be read plainly.")
    payload = json.loads(record.body) if record.body else None
    return PlainEvent(record.stream, record.type, payload, record.time)
