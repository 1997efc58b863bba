"""Applies the log's memory events to memory.db. Nothing else changes what it says."""

import hashlib
import re
from collections.abc import Iterable

import apsw
import msgspec

from anymo.errors import DamagedLogError
from anymo.log.events import Event, Log, undamaged
from anymo.log.records import MEMORY
from anymo.log.views import Follower
from anymo.memory import events
from anymo.memory.duplicates import fingerprint
from anymo.memory.events import Decision, Verdict
from anymo.memory.items import Item, Revision, Slot, Status
from anymo.memory.markdown.index_file import index_line
from anymo.memory.store import schema
from anymo.memory.store.team_filter import teams_part
from anymo.memory.store.view import MemoryView
from anymo.storage.sqlite import value

_FILE = re.compile(r"(?:user|agent)/[^/\\\0]+")


class Projection:
    """Keeps the view level with the log, inside the caller's write transaction."""

    def __init__(self, db: apsw.Connection, view: MemoryView, log: Log) -> None:
        self._db = db
        self._view = view
        self._log = log
        # Pairs of an old and a new line of MEMORY.md. None when it must be written anew.
        self.line_changes: list[tuple[str, str]] | None = []
        # Approvals that are applied after the first catching up were made by this write.
        self.is_level = False
        self.newly_approved: list[Item] = []

    def catch_up(self) -> None:
        """Apply the events that the view has not seen."""
        before = self._view.cursor()
        cursor = Follower(self._log, MEMORY).catch_up(before, self)
        if cursor != before:
            last = self._log.store.at(int.from_bytes(cursor[:8]))
            next_seq = last.seq + 1 if last else 0
            self._db.execute("UPDATE state SET cursor = ?, next_seq = ?", (cursor, next_seq))
        self.is_level = True

    def clear(self) -> None:
        """Empty the view, because the log is about to be applied from its start."""
        schema.empty_tables(self._db)
        self.line_changes = None

    def apply(self, event: Event) -> None:
        """Take in the next event."""
        undamaged(event)
        record = teams_part(event, self._view) if event.foreign else events.decode(event)
        match record:
            case events.Proposed(revision):
                self._add(revision, event)
            case events.Saved(revision):
                self._approve(self._add(revision, event), event)
            case events.Received():
                self._receive(record, event)
            case events.Approved() | events.Rejected() | events.Withdrawn() | events.Undone():
                self._rule(record, event)
            case events.Merged(decision):
                self._merge(decision, event)
            case events.Tombstones(revisions):
                self._bury_everywhere(revisions)
            case events.Anchored(anchorings):
                self._view.anchors.add(anchorings)
            case events.Kept(id, spans):
                self._view.anchors.keep(id, spans)
            case events.Erased():
                self._forget(record)

    def _add(self, revision: Revision, event: Event) -> Item:
        item = Item(**msgspec.structs.asdict(revision), created=event.time)
        edited_file = item.source if item.origin == "file" else None
        if not all(_FILE.fullmatch(path) for path in (item.path, edited_file or item.path)):
            raise DamagedLogError(f"Memory event {event.seq} names a file outside its folder.")
        row = (
            event.seq,
            item.id,
            item.namespace,
            item.key,
            item.path,
            edited_file,
            fingerprint(item.value or ""),
            msgspec.json.encode(item),
        )
        sql = "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, 'proposed', NULL, NULL, ?)"
        self._db.execute(sql, row)
        return item

    def _receive(self, record: events.Received, event: Event) -> None:
        item = self._add(record.revision, event)
        self._set_status(item, "withdrawn", event)  # Until its decision is merged.
        if record.is_flagged:
            self._db.execute("INSERT INTO flagged VALUES (?)", (item.id,))

    def _rule(self, ruling: events.Ruling, event: Event) -> None:
        item = self._view.revision(ruling.id)
        if item is None:  # It has been forgotten since.
            return
        match ruling:
            case events.Approved():
                self._approve(item, event)
            case events.Undone() if item.status == "proposed":  # It held only for a teammate.
                self._dismiss(item, "undone", event)
            case events.Undone():
                self._undo(item, event)
            case events.Rejected():
                self._dismiss(item, "rejected", event)
            case events.Withdrawn():
                self._dismiss(item, "withdrawn", event)

    def _approve(self, item: Item, event: Event) -> None:
        old = self._view.holding(item.slot)
        self._set_status(item, "approved", event)
        if old:
            self._note_replacement(old, item)
            self._db.execute("UPDATE revisions SET status = 'superseded' WHERE id = ?", (old.id,))
        self._hold(old, item, event)
        self._decide("approved", item, holds=item.id, event=event)
        if self.is_level and not event.foreign:
            self.newly_approved.append(item)

    def _undo(self, item: Item, event: Event) -> None:
        earlier_id = self._view.replaced_by(item.id)
        self._set_status(item, "undone", event)
        self._hold(item, self._view.revision(earlier_id), event)
        self._decide("undone", item, holds=earlier_id, event=event)

    def _dismiss(self, item: Item, status: Status, event: Event) -> None:
        self._set_status(item, status, event)
        if self._view.decisions.has(item.id):  # Another machine approved it, and must be told.
            held = self._view.holding(item.slot)
            self._decide("rejected", item, holds=_id_of(held), event=event)

    def _decide(self, verdict: Verdict, item: Item, *, holds: str | None, event: Event) -> None:
        """A decision made here follows every tip, except those that still wait for review."""
        graph = self._view.decisions
        tips = graph.tips(item.slot)
        id = item.id
        if tips and graph.has(id):
            id = hashlib.sha256(f"{id} {event.seq} {event.microseconds}".encode()).hexdigest()[:20]
            self._db.execute("DELETE FROM flagged WHERE id = ?", (holds,))
        waiting = {other.id for other in self._view.waiting_for(item.slot)} if tips else set()
        decision = Decision(
            id=id,
            verdict=verdict,
            about=item.id,
            holds=holds,
            after=tuple(tip.id for tip in tips if tip.holds not in waiting),
            time=max(event.microseconds, tips[0].time + 1 if tips else 0),
        )
        graph.add(item.slot, decision)
        if len(decision.after) < len(tips):
            self._settle(item.slot, event)

    def _merge(self, decision: Decision, event: Event) -> None:
        item = self._view.revision(decision.about)
        if item is None:  # It has been forgotten since.
            return
        self._view.decisions.add(item.slot, decision)
        if not self._is_flagged(item.id):
            if self._view.decisions.is_awaited(decision.id):
                if item.status == "withdrawn":
                    self._set_status(item, "superseded", event)
            elif decision.verdict != "approved":
                self._set_status(item, decision.verdict, event)
        old = self._view.holding(item.slot)
        new = self._settle(item.slot, event)
        if decision.verdict == "approved" and old and new and old.id != new.id:
            self._note_replacement(old, new)

    def _settle(self, slot: Slot, event: Event) -> Item | None:
        """Let the latest tip hold, on every machine alike, and return what holds then."""
        tips = self._view.decisions.tips(slot)
        usable = [tip for tip in tips if not self._is_flagged(tip.holds)]
        old = self._view.holding(slot)
        new = self._view.revision(usable[0].holds) if usable else old
        if _id_of(old) != _id_of(new):
            if old and old.status == "approved":
                self._set_status(old, "superseded", event)
            self._hold(old, new, event)
        if new:
            self._db.execute("UPDATE revisions SET status = 'approved' WHERE id = ?", (new.id,))
        self._send_to_review(self._rivals(new, tips), slot, event)
        return new

    def _rivals(self, winner: Item | None, tips: list[Decision]) -> set[str]:
        """The ids of the tips' revisions that say something other than what holds."""
        held = filter(None, (self._view.revision(tip.holds) for tip in tips))
        if winner is None:
            return {item.id for item in held if item.value is not None}
        return {item.id for item in held if not item.says_the_same_as(winner)}

    def _send_to_review(self, rivals: set[str], slot: Slot, event: Event) -> None:
        for item in self._view.waiting_for(slot):
            if item.id not in rivals and self._view.decisions.has(item.id):
                ending: Status = "withdrawn" if self._is_flagged(item.id) else "superseded"
                self._set_status(item, ending, event)
        sql = "UPDATE revisions SET status = 'proposed', edited_file = NULL WHERE id = ?"
        self._db.executemany(sql, [(id,) for id in rivals])

    def _hold(self, old: Item | None, new: Item | None, event: Event) -> None:
        """Make `new` what holds for the key in place of `old`."""
        either = old or new
        assert either
        row = (*either.slot, event.seq, event.microseconds, _id_of(new))
        self._db.execute("INSERT INTO timeline VALUES (?, ?, ?, ?, ?)", row)
        since = event.seq
        old_line = ""
        new_line = ""
        if old and old.value is not None:
            since = value(self._db, "DELETE FROM current WHERE id = ? RETURNING since", old.id)
            old_line = index_line(old)
            self._view.cues.remove(old.id)
            self._mark_file_behind(old.path)
        if new:
            self._db.execute("UPDATE revisions SET status = 'approved' WHERE id = ?", (new.id,))
        if new and new.value is not None:
            new_line = index_line(new)
            sql = "INSERT INTO current VALUES (?, ?, ?, ?)"
            self._db.execute(sql, (since, new.id, event.seq, new_line))
            self._view.cues.add(new)
            self._mark_file_behind(new.path)
        if self.line_changes is not None and old_line != new_line:
            self.line_changes.append((old_line, new_line))

    def _forget(self, erased: events.Erased) -> None:
        is_whole_key = erased.tombstone is not None
        self._bury_here([erased.tombstone or "", *erased.tombstones, *erased.revisions])
        if erased.shared is not None:
            self._bury_everywhere(erased.shared)
        elif is_whole_key:
            self._bury_everywhere(erased.revisions)
        for item in filter(None, map(self._view.revision, erased.revisions)):
            self._delete_revision(item)
            if is_whole_key:
                self._delete_past(item.slot)
        self._db.execute("UPDATE state SET needs_scrub = 1")
        self.line_changes = None

    def _delete_revision(self, item: Item) -> None:
        if item.status == "approved" and item.value is not None:
            self._db.execute("INSERT OR REPLACE INTO behind VALUES (?, 1)", (item.path,))
        elif item.origin == "file" and item.status == "proposed":
            self._db.execute("INSERT OR REPLACE INTO behind VALUES (?, 1)", (item.source,))
        for table in ("current", "cues", "anchors", "kept", "revisions", "flagged"):
            self._db.execute(f"DELETE FROM {table} WHERE id = ?", (item.id,))

    def _delete_past(self, slot: Slot) -> None:
        for table in ("timeline", "steps", "awaited"):
            self._db.execute(f"DELETE FROM {table} WHERE namespace = ? AND key = ?", slot)

    def _bury_here(self, marks: Iterable[str]) -> None:
        sql = "INSERT OR IGNORE INTO tombstones VALUES (?, 0)"
        self._db.executemany(sql, [(mark,) for mark in marks])

    def _bury_everywhere(self, marks: Iterable[str]) -> None:
        sql = "INSERT OR REPLACE INTO tombstones VALUES (?, 1)"
        self._db.executemany(sql, [(mark,) for mark in marks])

    def _is_flagged(self, id: str | None) -> bool:
        return bool(value(self._db, "SELECT 1 FROM flagged WHERE id = ?", id))

    def _note_replacement(self, old: Item, new: Item) -> None:
        self._db.execute("UPDATE revisions SET replaced = ? WHERE id = ?", (old.id, new.id))

    def _set_status(self, item: Item, status: Status, event: Event) -> None:
        sql = "UPDATE revisions SET status = ?, decided = ? WHERE id = ?"
        self._db.execute(sql, (status, event.time.isoformat(), item.id))
        if item.origin == "file":
            self._mark_file_behind(item.source)

    def _mark_file_behind(self, path: str | None) -> None:
        self._db.execute("INSERT OR IGNORE INTO behind VALUES (?, 0)", (path,))


def _id_of(item: Item | None) -> str | None:
    return item.id if item else None
