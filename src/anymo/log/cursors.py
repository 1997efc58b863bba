"""A cursor names one event by its place and hash, so it also tells one log from another."""

from anymo.log.records import Record
from anymo.log.stores.base import Store


def cursor_at(record: Record | None) -> bytes:
    """Return the cursor of a view whose last applied event is this one: its place and hash."""
    return record.position.to_bytes(8) + record.hash if record else b""


def has_reached(store: Store, cursor: bytes) -> bool:
    """Tell whether a log has the event at which a cursor stands."""
    return cursor_at(store.at(int.from_bytes(cursor[:8], signed=True))) == cursor
