"""One try at one head: check it, merge what is new, upload what changed, and move it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ChainError, SyncError
from anymo.memory.replication import Bundle
from anymo.memory.store.view import MemoryView
from anymo.sync import activity, pushing
from anymo.sync.format import heads
from anymo.sync.format.heads import ACTIVITY_SLOT, Head
from anymo.sync.format.keys import Operator
from anymo.sync.linked_store import LinkedStore
from anymo.sync.links import shareable
from anymo.sync.pulling import Pull
from anymo.sync.remote import Remote, refuse_rollback, refuse_unanchored, seen_heads
from anymo.workspace import Internals

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import Anchor, Consent, State


class SyncOptions(msgspec.Struct, frozen=True):
    """Who syncs, and what they allow."""

    operator: Operator
    consent: "Consent"
    ask: Callable[[str, bool], None]
    use_anchor: bool


def new_agent_id(parts: Internals, operator: Operator) -> str:
    """The same each time for one workspace, and meaningless to anyone else."""
    return operator.key(f"agent id {parts.log.store.operator()}")[:16].hex()


class Attempt:
    def __init__(self, parts: Internals, terms: SyncOptions, contact: LinkedStore) -> None:
        self._parts, self._terms, self._operator = parts, terms, terms.operator
        self._contact, self._store, self._link = contact, contact.store, contact.link
        self.stored = self._store.head()
        self._anchor: Anchor | None = None
        self._state: State | None = None

    def restore(self) -> None:
        if not (head := self._head()):
            raise SyncError(f"{self._store.url} holds no memory: it has no head.")
        refuse_rollback(self._store, self.stored, head, self._link)
        self._read_anchor(head)
        if self._anchor and self._state and self._state.owner != self._anchor.owner.address:
            self._anchor = self._state = None  # It now vouches for its new operator's store.
        refuse_unanchored(self.stored, head, self._state)
        remote = Remote(self._store, head, head.agent, self._operator)
        remote.read_all(remote.manifests[ACTIVITY_SLOT].places(ACTIVITY_SLOT))
        self._pull(head, remote, everything=True)
        data = self.stored.data or b""
        self._contact.conclude(data, is_anchored=self._anchor_names(data))

    def sync(self) -> None:
        head = self._head()
        refuse_rollback(self._store, self.stored, head, self._link)
        self._read_anchor(head)
        self._require_writer()
        refuse_unanchored(self.stored, head, self._state)
        remote = Remote(self._store, head, self._agreed_agent(head), self._operator)
        own, before = self._pull(head, remote), remote.names()
        self._publish(self._draft(head, remote, own), remote, before)

    def mend(self) -> None:
        """Merges what can still be read, and writes everything anew."""
        try:
            head = self._head()
        except heads.DamagedHeadError:
            if self._store.url not in self._link.seen:
                raise
            self._terms.ask("The store's head cannot be read. Replace it by what is here?", True)
            head = None
        self._read_anchor(head)
        self._require_writer()
        old = Remote(self._store, head, self._agreed_agent(head), self._operator, skip_damaged=True)
        own, before = self._pull(head, old), old.names() | self._store.names()
        new = Remote(self._store, None, old.agent, self._operator)
        pushing.carry_activity(old, new, self._next_sequence(head))
        if old.unreadable:
            lost = f"{old.unreadable:,} of the store's blobs cannot be read."
            self._terms.ask(f"{lost} Replace it by the rest and by what is here?", True)
        self._publish(self._draft(head, new, own), new, before)

    def _head(self) -> Head | None:
        if self.stored.data is None:
            return None
        head = heads.verified(self.stored.data, self._operator.public.signing)
        if self._link.agent not in ("", head.agent):
            raise SyncError(
                f"{self._store.url} holds another agent than this workspace. Give each its own."
            )
        return head

    def _read_anchor(self, head: Head | None) -> None:
        if (token := self._contact.token(head)) and (self._terms.use_anchor or self._store.token):
            from anymo.sync.chain.anchor import Anchor

            self._anchor = Anchor(token, self._operator)
            self._state = self._anchor.state()

    def _require_writer(self) -> None:
        anchor, state = self._anchor, self._state
        if anchor and state and anchor.writer.address not in (state.owner, state.writer):
            raise ChainError(
                f"{anchor.writer.address} may not write to token {anchor.token.id}, which belongs "
                f"to {state.owner}. If you handed the agent over, `anymo transfer finish` purges "
                "this workspace, and `anymo anchor mint --replace` goes on without it."
            )

    def _anchor_names(self, data: bytes) -> bool:
        return bool(self._state and self._state.head == heads.digest_of(data))

    def _agreed_agent(self, head: Head | None) -> str:
        if not head:
            return self._link.agent or new_agent_id(self._parts, self._operator)
        if not self._link.agent and self._parts.memory.read(MemoryView.summary)["items"]:
            question = "The store has memory, and so has this workspace. Merge the two?"
            self._terms.ask(question, False)
        return head.agent

    def _pull(
        self, head: Head | None, remote: Remote, *, everything: bool = False
    ) -> dict[int, Bundle]:
        pull, link, report = Pull(self._parts, remote), self._link, self._contact.report
        own = pull.run(everything=everything)
        report.received += pull.received
        report.forgotten += pull.forgotten
        link.token, link.agent = self._contact.token(head), head.agent if head else link.agent
        return own

    def _next_sequence(self, head: Head | None) -> int:
        seen = [sequence for sequence, _ in seen_heads(self._store, head, self._link)]
        present = [known.sequence for known in (head, self._state) if known]
        return 1 + max(seen + present, default=0)

    def _draft(self, head: Head | None, remote: Remote, own: dict[int, Bundle]) -> bytes:
        """Changes `remote` into the next state. Returns its signed head, which may be the old."""
        link, log, state = self._link, self._parts.log, self._state
        version = self._next_sequence(head)
        pushing.draft(remote, own, self._operator, version)
        machine = activity.machine_name(log, self._parts.state)
        pushing.draft_activity(remote, log, machine, link.machine, version)
        token = link.token and shareable(link.token)
        is_passed = head and state and not state.head and head.sequence <= state.sequence
        if head and head.token == token and not (remote.slots.drafted or is_passed):
            return self.stored.data or b""
        name = head.store if head else os.urandom(16).hex()
        head = Head(heads.FORMAT, remote.agent, name, version, remote.refs, token)
        return heads.signed(head, self._operator)

    def _publish(self, data: bytes, remote: Remote, before: set[str]) -> None:
        store, contact, anchor, state = self._store, self._contact, self._anchor, self._state
        blobs, update = remote.slots.drafted, None
        if anchor and state and not self._anchor_names(data):
            from anymo.sync.chain.anchor import pay

            update = anchor.update(state, data, store.name_of(data) if store.token else "")
            cost = anchor.writer.cost(update) + store.cost(blobs, data)
            pay(anchor.writer, "This sync", cost, self._terms.consent)
        if data != self.stored.data:
            contact.commit(blobs, data, self.stored, before - remote.names())
        if anchor and update:
            if not store.token:  # Or the commit was this very update.
                anchor.writer.send(update)
            contact.report.anchor_updates = 1
        self._link.machine = activity.machine_name(self._parts.log, self._parts.state)
        contact.sweep(remote.names())
        contact.conclude(data, is_anchored=anchor is not None)
