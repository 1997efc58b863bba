"""One sync: check the head, merge what is new, upload what changed, and move the head."""

import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ChainError, ConflictError, InputError, OutageError, SyncError
from anymo.memory.exchange import Bundle
from anymo.memory.ledger import Ledger
from anymo.safety.actor import require_person
from anymo.storage.link import Token
from anymo.sync import activity, heads, pushing
from anymo.sync.heads import ACTIVITY_SLOT, Head
from anymo.sync.keys import Operator
from anymo.sync.links import Links, shareable
from anymo.sync.pulling import Pull
from anymo.sync.remote import Remote, refuse_rollback, refuse_unanchored
from anymo.sync.stores.base import StoredHead, open_store
from anymo.sync.stores.folder import FolderStore
from anymo.workspace import Internals, Workspace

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


def new_agent_id(parts: Internals, operator: Operator) -> str:
    """The same each time for one workspace, and meaningless to anyone else."""
    return operator.key(f"agent id {parts.log.store.operator()}")[:16].hex()


class Sync:
    def __init__(
        self,
        workspace: Workspace,
        operator: Operator,
        consent: "Consent" = lambda *_: None,
        ask: Callable[[str, bool], None] = lambda *_: None,
        *,
        use_anchor: bool = True,
    ) -> None:
        """`ask` gets a question, and whether data depends on the answer. It raises for a no."""
        require_person("sync")
        self._parts, self._operator = workspace.internals, operator
        self._links = Links(self._parts.state, operator)
        self._consent, self._ask, self._use_anchor = consent, ask, use_anchor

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
            self._check_store(is_restoring)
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
            self._report.pending = self._count("pending")
            return self._report

    def _check_store(self, is_restoring: bool) -> None:
        store, state = self._store, self._parts.state.path
        if store.token and not (self._use_anchor or is_restoring):
            raise InputError("0G Storage keeps its head in the anchor, so it cannot be left out.")
        if isinstance(store, FolderStore):
            real = store.folder.resolve()
            if real == state.parent or real.is_relative_to(state):
                raise InputError("A store cannot be the workspace itself, or lie in its .anymo/.")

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
        if head and not (link.agent or is_restoring) and self._count("items"):
            self._ask("The store has memory, and so has this workspace. Merge the two?", False)
        agent = head.agent if head else link.agent or new_agent_id(self._parts, self._operator)
        remote = Remote(self._store, head, agent, self._operator, is_mending)
        if is_restoring:
            remote.read_all(remote.manifests[ACTIVITY_SLOT].places(ACTIVITY_SLOT))
        pull = Pull(self._parts, remote)
        own = pull.run(everything=is_restoring)
        self._report.received += pull.received
        self._report.forgotten += pull.forgotten
        link.token, link.agent = token, head.agent if head else link.agent
        if head and is_restoring:
            self._conclude(head, stored.data or b"", state)
            return
        before = remote.names() | (self._store.names() if is_mending else set())
        head, remote, data = self._draft(head, remote, own, state, is_mending)
        self._publish(stored, data := data or stored.data or b"", remote, before, anchor, state)
        link.machine = activity.machine_name(self._parts.log, self._parts.state)
        with suppress(OutageError):  # Then the next sync tries again.
            if unused := set(link.doubtful) - remote.names():
                self._store.delete(unused)
            link.doubtful = []
        self._conclude(head, data, state)

    def _draft(
        self,
        head: Head | None,
        remote: Remote,
        own: dict[int, Bundle],
        state: "State | None",
        is_mending: bool,
    ) -> tuple[Head, Remote, bytes | None]:
        """The store's next state, and its signed head unless that stays as it is."""
        link, log = self._link, self._parts.log
        seen = [
            link.seen.get(key, (0, ""))[0] for key in (self._store.url, head.store if head else "")
        ]
        version = 1 + max(*seen, head.sequence if head else 0, state.sequence if state else 0)
        if is_mending:
            old, remote = remote, Remote(self._store, None, remote.agent, self._operator, False)
            pushing.carry_activity(old, remote, version)
            if old.unreadable:
                lost = f"{old.unreadable:,} of the store's blobs cannot be read."
                self._ask(f"{lost} Replace it by the rest and by what is here?", True)
        pushing.draft(remote, own, self._operator, version)
        machine = activity.machine_name(log, self._parts.state)
        pushing.draft_activity(remote, log, machine, link.machine, version)
        token = link.token and shareable(link.token)
        is_passed = head and state and not state.head and head.sequence <= state.sequence
        if head and head.token == token and not (remote.slots.drafted or is_passed):
            return head, remote, None
        name = head.store if head else os.urandom(16).hex()
        head = Head(heads.FORMAT, remote.agent, name, version, remote.refs, token)
        return head, remote, heads.signed(head, self._operator)

    def _conclude(self, head: Head, data: bytes, state: "State | None") -> None:
        link = self._link
        self._note(head, data)
        self._report.store, self._report.sequence = self._store.url, head.sequence
        self._report.anchored |= bool(state and state.head == heads.digest_of(data))
        link.is_anchor_behind &= not self._report.anchored
        link.last_synced = datetime.now(UTC)
        if self._report.anchored and (self._report.anchor_updates or not link.last_anchored):
            link.last_anchored = link.last_synced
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
            self._link.is_anchor_behind = bool(self._link.token)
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
                self._ask("The store's head cannot be read. Replace it by what is here?", True)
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
                f"to {state.owner}. If you handed the agent over, `anymo transfer finish` purges "
                "this workspace, and `anymo anchor mint --replace` goes on without it."
            )
        return anchor, state

    def _count(self, what: str) -> int:
        return int(self._parts.memory.read(Ledger.summary)[what])

    def _note(self, head: Head, data: bytes) -> None:
        self._aim_at_store()
        link = self._link
        link.agent = head.agent
        link.seen[link.store] = link.seen[head.store] = head.sequence, heads.digest_of(data)

    def _aim_at_store(self) -> None:
        if self._link.store != self._store.url:
            self._link.store, self._link.last_synced = self._store.url, None
