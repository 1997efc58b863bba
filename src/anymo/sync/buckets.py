"""Which slot and part each piece of memory goes in, so that one change touches one small part."""

import hashlib
from collections import defaultdict
from functools import partial

import msgspec

from anymo.memory.replication import Bundle
from anymo.sync.format.heads import USER_SLOT
from anymo.sync.slots import MOST_PARTS, Part

MEMORY_SLOTS = range(4)
_AGENT_SLOTS = {"agent-learned": 0, "agent-identity": 1, "agent-persona": 2}
_OVERHEAD = 200  # Bytes of ids and times for each revision.


def by_slot(whole: Bundle) -> dict[int, Bundle]:
    slots = {slot: Bundle() for slot in MEMORY_SLOTS}
    homes = {r.id: slots[_AGENT_SLOTS.get(r.type, USER_SLOT)] for r in whole.revisions}
    for revision in whole.revisions:
        homes[revision.id].revisions.append(revision)
    for step in whole.steps:
        homes[step.about].steps.append(step)
    slots[USER_SLOT].forgotten = whole.forgotten
    return slots


def bucket_count(slot: Bundle, before: int) -> int:
    """It never shrinks, or two machines near a threshold would take turns rewriting the slot."""
    size = sum(len(r.text.encode()) + _OVERHEAD for r in slot.revisions) + 23 * len(slot.forgotten)
    count = 1 if size < 32 << 10 else 8 if size < 256 << 10 else 64
    while size > count << 21 and count < MOST_PARTS:
        count *= 2
    return max(count, before)


def parts_of(slot: Bundle, count: int) -> dict[str, Part]:
    buckets: dict[int, Bundle] = defaultdict(Bundle)
    for revision in slot.revisions:
        buckets[int(revision.id, 16) % count].revisions.append(revision)
    for step in slot.steps:
        buckets[int(step.about, 16) % count].steps.append(step)
    for id in slot.forgotten:
        buckets[int(id, 16) % count].forgotten.append(id)
    return {
        str(number): Part(_digest(bucket), partial(msgspec.json.encode, bucket))
        for number, bucket in sorted(buckets.items())
    }


def _digest(bucket: Bundle) -> str:
    """Of ids alone, since another machine's redaction may mask more of the same revision."""
    ids = [*sorted(step.id for step in bucket.steps), "forgotten", *sorted(bucket.forgotten)]
    return hashlib.sha256(" ".join(ids).encode()).hexdigest()[:24]
