"""The formats of events.db. A released step never changes: add another."""

APPLICATION_ID = int.from_bytes(b"AnyL")

STEPS = (
    """
CREATE TABLE identity (operator TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(6))));

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    time INTEGER NOT NULL,
    version INTEGER NOT NULL,
    operator TEXT NOT NULL,
    digest BLOB NOT NULL,
    hash BLOB NOT NULL,
    UNIQUE (stream, seq)
);
CREATE INDEX first_events ON events (type, stream) WHERE seq = 0;
CREATE TABLE payloads (position INTEGER PRIMARY KEY, salt BLOB, erased_by INTEGER, body TEXT);

CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN SELECT raise(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events
BEGIN SELECT raise(ABORT, 'events are append-only'); END;
-- INSERT OR REPLACE fires neither of those.
CREATE TRIGGER events_leave_no_gap BEFORE INSERT ON events
WHEN new.position IS NOT coalesce((SELECT max(position) FROM events), 0) + 1
    OR new.seq IS NOT coalesce((SELECT max(seq) FROM events WHERE stream = new.stream), -1) + 1
BEGIN SELECT raise(ABORT, 'events are append-only'); END;

CREATE TRIGGER payloads_are_only_erased BEFORE UPDATE ON payloads
WHEN new.position != old.position OR new.salt NOT NULL OR new.body NOT NULL OR new.erased_by IS NULL
BEGIN SELECT raise(ABORT, 'a payload can only be erased'); END;
CREATE TRIGGER payloads_never_go BEFORE DELETE ON payloads
BEGIN SELECT raise(ABORT, 'a payload can only be erased'); END;
CREATE TRIGGER payloads_are_written_once BEFORE INSERT ON payloads
WHEN EXISTS (SELECT 1 FROM payloads WHERE position = new.position)
BEGIN SELECT raise(ABORT, 'a payload can only be erased'); END;
""",
)
