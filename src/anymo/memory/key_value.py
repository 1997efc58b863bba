"""Memory as a framework's store uses it: keys under a prefix, set and deleted in one step."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from anymo.errors import ThreatError
from anymo.memory import events
from anymo.memory.approved import ApprovedMemory, threat_in
from anymo.memory.changes import Submission, as_successor
from anymo.memory.items import TRIGGERS, Content, Item, Slot, checked, checked_slot, risks_of
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.actor import Actor
from anymo.safety.threats import refuse_threats

Latest = Callable[[Slot], str | None]
Values = Mapping[Slot, str | None]  # None deletes a key.


class KeyValueMemory:
    """Reads what is approved. Its writes are proposals, unless a person lets it `approve`.

    A value with risks is a proposal even then.
    """

    def __init__(
        self,
        store: MemoryDatabase,
        actor: Actor,
        *,
        approve: bool,
        proposed: dict[Slot, str] | None = None,
    ) -> None:
        self._store = store
        self._approved = ApprovedMemory([store])
        self._actor = actor
        self._approve = approve
        # The id of this adapter's last proposal for each key.
        self._proposed = {} if proposed is None else proposed

    def get(self, namespace: str, key: str) -> Item | None:
        """Return a key's item if it may be served. `created` is the time of its first value."""
        try:
            item = self._approved.get((namespace, key))
        except ThreatError:
            return None
        return self._dated_by_key([item])[0] if item else None

    def under(self, namespace: str, prefix: str) -> list[Item]:
        """Return the items whose keys start with a prefix, sorted by key and dated as by `get`."""
        return self._dated_by_key(self._approved.under(namespace, prefix))

    def write(self, values: Values) -> list[Item]:
        """Set the keys, all or none. Returns the revisions that now hold or wait."""
        return self.change(lambda _: values)

    def change(self, values_from: Callable[[Latest], Values]) -> list[Item]:
        """Write values that are computed from the latest ones, this object's proposals included."""
        return self._store.write(lambda session: self._change(session, values_from))

    @property
    def _approves(self) -> bool:
        return self._approve and not self._actor.is_agent()

    def _change(self, session: WriteSession, values_from: Callable[[Latest], Values]) -> list[Item]:
        records: list[events.MemoryEvent] = []
        ids = []
        values = values_from(partial(self._latest, session.view))
        contents = {slot: _checked(slot, value) for slot, value in values.items()}
        risky = {slot for slot, content in contents.items() if risks_of(content)}
        for slot, content in contents.items():
            submission = Submission(content, left_open=("description", *TRIGGERS))
            new = as_successor(session, submission)
            # The old name of a renamed file must stay for as long as the new one waits.
            must_wait = bool(risky) if new.value is None else slot in risky
            holds = self._approves and not must_wait
            own = self._own_proposal(session.view, slot)
            outdated = own if own and own.value != new.value else None
            if outdated:
                records.append(events.Withdrawn(outdated.id))
            last = self._last_in_line(session.view, slot, without=outdated, holds=holds)
            if (last.value if last else None) != new.value:
                revision = session.writer.draft(new, origin="agent")
                records.append(events.Saved(revision) if holds else events.Proposed(revision))
                ids.append(revision.id)
            elif last:
                ids.append(last.id)
        session.writer.append(records)
        for record in records:
            if isinstance(record, events.Proposed):
                self._proposed[record.revision.slot] = record.revision.id
        return [session.writer.reread(id) for id in ids]

    def _own_proposal(self, view: MemoryView, slot: Slot) -> Item | None:
        item = view.revision(self._proposed.get(slot))
        return item if item and item.status == "proposed" else None

    def _latest(self, view: MemoryView, slot: Slot) -> str | None:
        item = self._own_proposal(view, slot) or view.item(slot)
        return item.value if item and not threat_in(item) else None

    def _last_in_line(
        self, view: MemoryView, slot: Slot, without: Item | None, *, holds: bool
    ) -> Item | None:
        """What would hold if all that waits were approved in order."""
        waiting = [] if holds else view.waiting_for(slot)
        waiting = [item for item in waiting if item != without]
        return waiting[-1] if waiting else view.item(slot)

    def _dated_by_key(self, items: list[Item]) -> list[Item]:
        def dated(view: MemoryView, item: Item) -> Item:
            first = view.first_held(item.slot) or item
            return replace(item, created=first.created)

        return self._store.read(lambda view: [dated(view, item) for item in items])


def _checked(slot: Slot, value: str | None) -> Content:
    namespace, key = slot
    namespace, key = checked_slot(key, namespace)
    content = Content(namespace=namespace, key=key, value=value)
    if value is not None:
        content = checked(content)
        refuse_threats(content.text)
    return content
