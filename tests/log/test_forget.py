import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import run_json, stored_bytes

from anymo import AnymoError, Workspace


def word(chance):
    return "".join(chance.choices("bcdfghjkmnpqrtvwxz", k=14))


@pytest.mark.parametrize("seed", range(3))
def test_no_byte_of_what_was_forgotten_remains(ws, root, seed):
    chance, words = random.Random(seed), {}
    run = ws.runs.start("t")
    for _ in range(6):
        for _ in range(40):
            text = word(chance)
            filler = " ".join(word(chance) for _ in range(chance.choice([0, 20, 600])))
            words[run.append("note", {"text": f"{text} {filler} {text}"}).seq] = text
            if chance.random() < 0.3:
                assert ws.query(text)
        chosen = chance.sample(sorted(words), chance.choice([1, 15]))
        outcome = ws.runs.forget(run.id, chosen)
        assert (outcome.erased, outcome.complete) == (len(chosen), True)
        stored = stored_bytes(root)
        for text in map(words.pop, chosen):
            assert text[4:].encode() not in stored
            assert ws.query(text) == []
    assert {ws.query(text)[0].seq for text in words.values()} == words.keys()
    assert ws.verify().ok


def test_a_whole_run_goes_with_the_artifacts_that_only_it_has(ws, root):
    run, other = ws.runs.start("zqxtask"), ws.runs.start("kept")
    own = run.add_artifact("zqxname.txt", "zqxcontent")
    shared = run.add_artifact("a.txt", "shared")
    other.add_artifact("b.txt", "shared")
    assert ws.query("zqxcontent")
    assert ws.runs.forget(run.id).erased == 3
    assert b"zqx" not in stored_bytes(root)
    assert own.sha256.encode() not in stored_bytes(root)
    assert ws.runs.read_artifact(shared.sha256) == b"shared"
    assert [e.type for e in ws.runs.events(run.id) if not e.erased] == ["content.erased"]
    assert [summary.task for summary in ws.runs.list()] == ["kept", None]
    assert ws.runs.forget(run.id).erased == 0


def test_an_idle_process_neither_blocks_nor_keeps_serving_it(ws, root):
    run = ws.runs.start("zqxtask")
    assert ws.query("zqxtask")
    assert run_json("forget", run.id[:8], "--yes", cwd=root)["complete"]
    assert b"zqx" not in stored_bytes(root)
    assert ws.query("zqxtask") == []


@pytest.mark.parametrize("database", ["events.db", "query/history.db"])
def test_a_blocked_clean_up_says_so_and_finishes_at_the_next_open(ws, root, database):
    run = ws.runs.start("zqxtask")
    ws.status()
    hold = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN');"
    hold += "db.execute('SELECT * FROM sqlite_schema').fetchall(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", hold, root / ".anymo" / database], **pipes
    ) as reader:
        reader.stdout.readline()
        outcome = ws.runs.forget(run.id)
        assert not outcome.complete
        assert "Another process" in outcome.blocked_by
        assert ws.runs.events(run.id)[0].payload is None
        reader.communicate(b"\n")
    with Workspace.open(root) as reopened:
        assert b"zqx" not in stored_bytes(root)
        assert not reopened.status()["log"]["cleanup_pending"]


def test_a_replaced_log_leaves_nothing_in_the_index(root):
    with Workspace.open(root) as ws:
        ws.runs.start("zqxtask")
        ws.status()
    (root / ".anymo/events.db").unlink()
    with Workspace.open(root) as ws:
        ws.runs.start("another")
        assert ws.query("zqxtask") == []
    assert b"zqx" not in stored_bytes(root)


def test_the_envelope_holds_nothing_that_a_person_wrote(ws, root):
    ws.runs.start("zqxtask")
    ws.close()
    with closing(sqlite3.connect(root / ".anymo/events.db")) as db:
        assert "zqx" not in repr(db.execute("SELECT * FROM events").fetchall())


def test_an_agent_cannot_forget(ws, monkeypatch):
    run = ws.runs.start("t")
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    with pytest.raises(AnymoError, match="agent may not"):
        ws.runs.forget(run.id)
    assert ws.runs.events(run.id)[0].payload == {"task": "t"}


def test_the_artifact_of_a_damaged_event_outlives_another_runs_erasure(ws, root):
    artifact, other = ws.runs.start("t").add_artifact("zqxname", "x"), ws.runs.start("other")
    ws.close()
    log = root / ".anymo/events.db"
    log.write_bytes(log.read_bytes().replace(b"zqxname", b"zqxnamf"))
    assert ws.runs.forget(other.id).complete
    assert ws.runs.read_artifact(artifact.sha256) == b"x"


def test_a_bad_setting_does_not_hold_up_an_erasure(ws, root):
    run = ws.runs.start("zqxtask")
    ws.status()
    (root / "anymo.project.toml").write_text("nonsense = 1")
    assert ws.runs.forget(run.id).complete
    assert b"zqx" not in stored_bytes(root)


def test_forgetting_a_decision_does_not_reopen_its_request(ws):
    run = ws.runs.start("t")
    run.append("approval.requested", {"approval_id": "a"})
    assert (
        ws.runs.forget(run.id, [run.append("approval.denied", {"approval_id": "a"}).seq]).erased
        == 2
    )
    assert ws.runs.replay(run.id).status == "running"
