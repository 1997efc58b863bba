"""Checks the hash chain in constant memory."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from anymo.errors import DamagedLogError, InputError
from anymo.log.records import ERASURE, GENESIS, Record, erased_ranges, is_newer_record
from anymo.log.stores.base import Store
from anymo.log.watch import Incident

_UNEXPLAINED = "lost its payload without an erasure"
_Erasure = tuple[Record, list[list[int]]]  # The event, and the sequence numbers that it names.


class Problem(msgspec.Struct, frozen=True):
    """The first fault that verification found, and its place if it is in one event.

    Attributes:
        reason: What is wrong, in words.
        position: The event's place in the whole log, counted from 1.
        run_id: The run, or other stream, that the event belongs to.
        seq: The event's number in that run.
    """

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
    """The result of checking the log against its hashes.

    Attributes:
        ok: Whether no problem was found.
        events: How many events were checked. The check stops at the first problem.
        erased: How many of those have had their content forgotten.
        checkpoint: `COUNT:HASH` for the log's end, or None if there is a problem. Keep it
            elsewhere and give it to a later check, to learn whether history was cut or rewritten.
        problem: The first fault, or None. `str(problem)` describes it.
        notice: What else has happened to the log, such as being put back from a backup, or None.
    """

    ok: bool
    events: int
    erased: int
    checkpoint: str | None
    problem: Problem | None
    notice: str | None = None

    def after(self, incident: Incident | None) -> "Verification":
        """Return the result for a log that has been lost, recovered or swapped, if it has."""
        if incident is None:
            return self
        if incident.is_a_fault and self.ok:
            fault = Problem(incident.text)
            return msgspec.structs.replace(self, ok=False, checkpoint=None, problem=fault)
        return msgspec.structs.replace(self, notice=incident.text)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, as `anymo verify --json` prints them."""
        problem = msgspec.structs.asdict(self.problem) if self.problem else None
        return {**msgspec.structs.asdict(self), "problem": problem}


def verify(
    store: Store, checkpoint: str | None = None, also: Callable[[], None] = lambda: None
) -> Verification:
    """Check the chain, then the store's own structure, then whatever `also` checks."""
    chain = _ChainCheck(store, checkpoint)
    try:
        problem = chain.first_problem()
        if problem is None:
            store.check()
            also()
    except DamagedLogError as error:
        problem = Problem(str(error))
    return Verification(
        ok=problem is None,
        events=chain.count,
        erased=chain.erased,
        checkpoint=None if problem else _format_checkpoint(chain.count, chain.previous),
        problem=problem,
    )


class _ChainCheck:
    """One pass over the log, which counts the events as it goes."""

    def __init__(self, store: Store, checkpoint: str | None) -> None:
        self._store = store
        self._checkpoint_position, self._checkpoint_hash = _parse_checkpoint(checkpoint)
        self.count = 0
        self.erased = 0
        self.previous = GENESIS

    def first_problem(self) -> Problem | None:
        erasure_at = lru_cache(maxsize=64)(self._erasure_at)
        # A payload whose erasure cannot be found is blamed only if the chain up to there is whole.
        suspect: Problem | None = None
        check_until = 0
        for record in self._store.read():
            if suspect and self.count >= check_until:
                break
            if record.position != self.count + 1:
                return Problem("is missing", self.count + 1)
            reason = self._fault(record)
            if reason:
                return _problem_in(record, reason)
            if record.body is None:
                self.erased += 1
                if not suspect and not _covers(erasure_at(record.erased_by), record):
                    suspect = _problem_in(record, _UNEXPLAINED)
                    check_until = record.erased_by if isinstance(record.erased_by, int) else 0
            self.count += 1
            self.previous = record.hash
        if not suspect and self.count < self._checkpoint_position:
            expected = self._checkpoint_position
            reason = f"is missing: the checkpoint has {expected}, so the tail was cut"
            return Problem(reason, self.count + 1)
        return suspect

    def _fault(self, record: Record) -> str | None:
        if record.digest is None or record.chained_hash(self.previous) != record.hash:
            return "does not match its hash: it was changed or moved"
        if record.body is not None and not record.has_its_payload():
            return "has a payload that was changed"
        if record.body is None and record.type == ERASURE:
            return _UNEXPLAINED
        if record.position == self._checkpoint_position and record.hash != self._checkpoint_hash:
            return "differs from the checkpoint: history was rewritten at or before it"
        return None

    def _erasure_at(self, position: int) -> _Erasure | None:
        record = self._store.at(position)
        if record is None:
            return None
        if record.type == ERASURE and is_newer_record(record):
            # Its list cannot be read, so it may account for any earlier event of its stream.
            return record, [[0, record.seq - 1]]
        return record, erased_ranges(record)


def latest_checkpoint(store: Store) -> str:
    """Return the checkpoint of the log's end as it stands, without checking the chain."""
    last = store.last()
    if last is None:
        return _format_checkpoint(0, GENESIS)
    return _format_checkpoint(last.position, last.hash)


def _format_checkpoint(count: int, hash: bytes) -> str:
    return f"{count}:{hash.hex()}"


def _parse_checkpoint(checkpoint: str | None) -> tuple[int, bytes]:
    if checkpoint is None:
        return 0, GENESIS
    match = re.fullmatch(r"([1-9][0-9]{0,17}|0(?=:0{64})):([0-9a-fA-F]{64})", checkpoint.strip())
    if not match:
        raise InputError(
            "That is not a checkpoint. One is COUNT:HASH, as `anymo verify` prints it."
        )
    return int(match[1]), bytes.fromhex(match[2])


def _problem_in(record: Record, reason: str) -> Problem:
    return Problem(reason, position=record.position, run_id=str(record.stream), seq=record.seq)


def _covers(erasure: _Erasure | None, erased: Record) -> bool:
    if erasure is None:
        return False
    record, ranges = erasure
    place = bisect_right(ranges, erased.seq, key=lambda pair: pair[0])
    is_later = record.stream == erased.stream and record.seq > erased.seq
    return is_later and place > 0 and erased.seq <= ranges[place - 1][1]
