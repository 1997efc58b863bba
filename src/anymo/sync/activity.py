"""The activity log, format 2: a machine's latest turns and tool calls, as JSON Lines."""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import msgspec

from anymo.log.events import Event, Log, as_event, undamaged
from anymo.storage.layout import StateFolder
from anymo.sync.slots import Part

FORMAT = 2
MOST_MACHINES = 16
_BLOCK = 256  # Positions of the event log in one part, so that only the last part changes.
_MOST_PARTS, _MOST_BYTES, _LONGEST_LINE = 64, 8 << 20, 64 << 10
_KINDS = frozenset(
    """run.created message tool.called tool.returned approval.requested approval.granted
    approval.denied correction run.completed run.failed""".split()
)


class Line(msgspec.Struct, frozen=True):
    ts: int  # Milliseconds.
    kind: str
    data: dict[str, Any]


def parts_of(log: Log, machine: str) -> dict[str, Part]:
    last, parts, size = log.store.last(), dict[str, Part](), 0
    for block in reversed(range(last.position // _BLOCK + 1 if last else 0)):
        if len(parts) == _MOST_PARTS or size >= _MOST_BYTES:
            break
        if text := b"".join(map(_line, _events_in(log, block))):
            digest = hashlib.sha256(text).hexdigest()[:24]
            parts[f"{machine}.{block}"] = Part(digest, text.__bytes__)
            size += len(text)
    return dict(reversed(parts.items()))


def holds(log: Log, checkpoint: str) -> bool:
    position, _, hash = checkpoint.partition(":")
    record = log.store.at(int(position)) if position.isdecimal() else None
    return bool(record and record.hash.hex() == hash)


def machine_name(log: Log, state: StateFolder) -> str:
    """With the folder's inode, since a copy of a workspace goes its own way."""
    named = f"{log.store.operator()} {state.ensure().stat().st_ino}"
    return hashlib.sha256(named.encode()).hexdigest()[:12]


def machine_of(label: str) -> str:
    return label.partition(".")[0]


def _events_in(log: Log, block: int) -> Iterator[Event]:
    records = log.store.read(None, block * _BLOCK, own=True)
    for record in takewhile(lambda record: record.position // _BLOCK == block, records):
        if record.type in _KINDS and not (event := undamaged(as_event(record))).erased:
            yield event


def _line(event: Event) -> bytes:
    def encoded(**content: Any) -> bytes:
        data = {"run": event.stream, "seq": event.seq, **content}
        line = {"ts": event.microseconds // 1000, "kind": event.type, "data": data}
        text = json.dumps(line, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "replace") + b"\n"

    whole = encoded(payload=event.payload)
    if len(whole) <= _LONGEST_LINE:
        return whole
    fields = event.payload.items() if isinstance(event.payload, dict) else ()
    short = {name: value for name, value in islice(fields, 20) if len(ascii((name, value))) < 2000}
    return encoded(payload=short, bytes_before_cut=len(whole))
