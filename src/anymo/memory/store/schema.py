"""The tables of memory.db. It is a view of the log, so a new VERSION simply rebuilds it."""

import apsw

from anymo.storage.cache import is_built

VIEW_FILE = "memory.db"
_APPLICATION_ID = int.from_bytes(b"AnyM")
_VERSION = 4

_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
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
-- What brings each of those unasked.
CREATE TABLE cues (
    kind TEXT, anchor TEXT, size INTEGER, id TEXT, text TEXT, pattern TEXT,
    PRIMARY KEY (kind, anchor, size, id, text, pattern)
) WITHOUT ROWID;
CREATE INDEX cues_by_item ON cues (id);
-- Where each revision cites the project, and which of those places the owner has settled.
CREATE TABLE anchors (id TEXT PRIMARY KEY, record BLOB) WITHOUT ROWID;
CREATE TABLE kept (id TEXT, record BLOB, PRIMARY KEY (id, record)) WITHOUT ROWID;
CREATE TABLE timeline (
    namespace TEXT, key TEXT, seq INTEGER, time INTEGER, id TEXT, PRIMARY KEY (namespace, key, seq)
) WITHOUT ROWID;
-- The graph of decisions.
CREATE TABLE steps (id TEXT PRIMARY KEY, namespace TEXT, key TEXT, is_tip INTEGER, record BLOB);
CREATE INDEX steps_by_key ON steps (namespace, key, is_tip);
-- Decisions that others follow, but that have not arrived.
CREATE TABLE awaited (id TEXT PRIMARY KEY, namespace TEXT, key TEXT) WITHOUT ROWID;
-- Revisions from another machine that match a threat pattern. Only an approval here frees one.
CREATE TABLE flagged (id TEXT PRIMARY KEY) WITHOUT ROWID;
-- Forgotten keys, as salted hashes, and the ids of their revisions. Some bind other machines too.
CREATE TABLE tombstones (mark TEXT PRIMARY KEY, is_shared INTEGER) WITHOUT ROWID;
-- Each file as it was last seen or written, and the files that the log has moved ahead of.
CREATE TABLE files (path TEXT PRIMARY KEY, stamp BLOB, hash TEXT, problem TEXT) WITHOUT ROWID;
CREATE TABLE behind (path TEXT PRIMARY KEY, forgotten INTEGER) WITHOUT ROWID;
"""
_EMPTIED = (
    "revisions current cues anchors kept timeline steps awaited flagged tombstones files behind"
).split()


def has_tables(db: apsw.Connection) -> bool:
    """Tell whether the database is built. One of an older version is emptied and tried again."""
    return is_built(db, _APPLICATION_ID, _VERSION)


def create_tables(db: apsw.Connection) -> None:
    """Build an empty database."""
    db.execute(_TABLES)


def empty_tables(db: apsw.Connection) -> None:
    """Drop every row, so that the log can be applied from its start."""
    for table in _EMPTIED:
        db.execute(f"DELETE FROM {table}")
    db.execute("UPDATE state SET next_seq = 0, needs_scrub = 1")
