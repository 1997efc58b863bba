import hashlib
import itertools
import random
import shutil
import sqlite3
from contextlib import closing

import apsw
import pytest

from anymo import AnymoError, Workspace
from anymo.errors import DamagedLogError

EVENTS = 6
POSITIONS = range(1, EVENTS + 1)


def independent_checkpoint(path):
    """Written from docs/log-format.md alone, with the standard library."""
    previous, count = bytes(32), 0
    with closing(sqlite3.connect(path)) as db:
        for *envelope, digest, stored, salt, body in db.execute(
            """SELECT position, stream, seq, type, time, version, operator, digest, hash, salt, body
            FROM events JOIN payloads USING (position) ORDER BY position"""
        ):
            count += 1
            assert envelope[0] == count
            assert body is None or hashlib.sha256(salt + body.encode()).digest() == digest
            lines = "".join(f"{field}\n" for field in envelope).encode()
            previous = hashlib.sha256(previous + lines + digest).digest()
            assert previous == stored
    return f"{count}:{previous.hex()}"


@pytest.fixture
def log(root):
    """A closed log of two runs, in which the last event erased the third."""
    with Workspace.open(root) as ws:
        one, two = ws.runs.start("one"), ws.runs.start("two")
        for run, text in ((one, "alpha"), (two, "béta"), (one, "gamma")):
            run.append("note", {"text": text})
        ws.runs.forget(one.id, [1])
    return root / ".anymo/events.db"


def verify(log, checkpoint=None):
    with Workspace.open(log.parents[1]) as ws:
        return ws.verify(checkpoint)


def tamper(log, sql):
    with closing(apsw.Connection(str(log))) as db:
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        db.execute(sql)


def located(log, sql, checkpoint=None):
    """Where verify finds the tampering. The log is put back afterwards."""
    original = log.read_bytes()
    tamper(log, sql)
    problem = verify(log, checkpoint).problem
    log.write_bytes(original)
    return problem and problem.position


def on_both_tables(sql):
    return ";".join(sql.format(table) for table in ("events", "payloads"))


def test_an_independent_verifier_agrees(log):
    assert verify(log).checkpoint == independent_checkpoint(log)


def test_every_edit_is_located(log):
    edits = [
        *(f"events SET {column} = {column} + 50" for column in ("seq", "time", "version")),
        *(f"events SET {column} = {column} || 'x'" for column in ("stream", "type", "operator")),
        *(f"events SET {column} = zeroblob(32)" for column in ("digest", "hash")),
        "payloads SET body = '{}'",
        "payloads SET salt = zeroblob(16), body = coalesce(body, '')",
        "payloads SET body = NULL, erased_by = NULL",
    ]
    for edit, at in itertools.product(edits, POSITIONS):
        assert located(log, f"UPDATE {edit} WHERE position = {at}") == at, edit


def test_an_erasure_cannot_be_claimed_for_another_event(log):
    for at in (1, 2, 4, 5, 6):
        claim = f"UPDATE payloads SET body = NULL, salt = NULL, erased_by = 6 WHERE position = {at}"
        assert located(log, claim) == at
        assert located(log, f"DELETE FROM payloads WHERE position = {at}") == at


def test_every_drop_and_reordering_is_located(log):
    for at in POSITIONS[:-1]:
        drop = on_both_tables(f"DELETE FROM {{}} WHERE position = {at}")
        close_up = on_both_tables(f"UPDATE {{}} SET position = position - 1 WHERE position > {at}")
        assert located(log, drop) == located(log, f"{drop};{close_up}") == at
    for first, second in itertools.combinations(POSITIONS, 2):
        moves = [(first, 99), (second, first), (99, second)]
        swap = [
            on_both_tables(f"UPDATE {{}} SET position = {b} WHERE position = {a}") for a, b in moves
        ]
        assert located(log, ";".join(swap)) == first


def test_every_cut_and_fork_is_caught_against_a_checkpoint(root):
    log, copies = root / ".anymo/events.db", []
    for _ in POSITIONS:
        with Workspace.open(root) as ws:
            copies.append(log.read_bytes() if log.exists() else None)
            ws.runs.start("true history")
    checkpoint = verify(log).checkpoint
    for kept, copy in enumerate(copies):
        log.write_bytes(copy) if copy else log.unlink()
        assert verify(log).ok == bool(copy)  # A log that has gone needs no checkpoint.
        assert verify(log, checkpoint).problem.position == kept + 1
        with Workspace.open(root) as ws:
            for _ in POSITIONS:
                ws.runs.start("forked history")
        assert verify(log, checkpoint).problem.position == EVENTS


def test_a_flipped_bit_is_detected_or_harmless(log):
    def read():
        with Workspace.open(log.parents[1]) as ws:
            if ws.verify(checkpoint).ok:
                return [ws.runs.events(run.id) for run in ws.runs.list()]
        return None

    original, checkpoint, chance = log.read_bytes(), verify(log).checkpoint, random.Random(0)
    truth, detected = read(), 0
    for place in chance.sample([n for n, byte in enumerate(original) if byte], 400):
        flipped = bytearray(original)
        flipped[place] ^= 1 << chance.randrange(8)
        shutil.rmtree(log.parent)
        log.parent.mkdir()
        log.write_bytes(flipped)
        try:
            result = read()
        except AnymoError:
            result = None
        assert result in (truth, None), place
        detected += result is None
    assert detected > 100


@pytest.mark.parametrize("edit", ["type = 'run.failed'", "time = 1 << 61"])
def test_a_changed_envelope_is_never_served(log, edit):
    tamper(log, f"UPDATE events SET {edit} WHERE position = 4")
    with Workspace.open(log.parents[1]) as ws:
        run = ws.runs.list()[0]
        assert run.status == "running"
        with pytest.raises(DamagedLogError):
            ws.runs.events(run.id)


def test_a_changed_payload_is_never_served_and_can_be_forgotten(log):
    log.write_bytes(log.read_bytes().replace(b"gamma", b"gamme"))
    with Workspace.open(log.parents[1]) as ws:
        problem = ws.verify().problem
        assert (problem.position, problem.seq) == (5, 2)
        with pytest.raises(DamagedLogError):
            ws.runs.events(problem.run_id)
        assert ws.query("gamme") == []
        ws.runs.forget(problem.run_id, [2])
        assert ws.verify().ok


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET type = 'x'",
        "DELETE FROM events",
        "INSERT OR REPLACE INTO events SELECT * FROM events",
        "INSERT OR REPLACE INTO events SELECT 7, stream, 0, 'x', 0, 1, '', 0, 0 FROM events",
        "INSERT INTO events VALUES (9, 'new', 0, 'x', 0, 1, '', x'', x'')",
        "UPDATE payloads SET body = '{}'",
        "DELETE FROM payloads",
        "INSERT OR REPLACE INTO payloads VALUES (1, x'', NULL, '{}')",
    ],
)
def test_the_database_itself_refuses_to_change_history(log, sql):
    with closing(sqlite3.connect(log)) as db, pytest.raises(sqlite3.IntegrityError):
        db.execute(sql)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda log: tamper(log, "PRAGMA application_id = 7"), "not created by Anymo"),
        (lambda log: tamper(log, "PRAGMA application_id = 0"), "not created by Anymo"),
        (lambda log: tamper(log, "PRAGMA user_version = 99"), "Upgrade Anymo"),
        (lambda log: log.write_bytes(b"junk" * 2000), "backup"),
        (lambda log: log.write_bytes(log.read_bytes()[:5000]), "backup"),
        (lambda log: log.write_bytes(b""), "backup"),
    ],
)
def test_a_foreign_newer_or_damaged_log_is_refused_untouched(log, spoil, said):
    spoil(log)
    before = log.read_bytes()
    with Workspace.open(log.parents[1]) as ws:
        for use in (ws.runs.list, lambda: ws.runs.start("t"), lambda: ws.query("x")):
            with pytest.raises(AnymoError, match=said):
                use()
    assert log.read_bytes() == before


@pytest.mark.parametrize("text", ["", "12", "3:abc", "0:" + "f" * 64])
def test_a_malformed_checkpoint_is_an_error(log, text):
    with pytest.raises(AnymoError, match="not a checkpoint"):
        verify(log, text)
