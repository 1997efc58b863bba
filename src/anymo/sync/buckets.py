"""Which slot and part each piece of memory goes in, so that one change touches one small part."""

import hashlib
from collections import defaultdict
from functools import partial

import msgspec

from anymo.memory.replication import Bundle
from anymo.sync.format.heads import AGENT_SLOTS, USER_SLOT
from anymo.sync.slots import MOST_PARTS, Part

MEMORY_SLOTS = (*AGENT_SLOTS, USER_SLOT)
_SLOT_OF_TYPE = {"agent-learned": 0, "agent-identity": 1, "agent-persona": 2}
_REVISION_OVERHEAD = 200  # Bytes of ids and times.
_FORGOTTEN_ID_BYTES = 23  # With its quotes and comma.
_LARGEST_AVERAGE_PART = 2 << 20


def by_slot(whole: Bundle) -> dict[int, Bundle]:
    """Split memory by its type into one bundle for each slot. A step follows its revision."""
    slots = {slot: Bundle() for slot in MEMORY_SLOTS}
    bundle_of_revision = {}
    for revision in whole.revisions:
        bundle = slots[_SLOT_OF_TYPE.get(revision.type, USER_SLOT)]
        bundle.revisions.append(revision)
        bundle_of_revision[revision.id] = bundle
    for step in whole.steps:
        bundle_of_revision[step.about].steps.append(step)
    slots[USER_SLOT].forgotten = whole.forgotten
    return slots


def bucket_count(bundle: Bundle, before: int) -> int:
    """Choose into how many parts a slot is split.

    The count never shrinks, or two machines near a threshold would take turns rewriting the slot.
    """
    size = sum(len(revision.text.encode()) + _REVISION_OVERHEAD for revision in bundle.revisions)
    size += _FORGOTTEN_ID_BYTES * len(bundle.forgotten)
    if size < 32 << 10:
        count = 1
    elif size < 256 << 10:
        count = 8
    else:
        count = 64
    while size > count * _LARGEST_AVERAGE_PART and count < MOST_PARTS:
        count *= 2
    return max(count, before)


def parts_of(bundle: Bundle, count: int) -> dict[str, Part]:
    """Split one slot's memory by revision id into at most `count` parts, by label."""
    buckets: dict[int, Bundle] = defaultdict(Bundle)
    for revision in bundle.revisions:
        buckets[int(revision.id, 16) % count].revisions.append(revision)
    for step in bundle.steps:
        buckets[int(step.about, 16) % count].steps.append(step)
    for id in bundle.forgotten:
        buckets[int(id, 16) % count].forgotten.append(id)
    return {
        str(number): Part(digest=_digest(bucket), content=partial(msgspec.json.encode, bucket))
        for number, bucket in sorted(buckets.items())
    }


def _digest(bucket: Bundle) -> str:
    """Hash the ids alone, since another machine's redaction may mask more of a revision."""
    step_ids = sorted(step.id for step in bucket.steps)
    ids = [*step_ids, "forgotten", *sorted(bucket.forgotten)]
    return hashlib.sha256(" ".join(ids).encode()).hexdigest()[:24]
