"""Every write to memory. The caller holds the memory lock and a transaction on the ledger."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

import msgspec

from anymo.errors import ConflictError, InputError
from anymo.log.events import Log
from anymo.log.records import as_ranges
from anymo.log.views import Follower
from anymo.memory.duplicates import fingerprint, is_statement
from anymo.memory.items import TEAM, Content, Item, Revision, Slot, content_of
from anymo.memory.markdown.format import file_names
from anymo.memory.store.team_filter import is_the_teams
from anymo.memory.store.view import STREAM, MemoryView
from anymo.safety.redact import redact
from anymo.storage.sqlite import value


class MemoryWriter:
    def __init__(self, log: Log, ledger: MemoryView) -> None:
        self._log, self.ledger, self._db = log, ledger, ledger.db
        self._reserved: dict[str, Slot] = {}  # For revisions that are drafted but not appended.

    @property
    def is_on_a_team(self) -> bool:
        return self._log.store.is_shared

    def is_the_teams(self, slot: Slot) -> bool:
        """If so, no one member's settings approve a change to it."""
        return is_the_teams(slot, self._log)

    def catch_up(self) -> None:
        before = value(self._db, "SELECT cursor FROM state")
        cursor = Follower(self._log, STREAM).catch_up(before, self.ledger)
        if cursor != before:
            last = self._log.store.at(int.from_bytes(cursor[:8]))
            next_seq = last.seq + 1 if last else 0
            self._db.execute("UPDATE state SET cursor = ?, next_seq = ?", (cursor, next_seq))

    def append(self, events: Iterable[tuple[str, Any]], times: list[int] | None = None) -> None:
        """Append on top of exactly the state that the decision was made on."""
        if events := list(events):
            self._log.append(STREAM, events, value(self._db, "SELECT next_seq FROM state"), times)
            self.catch_up()

    def completed(self, content: Content) -> Content:
        """Content with what it leaves open taken from the item that it replaces."""
        old = self.ledger.item(content.slot)
        default_type = "user" if content.namespace == "user" else "project"
        return msgspec.structs.replace(
            content,
            type=content.type or (old.type if old else default_type),
            title=content.title or (old.title if old else content.key),
        )

    def draft(
        self,
        content: Content,
        *,
        approved: bool,
        base: Item | None = None,
        **more: Any,
    ) -> tuple[str, dict[str, Any]]:
        """The event that adds a revision."""
        held = self.ledger.holding(content.slot)
        base = base or held
        fields = msgspec.structs.asdict(content_of(content))
        fields |= {"id": os.urandom(10).hex(), "parents": (base.id,) if base else (), **more}
        revision = Revision(
            **fields,
            path=held.path if held and held.type == content.type else self._free_path(content),
        )
        try:
            msgspec.json.encode(revision)  # The log would take what the ledger then could not.
        except UnicodeEncodeError:
            raise InputError("The item is not valid Unicode. Check its encoding.") from None
        payload = msgspec.structs.asdict(revision)
        payload = {name: field for name, field in payload.items() if field or name == "value"}
        return "memory.saved" if approved else "memory.proposed", payload

    def add(self, content: Content, *also: tuple[str, Any], approved: bool, **more: Any) -> Item:
        event = self.draft(content, approved=approved, **more)
        self.append([*also, event])
        return self.reread(event[1]["id"])

    def reread(self, id: str) -> Item:
        if not (item := self.ledger.revision(id)):
            raise ConflictError("A teammate has just forgotten that key.")
        return item

    def already_known(self, content: Content) -> Item | None:
        """The item that makes an agent's proposal pointless: it holds, waits or was rejected."""
        same = self.ledger.where("WHERE fingerprint = ?", fingerprint(content.value or ""))
        held = self.ledger.holding(content.slot)
        may_be_renamed = not held and is_statement(content.value or "")
        for item in list(same):
            is_open = item.status in ("approved", "proposed")
            if item.slot != content.slot:
                if may_be_renamed and is_open and item.namespace == content.namespace:
                    return item
                continue
            # A rejection stands until the value that it was weighed against changes.
            is_refused = item.status == "rejected" and item.is_based_on(held)
            if item.type == content.type and (is_open or is_refused):
                return item
        return None

    def forget(self, slot: Slot) -> int:
        return self._erase(self._rows_of(slot), tombstone=self.tombstone(slot))

    def forget_all(
        self,
        slots: Collection[Slot],
        then: list[tuple[str, Any]],
        *,
        shared: Collection[str] | None,
    ) -> int:
        """In one step with `then`. Only `shared` ids bind other machines; None marks no key."""
        rows = [row for slot in slots for row in self._rows_of(slot)]
        marks = [] if shared is None else [*map(self.tombstone, slots)]
        return self._erase(rows, then, tombstone="", tombstones=marks, shared=sorted(shared or ()))

    def forget_unapproved(self, is_chosen: Callable[[Item], object]) -> int:
        items = self.ledger.never_approved()
        seq_of = "SELECT seq FROM revisions WHERE id = ?"
        return self._erase([(value(self._db, seq_of, i.id), i.id) for i in items if is_chosen(i)])

    def forget_what_quotes_erased_events(self) -> None:
        """A proposal learned from an event goes with it. What the owner approved is theirs."""
        self.forget_unapproved(
            lambda item: (
                item.run_id and item.seq and next(self._log.read(item.run_id, item.seq)).erased
            )
        )

    def _rows_of(self, slot: Slot) -> list[Any]:
        sql = "SELECT seq, id FROM revisions WHERE namespace = ? AND key = ?"
        return self._db.execute(sql, slot).fetchall()

    def _erase(
        self, revisions: list[tuple[int, str]], then: Iterable[tuple[str, Any]] = (), **more: Any
    ) -> int:
        if revisions:
            seqs, ids = zip(*revisions, strict=True)
            next_seq = value(self._db, "SELECT next_seq FROM state")
            more |= self._for_teammates(ids, more)
            self._log.erase(STREAM, as_ranges(seqs), next_seq, then, revisions=ids, **more)
            self.catch_up()
        return len(revisions)

    def _for_teammates(self, ids: Iterable[str], erasure: dict[str, Any]) -> dict[str, Any]:
        """The team's part of an erasure. Once the payloads are gone, nobody else could tell it."""
        theirs = {item.id: item.slot for item in map(self.reread, ids) if item.namespace == TEAM}
        part: dict[str, Any] = {"revisions": [*theirs]}
        if "tombstone" in erasure:
            marks = {erasure["tombstone"], *erasure.get("tombstones", ())}
            part["tombstone"] = ""
            part["tombstones"] = sorted(marks.intersection(map(self.tombstone, theirs.values())))
            part["shared"] = sorted(theirs.keys() & erasure.get("shared", theirs))
        return {"team": part} if theirs else {}

    def tombstone(self, slot: Slot) -> str:
        return hashlib.sha256(self._salt + "\0".join(slot).encode()).hexdigest()[:32]

    @cached_property
    def _salt(self) -> bytes:
        """Different in every log, so that a tombstone cannot be looked up in a table."""
        first = self._log.store.at(1)
        return first.hash if first else b""

    def _free_path(self, content: Content) -> str:
        taken = "SELECT 1 FROM revisions WHERE path = ? AND (namespace, key) != (?, ?)"
        for path in file_names(content):
            # The log would mask a name that happens to look like a token.
            is_usable = (
                self._reserved.get(path, content.slot) == content.slot and redact(path) == path
            )
            if is_usable and not value(self._db, taken, path, *content.slot):
                break
        self._reserved[path] = content.slot
        return path
