import pytest
from agent_support import runner
from scripted import call
from support import run, write

from anymo import Sync, Workspace, status
from anymo.sync.format.keys import Operator


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYMO_OPERATOR_KEY", Operator.new().secret_key)
    return tmp_path / "store"


def unsynced(ws):
    counts = ws.status()["sync"]["unsynced"]
    return counts and (counts["memory"], counts["run_events"])


def test_paused_runs_and_workers_are_listed_until_they_are_settled(ws, model):
    model.script = [call("shell", command="echo hi"), "Done."]
    paused = runner(ws).run_task("Say \x1b[31mhi").run_id
    write(ws.root, {"a.md": "Old\n"})
    transaction = ws.transaction()
    transaction.overlay("editor").write("a.md", "New\n")
    transaction.merge()
    [waiting] = ws.status()["paused_runs"]
    assert (waiting["run_id"], waiting["can_resume"]) == (paused, True)
    [worker] = ws.status()["waiting_workers"]
    assert (worker["run_id"], worker["worker"]) == (transaction.id, "editor")
    shown = run("status", cwd=ws.root).stdout
    assert (
        "echo hi" in waiting["action"]
        and f"`anymo resume {paused[:12]}`" in shown
        and "\x1b" not in shown
    )
    assert f"editor waits for review (see `anymo swarm diff {transaction.id[:12]}`)" in shown
    runner(ws, yes=True).resume(paused)
    transaction.discard("editor")
    assert ws.status()["paused_runs"] == ws.status()["waiting_workers"] == []


def test_a_program_s_own_runs_are_listed_newest_first(ws):
    runs = [ws.runs.start(f"Task {number}") for number in range(8)]
    for each in runs:
        each.append("approval.requested", {"approval_id": "1", "action": "Deploy"})
    ws.runs.forget(runs[0].id)
    runs[1].append("approval.granted", {"approval_id": "1"})
    assert [each["task"] for each in ws.status()["paused_runs"]] == [
        f"Task {number}" for number in range(7, 1, -1)
    ]
    shown = run("status", cwd=ws.root).stdout
    assert shown.count("`anymo show ") == 5 and "and 1 more" in shown


def test_what_a_sync_would_send_is_counted(ws, store, monkeypatch):
    ws.memory.save("db", "Postgres")
    assert unsynced(ws) is None
    Sync(ws, store).run()
    ws.memory.reject(ws.memory.propose("idea", "Stays on this machine").id)
    ws.user("ann", approve=True).add("I live in Bonn")
    assert unsynced(ws) == (0, 0) and not Sync(ws).run().uploaded_bytes
    ws.memory.save("db", "SQLite")
    ws.memory.approve(ws.memory.propose("cache", "Redis").id)
    task = ws.runs.start("Count")
    shown = run("status", cwd=ws.root).stdout
    assert "Unsynced   2 changes to memory and 1 event of runs" in shown
    with monkeypatch.context() as patch:
        patch.setattr(status, "MOST_UNSYNCED", 1)
        assert unsynced(ws) == (1, 1)
    Sync(ws).run()
    ws.memory.forget("db")
    ws.runs.forget(task.id)
    assert unsynced(ws) == (1, 1)
    Sync(ws).run()
    assert unsynced(ws) == (0, 0)
    (ws.root / ".anymo/synced.json").write_text("damaged")
    assert unsynced(ws) is None


def test_what_was_received_is_not_counted_and_a_restore_sends_nothing(ws, store, tmp_path):
    ws.memory.save("db", "Postgres")
    Sync(ws, store).run()
    (tmp_path / "laptop").mkdir()
    with Workspace.open(tmp_path / "laptop") as laptop:
        laptop.memory.save("db", "SQLite")
        Sync(laptop, store).restore()
        assert unsynced(laptop) == (1, 0)
        Sync(laptop).run()
        assert Sync(ws).run().received and unsynced(ws) == unsynced(laptop) == (0, 0)
        ws.memory.reject(ws.memory.pending()[0].item.id)
        assert unsynced(ws) == (1, 0) and Sync(ws).run().uploaded_bytes
