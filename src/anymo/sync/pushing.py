"""Drafts the blobs that make a store say what this machine has.

These functions change a `Remote` into the store's next state, and upload nothing. The new blobs
collect in its `slots.drafted`. `version` is always the sequence of the next head.
"""

from collections.abc import Sequence

import msgspec

from anymo.log.events import Log
from anymo.log.verify import latest_checkpoint
from anymo.memory.replication import Bundle
from anymo.sync import activity, buckets
from anymo.sync.erasures import Erasure, Erasures, erasures_in
from anymo.sync.format.heads import ACTIVITY_SLOT, KEY_SLOT, Ref
from anymo.sync.format.keys import Operator
from anymo.sync.remote import Remote
from anymo.sync.slots import ACTIVITY_FORMAT, MANIFEST, Manifest


def draft_agent_key(remote: Remote, operator: Operator, version: int) -> None:
    """Seal the agent's key to the operator, unless the store has it already."""
    if not remote.refs[KEY_SLOT]:
        sealed = operator.public.seal(remote.agent_key, remote.key_binding(version))
        remote.refs[KEY_SLOT] = remote.slots.add(sealed, version)


def draft_memory(remote: Remote, memory: dict[int, Bundle], version: int) -> None:
    """Draft the parts of each memory slot that differ from the store's."""
    for slot, bundle in memory.items():
        old = remote.manifests[slot]
        count = buckets.bucket_count(bundle, old.buckets)
        parts = remote.slots.draft_parts(slot, version, buckets.parts_of(bundle, count), old)
        _replace_manifest(remote, slot, version, Manifest(parts=parts, buckets=count))


def carry_activity(old: Remote, new: Remote, version: int) -> None:
    """Copy the activity log into a store that is written anew.

    It cannot be made again from this machine, whose log lacks the other machines' events.
    """
    manifest = old.manifests[ACTIVITY_SLOT]
    parts = {}
    for place, data in old.read_activity().items():
        _, label, _ = place
        digest, _ = manifest.parts[label]
        parts[label] = (digest, new.slots.draft(ACTIVITY_SLOT, label, version, data))
    new.manifests[ACTIVITY_SLOT] = msgspec.structs.replace(manifest, parts=parts)


def draft_activity(
    remote: Remote,
    log: Log,
    machine: str,
    former_name: str,
    version: int,
    forgotten: Sequence[Erasure] = (),
) -> bool:
    """Replace this machine's parts of the activity log, and keep the other machines'.

    `former_name` is the machine's name before the workspace was copied or moved. If the log
    still has the events that were synced under it, the new name takes its place.

    What was forgotten leaves every machine's parts, and so does `forgotten`, which the log need not
    know of. Returns whether any of it is new to the store.
    """
    old = remote.manifests[ACTIVITY_SLOT]
    checkpoint = latest_checkpoint(log.store)  # First, so that no erasure before it is missed.
    new_erasures = [*_new_erasures(log, machine, old), *forgotten]
    all_erasures = [*old.erasures, *new_erasures]
    erasures = Erasures(all_erasures)
    own_parts = remote.slots.draft_parts(
        ACTIVITY_SLOT, version, activity.parts_of(log, machine, erasures), old
    )
    own_labels_before = {label for label in old.parts if activity.machine_of(label) == machine}
    # A new checkpoint alone is no reason to upload. Receiving moves it too, so two machines
    # would take turns uploading for ever.
    if not (remote.slots.drafted or new_erasures) and own_labels_before == own_parts.keys():
        return False
    own_names = {machine}
    if activity.log_contains(log, old.checkpoints.get(former_name, "")):
        own_names.add(former_name)
    others = _latest_other_machines(old, own_names)
    kept = {
        label: part for label, part in old.parts.items() if activity.machine_of(label) in others
    }
    if new_erasures:
        kept = _draft_without_erased(remote, Manifest(parts=kept), erasures, version)
    covered = {name: end for name, end in old.erasures_until.items() if name in others}
    manifest = Manifest(
        parts=kept | own_parts,
        format=ACTIVITY_FORMAT,
        checkpoints=others | {machine: checkpoint},
        erasures=all_erasures,
        erasures_until=covered | {machine: checkpoint},
    )
    _replace_manifest(remote, ACTIVITY_SLOT, version, manifest)
    # Parts that were carried over and then replaced need no upload.
    for name in remote.slots.drafted.keys() - remote.names():
        del remote.slots.drafted[name]
    return bool(new_erasures)


def _new_erasures(log: Log, machine: str, manifest: Manifest) -> list[Erasure]:
    """List this log's erasures that the store lacks, without reading all of the log each time."""
    start = activity.position_after(log, manifest.erasures_until.get(machine, ""))
    known = set(manifest.erasures)
    return [erasure for erasure in erasures_in(log, start) if erasure not in known]


def _draft_without_erased(
    remote: Remote, manifest: Manifest, erasures: Erasures, version: int
) -> dict[str, tuple[str, Ref]]:
    """Return a manifest's entries, after drafting anew each part that has a forgotten line."""
    parts = {}
    for (_, label, _), text in remote.read_all(manifest.places(ACTIVITY_SLOT)).items():
        part = activity.without_erased(text, erasures)
        if part:
            parts[label] = part
    return remote.slots.draft_parts(ACTIVITY_SLOT, version, parts, manifest)


def _latest_other_machines(manifest: Manifest, own_names: set[str]) -> dict[str, str]:
    """Return the checkpoints of the machines that wrote last, leaving room for this one."""
    others = [(name, end) for name, end in manifest.checkpoints.items() if name not in own_names]
    room = activity.MOST_MACHINES - 1
    return dict(others[-room:])


def _replace_manifest(remote: Remote, slot: int, version: int, manifest: Manifest) -> None:
    stored = remote.manifests[slot] if remote.refs[slot] else Manifest()
    if manifest != stored:
        remote.manifests[slot] = manifest
        data = msgspec.json.encode(manifest)
        remote.refs[slot] = remote.slots.draft(slot, MANIFEST, version, data)
