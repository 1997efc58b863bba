"""Which events of runs were forgotten, so that they leave every machine's activity log.

A backup or a copy of a workspace has the same runs under another machine's name. So it is not
enough that each machine leaves out what it has erased itself.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from anymo.log.events import Log
from anymo.log.records import ERASURE, Record, erased_ranges


class Erasure(msgspec.Struct, frozen=True, array_like=True):
    """One forgetting in one run. It holds nothing that a person wrote."""

    run: str
    # In milliseconds. Later events are spared, since a restored log uses the same numbers again.
    until: int
    seqs: tuple[tuple[int, int], ...] | None  # Pairs of first and last, or None for the whole run.

    def covers(self, seq: int, ts: int) -> bool:
        """Tell whether it erases the event of its run that has this number and time."""
        if ts > self.until:
            return False
        return self.seqs is None or any(first <= seq <= last for first, last in self.seqs)


class Erasures:
    """Looks up whether any of many erasures covers an event."""

    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        self._by_run: dict[str, list[Erasure]] = defaultdict(list)
        for erasure in erasures:
            self._by_run[erasure.run].append(erasure)

    def cover(self, run: str, seq: int, ts: int) -> bool:
        """Tell whether this event was forgotten. `ts` is its time in milliseconds."""
        return any(erasure.covers(seq, ts) for erasure in self._by_run.get(run, ()))


def erasures_in(log: Log, start: int) -> list[Erasure]:
    """List what was forgotten of this machine's runs, from a position of the log on."""
    records = list(log.store.read(None, start, types=[ERASURE], own=True))
    if not records:
        return []
    runs = set(log.store.streams("run.created"))
    return [_erasure_of(log, record) for record in records if record.stream in runs]


def _erasure_of(log: Log, record: Record) -> Erasure:
    ranges = tuple((first, last) for first, last in erased_ranges(record))
    latest = record.time  # An imported event, or one from before the clock was set, may be later.
    is_whole = True
    for earlier in log.store.read(record.stream):
        if earlier.seq >= record.seq:
            break
        if earlier.erased_by is not None and earlier.erased_by <= record.position:
            latest = max(latest, earlier.time)
        elif earlier.type != ERASURE:
            is_whole = False
    # This log may be a backup. Forgetting a whole run also covers the events that it lacks.
    return Erasure(run=record.stream, until=latest // 1000, seqs=None if is_whole else ranges)
