"""The questions that memory.db answers: what holds now, what held when, and what waits."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import apsw
import msgspec

from anymo.memory.items import Counts, Item, Slot, StoreName
from anymo.memory.store import schema
from anymo.memory.store.cue_index import CueIndex
from anymo.storage.cache import decoding, select, select_value
from anymo.storage.sqlite import value

if TYPE_CHECKING:  # Most hooks and queries need neither.
    from anymo.memory.store.anchor_index import AnchorIndex
    from anymo.memory.store.decision_graph import DecisionGraph

Result = TypeVar("Result")
END_OF_TIME = 1 << 62
_LAST_CHARACTER = chr(0x10FFFF)
_CURRENT = "JOIN current USING (id)"
_decode = msgspec.json.Decoder(Item).decode


class MemoryView:
    """Reads one store as it is in an open transaction. It applies no rule of trust or safety."""

    def __init__(self, db: apsw.Connection, store: StoreName = "project") -> None:
        self._db = db
        self._store = store
        self.cues = CueIndex(db)

    @cached_property
    def decisions(self) -> "DecisionGraph":
        """What was decided for each key, and in which order."""
        from anymo.memory.store.decision_graph import DecisionGraph

        return DecisionGraph(self._db)

    @cached_property
    def anchors(self) -> "AnchorIndex":
        """Where each revision cites the project."""
        from anymo.memory.store.anchor_index import AnchorIndex

        return AnchorIndex(self._db)

    # How far the view has followed the log.

    def cursor(self) -> bytes:
        """Return the place and hash of the last event that was applied."""
        return select_value(self._db, bytes, "SELECT cursor FROM state")

    def next_seq(self) -> int:
        """Return the number that the next event of the memory stream gets."""
        return select_value(self._db, int, "SELECT next_seq FROM state")

    def needs_scrub(self) -> bool:
        """Tell whether the database's free pages may still hold forgotten text."""
        return bool(select_value(self._db, int, "SELECT needs_scrub FROM state"))

    def counts(self) -> Counts:
        """Count the items and the proposals, and list the files that cannot be read."""
        problems = "SELECT path, problem FROM files WHERE problem NOT NULL"
        return Counts(
            items=self.count_items(),
            pending=value(self._db, "SELECT count(*) FROM revisions WHERE status = 'proposed'"),
            problems=dict(select(self._db, problems, types=(str, str))),
        )

    # Revisions, whatever became of them.

    def revision(self, id: str | None) -> Item | None:
        """Return the revision with this id."""
        return self._first("WHERE id = ?", id)

    def revisions(self, slot: Slot) -> list[Item]:
        """Return all revisions of a key, oldest first."""
        return self._all("WHERE namespace = ? AND key = ? ORDER BY seq", *slot)

    def latest_revisions(self, slot: Slot, skip: int, most: int) -> list[Item]:
        """Return a page of a key's revisions, newest first."""
        condition = "WHERE namespace = ? AND key = ? ORDER BY seq DESC LIMIT ? OFFSET ?"
        return self._all(condition, *slot, most, skip)

    def revision_ids(self, slot: Slot) -> list[str]:
        """Return the ids of a key's revisions."""
        sql = "SELECT id FROM revisions WHERE namespace = ? AND key = ?"
        return [id for (id,) in select(self._db, sql, slot, types=(str,))]

    def every_revision(self) -> Iterator[Item]:
        """Yield the revisions of all keys."""
        return self._where("")

    def starting_with(self, id_prefix: str) -> list[Item]:
        """Return up to two revisions whose ids start so, which shows whether it is ambiguous."""
        return self._all("WHERE id BETWEEN ?1 AND ?1 || 'g' LIMIT 2", id_prefix)

    def with_fingerprint(self, fingerprint: bytes) -> list[Item]:
        """Return the revisions whose values have this fingerprint."""
        return self._all("WHERE fingerprint = ?", fingerprint)

    def edits_of(self, path: str) -> list[Item]:
        """Return the revisions that were read from this file."""
        return self._all("WHERE edited_file = ?", path)

    def ever_approved(self) -> Iterator[Item]:
        """Yield the revisions that were approved at some time, here or on another machine."""
        return self._where("WHERE id IN (SELECT id FROM steps)")

    def never_approved(self) -> list[Item]:
        """Return the revisions that wait, or that ended without ever having held."""
        unapproved = "status IN ('proposed', 'rejected', 'withdrawn')"
        return self._all(f"WHERE {unapproved} AND id NOT IN (SELECT id FROM steps)")

    def cited_events(self) -> set[tuple[str, int]]:
        """Return the run and number of each event that some revision came from."""
        items = [item for item in self._where("") if item.run_id]
        return {(str(item.run_id), seq) for item in items for seq in item.cited_seqs or [0]}

    def slots_by_id(self) -> dict[str, Slot]:
        """Return the key of every revision."""
        rows = select(self._db, "SELECT id, namespace, key FROM revisions", types=(str, str, str))
        return {id: (namespace, key) for id, namespace, key in rows}

    def replaced_by(self, id: str) -> str | None:
        """Return the id of the revision whose place this one took when it was approved."""
        replaced: str | None = value(self._db, "SELECT replaced FROM revisions WHERE id = ?", id)
        return replaced

    def seq_of(self, id: str) -> int:
        """Return the number of the event that holds a revision."""
        return select_value(self._db, int, "SELECT seq FROM revisions WHERE id = ?", id)

    def is_path_of_another(self, path: str, slot: Slot) -> bool:
        """Tell whether any revision of another key has this file."""
        sql = "SELECT 1 FROM revisions WHERE path = ? AND (namespace, key) != (?, ?)"
        return bool(value(self._db, sql, path, *slot))

    # What holds.

    def holding(self, slot: Slot, as_of: int = END_OF_TIME) -> Item | None:
        """Return the approved revision of a key, which may be its deletion."""
        latest = "SELECT id FROM timeline WHERE namespace = ? AND key = ? AND time <= ?"
        return self._first(f"WHERE id = ({latest} ORDER BY seq DESC LIMIT 1)", *slot, as_of)

    def item(self, slot: Slot, as_of: int = END_OF_TIME) -> Item | None:
        """Return the approved value of a key."""
        found = self.holding(slot, as_of)
        return found if found and found.value is not None else None

    def first_held(self, slot: Slot) -> Item | None:
        """Return the first revision that a key ever had as its value."""
        first = "SELECT id FROM timeline WHERE namespace = ? AND key = ? ORDER BY seq LIMIT 1"
        return self._first(f"WHERE id = ({first})", *slot)

    def items(self, as_of: int | None = None) -> list[Item]:
        """Return the approved items, by namespace and key."""
        if as_of is None:
            return self._all(f"{_CURRENT} ORDER BY namespace, key")
        then = "SELECT id, max(seq) FROM timeline WHERE time <= ? GROUP BY namespace, key"
        found = self._where(f"JOIN ({then}) USING (id) ORDER BY namespace, key", as_of)
        return [item for item in found if item.value is not None]

    def items_under(self, namespace: str, key_prefix: str) -> list[Item]:
        """Return the approved items whose keys start so, by key."""
        condition = f"{_CURRENT} WHERE namespace = ? AND key BETWEEN ? AND ? ORDER BY key"
        return self._all(condition, namespace, key_prefix, key_prefix + _LAST_CHARACTER)

    def items_by_path(
        self,
        *,
        path_prefix: str,
        namespace: str,
        key_part: str,
        type: str,
        as_of: int,
        among: Sequence[str] | None,
        without_keys_of: Sequence[str],
        skip: int,
        most: int,
    ) -> list[Item]:
        """Return a page of what held at a time. An empty text filters nothing.

        `among` and `without_keys_of` have ids of revisions.
        """
        rows = "INDEXED BY revisions_by_path WHERE ?8 NOT NULL"
        if among is not None:
            rows = "WHERE id IN (SELECT value FROM json_each(?8))"
        condition = f"""AS r {rows} AND path >= ?1 AND path < ?1 || char(1114111)
            AND ?2 IN ('', namespace)
            AND instr(lower(key), lower(?3)) AND ?4 IN ('', CAST(record AS TEXT) ->> 'type')
            AND id = (SELECT id FROM timeline WHERE namespace = r.namespace AND key = r.key
                AND time <= ?5 ORDER BY seq DESC LIMIT 1)
            AND CAST(record AS TEXT) ->> 'value' NOT NULL
            AND json_array(namespace, key) NOT IN (SELECT json_array(namespace, key)
                FROM revisions WHERE id IN (SELECT value FROM json_each(?9)))
            ORDER BY path LIMIT ?6 OFFSET ?7"""
        ids = json.dumps(among), json.dumps(without_keys_of)
        return self._all(condition, path_prefix, namespace, key_part, type, as_of, most, skip, *ids)

    def item_in(self, path: str) -> Item | None:
        """Return the approved item whose file this is."""
        return self._first(f"{_CURRENT} WHERE path = ?", path)

    def newest(self, count: int) -> list[Item]:
        """Return the approved items that changed last, newest first."""
        return self._all(f"{_CURRENT} ORDER BY changed DESC LIMIT ?", count)

    def newest_ids(self, count: int) -> list[str]:
        """Return the ids of the approved items that changed last, newest first."""
        sql = "SELECT id FROM current ORDER BY changed DESC LIMIT ?"
        return [id for (id,) in select(self._db, sql, (count,), types=(str,))]

    def current_item(self, id: str) -> Item | None:
        """Return the revision with this id, if it is its key's value."""
        return self._first(f"{_CURRENT} WHERE id = ?", id)

    def changed_since(self, seq: int) -> list[Item]:
        """Return the approved items that changed at this event or later, newest first."""
        return self._all(f"{_CURRENT} WHERE changed >= ? ORDER BY changed DESC", seq)

    def count_items(self) -> int:
        """Count the approved items."""
        return select_value(self._db, int, "SELECT count(*) FROM current")

    def current_ids(self) -> set[str]:
        """Return the ids of the approved items."""
        return self._texts("SELECT id FROM current")

    def current_slots(self) -> set[Slot]:
        """Return the keys of the approved items."""
        sql = f"SELECT namespace, key FROM revisions {_CURRENT}"
        return set(select(self._db, sql, types=(str, str)))

    def known_among(self, slots: Sequence[Slot]) -> list[Slot]:
        """Return those of the keys that have, or had, a value."""
        sql = """SELECT DISTINCT namespace, t.key FROM json_each(?) AS slot
            CROSS JOIN timeline AS t ON namespace = slot.value ->> 0 AND t.key = slot.value ->> 1"""
        return list(select(self._db, sql, (json.dumps(slots),), types=(str, str)))

    def shared_items(self) -> list[Item]:
        """Return the approved items that have been written to a shared file."""
        return self._all(f"{_CURRENT} WHERE CAST(record AS TEXT) ->> 'shared_as' != ''")

    def index_lines(self) -> list[str]:
        """Return the lines of MEMORY.md."""
        rows = select(self._db, "SELECT line FROM current ORDER BY since", types=(str,))
        return [line for (line,) in rows]

    # What waits for review.

    def waiting(self) -> list[Item]:
        """Return the proposals, oldest first."""
        return self._all("WHERE status = 'proposed' ORDER BY seq")

    def waiting_page(self, first_ids: Sequence[str], skip: int, most: int) -> list[Item]:
        """Return a page of the proposals: those with the given ids, and then the oldest."""
        if not first_ids:  # The index has this order, so a long queue is not sorted.
            return self._all("WHERE status = 'proposed' ORDER BY seq LIMIT ? OFFSET ?", most, skip)
        order = "nullif(instr(?, id), 0) NULLS LAST, seq"
        condition = f"WHERE status = 'proposed' ORDER BY {order} LIMIT ? OFFSET ?"
        return self._all(condition, " ".join(first_ids), most, skip)

    def waiting_ids(self) -> set[str]:
        """Return the ids of the proposals."""
        return self._texts("SELECT id FROM revisions WHERE status = 'proposed'")

    def has_waiting(self, origin: str) -> bool:
        """Tell whether any proposal came in this way."""
        condition = "WHERE status = 'proposed' AND CAST(record AS TEXT) ->> 'origin' = ?"
        return self._first(condition, origin) is not None

    def waiting_for(self, slot: Slot) -> list[Item]:
        """Return the proposals for a key."""
        return self._all("WHERE status = 'proposed' AND namespace = ? AND key = ?", *slot)

    def waiting_edit(self, path: str) -> Item | None:
        """Return the proposal that an outside edit of this file made."""
        return self._first("WHERE edited_file = ? AND status = 'proposed'", path)

    # What was forgotten.

    def has_tombstone(self, mark: str) -> bool:
        """Tell whether the revision with this id, or the key with this hash, was forgotten."""
        return bool(value(self._db, "SELECT 1 FROM tombstones WHERE mark = ?", mark))

    def forgotten_ids(self) -> set[str]:
        """Return the ids of the forgotten revisions that other machines must forget too."""
        return self._texts("SELECT mark FROM tombstones WHERE is_shared")

    def _texts(self, sql: str) -> set[str]:
        return {text for (text,) in select(self._db, sql, types=(str,))}

    def _all(self, condition: str, *parameters: Any) -> list[Item]:
        return list(self._where(condition, *parameters))

    def _first(self, condition: str, *parameters: Any) -> Item | None:
        found = self._all(f"{condition} LIMIT 1", *parameters)
        return found[0] if found else None

    def _where(self, condition: str, *parameters: Any) -> Iterator[Item]:
        sql = f"SELECT record, status, decided FROM revisions {condition}"
        rows: Any = self._db.execute(sql, parameters)
        with decoding(self._db):
            for record, status, decided in rows:
                moment = datetime.fromisoformat(decided) if decided else None
                item = _decode(record)
                yield msgspec.structs.replace(
                    item, store=self._store, status=status, decided=moment
                )


def query_nothing(query: Callable[[MemoryView], Result]) -> Result:
    """Run a query as on a store that is empty, without making a file."""
    with closing(apsw.Connection(":memory:")) as empty:
        schema.create_tables(empty)
        return query(MemoryView(empty))
