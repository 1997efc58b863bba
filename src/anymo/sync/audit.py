"""Checks a store's activity log and reads it, with the operator's key or a lent one."""

from typing import Any

import msgspec

from anymo.errors import InputError, SyncError
from anymo.storage.sync_link import Link
from anymo.sync import activity
from anymo.sync.activity import Line
from anymo.sync.format import heads
from anymo.sync.format.blobs import parsed
from anymo.sync.format.heads import ACTIVITY_SLOT
from anymo.sync.format.keys import AuditKey, Operator
from anymo.sync.links import Links
from anymo.sync.remote import refuse_rollback, refuse_unanchored
from anymo.sync.slots import Slots
from anymo.sync.stores.base import open_store
from anymo.workspace import Workspace


class Audit(msgspec.Struct, frozen=True):
    store: str
    sequence: int
    anchored: bool
    checkpoints: dict[str, str]  # Of each machine's event log.
    matches_local_log: bool | None  # None if this machine has written nothing there.
    entries: list[Line]

    def tool_calls(self) -> list[dict[str, Any]]:
        """Each call with its outcome, in order."""
        calls, waiting = [], dict[tuple[str, str], dict[str, Any]]()
        for line in self.entries:
            run, payload = str(line.data.get("run")), line.data.get("payload")
            fields = payload if isinstance(payload, dict) else {}
            key = run, str(fields.get("call_id"))
            if line.kind == "tool.called":
                named = {name: fields.get(name) for name in ("tool", "arguments")}
                waiting[key] = {"ts": line.ts, "run": run, **named, "status": "unknown"}
                calls.append(waiting[key])
            elif line.kind == "tool.returned" and (call := waiting.pop(key, None)):
                call |= {name: fields.get(name) for name in ("output", "error")}
                call["status"] = "failed" if call["error"] else "done"
        return calls


def audit(
    workspace: Workspace, url: str | None, key: Operator | AuditKey, *, use_anchor: bool = True
) -> Audit:
    operator = key if isinstance(key, Operator) else None
    parts = workspace.internals
    link = Links(parts.state, operator).load() if operator else Link()
    if not (url := url or link.store):
        raise InputError("Name the store: anymo audit --from DIR")
    stored = (store := open_store(url, link.token, operator)).head()
    if stored.data is None:
        raise SyncError(f"{store.url} holds no activity: it has no head.")
    head = heads.verified(
        stored.data, key.public.signing if isinstance(key, Operator) else key.signer
    )
    refuse_rollback(store, stored, head, link)
    is_anchored = bool(store.token)
    if head.token and use_anchor and not is_anchored:
        from anymo.sync.chain.anchor import Anchor

        is_own = link.token and link.token.place == head.token.place
        anchor = Anchor(link.token if link.token and is_own else head.token, operator)
        state = anchor.state()
        if not operator or anchor.is_ours():  # Or it vouches for its new operator's store.
            refuse_unanchored(stored, head, state)
        is_anchored = state.head == heads.digest_of(stored.data)
    lent = key.audit_key(head.agent) if isinstance(key, Operator) else key
    slots = Slots(store, head.agent, {ACTIVITY_SLOT: lent.activity})
    manifest = slots.manifest(ACTIVITY_SLOT, head.slots[ACTIVITY_SLOT])
    texts = slots.read_all(manifest.places(ACTIVITY_SLOT)).values()
    # A workspace and its copy both hold the events from before it was copied.
    distinct = dict.fromkeys(line for text in texts for line in text.splitlines())
    lines = [parsed(line, Line, "The activity log") for line in distinct]
    machine = activity.machine_name(parts.log, parts.state) if parts.log.store.last() else ""
    own = manifest.checkpoints.get(machine)
    if own and (problem := workspace.verify(own).problem):
        raise SyncError(f"This machine's event log is not the one that was synced. {problem}")
    lines.sort(key=lambda line: line.ts)
    return Audit(
        store.url, head.sequence, is_anchored, manifest.checkpoints, own is not None or None, lines
    )
