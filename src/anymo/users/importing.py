"""Puts the memories of a mem0 export into their users' memories."""

import hashlib
import json
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

import msgspec

from anymo.errors import InputError
from anymo.memory.arrivals import Arrival, Intake
from anymo.memory.items import Content, checked
from anymo.safety.redact import redact
from anymo.safety.text import counted
from anymo.safety.threats import find_threat
from anymo.users.mem0_export import Export, Remembered
from anymo.users.parts import UserParts
from anymo.users.registry import Registry

_LONGEST_ID = 200
_MOST_CHARACTERS_OF_DETAILS = 100_000
_BATCH = 1000  # Memories in one write, so that the log is not locked for long.


class ImportedUsers(msgspec.Struct):
    """What an import did. Each memory is counted once, or is in `skipped`.

    Attributes:
        users: How many users the export names.
        approved: How many memories now hold.
        proposed: How many now wait for review.
        unchanged: How many were known already.
        skipped: The positions of those that were passed over, each with the reason.
        notices: Sentences about what the export lacks, and what Anymo treats differently.
    """

    users: int = 0
    approved: int = 0
    proposed: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = {}
    notices: list[str] = []


def take_in(registry: Registry, export: Export, *, approve: bool) -> ImportedUsers:
    """Store the memories user by user. One that cannot be stored is reported, and stops nothing."""
    users = {memory.user for memory in export.memories}
    report = ImportedUsers(users=len(users), notices=list(export.notices))
    for user, arrivals in _arrivals_by_user(export, report).items():
        arrivals.sort(key=lambda arrival: arrival.microseconds)
        for start in range(0, len(arrivals), _BATCH):
            batch = arrivals[start : start + _BATCH]
            intake = registry.use(user, partial(_store, arrivals=batch, approve=approve))
            report.approved += intake.approved
            report.proposed += intake.proposed
            report.unchanged += intake.unchanged
            report.skipped |= {each.position: "it was forgotten here" for each in intake.forgotten}
    return report


def _store(parts: UserParts, arrivals: list[Arrival], *, approve: bool) -> Intake:
    return parts.memory.take_in(arrivals, approve=approve)


def _arrivals_by_user(export: Export, report: ImportedUsers) -> dict[str, list[Arrival]]:
    """Group the memories by user, and add those that cannot be stored to the report."""
    now = time.time_ns() // 1000
    by_user = defaultdict(list)
    expiring = 0
    for memory in export.memories:
        try:
            by_user[memory.user].append(_arrival_of(memory, now))
        except InputError as error:
            report.skipped[memory.position] = str(error)
            continue
        if memory.last_day:
            expiring += 1
    if expiring:
        report.notices.append(
            f"Nothing expires in Anymo, so {counted(expiring, 'expiration date')} will be ignored."
        )
    return {user: arrivals for user, arrivals in by_user.items() if arrivals}


def _arrival_of(memory: Remembered, now: int) -> Arrival:
    if not memory.text.strip():
        raise InputError("it has no text")
    if memory.last_day and memory.last_day < datetime.now(UTC).date():
        raise InputError(f"it expired on {memory.last_day}")
    content = checked(Content(key=_key_of(memory), value=memory.text, type="user"))
    details = _details_of(memory)
    pattern = find_threat(content.text) or find_threat(details)
    if pattern:
        raise InputError(f"it matches the threat pattern {pattern}")
    return Arrival(
        content=content,
        position=memory.position,
        source="mem0",
        details=details,
        microseconds=min(max(memory.microseconds or now, 1), now),
    )


def _key_of(memory: Remembered) -> str:
    """mem0's id. A hash stands in for one that is missing, or that would not survive as a key."""
    id = memory.id
    is_plain = id.isascii() and id.isprintable() and id == id.strip()
    if is_plain and 0 < len(id) <= _LONGEST_ID and redact(id) == id:
        return id
    return hashlib.sha256((id or memory.text).encode("utf-8", "surrogatepass")).hexdigest()[:16]


def _details_of(memory: Remembered) -> str:
    if not memory.details:
        return ""
    text = json.dumps(memory.details, ensure_ascii=False, default=str)
    if len(text) > _MOST_CHARACTERS_OF_DETAILS:
        raise InputError(f"its metadata has over {_MOST_CHARACTERS_OF_DETAILS:,} characters")
    return redact(text.encode("utf-8", "backslashreplace").decode())
