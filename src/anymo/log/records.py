"""Events as they are stored, and the bytes that are hashed. docs/log-format.md describes both."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from anymo.errors import NewerFormatError

EVENT_VERSION = 1
GENESIS = bytes(32)  # Stands for the hash before the first event.
ERASURE = "content.erased"  # The type of the event that records which payloads were erased.
MEMORY = "memory"  # The one stream that all members of a team follow.
Envelope = tuple[int, str, int, str, int, int, str]  # The first fields of a `Record`.
Ranges = Sequence[Sequence[int]]  # Pairs of first and last sequence numbers.


class Draft(NamedTuple):
    """An encoded event that a store has yet to number and chain."""

    type: str
    body: bytes
    erases: Ranges = ()  # Earlier events of the stream whose payloads go when this is appended.
    time: int | None = None  # When it happened, if not now.


class Record(NamedTuple):
    """An event as a store holds it: an envelope that stays, and a payload that can be erased."""

    position: int
    stream: str
    seq: int
    type: str
    time: int
    version: int
    operator: str
    digest: bytes
    hash: bytes
    salt: bytes | None
    body: bytes | None
    erased_by: int | None = None  # The position of the erasure that removed the payload.
    previous: bytes | None = None  # The hash of the event one position earlier.

    def envelope(self) -> Envelope:
        """Return the fields that describe the event, in the order of the stores' columns."""
        return self[:7]

    def has_its_envelope(self) -> bool:
        """Tell whether the envelope and the payload's digest still match the stored hash."""
        return bool(self.digest) and self.chained_hash(self.previous or GENESIS) == self.hash

    def chained_hash(self, previous: bytes) -> bytes:
        """Compute the hash that this event must have if it follows the hash `previous`."""
        return _chained_hash(previous, self.envelope(), self.digest)

    def has_its_payload(self) -> bool:
        """Tell whether the payload is present and still matches its digest."""
        if self.salt is None or self.body is None or len(self.salt) != 16:
            return False
        return sha256(self.salt + self.body).digest() == self.digest


def seal(
    drafts: Iterable[Draft], stream: str, seq: int, position: int, previous: bytes, operator: str
) -> list[Record]:
    """Chain drafts onto the event at `position`, numbering them from `seq`."""
    # The salt goes with the payload, so an erased one cannot be guessed from its digest.
    salted = [(draft, os.urandom(16)) for draft in drafts]
    return seal_salted(
        salted,
        now=time.time_ns() // 1000,
        stream=stream,
        seq=seq,
        position=position,
        previous=previous,
        operator=operator,
    )


def seal_salted(
    salted: Iterable[tuple[Draft, bytes]],
    *,
    now: int,
    stream: str,
    seq: int,
    position: int,
    previous: bytes,
    operator: str,
) -> list[Record]:
    """Chain drafts as `seal` does, with salts and a time that were chosen beforehand."""
    records = []
    for offset, (draft, salt) in enumerate(salted):
        at = now if draft.time is None else draft.time
        place = (position + offset + 1, stream, seq + offset)
        envelope = (*place, draft.type, at, EVENT_VERSION, operator)
        digest = sha256(salt + draft.body).digest()
        hash = _chained_hash(previous, envelope, digest)
        records.append(Record(*envelope, digest, hash, salt, draft.body, previous=previous))
        previous = hash
    return records


def _chained_hash(previous: bytes, envelope: Envelope, digest: bytes) -> bytes:
    position, stream, seq, type, at, version, operator = envelope
    lines = f"{position}\n{stream}\n{seq}\n{type}\n{at}\n{version}\n{operator}\n"
    return sha256(previous + lines.encode() + digest).digest()


def newer_event_error(stream: str, seq: int) -> NewerFormatError:
    """Make the error for an event whose version is too high to be acted on."""
    return NewerFormatError(f"Event {seq} of {stream}")


def erased_ranges(record: Record) -> list[list[int]]:
    """Return the sequence numbers that an intact erasure names, and none for any other event.

    Raises NewerFormatError for an erasure of a newer version, which may name them another way.
    """
    if not (record.type == ERASURE and record.body and record.has_its_payload()):
        return []
    if is_newer_record(record):
        raise newer_event_error(record.stream, record.seq)
    return list(json.loads(record.body)["seqs"])


def is_newer_record(record: Record) -> bool:
    """Tell whether the envelope is intact and has a version above the one that is read here."""
    # The hash comes first, since a higher number that does not match it is only damage.
    return record.has_its_envelope() and record.version > EVENT_VERSION


def as_ranges(seqs: Iterable[int]) -> list[list[int]]:
    """Group sequence numbers into sorted pairs of first and last: 1, 2, 5 is [1, 2], [5, 5]."""
    ranges: list[list[int]] = []
    for seq in sorted(set(seqs)):
        if ranges and ranges[-1][1] == seq - 1:
            ranges[-1][1] = seq
        else:
            ranges.append([seq, seq])
    return ranges
