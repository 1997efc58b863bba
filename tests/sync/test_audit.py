import shutil

import pytest
from support import run, run_json

from anymo import AnymoError, Workspace
from anymo.sync import activity
from anymo.sync.audit import audit
from anymo.sync.format import heads
from anymo.sync.format.keys import AuditKey
from anymo.sync.slots import Slots
from anymo.sync.stores.opening import open_store


def work(ws, tool, output="fine"):
    run = ws.runs.start("a task")
    run.append("tool.called", {"call_id": "1", "tool": tool, "arguments": {"path": "\x1b[2J"}})
    run.append("tool.returned", {"call_id": "1", "output": output})
    return run


def test_a_lent_key_replays_every_machines_calls_and_opens_nothing_else(ws, machine, sync, store):
    ws.memory.save("persona", "zebrabase", type="agent-persona")
    ws.memory.save("db", "zebrabase")
    work(ws, "read_file")
    work(other := machine(), "shell", "x" * 100_000)
    sync(ws, other, ws)
    own = run_json("audit", cwd=ws.root)
    assert own["matches_local_log"] and len(own["checkpoints"]) == 2
    lent = run_json("audit", "--lend", cwd=ws.root)["audit_key"]
    auditor = {"cwd": machine().root, "env": {"ANYMO_OPERATOR_KEY": "", "ANYMO_AUDIT_KEY": lent}}
    found = run_json("audit", "--from", store, **auditor)
    calls = [(call["tool"], call["status"]) for call in found["tool_calls"]]
    assert calls == [("read_file", "done"), ("shell", "done")] and "zebrabase" not in str(found)
    assert set(found["entries"][0]) == {"ts", "kind", "data"}
    assert (
        "\x1b" not in (shown := run("audit", "--from", store, **auditor).stdout)
        and "shell" in shown
    )
    done = run("restore", "--from", store, cwd=ws.root, env={"ANYMO_OPERATOR_KEY": lent})
    assert "is an audit key" in done.stderr
    key = AuditKey.parse(lent)
    head = heads.verified((store / "head").read_bytes(), key.signer)
    for slot in (2, 3, 4):
        slots = Slots(open_store(str(store), None, None), head.agent, {slot: key.activity})
        with pytest.raises(AnymoError, match="does not open"):
            slots.manifest(slot, head.slots[slot])


def test_it_rolls_uploads_only_its_end_and_follows_forgetting(ws, sync, operator, monkeypatch):
    monkeypatch.setattr(activity, "_MOST_PARTS", 3)
    first = ws.runs.start("the oldest")
    first.append_batch([("message", {"speaker": "user", "text": str(n)}) for n in range(1100)])
    sync(ws)
    last = work(ws, "zebrabase")
    assert sync(ws).uploaded_blobs == 2
    entries = audit(ws, None, operator).entries
    assert [line.data["seq"] for line in entries] == [*range(511, 1101), 0, 1, 2]
    ws.runs.forget(last.id)
    sync(ws)
    assert "zebrabase" not in repr(audit(ws, None, operator))


def test_a_log_that_was_cut_since_is_noticed(ws, sync, operator, store, tmp_path):
    work(ws, "a")
    ws.backup(tmp_path / "earlier")
    work(ws, "b")
    sync(ws)
    ws.close()
    shutil.copy(tmp_path / "earlier/.anymo/events.db", ws.root / ".anymo")
    with Workspace.open(ws.root) as cut, pytest.raises(AnymoError, match="tail was"):
        audit(cut, None, operator)


def test_a_copied_workspace_is_another_machine_and_mending_keeps_both(ws, sync, operator, machine):
    work(ws, "before")
    sync(ws)
    with Workspace.open(shutil.copytree(ws.root, ws.root.with_name("copy"))) as copy:
        work(ws, "original"), work(copy, "copy")
        sync(copy, ws)
        assert not any(sync(space).uploaded_bytes for space in (copy, ws))
        sync(machine(), reupload=True)
        for space in (ws, copy):
            found = audit(space, None, operator)
            assert found.matches_local_log
            assert sorted(c["tool"] for c in found.tool_calls) == ["before", "copy", "original"]
