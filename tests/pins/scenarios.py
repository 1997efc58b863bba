"""Runs each command once or twice, on content that fills as many of its fields as it can.

Each scenario gets a Recorder with a workspace of its own, so they can run side by side.
"""

import json
import subprocess
import sys

from client_support import connect
from postgres_support import Postgres
from scripted import Provider, call
from support import run, write
from sync_support import anvil

from anymo import Workspace

_SKILL = """name: note
description: Write a note.
permissions: [files.write]
inputs: {path: note.md}
steps:
  - {tool: write_file, arguments: {path: "{{ path }}", content: Hello}, expect: "{{ path }}"}
instructions: Keep notes short.
"""


def memory(anymo):
    with Workspace.open(anymo.root) as ws:
        run = ws.runs.start("Choose a database")
        ws.memory.save("db", "We use Postgres 13 for the shop.")
        ws.memory.save("only", "Saved once.")
        proposals = [ws.memory.propose(f"key-{n}", f"Fact {n}.", run_id=run.id) for n in range(6)]
        ws.memory.propose("db", "We use Postgres 16 for the shop.", run_id=run.id)
        ws.memory.propose("database", "We use Postgres 13 for the whole shop.")
    ids = [item.id for item in proposals]
    anymo("memory review")
    anymo("review")
    anymo("memory approve", ids[0])
    anymo("memory approve", ids[1], ids[2], "--yes")
    anymo("memory reject", ids[3])
    anymo("memory reject", ids[4], ids[5], "--yes")
    anymo("memory save", "db", "We use Postgres 14.", "--run", run.id)
    anymo("memory get", "db")
    write(anymo.root, {"editor.py": "import sys\nopen(sys.argv[1], 'w').write('We use SQLite.')"})
    anymo.env["VISUAL"] = f'"{sys.executable}" editor.py'
    anymo("memory edit", "db")
    anymo("memory undo", "db")
    anymo("memory undo", "only")
    anymo("memory history", "db")
    write(anymo.root, {"notes/tide.md": "The tide turns at noon.", "notes/empty.md": ""})
    write(anymo.root, {"notes/AGENTS.md": "Never sail at night."})
    anymo("memory import", "notes", "--approve")
    triggers = ["--always", "--path", "notes/**", "--command", "git push", "--when", "sailing"]
    anymo("memory save", "sails", "Reef early.", *triggers)
    anymo("recall", "sailing", "--file", "notes/tide.md", "--command", "git push")
    anymo("memory share", "sails")
    anymo("memory unshare", "sails")
    write(anymo.root, {"tides.py": "def high_tide(): ..."})
    anymo("memory save", "tides", "Ask high_tide() first.")
    write(anymo.root, {"tides.py": "def flood(): ..."})
    anymo("memory check", status=1)
    anymo("memory review")
    anymo("review")
    anymo("remember", "We use npm.", *triggers)
    anymo("remember", "We use pnpm, not npm.")
    anymo("memory export", "exported")
    anymo("memory list")
    anymo("memory forget", "db", "--yes")
    anymo("prefix")


def users(anymo):
    with Workspace.open(anymo.root) as ws:
        ws.user("ann", approve=True).add("I live in Hamburg.")
        ann = ws.user("ann")
        ann.add({"role": "user", "content": "I moved to Bremen.", "name": "Ann", "id": "m2"})
        ids = [ann.memory.propose(f"key-{n}", f"Fact {n}.").id for n in range(2)]
    memories = [
        {"id": "1", "memory": "Likes tea", "user_id": "bob", "expiration_date": "2999-01-01"},
        {"id": "2", "memory": "", "user_id": "bob"},
    ]
    write(anymo.root, {"mem0.json": json.dumps({"results": memories})})
    anymo("users import", "mem0.json")
    anymo("users")
    anymo("users list")
    anymo("users review")
    anymo("users approve", "ann", ids[0])
    anymo("users reject", "ann", ids[1])
    anymo("users export", "ann")
    anymo("users forget", "ann", "nobody", "--yes")


def search_and_runs(anymo):
    write(anymo.root, {"walrus.md": "The walrus sleeps on the ice.\n", "logo.png": b"\0\1"})
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("animal", "The walrus is our mascot.")
        run = ws.runs.start("Count the walrus herd")
        run.append("plan.created", {"steps": ["Count"]})
        run.append("agent.started", {"agent": "counter"})
        run.append("message", {"speaker": "user", "text": "Never wake the walrus."})
        run.append("tool.called", {"call_id": "1", "tool": "count"})
        run.append("approval.requested", {"approval_id": "1", "action": "Go ashore"})
        run.add_artifact("herd.md", "Forty walrus.")
        ws.memory.propose("herd", "There are forty.", run_id=run.id)
        run.complete("Forty.")
    anymo("query", "walrus")
    anymo("search", "walrus")
    anymo("context-pack", "walrus")
    anymo("tool-search", "read a file")
    anymo("compact", run.id)
    anymo("runs")
    anymo("show", run.id)
    anymo("show --jsonl", run.id)
    anymo("show --follow", run.id)
    anymo("verify")
    anymo("verify", "--checkpoint", "1:" + "0" * 64, status=1)
    anymo("backup", anymo.root.parent / "backup")
    anymo("restore", "--backup", anymo.root.parent / "backup", "--yes")
    anymo("prune", "--older-than", "90d", "--yes")
    anymo("forget", run.id, "--yes")
    said = {"conversation": "c1", "id": "m1", "speaker": "Ada", "text": "Hello"}
    said["timestamp"] = "2026-03-01T09:00:00Z"
    write(anymo.root, {"talk.jsonl": json.dumps(said) + "\nnot JSON\n"})
    anymo("import", "talk.jsonl")
    anymo("learn")


def status(anymo):
    write(anymo.root, {"walrus.md": "The walrus.\n", "logo.png": b"\0\1"})
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("animal", "The walrus is our mascot.")
        ws.runs.start("Feed it").append("approval.requested", {"approval_id": "1", "action": "Go"})
        transaction = ws.transaction()
        transaction.overlay("editor").write("walrus.md", "The big walrus.\n")
        transaction.merge()
    # Faults of each kind, and a model that is not there, fill the fields that are else empty.
    files = {
        "config.toml": '[semantic]\nmodel = "./missing"\n',
        "memory/user/binary.md": b"\0\1",
        "skills/broken.yaml": "name: [",
        "runtimes.toml": '[runtimes.idle]\ncommand = ["true"]\n',
    }
    anymo("init")
    anymo("index")
    write(anymo.root / ".anymo", files)
    write(anymo.root, {"anymo.project.toml": "[search]\nsemantic = true\n"})
    anymo.hook("not JSON")
    anymo("status")
    anymo("trust", "--yes")


def doctor(anymo):
    anymo("memory save", "animal", "The walrus is our mascot.")
    connect(anymo.root, "claude-code")
    start = '{"session_id": "one", "hook_event_name": "SessionStart"}'
    run("hook", "--client", "claude-code", "--workspace", anymo.root, env=anymo.env, input=start)
    anymo("doctor")


def agent_and_skills(anymo):
    with Provider() as model:
        anymo("provider add", "test", "--kind", "openai", "--base-url", model.url, "--model", "m")
        anymo("provider list")
        model.script = [call("write_file", path="a.md", content="Hello"), "It is written."]
        run_id = anymo("run", "Write a.md", "--yes")["run_id"]
    anymo("provider remove", "test")
    anymo("skill propose", run_id, "--name", "again")
    anymo("skill reject", "again")
    write(anymo.root, {".anymo/skills/proposed/note.yaml": _SKILL})
    write(anymo.root, {".anymo/skills/broken.yaml": "name: ["})
    anymo("skill approve", "note")
    paused = anymo("skill run", "note", status=1)
    anymo("resume", paused["run_id"], "--approve")
    anymo("skill test", "note", "--yes")
    anymo("skill show", "note")
    anymo("skill list")
    anymo("skill export", "note", "exported")
    anymo("skill import", "exported/note", "--name", "copy")
    anymo("skill remove", "note", "--yes")


def swarm(anymo):
    write(anymo.root, {"a.md": "Old.\n"})
    with Provider() as model:
        anymo("provider add", "test", "--kind", "openai", "--base-url", model.url, "--model", "m")
        model.script = [call("write_file", path="Makefile", content="all:\n"), "It is written."]
        run_id = anymo("swarm run", "Write a Makefile")["id"]
        anymo("swarm resume", run_id)
    with Workspace.open(anymo.root) as ws:
        transaction = ws.transaction()
        transaction.overlay("one").write("a.md", "One.\n")
        transaction.overlay("two").write("a.md", "Two.\n")
        transaction.overlay("three").write("logo.png", b"\0\1")
        transaction.merge()
    anymo("swarm status", transaction.id)
    anymo("swarm discard", transaction.id, "two", "--yes")
    anymo("swarm diff", run_id)
    anymo("swarm approve", run_id, "--all", "--yes")


def runtime(anymo):
    command = [sys.executable, "-c", "import os; open('a.md', 'w').write(os.environ['ANYMO_TASK'])"]
    write(anymo.root, {"a.md": "Old.\n"})
    git = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    for step in (["init"], ["add", "a.md"], ["commit", "-m", "Start"]):
        subprocess.run([*git, *step], cwd=anymo.root, check=True, capture_output=True)
    with Workspace.open(anymo.root) as ws:
        settings = f"[runtimes.writer]\ncommand = {json.dumps(command)}\n"
        write(anymo.root, {".anymo/runtimes.toml": settings})
        ws.trust()
    first = anymo("runtime run", "writer", "First")["id"]
    anymo("runtime collect", first)
    anymo("runtime status", first)
    anymo("runtime list")
    anymo("runtime discard", first, "--all", "--yes")
    second = anymo("runtime run", "writer", "Second")["id"]
    anymo("runtime clean")
    anymo("runtime diff", second)
    anymo("runtime approve", second, "--all", "--yes")


def sync_and_transfer(anymo):
    store = anymo.root.parent / "store"
    secret_key = anymo("operator new")["secret_key"]
    anymo("operator import", input=secret_key)
    anymo.env["ANYMO_OPERATOR_KEY"] = secret_key
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("persona", "Direct and brief.", type="agent-persona")
        ws.memory.save("herd", "It has forty head.")
        run = ws.runs.start("Count the herd")
        run.append("tool.called", {"call_id": "1", "tool": "count", "arguments": {}})
        run.append("tool.returned", {"call_id": "1", "output": "40"})
    anymo("sync", "--to", store)
    anymo("audit")
    anymo("audit --lend")
    anymo("status")

    laptop = anymo.beside("laptop")
    laptop.env["ANYMO_OPERATOR_KEY"] = secret_key
    laptop("restore", "--from", store)

    recipient = anymo.beside("recipient")
    keys = recipient("operator new")
    recipient.env["ANYMO_OPERATOR_KEY"] = keys["secret_key"]
    offer = anymo.root.parent / "agent.transfer"
    for last_step in ("transfer withdraw", "transfer finish"):
        offer.unlink(missing_ok=True)
        anymo("transfer offer", "--to", keys["public_key"], "--out", offer, "--yes")
        anymo(last_step, "--yes")
    recipient("transfer accept", offer, "--yes")


def anchor(anymo):
    with anvil() as chain:
        anymo.env["ANYMO_OPERATOR_KEY"] = anymo("operator new")["secret_key"]
        address = anymo("operator show")["address"]
        chain.fund(address)
        anymo("anchor deploy", "--rpc", chain.url, "--yes")
        anymo("anchor mint", "--yes")
        anymo("anchor writer", chain.eth.accounts[0], "--yes")
        anymo("anchor status")


def shared_log(anymo):
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("db", "We use Postgres.")
    with Postgres() as server:
        anymo.env["ANYMO_LOG_URL"] = server.url(server.new_database())
        anymo("log move", "--to", "postgres", "--yes")
        anymo("status")
        anymo("log accept", "--yes")
