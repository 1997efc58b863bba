"""Checks a store's activity log and reads it, with the operator's key or a lent one."""

from typing import Any

import msgspec

from anymo.errors import InputError, SyncError
from anymo.log.runs.tool_calls import ToolCall, tool_calls
from anymo.storage.sync_link import Link
from anymo.sync import activity
from anymo.sync.activity import Line
from anymo.sync.format import heads
from anymo.sync.format.blobs import parsed
from anymo.sync.format.heads import ACTIVITY_SLOT, Head
from anymo.sync.format.keys import AuditKey, Operator
from anymo.sync.links import Links
from anymo.sync.rollback import refuse_rollback, refuse_unanchored
from anymo.sync.slots import Manifest, Slots
from anymo.sync.stores.base import StoredHead
from anymo.sync.stores.opening import open_store
from anymo.workspace import Workspace


class Audit(msgspec.Struct, frozen=True, kw_only=True):
    """A store's activity log, and what it was checked against."""

    ok: bool = True  # A log that fails a check raises instead.
    store: str
    sequence: int
    anchored: bool
    checkpoints: dict[str, str]  # Of each machine's event log.
    matches_local_log: bool | None  # None if this machine has written nothing there.
    entries: list[Line]
    tool_calls: list[dict[str, Any]]  # Every machine's, in order, each with its outcome.


def audit(
    workspace: Workspace, url: str | None, key: Operator | AuditKey, *, use_anchor: bool = True
) -> Audit:
    """Read the activity log of the store at `url`, or of the workspace's own store.

    Raises if the head's signature, the heads seen before, the anchor or this machine's event log
    contradict it.
    """
    operator = key if isinstance(key, Operator) else None
    link = Links(workspace.internals.state, operator).load() if operator else Link()
    url = url or link.store
    if not url:
        raise InputError("Name the store: `anymo audit --from DIR`, or `Sync(ws, store)`.")
    store = open_store(url, link.token, operator)
    stored = store.head()
    if stored.data is None:
        raise SyncError(f"{store.url} holds no activity: it has no head. Check the address.")
    signer = key.public.signing if isinstance(key, Operator) else key.signer
    head = heads.verified(stored.data, signer)
    refuse_rollback(store, stored, head, link)
    is_anchored = store.token is not None  # Such a store takes its head from the anchor.
    if use_anchor and not is_anchored:
        is_anchored = _check_anchor(stored, head, link, operator)

    audit_key = key.audit_key(head.agent) if isinstance(key, Operator) else key
    slots = Slots(store, head.agent, {ACTIVITY_SLOT: audit_key.activity})
    manifest = slots.manifest(ACTIVITY_SLOT, head.slots[ACTIVITY_SLOT])
    entries = _read_lines(slots, manifest)
    return Audit(
        store=store.url,
        sequence=head.sequence,
        anchored=is_anchored,
        checkpoints=manifest.checkpoints,
        matches_local_log=_check_local_log(workspace, manifest.checkpoints),
        entries=entries,
        tool_calls=[_as_dict(call) for call in tool_calls(entries)],
    )


def _check_anchor(stored: StoredHead, head: Head, link: Link, operator: Operator | None) -> bool:
    """Return whether the anchor names this very head. Raise if it names a later one."""
    token = head.token
    if not token:
        return False
    from anymo.sync.chain.anchor import Anchor

    if link.token and link.token.place == token.place:
        token = link.token  # It may have a private endpoint, which a head leaves out.
    anchor = Anchor(token, operator)
    state = anchor.state()
    # A token that was handed over vouches for its new operator's store instead.
    if not operator or anchor.is_ours():
        refuse_unanchored(stored, head, state)
    return state.head == heads.digest_of(stored.data or b"")


def _read_lines(slots: Slots, manifest: Manifest) -> list[Line]:
    # A workspace and its copy both hold the events from before it was copied.
    distinct: dict[bytes, None] = {}
    for text in slots.read_all(manifest.places(ACTIVITY_SLOT)).values():
        distinct.update(dict.fromkeys(text.splitlines()))
    lines = [parsed(line, Line, "The activity log") for line in distinct]
    return sorted(lines, key=lambda line: line.ts)


def _check_local_log(workspace: Workspace, checkpoints: dict[str, str]) -> bool | None:
    """Return True if this machine's log matches what it synced, and None if it synced nothing."""
    log = workspace.internals.log
    if not log.store.last():
        return None
    checkpoint = checkpoints.get(activity.machine_name(log, workspace.internals.state))
    if not checkpoint:
        return None
    problem = workspace.verify(checkpoint).problem
    if problem:
        raise SyncError(f"This machine's event log is not the one that was synced. {problem}")
    return True


def _as_dict(call: ToolCall[Line]) -> dict[str, Any]:
    fields = {
        "ts": call.event.ts,
        "run": call.event.stream,
        "tool": call.tool,
        "arguments": call.arguments,
        "status": "unknown",
    }
    if call.has_returned:
        fields["status"] = "failed" if call.error else "done"
        fields["output"] = call.output
        fields["error"] = call.error
    return fields
