"""Saves what the checked-out Anymo stores, for test_releases.py to open in every later one.

When a release changes a stored format, check that release out, add what is new to the steps
below, and write a new folder. Never write over an old one:

    cd tests && ../.venv/bin/python -m formats.write_release release-0.2.0

The folder holds:

    state/          A workspace's .anymo/, with its views and indexes.
    backup/         The .anymo/ of a backup of it.
    store/          The folder that it syncs with, which it knows as ~/store.
    pickles/        A Hit, an Item, an Event and a Pack.
    expected.json   What the release read back from each, and a throwaway operator key.

Everything happens under a temporary HOME, so no path of the machine is stored.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

from formats import contents
from support import run, run_json, write

from anymo import Workspace

_NOTE = """---
name: API rules
description: How handlers are written
type: reference
paths:
  - "src/api/**/*.py"
  - tests/api/*.py
owner: ada  # A comment of her own.
---

Every handler checks its input before it touches the database.
"""
_SKILL = """name: tidy
description: Write a tidy note.
permissions: [files.write]
inputs: {path: note.md}
steps:
  - {tool: write_file, arguments: {path: "{{ path }}", content: Nothing yet}}
instructions: Keep notes short.
"""
_CONVERSATION = [
    ("SessionStart", {"source": "startup"}),
    ("UserPromptSubmit", {"prompt": "Which package manager installs things? Never use sudo."}),
    (
        "PostToolUse",
        {
            "tool_use_id": "t1",
            "tool_name": "Bash",
            "tool_input": {"command": "ls"},
            "tool_response": "package.json",
        },
    ),
    ("Stop", {"last_assistant_message": "The zeppelin package is installed."}),
    ("SessionEnd", {}),
]
FORGOTTEN_KEY = "door-code"
FORGOTTEN_VALUE = "The side door opens with marmalade."


def save_memory(ws, home):
    save = ws.memory.save
    save("identity", "I am the shop's assistant.", type="agent-identity")
    save("persona", "Direct and brief.", type="agent-persona")
    save("city", "Ada lives in Đà Nẵng ★", namespace="user")
    save("ports", "The shop listens on 8080.", namespace="workspace", type="reference")
    save("lint", "Lint before each commit.", namespace="skill", type="agent-learned")
    save("rota", "Grace is on call in March.", namespace="team_reserved")
    save(
        "package-manager",
        "The package manager is pnpm, which installs all things.",
        type="feedback",
        title="Package manager",
        description="Which tool installs things",
    )
    save("db", "We use Postgres 14.")
    save("deploys", "Releases go out on Tuesdays.")
    save("deploys", "Releases go out on Fridays.")
    ws.memory.undo("deploys")
    ws.memory.reject(ws.memory.propose("tabs", "Indent with tabs.").id)
    save(FORGOTTEN_KEY, FORGOTTEN_VALUE)
    write(home, {"notes/api-rules.md": _NOTE})
    ws.memory.import_folder(home / "notes", approve=True)


def sync_with_a_conflict(ws, home):
    """Another machine adds a key, and both change `db` at once."""
    run_json("sync", "--to", "~/store", cwd=ws.root)
    ws.memory.forget(FORGOTTEN_KEY)
    (home / "laptop").mkdir()
    with Workspace.open(home / "laptop") as laptop:
        run_json("sync", "--to", "~/store", "--workspace", laptop.root)
        ws.memory.save("db", "We use Postgres 15.")
        laptop.memory.save("db", "We use Postgres 16.")
        laptop.memory.save("editor", "Ada writes in Helix.", namespace="user")
        run_json("sync", "--workspace", laptop.root)
    run_json("sync", cwd=ws.root)


def record_runs(ws):
    """Return the id of the run that has a frozen prefix and a compaction."""
    for name, fields in _CONVERSATION:
        event = {"hook_event_name": name, "session_id": "session-1", **fields}
        done = run("hook", "--client", "claude-code", cwd=ws.root, input=json.dumps(event))
        assert not done.stderr, done.stderr
    task = ws.runs.start("Fix the checkout")
    ws.prefix(task.id, skills=["tidy: Write a tidy note."])
    task.append("message", {"speaker": "user", "text": "Do not touch the payment code."})
    task.append("tool.called", {"call_id": "1", "tool": "shell", "arguments": {"command": "make"}})
    task.append("tool.returned", {"call_id": "1", "error": "2 tests failed"})
    task.add_artifact("report.md", "A walrus ate the cart.")
    ws.compact(task.id)
    ws.memory.save("currency", "Prices are in euros.", run_id=task.id)
    ws.memory.propose("sessions", "Sessions last 30 minutes.", run_id=task.id)
    task.complete("Fixed.")
    return task.id


def edit_a_file(ws):
    path = ws.root / ".anymo/memory" / ws.memory.get("ports", namespace="workspace").path
    text = path.read_text("utf-8").replace("8080.\n", "9090.\n")
    path.write_text(text.replace("---\n", "---\nchecked: 2026-03-01\n", 1), "utf-8")
    ws.memory.status()  # This notices the edit.


def keys_of(ws):
    items = [*ws.memory.list(), *(proposal.item for proposal in ws.memory.pending())]
    gone = [("project", "tabs"), ("project", FORGOTTEN_KEY)]
    return sorted({*((item.namespace, item.key) for item in items), *gone})


def save_pickles(ws, run_id, folder):
    records = {
        "Hit": ws.query("pnpm", sources=["memory"])[0],
        "Item": ws.memory.get("api-rules"),
        "Event": ws.runs.events(run_id)[2],
        "Pack": ws.context_pack("pnpm", sources=["memory"]),
    }
    write(folder, {f"{name}.pickle": pickle.dumps(each) for name, each in records.items()})
    return {name: contents.of_record(record) for name, record in records.items()}


def build(home, target):
    """Live in a workspace under `home`, and return what was read back from it."""
    (home / "project").mkdir()
    with Workspace.open(home / "project") as ws:
        save_memory(ws, home)
        write(ws.root, {".anymo/skills/proposed/tidy.yaml": _SKILL})
        run_json("skill", "approve", "tidy", cwd=ws.root)
        sync_with_a_conflict(ws, home)
        run_id = record_runs(ws)
        edit_a_file(ws)
        run_json("sync", cwd=ws.root)
        keys = keys_of(ws)
        expected = {
            "keys": keys,
            "memory": contents.of_memory(ws, keys),
            "runs": contents.of_runs(ws),
            "search": contents.of_search(ws),
            "skill": run_json("skill", "show", "tidy", cwd=ws.root),
            "run_id": run_id,
            "prefix": ws.prefix(run_id),
            "compactions": [contents.of_record(pack) for pack in ws.compactions(run_id)],
            "pickles": save_pickles(ws, run_id, target / "pickles"),
            "checkpoint": ws.backup(home / "backup").checkpoint,
        }
    (home / "restored").mkdir()
    with Workspace.open(home / "restored") as restored:
        run_json("restore", "--from", "~/store", "--workspace", restored.root)
        expected["restored"] = contents.of_memory(restored, keys)
        expected["tool_calls"] = run_json("audit", cwd=restored.root)["tool_calls"]
    return expected


def check_that_nothing_leaks(target, home):
    private = [str(home), sys.prefix, str(Path(__file__).parents[2]), FORGOTTEN_VALUE]
    for path in target.rglob("*"):
        if path.is_file():
            stored = path.read_bytes()
            assert not [text for text in private if text.encode() in stored], path


def main(name):
    target = Path(__file__).with_name(name)
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=str(home), PATH=path)
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        key = run_json("operator", "new")["secret_key"]
        os.environ["ANYMO_OPERATOR_KEY"] = key
        expected = {"throwaway_operator_key": key, **build(home, target)}
        # A workspace's own .gitignore would hide it from git.
        unwanted = shutil.ignore_patterns(".gitignore", "*.lock", "lock")
        shutil.copytree(home / "project/.anymo", target / "state", ignore=unwanted)
        shutil.copytree(home / "backup/.anymo", target / "backup", ignore=unwanted)
        shutil.copytree(home / "store", target / "store", ignore=unwanted)
        write(target, {"expected.json": json.dumps(expected, indent=1) + "\n"})
        check_that_nothing_leaks(target, home)


if __name__ == "__main__":
    main(sys.argv[1])
