"""memory.db: the view of the log's memory stream that says what holds now, and what held when."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import apsw
import msgspec

from anymo.errors import DamagedLogError
from anymo.log.events import Event, undamaged
from anymo.log.records import ERASURE, MEMORY
from anymo.memory.duplicates import fingerprint
from anymo.memory.items import Item, Slot, Status
from anymo.memory.markdown.index_file import index_line
from anymo.memory.store.decision_graph import Step, Steps, Verdict
from anymo.memory.store.team_filter import as_served
from anymo.storage.sqlite import value

STREAM = MEMORY
APPLICATION_ID = int.from_bytes(b"AnyM")
VERSION = 2

TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE state (cursor BLOB, next_seq INTEGER, needs_scrub INTEGER, index_stamp BLOB);
INSERT INTO state VALUES (x'', 0, 0, NULL);
CREATE TABLE revisions (
    seq INTEGER PRIMARY KEY, id TEXT UNIQUE, namespace TEXT, key TEXT, path TEXT, edited_file TEXT,
    fingerprint BLOB, status TEXT, decided TEXT, replaced TEXT, record BLOB
);
CREATE INDEX revisions_by_key ON revisions (namespace, key);
CREATE INDEX revisions_by_path ON revisions (path);
CREATE INDEX revisions_by_fingerprint ON revisions (fingerprint);
CREATE INDEX revisions_by_edited_file ON revisions (edited_file) WHERE edited_file NOT NULL;
CREATE INDEX revisions_waiting ON revisions (seq) WHERE status = 'proposed';
-- What holds now. `since` orders MEMORY.md, and `changed` finds what is new to a run.
CREATE TABLE current (since INTEGER PRIMARY KEY, id TEXT UNIQUE, changed INTEGER, line TEXT);
CREATE INDEX current_by_change ON current (changed);
CREATE TABLE timeline (
    namespace TEXT, key TEXT, seq INTEGER, time INTEGER, id TEXT, PRIMARY KEY (namespace, key, seq)
) WITHOUT ROWID;
CREATE TABLE steps (id TEXT PRIMARY KEY, namespace TEXT, key TEXT, is_tip INTEGER, record BLOB);
CREATE INDEX steps_by_key ON steps (namespace, key, is_tip);
-- Steps that others follow, but that have not arrived.
CREATE TABLE awaited (id TEXT PRIMARY KEY, namespace TEXT, key TEXT) WITHOUT ROWID;
-- Revisions from another machine that match a threat pattern. Only an approval here frees one.
CREATE TABLE flagged (id TEXT PRIMARY KEY) WITHOUT ROWID;
-- Forgotten keys, as salted hashes, and the ids of their revisions. Some bind other machines too.
CREATE TABLE tombstones (mark TEXT PRIMARY KEY, is_shared INTEGER) WITHOUT ROWID;
-- Each file as it was last seen or written, and the files that the log has moved ahead of.
CREATE TABLE files (path TEXT PRIMARY KEY, stamp BLOB, hash TEXT, problem TEXT) WITHOUT ROWID;
CREATE TABLE behind (path TEXT PRIMARY KEY, forgotten INTEGER) WITHOUT ROWID;
"""
_EMPTIED = "revisions current timeline steps awaited flagged tombstones files behind".split()
_DECISIONS: dict[str, Status] = {"memory.rejected": "rejected", "memory.withdrawn": "withdrawn"}
_FILE = re.compile(r"(?:user|agent)/[^/\\\0]+")
_decode = msgspec.json.Decoder(Item).decode


class MemoryView:
    def __init__(self, db: apsw.Connection) -> None:
        self.db, self.steps = db, Steps(db)
        # Pairs of an old and a new line of MEMORY.md. None when it must be written anew.
        self.line_changes: list[tuple[str, str]] | None = []

    def where(self, condition: str, *parameters: Any) -> Iterator[Item]:
        sql = f"SELECT record, status, decided FROM revisions {condition}"
        rows: Any = self.db.execute(sql, parameters)
        for record, status, decided in rows:
            moment = decided and datetime.fromisoformat(decided)
            yield msgspec.structs.replace(_decode(record), status=status, decided=moment)

    def first(self, condition: str, *parameters: Any) -> Item | None:
        found = list(self.where(f"{condition} LIMIT 1", *parameters))
        return found[0] if found else None

    def revision(self, id: str | None) -> Item | None:
        return self.first("WHERE id = ?", id)

    def revisions(self, slot: Slot) -> list[Item]:
        return list(self.where("WHERE namespace = ? AND key = ? ORDER BY seq", *slot))

    def holding(self, slot: Slot, as_of: int = 1 << 62) -> Item | None:
        """The approved revision of a key, which may be its deletion."""
        latest = "SELECT id FROM timeline WHERE namespace = ? AND key = ? AND time <= ?"
        return self.first(f"WHERE id = ({latest} ORDER BY seq DESC LIMIT 1)", *slot, as_of)

    def item(self, slot: Slot, as_of: int = 1 << 62) -> Item | None:
        found = self.holding(slot, as_of)
        return found if found and found.value is not None else None

    def items(self, as_of: int | None = None) -> Iterator[Item]:
        if as_of is None:
            return self.where("JOIN current USING (id) ORDER BY namespace, key")
        then = "SELECT id, max(seq) FROM timeline WHERE time <= ? GROUP BY namespace, key"
        found = self.where(f"JOIN ({then}) USING (id) ORDER BY namespace, key", as_of)
        return (item for item in found if item.value is not None)

    def newest(self, count: int) -> list[Item]:
        return list(self.where("JOIN current USING (id) ORDER BY changed DESC LIMIT ?", count))

    def identity_and_persona(self) -> list[Item]:
        own = self.where("JOIN current USING (id) WHERE path GLOB 'agent/[ip]*' ORDER BY path")
        return [item for item in own if item.type in ("agent-identity", "agent-persona")]

    def item_in(self, path: str) -> Item | None:
        return self.first("JOIN current USING (id) WHERE path = ?", path)

    def waiting(self) -> list[Item]:
        return list(self.where("WHERE status = 'proposed' ORDER BY seq"))

    def never_approved(self) -> list[Item]:
        unapproved = "status IN ('proposed', 'rejected', 'withdrawn')"
        return list(self.where(f"WHERE {unapproved} AND id NOT IN (SELECT id FROM steps)"))

    def waiting_edit(self, path: str) -> Item | None:
        return self.first("WHERE edited_file = ? AND status = 'proposed'", path)

    def waiting_for(self, slot: Slot) -> list[Item]:
        return list(self.where("WHERE status = 'proposed' AND namespace = ? AND key = ?", *slot))

    def replaced_by(self, id: str) -> str | None:
        replaced: str | None = value(self.db, "SELECT replaced FROM revisions WHERE id = ?", id)
        return replaced

    def current_ids(self) -> set[str]:
        return {str(id) for (id,) in self.db.execute("SELECT id FROM current")}

    def summary(self) -> dict[str, Any]:
        problems: Any = self.db.execute("SELECT path, problem FROM files WHERE problem NOT NULL")
        return {
            "problems": dict(problems),
            "items": value(self.db, "SELECT count(*) FROM current"),
            "pending": value(self.db, "SELECT count(*) FROM revisions WHERE status = 'proposed'"),
        }

    def has_tombstone(self, mark: str) -> bool:
        return bool(value(self.db, "SELECT 1 FROM tombstones WHERE mark = ?", mark))

    def forgotten_ids(self) -> set[str]:
        return {str(id) for (id,) in self.db.execute("SELECT mark FROM tombstones WHERE is_shared")}

    def clear(self) -> None:
        for table in _EMPTIED:
            self.db.execute(f"DELETE FROM {table}")
        self.db.execute("UPDATE state SET next_seq = 0, needs_scrub = 1")
        self.line_changes = None

    def apply(self, event: Event) -> None:
        if undamaged(event).foreign:
            event = as_served(event, self.revision)
        if (payload := event.payload) is None:
            return
        if event.type == ERASURE:
            self._forget(payload)
        elif event.type in ("memory.proposed", "memory.saved"):
            item = self._add(event)
            if event.type == "memory.saved":
                self._approve(item, event)
        elif event.type == "memory.received":
            self._set_status(item := self._add(event), "withdrawn", event)  # Until its step.
            if payload.get("is_flagged"):
                self.db.execute("INSERT INTO flagged VALUES (?)", (item.id,))
        elif event.type == "memory.merged":
            self._merge(msgspec.convert(payload, Step), event)
        elif event.type == "memory.tombstones":
            self._bury(payload["revisions"], is_shared=True)
        elif decided := self.revision(payload.get("id")):
            if event.type == "memory.approved":
                self._approve(decided, event)
            elif event.type == "memory.undone":
                before = self.replaced_by(decided.id)
                self._set_status(decided, "undone", event)
                self._hold(decided, self.revision(before), event)
                self._step("undone", decided, before, event)
            elif event.type in _DECISIONS:
                self._set_status(decided, _DECISIONS[event.type], event)
                if self.steps.has(decided.id):
                    held = self.holding(decided.slot)
                    self._step("rejected", decided, held.id if held else None, event)

    def _add(self, event: Event) -> Item:
        try:
            item = msgspec.convert({**event.payload, "created": event.time}, Item)
        except msgspec.ValidationError as error:
            raise DamagedLogError(f"Memory event {event.seq} is malformed: {error}") from None
        edited_file = item.source if item.origin == "file" else None
        if not all(_FILE.fullmatch(path) for path in (item.path, edited_file or item.path)):
            raise DamagedLogError(f"Memory event {event.seq} names a file outside its folder.")
        self.db.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, 'proposed', NULL, NULL, ?)",
            (
                *(event.seq, item.id, *item.slot, item.path, edited_file),
                *(fingerprint(item.value or ""), msgspec.json.encode(item)),
            ),
        )
        return item

    def _approve(self, item: Item, event: Event) -> None:
        old = self.holding(item.slot)
        self._set_status(item, "approved", event)
        if old:
            self.db.execute("UPDATE revisions SET replaced = ? WHERE id = ?", (old.id, item.id))
            self.db.execute("UPDATE revisions SET status = 'superseded' WHERE id = ?", (old.id,))
        self._hold(old, item, event)
        self._step("approved", item, item.id, event)

    def _step(self, verdict: Verdict, item: Item, holds: str | None, event: Event) -> None:
        """A decision made here follows every tip, except those that still wait for review."""
        tips, id = self.steps.tips(item.slot), item.id
        if tips and self.steps.has(id):
            id = hashlib.sha256(f"{id} {event.seq} {event.microseconds}".encode()).hexdigest()[:20]
            self.db.execute("DELETE FROM flagged WHERE id = ?", (holds,))
        waiting = {other.id for other in self.waiting_for(item.slot)} if tips else set()
        after = tuple(tip.id for tip in tips if tip.holds not in waiting)
        time = max(event.microseconds, tips[0].time + 1 if tips else 0)
        self.steps.add(item.slot, Step(id, verdict, item.id, holds, after, time))
        if len(after) < len(tips):
            self._settle(item.slot, event)

    def _merge(self, step: Step, event: Event) -> None:
        if item := self.revision(step.about):  # Or it has been forgotten since.
            is_tip = self.steps.add(item.slot, step)
            if not is_tip and item.status == "withdrawn" and not self._is_flagged(item.id):
                self._set_status(item, "superseded", event)
            if is_tip and step.verdict != "approved" and not self._is_flagged(item.id):
                self._set_status(item, step.verdict, event)
            self._settle(item.slot, event, is_new_value=step.verdict == "approved")

    def _settle(self, slot: Slot, event: Event, *, is_new_value: bool = False) -> None:
        """The latest tip holds, on every machine alike. Tips that differ from it go to review."""
        tips, old = self.steps.tips(slot), self.holding(slot)
        usable = [tip for tip in tips if not self._is_flagged(tip.holds)]
        new = self.revision(usable[0].holds) if usable else old
        if (old and old.id) != (new and new.id):
            if old and old.status == "approved":
                self._set_status(old, "superseded", event)
            if old and new and is_new_value:
                self.db.execute("UPDATE revisions SET replaced = ? WHERE id = ?", (old.id, new.id))
            self._hold(old, new, event)
        if new:
            self.db.execute("UPDATE revisions SET status = 'approved' WHERE id = ?", (new.id,))
        rivals = {
            rival.id
            for rival in (self.revision(tip.holds) for tip in tips)
            if rival and not (rival.says_the_same_as(new) if new else rival.value is None)
        }
        for item in self.waiting_for(slot):
            if item.id not in rivals and self.steps.has(item.id):
                ending: Status = "withdrawn" if self._is_flagged(item.id) else "superseded"
                self._set_status(item, ending, event)
        self.db.executemany(
            "UPDATE revisions SET status = 'proposed', edited_file = NULL WHERE id = ?", zip(rivals)
        )

    def _is_flagged(self, id: str | None) -> bool:
        return bool(value(self.db, "SELECT 1 FROM flagged WHERE id = ?", id))

    def _set_status(self, item: Item, status: Status, event: Event) -> None:
        self.db.execute(
            "UPDATE revisions SET status = ?, decided = ? WHERE id = ?",
            (status, event.time.isoformat(), item.id),
        )
        if item.origin == "file":
            self._fall_behind(item.source)

    def _hold(self, old: Item | None, new: Item | None, event: Event) -> None:
        """Make `new` what holds for the key in place of `old`."""
        either = old or new
        assert either
        self.db.execute(
            "INSERT INTO timeline VALUES (?, ?, ?, ?, ?)",
            (*either.slot, event.seq, event.microseconds, new.id if new else None),
        )
        since, old_line, new_line = event.seq, "", ""
        if old and old.value is not None:
            since = value(self.db, "DELETE FROM current WHERE id = ? RETURNING since", old.id)
            old_line = index_line(old)
            self._fall_behind(old.path)
        if new:
            self.db.execute("UPDATE revisions SET status = 'approved' WHERE id = ?", (new.id,))
        if new and new.value is not None:
            new_line = index_line(new)
            self.db.execute(
                "INSERT INTO current VALUES (?, ?, ?, ?)", (since, new.id, event.seq, new_line)
            )
            self._fall_behind(new.path)
        if self.line_changes is not None and old_line != new_line:
            self.line_changes.append((old_line, new_line))

    def _forget(self, erasure: dict[str, Any]) -> None:
        ids, is_whole_key = erasure.get("revisions", ()), "tombstone" in erasure
        self._bury(
            [erasure.get("tombstone", ""), *erasure.get("tombstones", ()), *ids], is_shared=False
        )
        self._bury(erasure.get("shared", ids if is_whole_key else ()), is_shared=True)
        for item in filter(None, map(self.revision, ids)):
            if item.status == "approved" and item.value is not None:
                self.db.execute("INSERT OR REPLACE INTO behind VALUES (?, 1)", (item.path,))
            elif item.origin == "file" and item.status == "proposed":
                self.db.execute("INSERT OR REPLACE INTO behind VALUES (?, 1)", (item.source,))
            for table in ("timeline", "steps", "awaited") if is_whole_key else ():
                self.db.execute(f"DELETE FROM {table} WHERE namespace = ? AND key = ?", item.slot)
            for table in ("current", "revisions", "flagged"):
                self.db.execute(f"DELETE FROM {table} WHERE id = ?", (item.id,))
        self.db.execute("UPDATE state SET needs_scrub = 1")
        self.line_changes = None

    def _bury(self, marks: Iterable[str], *, is_shared: bool) -> None:
        verb = "REPLACE" if is_shared else "IGNORE"
        rows = [(mark, is_shared) for mark in marks]
        self.db.executemany(f"INSERT OR {verb} INTO tombstones VALUES (?, ?)", rows)

    def _fall_behind(self, path: str | None) -> None:
        self.db.execute("INSERT OR IGNORE INTO behind VALUES (?, 0)", (path,))
