"""What a workspace has forgotten, without any of its content, to be erased again in a backup."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from anymo.log.events import Log
from anymo.log.records import ERASURE, MEMORY, Draft, as_ranges, erased_ranges
from anymo.log.stores.base import Store
from anymo.storage.atomic import write_atomically

_FILE = "erasures.json"  # An older log lacks the events that were erased, and a newer has them.


class PastErasure(msgspec.Struct, frozen=True, kw_only=True):
    """One `content.erased` event."""

    origin: bytes  # Of its log.
    stream: str
    time: int
    payload: str
    # The time of each erased event. After a restore, a number alone can stand for another.
    times: dict[int, int]


def erasures_in(store: Store) -> Iterator[PastErasure]:
    """Yield a log's erasures, oldest first."""
    origin = Log(store).origin()
    for erasure in store.read(types=[ERASURE]):
        seqs = {seq for first, last in erased_ranges(erasure) for seq in range(first, last + 1)}
        records = store.read(erasure.stream, min(seqs)) if seqs else ()
        yield PastErasure(
            origin=origin,
            stream=erasure.stream,
            time=erasure.time,
            payload=(erasure.body or b"{}").decode(),
            times={record.seq: record.time for record in records if record.seq in seqs},
        )


def remembered_with(erasures: list[PastErasure], folder: Path) -> list[PastErasure]:
    """Add these to the erasures that earlier restores noted in a .anymo/, and return them all."""
    try:
        known = msgspec.json.decode((folder / _FILE).read_bytes(), type=list[PastErasure])
    except (FileNotFoundError, msgspec.DecodeError):
        known = []
    distinct = {msgspec.json.encode(each): each for each in (*known, *erasures)}
    write_atomically(folder / _FILE, msgspec.json.encode(list(distinct.values())))
    return list(distinct.values())


def erase_again(store: Store, erasure: PastErasure) -> int:
    """Repeat an erasure in a copy of its log, and return how many events lost their content."""
    if erasure.origin != Log(store).origin():
        return 0
    seqs = set()
    is_there = False
    for record in store.read(erasure.stream):
        if record.type == ERASURE:
            is_there |= record.time == erasure.time
        elif record.body and erasure.times.get(record.seq) == record.time:
            seqs.add(record.seq)
    # Memory's has tombstones, which keep a sync from bringing a key back.
    if seqs or (erasure.stream == MEMORY and not is_there):
        ranges = as_ranges(seqs)
        body = json.dumps({**json.loads(erasure.payload), "seqs": ranges}).encode()
        store.append(erasure.stream, [Draft(ERASURE, body, ranges, erasure.time)])
    return len(seqs)
