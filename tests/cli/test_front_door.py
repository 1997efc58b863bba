import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support import needs, run, write

from anymo import Workspace
from anymo.cli import guesses, main
from anymo.cli.catalogue import COMMANDS
from anymo.cli.groups import Group
from anymo.integrations.coding_agents import checking

TOP = Path(__file__).parents[2]


@pytest.fixture
def anymo(root, monkeypatch):
    """Runs a command line in this process, which is much quicker than starting one."""
    monkeypatch.chdir(root)
    monkeypatch.setattr("gc.freeze", lambda: None)
    return lambda line="": CliRunner().invoke(main, line, prog_name="anymo")


def git(root, *words):
    subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)


def listed_in(help):
    return re.findall(r"(?m)^  ([a-z][a-z-]*)  +[A-Z]", help)


def next_steps(output):
    return re.findall(r"(?m)^  anymo (.*?)  ", output)


def test_help_leads_with_the_daily_commands_and_imports_none():
    done = run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    listed = listed_in(done.stdout)
    assert listed == list(COMMANDS)
    assert listed[:5] == ["remember", "search", "review", "connect", "doctor"]
    assert {"sync", "anchor", "swarm"} <= set(listed[-6:])
    assert "anymo.cli.commands" not in done.stderr and "anymo.workspace" not in done.stderr


def test_every_group_lists_all_of_its_commands_and_answers_guesses(anymo):
    commands = {name: main.get_command(None, name) for name in COMMANDS}
    groups = {name: each for name, each in commands.items() if isinstance(each, click.Group)}
    for name, group in groups.items():
        assert isinstance(group, Group)
        assert sorted(listed_in(anymo(f"{name} help").stdout)) == sorted(group.commands)


def test_every_command_that_a_guess_names_exists(anymo):
    named = [*guesses._NAMED_INSTEAD.values(), *guesses._NAMED_INSTEAD_IN_MEMORY.values()]
    named += guesses._NAMED_FOR_A_STRAY_WORD.values()
    for line in set(guesses._RUN_INSTEAD.values()).union(*named):
        assert anymo(f"{line} --help").exit_code == 0, line


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("help", "Every day:"),
        ("help memory save", "Usage: anymo memory save "),
        ("memory help get", "Usage: anymo memory get "),
        ("version", "anymo, version "),
        ("-v", "anymo, version "),
        ("list", "We use Postgres"),
        ("memory ls --json", '"key": "db"'),
        ("find postgres", "We use Postgres"),
        ("memory search postgres", "We use Postgres"),
        ("runs list --json", '"runs": []'),
        ("doctor help", "Usage: anymo doctor "),
    ],
)
def test_a_guess_that_only_reads_is_run(ws, anymo, line, shown):
    ws.memory.save("db", "We use Postgres")
    done = anymo(line)
    assert done.exit_code == 0 and shown in done.stdout


def test_any_other_guess_changes_nothing_and_names_the_command(ws, root, anymo):
    write(root, {"CLAUDE.md": "- Never push to main\n"})
    ws.memory.save("db", "We use Postgres")
    ws.memory.save("city", "Lisbon", namespace="user")
    ws.memory.propose("cache", "We use Redis")
    events = ws.verify().events
    named = {
        "memory add x": "anymo remember TEXT",
        "memory save hello": "anymo remember TEXT",
        "memory rm db --yes": "anymo memory forget KEY",
        "memory FORGET db --yes": "anymo memory forget",
        "memory lsit": "anymo memory list",
        "memory sync": "anymo sync",
        "forget db --yes": "anymo memory forget db",
        "forget city --yes": "anymo memory forget city --namespace user",
        "show db": "anymo memory get db",
        "get db": "anymo memory get",
        "save a b": "anymo memory save KEY VALUE",
        "approve --all --yes": "anymo review",
        "install": "anymo connect",
        "uninstall": "anymo connect --remove",
        "import CLAUDE.md": "anymo memory import CLAUDE.md",
        "serach x": "anymo search",
        "help serach": "anymo search",
        "'where is the cache'": "anymo search TEXT",
        "--workspace . status": "after a command",
        "users delete ann": "anymo users forget",
        "provider rm x": "anymo provider remove",
        "runs delete 3f9a": "anymo forget RUN",
        "runs show db": "anymo memory get db",
        "review all": "anymo memory approve --all",
        "memory list db": "anymo memory get KEY",
        "doctor fix": "anymo help doctor",
        "connect remove": "anymo connect --remove",
        "anchor zzz": "deploy, mint, status, writer",
    }
    for line, command in named.items():
        done = anymo(line)
        assert done.exit_code and command in done.stderr, line
    assert ws.verify().events == events


def test_forget_refuses_a_word_that_is_a_key_and_the_start_of_a_run(ws, anymo):
    run_id = ws.runs.start("Choose a database").id
    ws.memory.save(run_id[:2], "We use Postgres")
    assert "is both" in anymo(f"forget {run_id[:2]} --yes").stderr
    assert ws.runs.summary(run_id).task == "Choose a database"
    assert anymo(f"forget {run_id[:12]} --yes").exit_code == 0


def test_a_bare_anymo_follows_a_project_from_its_first_day(root, home, anymo, monkeypatch):
    git(root, "init")
    rule = "- Never push to main\n"
    write(root, {"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": rule, "GEMINI.md": rule})
    before = sorted([*root.rglob("*"), *home.rglob("*")])
    with monkeypatch.context() as named:
        named.setenv("ANYMO_WORKSPACE", str(root))
        first = anymo().stdout
    assert "Not imported  AGENTS.md, GEMINI.md\n" in first
    assert next_steps(first) == ["connect", "memory import .", 'remember "TEXT"']
    assert sorted([*root.rglob("*"), *home.rglob("*")]) == before

    anymo("memory import .")
    second = anymo().stdout
    assert "1 proposal" in second and "Not imported" not in second
    assert next_steps(second)[0] == "review"

    anymo("memory approve --all --yes")
    monkeypatch.setattr(checking, "check", lambda setups: [])  # It would start the server.
    assert anymo("connect claude-code --yes").exit_code == 0
    shutil.rmtree(root / ".anymo/query", ignore_errors=True)
    third = anymo().stdout
    assert "Memories   1\n  Connected  Claude Code\n" in third
    assert next_steps(third)[-1] == "doctor" and not (root / ".anymo/query").exists()

    shutil.rmtree(root / ".anymo")
    assert next_steps(anymo().stdout) == ["memory list"] and not (root / ".anymo").exists()
    assert "Never push to main" in anymo("memory list").stdout


def test_a_bare_anymo_works_outside_a_project(home, anymo, monkeypatch):
    monkeypatch.chdir(home)
    done = anymo()
    assert done.exit_code == 0 and "Change to a project's folder" in done.stdout


@pytest.mark.parametrize("damaged", ["events.db", "config.toml"])
def test_a_bare_anymo_sends_a_damaged_workspace_to_the_doctor(root, anymo, damaged):
    with Workspace.open(root) as ws:
        ws.memory.save("db", "We use Postgres")
    write(root, {f".anymo/{damaged}": "not what it should be" * 500})
    done = anymo()
    assert done.exit_code == 0 and next_steps(done.stdout) == ["doctor"]


def test_a_bare_anymo_asks_for_trust_in_a_clone(root, anymo):
    with Workspace.open(root) as ws:
        ws.memory.save("db", "We use Postgres")
    git(root, "init")
    git(root, "add", "--force", ".anymo")
    assert next_steps(anymo().stdout) == ["trust"]


def test_the_demo_shows_the_loop_and_leaves_nothing(root, home, tmp_path):
    (tmp_path / "temp").mkdir()
    env = {**os.environ, "TMPDIR": str(tmp_path / "temp"), "ANYMO_ACTOR": "agent"}
    before = sorted(tmp_path.rglob("*"))
    shown = subprocess.check_output(
        [sys.executable, TOP / "examples/demo.py"], cwd=root, env=env, text=True
    )
    assert "db/0001_orders.sql matches db/**" in shown
    assert re.search(r"(?s)\$ anymo search.*second approval", shown) and "refunds.py:" in shown
    assert sorted(tmp_path.rglob("*")) == before


def test_make_demo_installs_no_extra_and_still_takes_a_folder():
    def planned(*words):
        command = ["make", "--dry-run", "--always-make", "demo", *words]
        env = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(command, cwd=TOP, env=env, text=True)

    needs("make")
    assert "-e .\n" in planned() and "[dev]" not in planned() and "demo.py" in planned()
    assert "anymo search" in planned("DIR=src") and "anymo search" in planned("Q=locks")
