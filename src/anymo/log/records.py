"""Events as they are stored, and the bytes that are hashed. docs/log-format.md describes both."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from hashlib import sha256

import msgspec

EVENT_VERSION = 1
GENESIS = bytes(32)
ERASURE = "content.erased"
MEMORY = "memory"  # The one stream that all members of a team follow.
Ranges = Sequence[Sequence[int]]  # Pairs of first and last sequence numbers.


class Draft(msgspec.Struct, frozen=True):
    type: str
    body: bytes
    erases: Ranges = ()  # Earlier events of the stream whose payloads go when this is appended.
    time: int | None = None  # When it happened, if not now.


class Record(msgspec.Struct):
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
    erased_by: int | None = None
    previous: bytes | None = None  # The hash of the event one position earlier.

    def envelope(self) -> tuple[int, str, int, str, int, int, str]:
        return (
            self.position,
            self.stream,
            self.seq,
            self.type,
            self.time,
            self.version,
            self.operator,
        )

    def has_its_envelope(self) -> bool:
        return bool(self.digest) and self.chained_hash(self.previous or GENESIS) == self.hash

    def chained_hash(self, previous: bytes) -> bytes:
        envelope = (
            f"{self.position}\n{self.stream}\n{self.seq}\n{self.type}\n"
            f"{self.time}\n{self.version}\n{self.operator}\n"
        )
        return sha256(previous + envelope.encode() + self.digest).digest()

    def has_its_payload(self) -> bool:
        if self.salt is None or self.body is None or len(self.salt) != 16:
            return False
        return sha256(self.salt + self.body).digest() == self.digest


def seal(
    drafts: Iterable[Draft], stream: str, seq: int, position: int, previous: bytes, operator: str
) -> list[Record]:
    """Chain drafts onto the event at `position`, numbering them from `seq`."""
    # The salt goes with the payload, so an erased one cannot be guessed from its digest.
    salted = [(draft, os.urandom(16)) for draft in drafts]
    return sealed(salted, time.time_ns() // 1000, stream, seq, position, previous, operator)


def sealed(
    salted: Iterable[tuple[Draft, bytes]],
    now: int,
    stream: str,
    seq: int,
    position: int,
    previous: bytes,
    operator: str,
) -> list[Record]:
    records = []
    for offset, (draft, salt) in enumerate(salted):
        digest = sha256(salt + draft.body).digest()
        at = now if draft.time is None else draft.time
        envelope = (position + offset + 1, stream, seq + offset, draft.type, at, EVENT_VERSION)
        record = Record(*envelope, operator, digest, b"", salt, draft.body, previous=previous)
        previous = record.hash = record.chained_hash(previous)
        records.append(record)
    return records


def erased_ranges(record: Record) -> list[list[int]]:
    if record.type == ERASURE and record.body and record.has_its_payload():
        return list(json.loads(record.body)["seqs"])
    return []


def as_ranges(seqs: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for seq in sorted(set(seqs)):
        if ranges and ranges[-1][1] == seq - 1:
            ranges[-1][1] = seq
        else:
            ranges.append([seq, seq])
    return ranges
