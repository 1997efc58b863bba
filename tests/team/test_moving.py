import os

import pytest
from support import run, run_json, stored_bytes

from anymo import AnymoError, Workspace
from anymo.log import moving
from anymo.log.stores.sqlite import SqliteStore

TEAM = {"namespace": "team_reserved"}


@pytest.fixture
def local(database, root, monkeypatch):
    """A workspace that is open on its own log, while ANYMO_LOG_URL is set for all later ones."""
    with monkeypatch.context() as without:
        without.delenv("ANYMO_LOG_URL")
        ws = Workspace.open(root)
    with ws:
        ws.memory.save("db", "ours", **TEAM)
        ws.memory.save("own", "mine")
        ws.runs.forget(ws.runs.start("erased").id)
        ws.runs.start("kept").add_artifact("a.md", "text")
        yield ws


def test_a_log_moves_there_and_back_with_the_same_checkpoint(local, member, root, monkeypatch):
    checkpoint, writing = local.verify().checkpoint, local.runs.get(local.runs.list()[0].id)
    assert "anymo log move" in run("runs", cwd=root).stderr
    assert run_json("log", "move", "--to", "postgres", "-y", cwd=root)["checkpoint"] == checkpoint
    with pytest.raises(AnymoError, match="on PostgreSQL"):
        writing.append("note", "to a log that has gone")
    assert not [*root.glob(".anymo/events.db*")]
    bob = member("bob")
    assert [item.key for item in bob.memory.list()] == ["db"]
    bob.memory.save("his", "zebrabase")
    bob.runs.start("zebrabase")
    later = run_json("verify", "--checkpoint", checkpoint, cwd=root)["checkpoint"]
    assert run_json("backup", root.parent / "copy", cwd=root)["checkpoint"] == later
    assert run_json("log", "move", "--to", "local", cwd=root)["checkpoint"] == later
    with monkeypatch.context() as without:
        without.delenv("ANYMO_LOG_URL")
        for folder in (root, root.parent / "copy"):
            with Workspace.open(folder) as back:
                assert back.verify(checkpoint).ok and back.query("zebrabase") == []
                assert sorted(item.key for item in back.memory.list()) == ["db", "own"]
                assert [summary.task for summary in back.runs.list()] == ["kept", None]
                back.memory.forget("db", **TEAM)
    run_json("log", "move", "--to", "postgres", "-y", cwd=root)
    assert bob.memory.get("db", **TEAM) is None and b"ours" not in stored_bytes(bob.root)


def test_two_logs_are_not_merged_but_memory_can_come_along(local, member, root):
    member("bob").runs.start("first")
    done = run("log", "move", "--to", "postgres", "-y", cwd=root)
    assert done.returncode == 1 and "holds another log" in done.stderr
    assert "on this disk already" in run("log", "move", "--to", "local", cwd=root).stderr
    local.runs.start("still works")
    local.close()
    os.remove(root / ".anymo/events.db")
    waiting = run_json("memory", "review", cwd=root)["proposals"]
    assert sorted((p["namespace"], p["value"]) for p in waiting) == [
        ("project", "mine"),
        ("team_reserved", "ours"),
    ]


@pytest.mark.parametrize("to", ["postgres", "local"])
@pytest.mark.parametrize("step", [(moving, "_starts_with"), (SqliteStore, "delete")])
def test_a_move_that_is_killed_is_finished_or_taken_back(local, root, monkeypatch, step, to):
    checkpoint = local.verify().checkpoint
    local.close()
    if not (child := os.fork()):
        from anymo.cli import main

        monkeypatch.setattr(*step, lambda *_: os._exit(9))
        main(["log", "move", "--to", "postgres", "-y", "--workspace", str(root)])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert run_json("log", "move", "--to", to, "-y", cwd=root)["checkpoint"] == checkpoint
    if to == "local":
        monkeypatch.delenv("ANYMO_LOG_URL")
    run_json("memory", "save", "k", "v", cwd=root)
    assert run_json("verify", "--checkpoint", checkpoint, cwd=root)["ok"]


def test_a_move_back_that_is_killed_leaves_no_copy_once_it_is_finished(member, monkeypatch):
    (ann := member("ann")).memory.save("k", "v")
    ann.close()
    if not (child := os.fork()):
        from anymo.cli import main

        monkeypatch.setattr(SqliteStore, "delete", lambda *_: os._exit(9))
        main(["log", "move", "--to", "local", "--workspace", str(ann.root)])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert run_json("log", "move", "--to", "local", cwd=ann.root)["events"] == 1
    assert [*ann.root.rglob("events.db")] == [ann.root / ".anymo/events.db"]
