"""The tables of one source's index, and the code that writes them."""

import json
from collections.abc import Iterator
from typing import Any

import apsw
import msgspec

from anymo.search.documents import Document, Passage, passage_terms
from anymo.storage.sqlite import value

APPLICATION_ID = int.from_bytes(b"AnyQ")
# Raise it with any change to the tables, to terms, passages or redaction: the index then rebuilds.
VERSION = 1

# A passage's id ends in its scope (2 bits) and role (3 bits), so that a full-text match can be
# filtered and weighted without a join.
ROLE_BITS, TAG_BITS = 3, 5

_TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE state (made_with TEXT, passages INTEGER, characters INTEGER, needs_scrub INTEGER);
CREATE TABLE cursor (cursor BLOB);
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, stamp BLOB, modified INTEGER, scope TEXT,
    content_hash TEXT, first_passage INTEGER, last_passage INTEGER, record TEXT,
    run_id TEXT, turn INTEGER
);
CREATE INDEX documents_by_time ON documents (modified);
CREATE INDEX documents_by_run ON documents (run_id, turn) WHERE run_id NOT NULL;
CREATE TABLE turns (run_id TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, document INTEGER, ordinal INTEGER,
    first_line INTEGER, last_line INTEGER, text TEXT
);
CREATE TABLE skipped (key TEXT PRIMARY KEY, stamp BLOB, reason TEXT, path BLOB) WITHOUT ROWID;
INSERT INTO cursor VALUES (x'');
"""
# Terms arrive ready-made. Rows are deleted by repeating their terms, because contentless_delete
# leaves BM25's totals behind, and an updated index would then differ from a rebuilt one.
_FULL_TEXT = """
CREATE VIRTUAL TABLE terms USING fts5(words, content='', tokenize="ascii tokenchars '/=+#'");
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(terms, row);
INSERT INTO terms (terms, rank) VALUES ('hashsize', 8388608);
"""


def create_tables(db: apsw.Connection, made_with: str, full_text: bool) -> None:
    db.execute(_TABLES + (_FULL_TEXT if full_text else ""))
    db.execute("INSERT INTO state VALUES (?, 0, 0, 0)", (made_with,))


def scrub_if_needed(db: apsw.Connection, full_text: bool) -> None:
    if value(db, "SELECT needs_scrub FROM state"):
        # FTS5 keeps a deleted word until its segments are merged, and SQLite until a VACUUM.
        if full_text:
            db.execute("INSERT INTO terms (terms) VALUES ('optimize')")
        db.execute("VACUUM; UPDATE state SET needs_scrub = 0")


def decode_document(record: Any) -> Document:
    # The standard library's JSON, unlike msgspec's, keeps file names that are not UTF-8.
    return Document(*json.loads(record))


class TableWriter:
    def __init__(self, db: apsw.Connection, scopes: tuple[str, ...], full_text: bool) -> None:
        self._db, self._scopes, self._full_text = db, scopes, full_text
        self._serial = (value(db, "SELECT max(id) FROM passages") or 0) >> TAG_BITS
        self._passages = self._characters = 0

    def stamps(self) -> Iterator[tuple[str, bytes]]:
        rows: Any = self._db.execute(
            "SELECT key, stamp FROM documents UNION ALL SELECT key, stamp FROM skipped"
        )
        yield from rows

    def put(self, document: Document, passages: list[Passage], stamp: bytes = b"") -> None:
        record = json.dumps(msgspec.structs.astuple(document))
        old = value(self._db, "SELECT record FROM documents WHERE key = ?", document.key)
        if old and decode_document(old) == document:
            self._db.execute("UPDATE documents SET stamp = ? WHERE key = ?", (stamp, document.key))
            return
        self.remove(document.key)
        tag = self._scopes.index(document.scope) << ROLE_BITS | document.role
        ids = [(self._serial + n) << TAG_BITS | tag for n in range(1, len(passages) + 1)]
        self._serial += len(passages)
        self._db.execute(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(document.key, stamp, document.modified, document.scope, document.content_hash),
                *(min(ids, default=0), max(ids, default=0), record, document.run_id, document.turn),
            ),
        )
        owner = self._db.last_insert_rowid()
        self._db.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            [(ids[n], owner, n, *passage[:3]) for n, passage in enumerate(passages)],
        )
        if self._full_text:
            self._db.executemany(
                "INSERT INTO terms (rowid, words) VALUES (?, ?)",
                zip(ids, [found for *_, found in passages], strict=True),
            )
        self._passages += len(passages)
        self._characters += sum(len(text) for _, _, text, _ in passages)

    def skip(self, key: str, path: str, reason: str, stamp: bytes) -> None:
        self.remove(key)
        self._db.execute(
            "INSERT INTO skipped VALUES (?, ?, ?, ?)",
            (key, stamp, reason, path.encode("utf-8", "surrogatepass")),
        )

    def remove(self, key: str) -> None:
        self._db.execute("DELETE FROM skipped WHERE key = ?", (key,))
        found: Any = self._db.execute(
            "SELECT first_passage, last_passage, record FROM documents WHERE key = ?", (key,)
        ).fetchall()
        if not found:
            return
        ((first, last, record),) = found
        rows: Any = self._db.execute(
            "SELECT id, text FROM passages WHERE id BETWEEN ? AND ?", (first, last)
        ).fetchall()
        texts = [text for _, text in rows]
        if self._full_text:
            old_terms = passage_terms(decode_document(record), texts)
            self._db.executemany(
                "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)",
                zip([id for id, _ in rows], old_terms, strict=True),
            )
        self._db.execute("DELETE FROM passages WHERE id BETWEEN ? AND ?", (first, last))
        self._db.execute("DELETE FROM documents WHERE key = ?", (key,))
        self._passages -= len(texts)
        self._characters -= sum(map(len, texts))

    def next_turn(self, run_id: str) -> int:
        sql = "INSERT INTO turns VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
        self._db.execute(sql, (run_id,))
        return int(value(self._db, "SELECT count FROM turns WHERE run_id = ?", run_id))

    def erase(self, key: str) -> None:
        self.remove(key)
        self._db.execute("UPDATE state SET needs_scrub = 1 WHERE NOT needs_scrub")

    def clear(self) -> None:
        self._db.execute(
            """DELETE FROM documents; DELETE FROM passages; DELETE FROM skipped; DELETE FROM turns;
            UPDATE state SET passages = 0, characters = 0, needs_scrub = 1"""
        )
        if self._full_text:
            self._db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
        self._passages = self._characters = 0

    def finish(self, cursor: bytes) -> None:
        if self._passages or self._characters:
            self._db.execute(
                "UPDATE state SET passages = passages + ?, characters = characters + ?",
                (self._passages, self._characters),
            )
        self._db.execute("UPDATE cursor SET cursor = ?1 WHERE cursor != ?1", (cursor,))
