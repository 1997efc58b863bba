"""The tables of one source's index, and the code that writes them."""

import json
from collections.abc import Iterator

import apsw
import msgspec

from anymo.search.documents import Document, Passage, passage_terms
from anymo.storage.cache import DamagedCacheError, decoding, running_sql, select, select_value

APPLICATION_ID = int.from_bytes(b"AnyQ")
# Raise it with any change to the tables, to terms, passages or redaction: the index then rebuilds.
VERSION = 5

# A passage's id ends in its scope (2 bits) and role (3 bits), so that a full-text match can be
# filtered and weighted without a join.
ROLE_BITS = 3
TAG_BITS = 5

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

_decode_record = msgspec.json.Decoder(Document).decode


def create_tables(db: apsw.Connection, made_with: str, full_text: bool) -> None:
    """Create an empty index. `made_with` names what its terms depend on."""
    with running_sql(db):
        db.execute(_TABLES)
        if full_text:
            db.execute(_FULL_TEXT)
        db.execute("INSERT INTO state VALUES (?, 0, 0, 0)", (made_with,))


def scrub_if_needed(db: apsw.Connection, full_text: bool) -> None:
    """Destroy the bytes that erased documents left in the file, if there are any."""
    if not select_value(db, int, "SELECT needs_scrub FROM state"):
        return
    # FTS5 keeps a deleted word until its segments are merged, and SQLite until a VACUUM.
    with running_sql(db):
        if full_text:
            db.execute("INSERT INTO terms (terms) VALUES ('optimize')")
        db.execute("VACUUM; UPDATE state SET needs_scrub = 0")


def decode_document(db: apsw.Connection, record: str) -> Document:
    """Turn the `record` column of an index back into a document. A wrong shape is damage."""
    try:
        document = _decode_record(record)
    except msgspec.DecodeError:
        # The standard library's JSON, unlike msgspec's, keeps file names that are not UTF-8.
        with decoding(db):
            document = msgspec.convert(json.loads(record), Document)
    if not 0 <= document.role < 1 << ROLE_BITS:
        raise DamagedCacheError(db)
    return document


class TableWriter:
    """Writes a source's changes to its index: the `Writer` that a source is given.

    Each method translates its own errors, since the source's code runs between the calls.
    """

    def __init__(self, db: apsw.Connection, scopes: tuple[str, ...], full_text: bool) -> None:
        self._db = db
        self._scopes = scopes
        self._full_text = full_text
        last_id = select_value(db, int, "SELECT coalesce(max(id), 0) FROM passages")
        self._last_serial = last_id >> TAG_BITS
        self._added_passages = 0
        self._added_characters = 0

    def stamps(self) -> Iterator[tuple[str, bytes]]:
        """Yield the key and stamp of every document, and of everything that was skipped."""
        sql = "SELECT key, stamp FROM documents UNION ALL SELECT key, stamp FROM skipped"
        return select(self._db, sql, types=(str, bytes))

    def put(self, document: Document, passages: list[Passage], stamp: bytes = b"") -> None:
        """Add or replace a document. One that has not changed only gets the new stamp."""
        key = document.key
        with running_sql(self._db):
            if self._stored_document(key) == document:
                self._db.execute("UPDATE documents SET stamp = ? WHERE key = ?", (stamp, key))
            else:
                self._delete(key)
                self._insert(document, passages, stamp)

    def skip(self, key: str, path: str, reason: str, stamp: bytes) -> None:
        """Record why something is not indexed, in place of any document with its key."""
        row = (key, stamp, reason, path.encode("utf-8", "surrogatepass"))
        with running_sql(self._db):
            self._delete(key)
            self._db.execute("INSERT INTO skipped VALUES (?, ?, ?, ?)", row)

    def remove(self, key: str) -> None:
        """Take a document, or the record that it was skipped, out of the index."""
        with running_sql(self._db):
            self._delete(key)

    def next_turn(self, run_id: str) -> int:
        """Count one more message of a run, and return its number, from 1."""
        sql = "INSERT INTO turns VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
        with running_sql(self._db):
            self._db.execute(sql, (run_id,))
        return select_value(self._db, int, "SELECT count FROM turns WHERE run_id = ?", run_id)

    def erase(self, key: str) -> None:
        """Remove a document, and have its bytes destroyed before the index is next read."""
        with running_sql(self._db):
            self._delete(key)
            self._db.execute("UPDATE state SET needs_scrub = 1 WHERE NOT needs_scrub")

    def clear(self) -> None:
        """Erase every document, so that the source can start again."""
        with running_sql(self._db):
            self._db.execute(
                """DELETE FROM documents; DELETE FROM passages;
                DELETE FROM skipped; DELETE FROM turns;
                UPDATE state SET passages = 0, characters = 0, needs_scrub = 1"""
            )
            if self._full_text:
                self._db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
        self._added_passages = 0
        self._added_characters = 0

    def finish(self, cursor: bytes) -> None:
        """Store the new totals and the source's cursor, writing nothing that is unchanged."""
        with running_sql(self._db):
            if self._added_passages or self._added_characters:
                self._db.execute(
                    "UPDATE state SET passages = passages + ?, characters = characters + ?",
                    (self._added_passages, self._added_characters),
                )
            self._db.execute("UPDATE cursor SET cursor = ?1 WHERE cursor != ?1", (cursor,))

    def _stored_document(self, key: str) -> Document | None:
        sql = "SELECT record FROM documents WHERE key = ?"
        rows = list(select(self._db, sql, (key,), types=(str,)))
        return decode_document(self._db, rows[0][0]) if rows else None

    def _new_passage_ids(self, document: Document, count: int) -> list[int]:
        tag = (self._scopes.index(document.scope) << ROLE_BITS) | document.role
        first = self._last_serial + 1
        self._last_serial += count
        return [(serial << TAG_BITS) | tag for serial in range(first, first + count)]

    def _insert(self, document: Document, passages: list[Passage], stamp: bytes) -> None:
        ids = self._new_passage_ids(document, len(passages))
        self._db.execute(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                document.key,
                stamp,
                document.modified,
                document.scope,
                document.content_hash,
                min(ids, default=0),
                max(ids, default=0),
                json.dumps(msgspec.structs.astuple(document)),
                document.run_id,
                document.turn,
            ),
        )
        document_id = self._db.last_insert_rowid()
        self._db.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            [
                (ids[ordinal], document_id, ordinal, first_line, last_line, text)
                for ordinal, (first_line, last_line, text, _) in enumerate(passages)
            ],
        )
        if self._full_text:
            self._db.executemany(
                "INSERT INTO terms (rowid, words) VALUES (?, ?)",
                zip(ids, [terms for _, _, _, terms in passages], strict=True),
            )
        self._added_passages += len(passages)
        self._added_characters += sum(len(text) for _, _, text, _ in passages)

    def _delete(self, key: str) -> None:
        self._db.execute("DELETE FROM skipped WHERE key = ?", (key,))
        sql = "SELECT first_passage, last_passage, record FROM documents WHERE key = ?"
        found = list(select(self._db, sql, (key,), types=(int, int, str)))
        if not found:
            return
        first, last, record = found[0]
        sql = "SELECT id, text FROM passages WHERE id BETWEEN ? AND ?"
        texts = dict(select(self._db, sql, (first, last), types=(int, str)))
        if self._full_text:
            old_terms = passage_terms(decode_document(self._db, record), list(texts.values()))
            self._db.executemany(
                "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)",
                zip(texts.keys(), old_terms, strict=True),
            )
        self._db.execute("DELETE FROM passages WHERE id BETWEEN ? AND ?", (first, last))
        self._db.execute("DELETE FROM documents WHERE key = ?", (key,))
        self._added_passages -= len(texts)
        self._added_characters -= sum(map(len, texts.values()))
