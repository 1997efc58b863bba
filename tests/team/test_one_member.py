"""An application's processes, each in its own folder, that share one ANYMO_LOG_MEMBER."""

import asyncio
import subprocess
import sys

import pytest
from support import KEY, stored_bytes

from anymo.integrations.openai_agents import AnymoSession

PROCESS = """
import sys
from anymo import Workspace
with Workspace.open(sys.argv[1]) as ws:
    name, run = ws.root.name, ws.runs.get(sys.argv[2])
    print(flush=True)
    input()
    for n in range(6):
        ws.memory.save(f"{name}-{n}", f"Fact {n} of {name}")
        ws.memory.save("both", f"Value {n} of {name}")
        run.append("note", [name, n])
        ws.memory.save(f"brief-{name}", f"Zebrabase {n} of {name}")
        ws.memory.forget(f"brief-{name}")
        ws.query("fact")
"""


@pytest.fixture(autouse=True)
def one_member(pooled_database, monkeypatch):
    monkeypatch.setenv("ANYMO_LOG_MEMBER", "0123456789ab")


def test_they_save_append_and_forget_at_once(member, tmp_path):
    run = member("first").runs.start("task")
    processes = []
    for name in "ab":
        (tmp_path / name).mkdir()
        command = [sys.executable, "-c", PROCESS, tmp_path / name, run.id]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0, 0]
    for ws in map(member, ["a", "b", "first"]):
        assert len(ws.memory.list()) == 13 and ws.memory.pending() == []
        assert len(ws.memory.history("both")) == 12
        notes = [event.payload for event in ws.runs.events(run.id)[1:]]
        assert sorted(notes) == [[name, n] for name in "ab" for n in range(6)]
        assert ws.verify().ok and b"ebrabase" not in stored_bytes(ws.root)


def test_an_edit_of_a_file_in_one_folder(member):
    a, b = member("a"), member("b")
    item = a.memory.save("db", "We use Postgres")
    b.memory.list()
    file = a.root / ".anymo/memory" / item.path
    file.write_text(file.read_text().replace("\nWe use Postgres", "\nWe use SQLite"))
    (proposal,) = a.memory.pending()
    for ws in (b, member("c"), a):
        assert [each.item.id for each in ws.memory.pending()] == [proposal.item.id]
    b.memory.decide([proposal.item.id], approve=True)
    for ws in (a, b, member("c")):
        assert ws.memory.get("db").value == "We use SQLite" and ws.memory.pending() == []
        assert "SQLite" in (ws.root / ".anymo/memory" / item.path).read_text()


def test_a_session_goes_on_and_is_erased_in_another_folder(member):
    a, b = member("a"), member("b")
    items = [{"role": "user", "content": f"zebrabase {n}"} for n in range(2)]
    asyncio.run(AnymoSession("s", a).add_items(items[:1]))
    asyncio.run(AnymoSession("s", b).add_items(items[1:]))
    assert asyncio.run(AnymoSession("s", a).get_items()) == items and a.query("zebrabase")
    asyncio.run(AnymoSession("s", a).add_items([{"role": "user", "content": f"zebrabase {KEY}"}]))
    asyncio.run(AnymoSession("s", b).clear_session())
    assert asyncio.run(AnymoSession("s", a).get_items()) == [] and a.query("zebrabase") == []
    assert b"zebrabase" not in stored_bytes(a.root)
