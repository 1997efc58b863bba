"""`connect` on Windows, and the commands that it writes, as cmd.exe runs them."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from client_support import CLIENTS, connect
from support import tree, write

from anymo import Workspace
from anymo.integrations.coding_agents import connect as connecting
from anymo.safety.processes import own_command


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "it's a $HOME %OS% & 日本")
        write(project, {"db/0001.sql": "x", ".gemini/settings.json": "{\r\n}\r\n"})
        yield project


def anymo(root, *arguments):
    command = [*own_command(), *arguments, "--yes", "--json"]
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def given_for_a_file(root, name):
    with Workspace.open(root) as ws:
        ws.memory.save("down", "Migrations can be undone: 日本", paths=["db/**"])
    client = CLIENTS[name](root)
    client.env = dict(os.environ)
    return client.read("db/0001.sql")


def test_connecting_checks_the_server_and_removing_restores_every_byte(root):
    before = tree(root)
    assert "anymo_query" in anymo(root, "connect", "gemini")["tools"]
    connect(root, *CLIENTS)
    anymo(root, "connect", "--remove")
    assert tree(root) == before


@pytest.mark.parametrize("name", [name for name in CLIENTS if name != "opencode"])
def test_the_command_that_is_written_brings_a_rule(root, name):
    connect(root, name)
    assert "undone: 日本" in given_for_a_file(root, name)


def test_anymo_may_be_in_a_folder_with_spaces(root, monkeypatch):
    folder = root.with_name("Program Files (x86)")
    folder.mkdir()
    program = shutil.copy(own_command()[0], folder)
    monkeypatch.setattr(connecting, "own_command", lambda: [program])
    connect(root, "codex")
    (group,) = json.loads((root / ".codex/hooks.json").read_bytes())["hooks"]["Stop"]
    assert group["hooks"][0]["commandWindows"] == group["hooks"][0]["command"]
    assert "undone" in given_for_a_file(root, "codex")
