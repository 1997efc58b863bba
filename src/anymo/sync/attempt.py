"""One try at a sync: check the head, merge what is new, upload what changed, and move the head."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ChainError, SyncError
from anymo.internals import Internals
from anymo.log.cursors import cursor_at
from anymo.log.sync_mark import SyncMark, save_mark
from anymo.memory.replication import Bundle
from anymo.sync import activity, joining, pushing
from anymo.sync.erasures import Erasure
from anymo.sync.format import heads
from anymo.sync.format.heads import Head
from anymo.sync.format.keys import Operator
from anymo.sync.linked_store import LinkedStore
from anymo.sync.links import shareable
from anymo.sync.pulling import Pull
from anymo.sync.remote import Remote
from anymo.sync.rollback import refuse_rollback, refuse_unanchored, seen_heads

if TYPE_CHECKING:
    from anymo.sync.chain.account import Call
    from anymo.sync.chain.anchor import Anchor, Consent, State


class SyncOptions(msgspec.Struct, frozen=True):
    """Who syncs, and how they are asked for permission. `Engine` describes the callbacks."""

    operator: Operator
    consent: "Consent"
    ask: Callable[[str, bool], None]
    use_anchor: bool
    may_overwrite: bool


def new_agent_id(internals: Internals, operator: Operator) -> str:
    """Derive an id that is always the same for one workspace, and tells others nothing."""
    return operator.key(f"agent id {internals.log.store.operator()}")[:16].hex()


class Attempt:
    """Works from the head that the store had when this was made, and fails if that moves."""

    def __init__(self, internals: Internals, options: SyncOptions, linked: LinkedStore) -> None:
        self._internals = internals
        self._options = options
        self._operator = options.operator
        self._linked = linked
        self._store = linked.store
        self._link = linked.link
        self._anchor: Anchor | None = None
        self._anchor_state: State | None = None
        self._mark = SyncMark(self._store.url)
        self.stored = self._store.head()

    def restore(self) -> None:
        """Check every blob and merge the store's memory, without writing to the store."""
        head = self._verified_head()
        if not head:
            raise SyncError(
                f"{self._store.url} holds no memory: it has no head. Check the address."
            )
        refuse_rollback(self._store, self.stored, head, self._link)
        self._read_anchor(head)
        if self._was_handed_over():
            self._anchor_state = None  # The token now vouches for its new operator's store.
        refuse_unanchored(self.stored, head, self._anchor_state)
        remote = Remote(self._store, head, head.agent, self._operator)
        remote.read_activity()  # Only to check it.
        self._pull(self._new_pull(remote, reread_all=True))
        self._adopt_identity(head)
        signed_head = self.stored.data or b""
        self._linked.record_success(signed_head, is_anchored=self._is_in_anchor(signed_head))
        if self._linked.is_joining:
            nothing_sent = SyncMark(self._store.url)
            save_mark(self._internals.state, self._internals.log, nothing_sent)

    def sync(self, forget: Sequence[str] = ()) -> None:
        """Merge what is new in the store, upload what it lacks, and erase these runs from it."""
        head = self._verified_head()
        refuse_rollback(self._store, self.stored, head, self._link)
        self._read_anchor(head)
        self._require_writer()
        refuse_unanchored(self.stored, head, self._anchor_state)
        remote = Remote(self._store, head, self._agent_id(head), self._operator)
        remote.require_writable()
        texts = remote.read_activity().values() if forget else ()
        forgotten = [activity.erasure_of_run(texts, run_id) for run_id in forget]
        memory = self._pull(self._confirmed_pull(head, remote))
        self._adopt_identity(head)
        old_blobs = remote.names()
        has_forgotten = self._draft_blobs(head, remote, memory, forgotten)
        # Strays are blobs that a sync failed to delete. A link from a backup does not list those
        # of later syncs, so the store itself is asked.
        may_have_strays = has_forgotten or self._link.machine != self._machine_name()
        strays = self._linked.listed_blobs() if head and may_have_strays else set()
        self._publish(self._next_head(head, remote), remote, old_blobs, strays)

    def reupload(self) -> None:
        """Merge what can still be read, then write the whole store anew."""
        head = self._head_to_replace()
        self._read_anchor(head)
        self._require_writer()
        old = Remote(self._store, head, self._agent_id(head), self._operator, skip_damaged=True)
        old.require_writable()
        memory = self._pull(self._confirmed_pull(head, old))
        self._adopt_identity(head)
        old_blobs = old.names() | self._store.names()
        new = Remote(self._store, None, old.agent, self._operator)
        pushing.carry_activity(old, new, self._next_sequence(head))
        if old.unreadable:
            lost = f"{old.unreadable:,} of the store's blobs cannot be read."
            self._confirm_loss(f"{lost} Replace it by the rest and by what is here?")
        self._draft_blobs(head, new, memory)
        self._publish(self._next_head(head, new), new, old_blobs, strays=set())

    def _verified_head(self) -> Head | None:
        if self.stored.data is None:
            return None
        head = heads.verified(self.stored.data, self._operator.public.signing)
        if self._link.agent and self._link.agent != head.agent:
            raise SyncError(
                f"{self._store.url} holds another agent than this workspace. Give each its own."
            )
        return head

    def _head_to_replace(self) -> Head | None:
        try:
            return self._verified_head()
        except heads.DamagedHeadError:
            if self._store.url not in self._link.seen:
                raise  # The file may be another program's.
            self._confirm_loss("The store's head cannot be read. Replace it by what is here?")
            return None

    def _confirm_loss(self, question: str) -> None:
        self._options.ask(question, True)

    def _new_pull(self, remote: Remote, *, reread_all: bool = False) -> Pull:
        store_prevails = self._linked.is_joining and not self._options.may_overwrite
        return Pull(self._internals, remote, reread_all=reread_all, store_prevails=store_prevails)

    def _confirmed_pull(self, head: Head | None, remote: Remote) -> Pull:
        """Prepare the merge. If it is the first, and both sides have something, ask first."""
        pull = self._new_pull(remote)
        is_first_merge = head is not None and not self._link.agent
        if is_first_merge and self._internals.memory.replica().counts().items:
            question = joining.question(
                pull.preview(),
                workspace=self._internals.state.path.parent,
                store=self._store.url,
                may_overwrite=self._options.may_overwrite,
            )
            self._options.ask(question, False)
        return pull

    def _read_anchor(self, head: Head | None) -> None:
        token = self._linked.token(head)
        if token and (self._options.use_anchor or self._store.token):
            from anymo.sync.chain.anchor import Anchor

            self._anchor = Anchor(token, self._operator)
            self._anchor_state = self._anchor.state()

    def _was_handed_over(self) -> bool:
        if not (self._anchor and self._anchor_state):
            return False
        return self._anchor_state.owner != self._anchor.owner.address

    def _require_writer(self) -> None:
        anchor = self._anchor
        state = self._anchor_state
        if anchor and state and anchor.writer.address not in (state.owner, state.writer):
            raise ChainError(
                f"{anchor.writer.address} may not write to token {anchor.token.id}, which belongs "
                f"to {state.owner}. If you handed the agent over, `anymo transfer finish` purges "
                "this workspace, and `anymo anchor mint --replace` goes on without it."
            )

    def _is_in_anchor(self, signed_head: bytes) -> bool:
        state = self._anchor_state
        return state is not None and state.head == heads.digest_of(signed_head)

    def _agent_id(self, head: Head | None) -> str:
        if head:
            return head.agent
        return self._link.agent or new_agent_id(self._internals, self._operator)

    def _pull(self, pull: Pull) -> dict[int, Bundle]:
        memory = pull.run()
        end = cursor_at(self._internals.log.store.last())  # Before the activity log is drafted.
        self._mark = SyncMark(self._store.url, cursor=end, memory_seq=pull.exported_upto)
        self._linked.report.received += pull.received
        self._linked.report.risks |= pull.risks
        self._linked.report.forgotten += pull.forgotten
        return memory

    def _adopt_identity(self, head: Head | None) -> None:
        """Take the store's agent and token into the link."""
        self._link.token = self._linked.token(head)
        if head:
            self._link.agent = head.agent

    def _next_sequence(self, head: Head | None) -> int:
        known = [sequence for sequence, _ in seen_heads(self._store, head, self._link)]
        if head:
            known.append(head.sequence)
        if self._anchor_state:
            known.append(self._anchor_state.sequence)
        return max(known, default=0) + 1

    def _machine_name(self) -> str:
        return activity.machine_name(self._internals.log, self._internals.state)

    def _draft_blobs(
        self,
        head: Head | None,
        remote: Remote,
        memory: dict[int, Bundle],
        forgotten: Sequence[Erasure] = (),
    ) -> bool:
        """Draft what the store lacks, and return whether that includes a run's forgetting."""
        version = self._next_sequence(head)
        pushing.draft_agent_key(remote, self._operator, version)
        pushing.draft_memory(remote, memory, version)
        return pushing.draft_activity(
            remote,
            self._internals.log,
            machine=self._machine_name(),
            former_name=self._link.machine,
            version=version,
            forgotten=forgotten,
        )

    def _next_head(self, head: Head | None, remote: Remote) -> bytes:
        """Sign a head for the drafted state, or return the stored one if it is still good."""
        token = shareable(self._link.token) if self._link.token else None
        is_unchanged = head is not None and head.token == token and not remote.slots.drafted
        if is_unchanged and not self._is_too_old_to_anchor(head):
            return self.stored.data or b""
        new_head = Head(
            format=heads.FORMAT,
            agent=remote.agent,
            store=head.store if head else os.urandom(16).hex(),
            sequence=self._next_sequence(head),
            slots=remote.refs,
            token=token,
        )
        return heads.signed(new_head, self._operator)

    def _is_too_old_to_anchor(self, head: Head | None) -> bool:
        """A transfer clears the anchor's head but keeps its sequence, which must only grow."""
        state = self._anchor_state
        if not (head and state):
            return False
        return not state.head and head.sequence <= state.sequence

    def _publish(
        self, signed_head: bytes, remote: Remote, old_blobs: set[str], strays: set[str]
    ) -> None:
        """Upload, update the anchor, delete the blobs that were replaced, and save the link."""
        blobs = remote.slots.drafted
        update = self._approved_anchor_update(signed_head, blobs)
        if signed_head != self.stored.data:
            superseded = old_blobs - remote.names()
            self._linked.commit(blobs, signed_head, replacing=self.stored, superseded=superseded)
            # Only after the commit, since until then another machine's sync might still use them.
            self._linked.mark_for_deletion(strays)
        if self._anchor and update:
            # A store that keeps its head in the anchor has sent the update as its commit.
            if not self._store.token:
                self._anchor.writer.send(update)
            self._linked.report.anchor_updates = 1
        self._link.machine = self._machine_name()
        self._linked.delete_unused(in_use=remote.names())
        self._linked.record_success(signed_head, is_anchored=self._anchor is not None)
        save_mark(self._internals.state, self._internals.log, self._mark)

    def _approved_anchor_update(self, signed_head: bytes, blobs: dict[str, bytes]) -> "Call | None":
        """Prepare the call that anchors the head, if one is due, and get consent to its cost."""
        anchor = self._anchor
        state = self._anchor_state
        if not (anchor and state) or self._is_in_anchor(signed_head):
            return None
        from anymo.sync.chain.anchor import approve_cost

        location = self._store.name_of(signed_head) if self._store.token else ""
        update = anchor.update(state, signed_head, location)
        cost = anchor.writer.cost(update) + self._store.cost(blobs, signed_head)
        approve_cost(anchor.writer, "This sync", cost, self._options.consent)
        return update
