"""Drafts the blobs that make a store say what this machine has."""

import msgspec

from anymo.log.events import Log
from anymo.log.verify import latest_checkpoint
from anymo.memory.replication import Bundle
from anymo.sync import activity, buckets
from anymo.sync.format.heads import ACTIVITY_SLOT, KEY_SLOT
from anymo.sync.format.keys import Operator
from anymo.sync.remote import Remote
from anymo.sync.slots import MANIFEST, Manifest


def draft(remote: Remote, own: dict[int, Bundle], operator: Operator, version: int) -> None:
    """Changes `remote` into the next state. Its `slots.drafted` are the blobs to upload."""
    slots = remote.slots
    if not remote.refs[KEY_SLOT]:
        sealed = operator.public.seal(remote.agent_key, remote.key_binding(version))
        remote.refs[KEY_SLOT] = slots.add(sealed, version)
    for slot, bundle in own.items():
        old = remote.manifests[slot]
        count = buckets.bucket_count(bundle, old.buckets)
        parts = slots.draft_parts(slot, version, buckets.parts_of(bundle, count), old)
        _replace(remote, slot, version, Manifest(parts, count))


def carry_activity(old: Remote, new: Remote, version: int) -> None:
    """Into a store that is written anew. Other machines' activity exists nowhere else here."""
    before = old.manifests[ACTIVITY_SLOT]
    parts = {
        label: (before.parts[label][0], new.slots.draft(slot, label, version, data))
        for (slot, label, _), data in old.read_all(before.places(ACTIVITY_SLOT)).items()
    }
    new.manifests[ACTIVITY_SLOT] = msgspec.structs.replace(before, parts=parts)


def draft_activity(remote: Remote, log: Log, machine: str, former: str, version: int) -> None:
    """`former` is this workspace's name before it was copied or moved, which it takes over."""
    old = remote.manifests[ACTIVITY_SLOT]
    own_names = {machine, former if activity.holds(log, old.checkpoints.get(former, "")) else ""}
    own = remote.slots.draft_parts(ACTIVITY_SLOT, version, activity.parts_of(log, machine), old)
    before = {label for label in old.parts if activity.machine_of(label) == machine}
    # Receiving moves the log's end too. If that alone counted, two machines would never rest.
    if remote.slots.drafted or before != own.keys():
        others = [pair for pair in old.checkpoints.items() if pair[0] not in own_names]
        checkpoints = dict(others[1 - activity.MOST_MACHINES :])
        kept = {k: part for k, part in old.parts.items() if activity.machine_of(k) in checkpoints}
        checkpoints[machine] = latest_checkpoint(log.store)
        manifest = Manifest(kept | own, format=activity.FORMAT, checkpoints=checkpoints)
        _replace(remote, ACTIVITY_SLOT, version, manifest)
        # Parts that were carried over and then replaced need no upload.
        for name in remote.slots.drafted.keys() - remote.names():
            del remote.slots.drafted[name]


def _replace(remote: Remote, slot: int, version: int, manifest: Manifest) -> None:
    if manifest != (remote.manifests[slot] if remote.refs[slot] else Manifest()):
        remote.manifests[slot] = manifest
        remote.refs[slot] = remote.slots.draft(
            slot, MANIFEST, version, msgspec.json.encode(manifest)
        )
