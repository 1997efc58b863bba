"""The short way of a tool's hook must do what the whole hook would, or step back."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import closing

import apsw
import pytest
from git_support import commit, git, repository
from support import KEY, hook, stored_bytes, write

from anymo import Workspace
from anymo.context.recall.given import COMPACTION, Delivery
from anymo.integrations.coding_agents.clients import caller_of
from anymo.integrations.coding_agents.routine import handle_if_routine
from anymo.storage.sites import find_site


def read(path, **more):
    arguments = {"file_path": path}
    return {"tool_name": "Read", "tool_input": arguments, "tool_response": "some text", **more}


def shell(command, output="done", **more):
    return {
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "tool_response": output,
        **more,
    }


def is_routine(root, call, name="PostToolUse", session="s"):
    sent = {"hook_event_name": name, "session_id": session, **call}
    stores = find_site(root, None).stores(create=False, personal=True)
    event = caller_of(sent, "claude-code").event()
    return handle_if_routine(event, client_title="Claude Code", root=root, stores=stores)


def recorded(ws):
    return [(event.type, event.payload) for event in ws.internals.log.read()]


@pytest.fixture
def ws(root):
    with Workspace.open(root, personal=True) as workspace:
        workspace.memory.save("undo", "Migrations can be undone", paths=["db/**"])
        workspace.memory.save("rebase", "Rebase first", commands=["git push"])
        workspace.memory.save("frozen", "Freeze the clock", when=["writing a test"])
        workspace.memory.save("names", "The schema is in schema.sql")
        workspace.memory.save("tabs", "Indent with tabs", paths=["**/*.go"], personal=True)
    with Workspace.open(root, personal=True) as workspace:
        yield workspace


def test_it_records_what_the_whole_hook_does(ws, root):
    call = shell("cat .env", f"KEY={KEY}", tool_use_id="1")
    before = len(recorded(ws))
    assert is_routine(root, call, session="short")
    short = recorded(ws)[before:]
    assert hook(ws, "PostToolUse", "whole", **call) == ""
    whole = recorded(ws)[before + len(short) :]
    assert [type for type, _ in short] == ["run.created", "tool.called", "tool.returned"]
    assert short[1:] == whole[1:]
    assert KEY.encode() not in stored_bytes(root) and ws.verify().ok


def test_a_call_is_routine_exactly_if_the_whole_hook_gives_nothing(ws, root):
    calls = [read(path) for path in "db/1.sql a.py tests/test_a.py x/schema.sql b.go".split()]
    calls += [shell(line) for line in ("git push", "ls", "cd x && git -C . push", "pytest")]
    chance = random.Random(1)
    outcomes = []
    for _ in range(80):
        call = chance.choice(calls) | {"agent_id": chance.choice(["", "helper"])}
        session = chance.choice("ab")
        outcomes.append(is_routine(root, call, session=session))
        assert outcomes[-1] == (hook(ws, "PostToolUse", session, **call) == "")
    assert 10 < outcomes.count(False) < 40


def lose_the_view(ws):
    (ws.root / ".anymo/memory.db").unlink()


def damage_the_view(ws):
    (ws.root / ".anymo/memory.db").write_bytes(b"not a database" * 100)


def leave_the_view_behind(ws):
    view = ws.root / ".anymo/memory.db"
    earlier = view.read_bytes()
    ws.memory.save("new", "A rule for a.py", paths=["a.py"])
    view.write_bytes(earlier)


def turn_recording_off(ws):
    write(ws.root, {".anymo/config.toml": "[hooks]\nrecord = false"})


def save_settings_as_utf16(ws):
    write(ws.root, {".anymo/config.toml": "[hooks]\nrecord = false".encode("utf-16")})


def give_it_another_owner(ws):
    write(ws.root, {".anymo/owner": "another"})


def leave_a_backlog(ws):
    write(ws.root, {".anymo/backlog/1-1-unsigned-a.json": "{}"})


def mark_another_log(ws):
    write(ws.root, {".anymo/log-mark": (1).to_bytes(8) + bytes(32)})


def announce_a_compaction(ws):
    run_id = ws.internals.conversations.run_id("s")
    ws.internals.log.append(run_id, [Delivery(at=COMPACTION, anew=True).as_event()])


def fail_a_command(ws):
    hook(ws, "PostToolUseFailure", "s", **shell("npm lint"), error="npm: command not found")


@pytest.mark.parametrize(
    "disturb",
    [
        lose_the_view,
        damage_the_view,
        leave_the_view_behind,
        turn_recording_off,
        save_settings_as_utf16,
        give_it_another_owner,
        leave_a_backlog,
        mark_another_log,
        announce_a_compaction,
        fail_a_command,
    ],
)
def test_it_steps_back_and_records_nothing_when_anything_is_unusual(ws, root, disturb):
    assert is_routine(root, shell("pnpm lint"))
    disturb(ws)
    before = recorded(ws)
    assert not is_routine(root, shell("pnpm lint"))
    assert recorded(ws) == before


def test_other_settings_and_a_failure_that_was_made_good_leave_a_call_routine(ws, root):
    write(root, {".anymo/config.toml": "[mcp]\nmax_reply_tokens = 2000"})
    fail_a_command(ws)
    assert is_routine(root, read("a.py"))
    hook(ws, "PostToolUse", "s", **shell("pnpm lint"))
    assert [each.item.commands for each in ws.memory.pending()] == [("npm lint",)]
    assert is_routine(root, shell("pnpm build"))


def test_a_locked_log_is_left_to_the_whole_hook(ws, root):
    before = recorded(ws)
    with closing(apsw.Connection(str(root / ".anymo/events.db"))) as db:
        db.execute("BEGIN IMMEDIATE")
        assert not is_routine(root, read("a.py"))
    assert recorded(ws) == before


def test_a_log_that_loses_a_routine_call_is_noticed(ws, root, tmp_path):
    ws.close()
    shutil.copy(root / ".anymo/events.db", tmp_path / "older.db")
    assert is_routine(root, read("a.py"))
    shutil.copy(tmp_path / "older.db", root / ".anymo/events.db")
    with Workspace.open(root) as reopened:
        assert "older copy" in reopened.internals.location.watch.news()


def test_a_shared_rule_comes_with_the_first_call_after_a_fetch(root, tmp_path):
    upstream = repository(tmp_path / "upstream", {".agents/memory/one.md": "The first rule"})
    git(tmp_path, "clone", "-q", upstream, root)
    with Workspace.open(root) as ws:
        ws.memory.save("own", "Our own rule")
        assert ws.trust() and len(ws.memory.list()) == 2
    assert is_routine(root, read("db/1.sql"))
    commit(upstream, {".agents/memory/two.md": "---\npaths: [db/**]\n---\nThe second rule"})
    git(root, "fetch", "-q")
    assert not is_routine(root, read("a.py"))
    with Workspace.open(root) as ws:
        assert len(ws.memory.list()) == 3
    assert is_routine(root, read("a.py")) and not is_routine(root, read("db/1.sql"))


@pytest.mark.parametrize("call", [read("tests/a.py"), shell("pytest | tail", "no tests ran")])
def test_a_routine_hook_does_without_the_large_imports(ws, root, call):
    hook(ws, "SessionStart", "s")
    sent = json.dumps({"hook_event_name": "PostToolUse", "session_id": "s", **call})
    command = [sys.executable, "-X", "importtime", "-m", "anymo", "hook", "--workspace", root]
    done = subprocess.run(command, input=sent, text=True, capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert recorded(ws)[-1][0] == "tool.returned" and "anymo.memory.glance" in imported
    assert imported & {"msgspec", "urllib.parse", "anymo.wiring", "_hashlib"} == set()


def test_no_clients_adapter_imports_msgspec():
    code = (
        "import sys, anymo.integrations.coding_agents.clients as clients;"
        "import anymo.learning.command_forms, anymo.memory.sharing.refs;"
        "list(map(clients.adapter_for, clients.NAMES)); sys.exit('msgspec' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
