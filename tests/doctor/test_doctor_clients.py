"""`anymo doctor` on the clients' settings. Every call also checks that no file changed."""

import json
import os
import shutil
import time

import msgspec
import pytest
from client_support import connect
from doctor_support import apply_cure, doctor, doctor_command, finding_with, git, send
from support import run, write

from anymo import Workspace
from anymo.integrations.coding_agents import checking
from anymo.integrations.coding_agents.changes import apply
from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import setup_for
from anymo.integrations.coding_agents.planning import Plan
from anymo.safety.processes import own_command

HOOKS = ".claude/settings.local.json"


@pytest.fixture
def unstarted(monkeypatch):
    """Starting the real programs takes seconds, and the first test does that."""
    monkeypatch.setattr("anymo.doctor.starting._failure_of", lambda program, client: None)


def connect_with(script, program, root):
    """Write the settings as another installation's `connect` would."""
    write(program.parent, {program.name: script})
    program.chmod(0o755)
    setup = setup_for("claude-code", root)
    launch = setup.launch._replace(program=[str(program)])
    plan = Plan(remove=False)
    plan.add(msgspec.structs.replace(setup, launch=launch, files=setup.client.files(launch)))
    apply(plan.changes, lasting={root})


def test_a_new_user_gets_a_confirmation(root):
    git(root, "init")
    write(root, {".cursorrules": "- Always run the linter before you commit.\n"})
    connect(root, *NAMES)
    assert run("memory", "import", ".cursorrules", "--approve", cwd=root).returncode == 0
    assert "linter" in send(root).stdout
    with Workspace.open(root) as ws:
        (item,) = ws.memory.list()
    done = doctor_command(root)
    assert done.returncode == 0
    assert done.stdout.count("Its hook and its MCP server start.") == len(NAMES)
    assert done.stdout.count("No hook has run") == len(NAMES) - 1
    assert f": {item.key}." in done.stdout
    assert done.stdout.endswith("Anymo is working: your agent has been given its memory.\n")


@pytest.mark.usefixtures("unstarted")
def test_connections_for_all_projects_and_plugins_are_seen(root, home, monkeypatch):
    write(home, {".claude/settings.json": '{"enabledPlugins": {"anymo@anymo": true}}'})
    write(home, {".codex/config.toml": '[plugins."anymo@anymo"]\nenabled = true\n'})
    connect(None, *NAMES)
    monkeypatch.setenv("PATH", os.path.dirname(own_command()[0]))
    report = doctor(root)
    texts = [finding.text for finding in report.findings if finding.level == "ok"]
    assert sum("for all projects" in text for text in texts) == len(NAMES)
    assert sum("by the plugin" in text for text in texts) == 2
    assert report.summary() == "Anymo is ready, but no hook has run yet."
    monkeypatch.setenv("PATH", str(root))
    assert [problem.check for problem in doctor(root).problems] == ["claude-code", "codex"]


@pytest.mark.usefixtures("unstarted")
def test_a_moved_project_is_told_for_every_client(root):
    connect(root, *NAMES)
    moved = shutil.move(root, root.with_name("moved"))
    problems = doctor(moved).problems
    assert [each.cure for each in problems] == [f"Run `anymo connect {name}`." for name in NAMES]
    connect(moved, *NAMES)
    assert doctor(moved).problems == []


def without_a_hook(text):
    settings = json.loads(text)
    del settings["hooks"]["Stop"]
    return json.dumps(settings)


@pytest.mark.usefixtures("unstarted")
@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        (HOOKS, without_a_hook, "hook for Stop is missing"),
        (HOOKS, lambda text: "", "hooks are missing"),
        (".mcp.json", lambda text: "{}", "server is missing"),
        (HOOKS, lambda text: text[:-20], "Cannot use"),
        (HOOKS, lambda text: text.replace("{", '{"disableAllHooks": true,', 1), "turns off"),
    ],
)
def test_broken_settings_are_a_problem_until_mended(root, name, edit, words):
    connect(root, "claude-code")
    write(root, {name: edit((root / name).read_text())})
    (problem,) = doctor(root).problems
    assert words in problem.text
    if "missing" not in words:
        (root / name).unlink()
    connect(root, "claude-code")
    assert doctor(root).problems == []


def test_a_deleted_installation_is_cured_by_connect(root, tmp_path, unstarted):
    connect_with("", tmp_path / "venv/anymo", root)
    shutil.rmtree(tmp_path / "venv")
    (problem,) = doctor(root).problems
    assert "venv/anymo is not there" in problem.text
    apply_cure(problem, root, "--yes")
    assert doctor(root).problems == []
    assert checking.was_connected_here(own_command())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("#!/bin/sh\nsleep 60\n", "hangs"),
        ("#!/bin/sh\necho 'No module named anymo' >&2; exit 1\n", "No module named anymo"),
        ("#!/gone/python\n", "Python that it needs"),
        ("#!/bin/sh\n", "does not answer as an MCP server"),
    ],
)
def test_a_broken_installation_is_a_problem(root, tmp_path, monkeypatch, script, words):
    monkeypatch.setattr("anymo.doctor.starting.SECONDS", 0.5 if words == "hangs" else 20)
    connect_with(script, tmp_path / "venv/anymo", root)
    checking._note_as_connected([str(tmp_path / "venv/anymo")])
    (problem,) = doctor(root).problems
    assert words in problem.text


@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_program_that_came_with_the_project_is_not_run(root, is_tracked):
    connect_with(f"#!/bin/sh\ntouch {root}/ran\n", root / "bin/anymo", root)
    if is_tracked:  # Even in a place where the user once had an installation.
        git(root, "init")
        git(root, "add", ".")
        checking._note_as_connected([str(root / "bin/anymo")])
    assert finding_with(doctor(root), "was not started").level == "advice"
    assert not (root / "ran").exists()


@pytest.mark.usefixtures("unstarted")
def test_an_edited_command_is_told(root):
    connect(root, "claude-code")
    text = (root / HOOKS).read_text()
    write(root, {HOOKS: text.replace(f"--workspace {root}", f"--workspace {root} ; touch ran")})
    assert finding_with(doctor(root), "were edited").level == "advice"


@pytest.mark.usefixtures("unstarted")
def test_a_hooks_failure_is_a_problem_until_one_works(root):
    connect(root, "claude-code")
    run("hook", "--client", "claude-code", "--workspace", root, input="not JSON")
    (problem,) = doctor(root).problems
    assert "not a JSON object" in problem.text
    earlier = time.time() - 5
    os.utime(root / ".anymo/hook-failure.txt", (earlier, earlier))
    send(root)
    report = doctor(root)
    assert report.problems == []
    assert report.summary().startswith("Hooks are running, but")


@pytest.mark.usefixtures("unstarted")
def test_an_imported_conversation_is_not_taken_for_a_hook(root, tmp_path):
    connect(root, "claude-code")
    line = {"type": "user", "sessionId": "old", "uuid": "1", "timestamp": "2026-03-01T09:00:00Z"}
    line["message"] = {"role": "user", "content": "Hello there"}
    write(tmp_path, {"old.jsonl": json.dumps(line)})
    assert run("import", tmp_path / "old.jsonl", "--workspace", root).returncode == 0
    assert doctor(root).clients[0].last_hook is None
