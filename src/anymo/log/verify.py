"""Checks the hash chain in constant memory."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from anymo.errors import DamagedLogError, InputError
from anymo.log.records import ERASURE, GENESIS, Record, erased_ranges
from anymo.log.stores.base import Store

_UNEXPLAINED = "lost its payload without an erasure"


class Problem(msgspec.Struct, frozen=True):
    reason: str
    position: int | None = None
    run_id: str | None = None
    seq: int | None = None

    def __str__(self) -> str:
        if self.position is None:
            return self.reason
        place = f" ({self.run_id}, seq {self.seq})" if self.run_id else ""
        return f"Event {self.position}{place} {self.reason}."


class Verification(msgspec.Struct, frozen=True):
    """`events` counts those that were read. A log with a problem gets no checkpoint."""

    ok: bool
    events: int
    erased: int
    checkpoint: str | None
    problem: Problem | None

    def to_dict(self) -> dict[str, Any]:
        problem = self.problem and msgspec.structs.asdict(self.problem)
        return {**msgspec.structs.asdict(self), "problem": problem}


def verify(
    store: Store, checkpoint: str | None = None, also: Callable[[], None] = lambda: None
) -> Verification:
    """Check the chain, then the store's own structure, then whatever `also` checks."""
    chain = _Chain(store, *((0, GENESIS) if checkpoint is None else _parse(checkpoint)))
    try:
        problem = chain.first_problem()
        if problem is None:
            store.check()
            also()
    except DamagedLogError as error:
        problem = Problem(str(error))
    made = None if problem else _written(chain.count, chain.previous)
    return Verification(problem is None, chain.count, chain.erased, made, problem)


class _Chain:
    def __init__(self, store: Store, kept_position: int, kept_hash: bytes) -> None:
        self._store, self._kept_position, self._kept_hash = store, kept_position, kept_hash
        self.count, self.erased, self.previous = 0, 0, GENESIS

    def first_problem(self) -> Problem | None:
        erasure_at = lru_cache(maxsize=64)(lambda position: _erasure(self._store.at(position)))
        # A payload whose erasure cannot be found is blamed only if the chain up to there is whole.
        suspect, until = None, 0
        for record in self._store.read():
            if suspect and self.count >= until:
                break
            if record.position != self.count + 1:
                return Problem("is missing", self.count + 1)
            if reason := self._fault(record):
                return Problem(reason, record.position, str(record.stream), record.seq)
            if record.body is None and not (
                suspect or _covers(erasure_at(record.erased_by), record)
            ):
                suspect = Problem(_UNEXPLAINED, record.position, record.stream, record.seq)
                until = record.erased_by if isinstance(record.erased_by, int) else 0
            self.count, self.previous = self.count + 1, record.hash
            self.erased += record.body is None
        if not suspect and self.count < self._kept_position:
            reason = f"is missing: the checkpoint has {self._kept_position}, so the tail was cut"
            return Problem(reason, self.count + 1)
        return suspect

    def _fault(self, record: Record) -> str | None:
        if record.digest is None or record.chained_hash(self.previous) != record.hash:
            return "does not match its hash: it was changed or moved"
        if record.body is not None and not record.has_its_payload():
            return "has a payload that was changed"
        if record.body is None and record.type == ERASURE:
            return _UNEXPLAINED
        if record.position == self._kept_position and record.hash != self._kept_hash:
            return "differs from the checkpoint: history was rewritten at or before it"
        return None


def latest_checkpoint(store: Store) -> str:
    """Of the log's end as it stands, without a check of the chain."""
    last = store.last()
    return _written(last.position, last.hash) if last else _written(0, GENESIS)


def _written(count: int, hash: bytes) -> str:
    return f"{count}:{hash.hex()}"


def _parse(checkpoint: str) -> tuple[int, bytes]:
    match = re.fullmatch(r"([1-9][0-9]{0,17}|0(?=:0{64})):([0-9a-fA-F]{64})", checkpoint.strip())
    if not match:
        raise InputError(
            "That is not a checkpoint. One is COUNT:HASH, as `anymo verify` prints it."
        )
    return int(match[1]), bytes.fromhex(match[2])


def _erasure(record: Record | None) -> tuple[Record, list[list[int]]] | None:
    return (record, erased_ranges(record)) if record else None


def _covers(erasure: tuple[Record, list[list[int]]] | None, erased: Record) -> bool:
    if erasure is None:
        return False
    record, ranges = erasure
    place = bisect_right(ranges, erased.seq, key=lambda pair: pair[0])
    is_later = record.stream == erased.stream and record.seq > erased.seq
    return is_later and place > 0 and erased.seq <= ranges[place - 1][1]
