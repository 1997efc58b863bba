"""One sync: check the head, merge what is new, upload what changed, and move the head."""

import os
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ChainError, ConflictError, InputError, OutageError, SyncError
from anymo.memory.ledger import Ledger
from anymo.safety.actor import require_person
from anymo.storage.link import Token
from anymo.sync import heads, pushing
from anymo.sync.heads import ACTIVITY_SLOT, Head
from anymo.sync.keys import Operator
from anymo.sync.links import Links, shareable
from anymo.sync.pulling import Pull
from anymo.sync.remote import Remote, refuse_rollback, refuse_unanchored
from anymo.sync.stores.base import StoredHead, open_store
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import Anchor, Consent, State

_ATTEMPTS = 8


class Report(msgspec.Struct):
    store: str = ""
    sequence: int = 0
    received: int = 0  # Keys that changed here.
    forgotten: int = 0
    pending: int = 0
    uploaded_blobs: int = 0
    uploaded_bytes: int = 0
    anchored: bool = False  # The anchor names this head.
    anchor_updates: int = 0


class Sync:
    def __init__(
        self,
        workspace: Workspace,
        operator: Operator,
        consent: "Consent" = lambda *_: None,
        *,
        use_anchor: bool = True,
    ) -> None:
        require_person("sync")
        self._parts, self._operator = workspace.internals, operator
        self._links = Links(self._parts.state, operator)
        self._consent, self._use_anchor = consent, use_anchor

    def sync(self, to: str | None = None, *, reupload: bool = False) -> Report:
        return self._run(to, is_restoring=False, is_mending=reupload)

    def restore(self, source: str) -> Report:
        """Reads and checks every blob, and writes nothing to the store."""
        return self._run(source, is_restoring=True, is_mending=False)

    def _run(self, url: str | None, *, is_restoring: bool, is_mending: bool) -> Report:
        with self._parts.state.locked("sync"):
            self._link, self._report = self._links.load(), Report()
            if url is None and not self._link.store:
                raise InputError("Name a store the first time: anymo sync --to DIR")
            url = self._link.store if url is None else url
            self._store = open_store(url, self._link.token, self._operator)
            if self._store.url != self._link.store:
                self._link.doubtful = []
            for attempt in range(_ATTEMPTS):
                stored = self._store.head()
                try:
                    self._attempt(stored, is_restoring, is_mending)
                    break
                except (ConflictError, SyncError) as error:
                    # A blob also goes missing when another machine has just replaced it.
                    if isinstance(error, SyncError) and self._store.head() == stored:
                        raise
                    time.sleep(random.uniform(0, 0.05 * 2**attempt))
            else:
                raise OutageError("Other machines keep syncing at the same moment. Try again.")
            self._report.pending = self._parts.memory.read(Ledger.summary)["pending"]
            return self._report

    def _attempt(self, stored: StoredHead, is_restoring: bool, is_mending: bool) -> None:
        link, head = self._link, self._head_in(stored, is_mending)
        if is_restoring and not head:
            raise SyncError(f"{self._store.url} holds no memory: it has no head.")
        if not is_mending:
            refuse_rollback(self._store, stored, head, link)
        token = self._token(head)
        anchor, state = self._anchor(token, is_restoring)
        if head and state and not is_mending:
            refuse_unanchored(stored, head, state)
        agent = head.agent if head else link.agent or os.urandom(16).hex()
        remote = Remote(self._store, head, agent, self._operator, is_mending)
        if is_restoring:
            parts = remote.manifests[ACTIVITY_SLOT].parts.items()
            remote.slots.read_all((ACTIVITY_SLOT, label, ref) for label, (_, ref) in parts)
        pull = Pull(self._parts, remote, skip_damaged=is_mending)
        own = pull.run(everything=is_restoring)
        self._report.received += pull.received
        self._report.forgotten += pull.forgotten
        link.token, before, data = token, remote.names(), stored.data or b""
        if not is_restoring:
            seen = [
                link.seen.get(k, (0, ""))[0] for k in (self._store.url, head.store if head else "")
            ]
            version = 1 + max(*seen, head.sequence if head else 0, state.sequence if state else 0)
            if is_mending:
                remote = Remote(self._store, None, agent, self._operator, is_mending)
            pushing.draft(remote, own, self._parts.log, self._operator, version)
            shared = token and shareable(token)
            is_stale = head and state and not state.head and head.sequence <= state.sequence
            if remote.slots.drafted or not head or head.token != shared or is_stale:
                name = head.store if head else os.urandom(16).hex()
                head = Head(heads.FORMAT, agent, name, version, remote.refs, shared)
                data = heads.signed(head, self._operator)
            self._publish(stored, data, remote, before, anchor, state)
        assert head
        self._note(head, data)
        self._report.store, self._report.sequence = self._store.url, head.sequence
        self._report.anchored |= bool(state and state.head == heads.digest_of(data))
        link.last_synced = datetime.now(UTC)
        if self._report.anchored and (self._report.anchor_updates or not link.last_anchored):
            link.last_anchored = link.last_synced
        if (unused := set(link.doubtful) - remote.names()) and not is_restoring:
            with suppress(OutageError):  # Then the next sync tries again.
                self._store.delete(unused)
                unused = set()
        link.doubtful = sorted(unused)
        self._links.save(link)

    def _publish(
        self,
        stored: StoredHead,
        data: bytes,
        remote: Remote,
        before: set[str],
        anchor: "Anchor | None",
        state: "State | None",
    ) -> None:
        store, blobs, is_new, update = self._store, remote.slots.drafted, data != stored.data, None
        if anchor and state and state.head != heads.digest_of(data):
            from anymo.sync.chain.anchor import pay

            update = anchor.update(state, data, store.name_of(data) if store.token else "")
            cost = anchor.writer.cost(update) + store.cost(blobs, data)
            pay(anchor.writer, "This sync", cost, self._consent)
        if is_new:
            # Noted first, so that what a kill leaves in the store can be found and deleted.
            self._link.doubtful = sorted({*self._link.doubtful, *blobs, *before - remote.names()})
            self._aim_at_store()
            self._links.save(self._link)
            store.commit(blobs, data, stored)
            self._report.uploaded_blobs += len(blobs)
            self._report.uploaded_bytes += len(data) + sum(map(len, blobs.values()))
            self._note(heads.unverified(data), data)
            self._links.save(self._link)
        if anchor and update:
            if not store.token:  # Or the commit was this very update.
                anchor.writer.send(update)
            self._report.anchored, self._report.anchor_updates = True, 1

    def _head_in(self, stored: StoredHead, is_mending: bool) -> Head | None:
        if stored.data is None:
            return None
        signer = self._operator.public.signing
        try:
            head = heads.verified(stored.data, signer)
        except heads.DamagedHeadError:
            if is_mending and self._store.url in self._link.seen:
                return None
            raise
        if self._link.agent not in ("", head.agent):
            raise SyncError(
                f"{self._store.url} holds another agent than this workspace. Give each its own."
            )
        return head

    def _token(self, head: Head | None) -> Token | None:
        own, theirs = self._link.token, head and head.token
        if fixed := self._store.token:
            if theirs and theirs.place == fixed.place:
                return msgspec.structs.replace(fixed, minted=theirs.minted)
            return fixed
        if own and theirs and own.place != theirs.place and theirs.minted > own.minted:
            return theirs
        return own or theirs or None

    def _anchor(
        self, token: Token | None, is_restoring: bool
    ) -> "tuple[Anchor, State] | tuple[None, None]":
        if not token or not (self._use_anchor or self._store.token):
            return None, None
        from anymo.sync.chain.anchor import Anchor

        anchor = Anchor(token, self._operator)
        state = anchor.state()
        if is_restoring and state.owner != anchor.owner.address:
            return None, None  # It now vouches for its new operator's store.
        if not is_restoring and anchor.writer.address not in (state.owner, state.writer):
            raise ChainError(
                f"{anchor.writer.address} may not write to token {token.id}, which belongs "
                f"to {state.owner}. After a transfer, run `anymo transfer finish`."
            )
        return anchor, state

    def _note(self, head: Head, data: bytes) -> None:
        self._aim_at_store()
        link = self._link
        link.agent = head.agent
        link.seen[link.store] = link.seen[head.store] = head.sequence, heads.digest_of(data)

    def _aim_at_store(self) -> None:
        if self._link.store != self._store.url:
            self._link.store, self._link.last_synced = self._store.url, None
