"""The activity log: a machine's latest turns and tool calls, as JSON Lines."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from anymo.errors import InputError, NotFoundError
from anymo.log.events import Event, Log, as_event, undamaged
from anymo.log.runs.event_types import ACTIVITY_TYPES
from anymo.storage.layout import StateFolder
from anymo.sync.erasures import Erasure, Erasures
from anymo.sync.format.blobs import parsed
from anymo.sync.slots import Part

MOST_MACHINES = 16
_BLOCK = 256  # Positions of the event log in one part, so that only the last part changes.
_MOST_PARTS = 64
_MOST_BYTES = 8 << 20
_LONGEST_LINE = 64 << 10
_MOST_SHORT_FIELDS = 20
_SHORT_FIELD = 2000  # Characters.


class Line(msgspec.Struct, frozen=True):
    """One event in the activity log. Its properties give it the names that an Event has."""

    ts: int  # Milliseconds.
    kind: str
    data: dict[str, Any]

    @property
    def stream(self) -> str:
        """The id of the run that the event belongs to."""
        return str(self.data.get("run"))

    @property
    def type(self) -> str:
        """The event's type, such as `tool.called`."""
        return self.kind

    @property
    def payload(self) -> Any:
        """The event's payload, or only its short fields if the line was too long."""
        return self.data.get("payload")


def parts_of(log: Log, machine: str, erasures: Erasures | None = None) -> dict[str, Part]:
    """Render the latest blocks of the event log as parts, by label and oldest first.

    What `erasures` cover is left out, although this log may have it, as a restored one does.
    """
    erasures = erasures or Erasures()
    last = log.store.last()
    if not last:
        return {}
    parts: dict[str, Part] = {}
    size = 0
    for block in reversed(range(last.position // _BLOCK + 1)):
        if len(parts) == _MOST_PARTS or size >= _MOST_BYTES:
            break
        text = b"".join(_line(event) for event in _events_in(log, block, erasures))
        if text:
            parts[f"{machine}.{block}"] = _part(text)
            size += len(text)
    return dict(reversed(parts.items()))


def without_erased(text: bytes, erasures: Erasures) -> Part | None:
    """Return a stored part without the lines that were forgotten, or None if none is left."""
    kept = []
    for raw in text.splitlines(keepends=True):
        line = parsed(raw, Line, "The activity log")
        if not erasures.cover(line.stream, line.data.get("seq", 0), line.ts):
            kept.append(raw)
    return _part(b"".join(kept)) if kept else None


def erasure_of_run(texts: Iterable[bytes], run_id: str) -> Erasure:
    """Return the erasure of all that stored parts have of the run whose id starts so."""
    prefix = run_id.strip().lower()
    latest: dict[str, int] = {}
    for text in texts:
        for raw in text.splitlines():
            line = parsed(raw, Line, "The activity log")
            if prefix and line.stream.startswith(prefix):
                latest[line.stream] = max(line.ts, latest.get(line.stream, 0))
    if not latest:
        raise NotFoundError(f"The store has no run {run_id!r}. `anymo audit --json` lists them.")
    if len(latest) > 1:
        raise InputError(f"{len(latest)} runs start with {prefix}. Give more of the id.")
    run, until = latest.popitem()
    return Erasure(run=run, until=until, seqs=None)


def position_after(log: Log, checkpoint: str) -> int:
    """Return the position that follows a checkpoint, or 0 if this log does not have it."""
    if not log_contains(log, checkpoint):
        return 0
    position, _, _ = checkpoint.partition(":")
    return int(position) + 1


def log_contains(log: Log, checkpoint: str) -> bool:
    """Return whether the log has the event that a checkpoint names, with the same hash."""
    position, _, hash = checkpoint.partition(":")
    if not position.isdecimal():
        return False
    record = log.store.at(int(position))
    return record is not None and record.hash.hex() == hash


def machine_name(log: Log, state: StateFolder) -> str:
    """Return this workspace's name in the activity log.

    It depends on the folder's inode, so that a copy of a workspace counts as another machine.
    """
    identity = f"{log.store.operator()} {state.ensure().stat().st_ino}"
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def machine_of(label: str) -> str:
    """Return the name of the machine that wrote the part with this label."""
    return label.partition(".")[0]


def _part(text: bytes) -> Part:
    return Part(digest=hashlib.sha256(text).hexdigest()[:24], content=lambda: text)


def _events_in(log: Log, block: int, erasures: Erasures) -> Iterator[Event]:
    for record in log.store.read(None, block * _BLOCK, own=True):
        if record.position // _BLOCK != block:
            return
        is_forgotten = erasures.cover(record.stream, record.seq, record.time // 1000)
        if record.type in ACTIVITY_TYPES and not is_forgotten:
            event = undamaged(as_event(record))
            if not event.erased:
                yield event


def _line(event: Event) -> bytes:
    """Encode an event. If that is too long, keep only the payload's short fields."""
    whole = _encode(event, payload=event.payload)
    if len(whole) <= _LONGEST_LINE:
        return whole
    short = {}
    if isinstance(event.payload, dict):
        for name, value in islice(event.payload.items(), _MOST_SHORT_FIELDS):
            if len(ascii((name, value))) < _SHORT_FIELD:
                short[name] = value
    return _encode(event, payload=short, bytes_before_cut=len(whole))


def _encode(event: Event, **content: Any) -> bytes:
    data = {"run": event.stream, "seq": event.seq, **content}
    line = {"ts": event.microseconds // 1000, "kind": event.type, "data": data}
    text = json.dumps(line, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "replace") + b"\n"
