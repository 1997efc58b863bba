import json
import os
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run, run_json, write

from anymo.integrations.coding_agents import connect
from anymo.integrations.coding_agents.clients import CLIENTS, setup_for
from anymo.storage import jsonc_edits as jsonc

JSONC = (
    '\ufeff// mine\r\n{\r\n\t"other": [1, 2,], /* why */\r\n'
    '\t"hooks": {"Stop": [{"hooks": []}]}\r\n}\r\n'
)
TOML = '# mine\r\nmodel = "x"\r\n\r\n[mcp_servers.other]  # why\r\ncommand = "y"\r\n'


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".anymo" not in path.parts)
    return {path: path.read_bytes() for path in found}


@pytest.mark.parametrize("has_settings", [False, True])
@pytest.mark.parametrize("for_user", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_connecting_is_repeatable_and_removing_restores_every_byte(
    root, home, client, for_user, has_settings
):
    folder, project = (home, None) if for_user else (root, root)
    setup = setup_for(client, project)
    for file in setup.files if has_settings else ():
        write(folder, {file.path: TOML if file.path.suffix == ".toml" else JSONC})
    before = files(folder)
    connect.apply(connect.plan(setup, project, remove=False))
    text = setup.files[0].path.read_text("utf-8-sig")
    settings = tomllib.loads(text) if client == "codex" else jsonc.load(text)
    (server,) = (group["anymo"] for group in settings.values() if "anymo" in group)
    assert [server["command"], *server["args"]] == setup.server
    assert server["env"] == {"ANYMO_ACTOR": "agent"}
    assert ("mine" in text and "why" in text) == has_settings
    assert connect.plan(setup, project, remove=False) == []
    connect.apply(connect.plan(setup, project, remove=True))
    assert files(folder) == before


@pytest.mark.parametrize(
    ("client", "settings"),
    [("claude", ".claude/settings.local.json"), ("Codex", ".codex/hooks.json")],
)
def test_what_is_written_works_with_a_bare_path(tmp_path, home, client, settings):
    root = tmp_path / "it's a $project"
    root.mkdir()
    declined = run("connect", client, cwd=root, input="n\n")
    assert (declined.returncode, "+" in declined.stderr, os.listdir(root)) == (1, True, [])
    assert "anymo_memory_propose" in run_json("connect", client, "--yes", cwd=root)["tools"]
    (group,) = json.loads((root / settings).read_bytes())["hooks"]["UserPromptSubmit"]
    run_json("memory", "save", "db", "We use Postgres", cwd=root)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "tune postgres"}
    reply = subprocess.check_output(
        group["hooks"][0]["command"],
        shell=True,
        cwd="/",
        env={"PATH": "", "HOME": str(home)},
        input=json.dumps(event).encode(),
    )
    assert "We use Postgres" in json.loads(reply)["hookSpecificOutput"]["additionalContext"]


def test_a_moved_project_is_connected_anew_and_keeps_the_users_additions(root):
    connect.apply(connect.plan(setup_for("claude-code", root), root, remove=False))
    servers = root / ".mcp.json"
    servers.write_text(
        jsonc.insert(servers.read_text(), ("mcpServers", "anymo", "alwaysLoad"), True)
    )
    moved = root.rename(root.with_name("moved"))
    connect.apply(connect.plan(setup_for("claude-code", moved), moved, remove=False))
    texts = b"".join(files(moved).values())
    assert (os.fsencode(root) in texts, b"alwaysLoad" in texts) == (False, True)


@pytest.mark.parametrize(
    ("client", "name", "content", "said"),
    [
        ("claude-code", ".claude/settings.local.json", '{\n"a": }', "line 2"),
        ("claude-code", ".claude/settings.local.json", '{"hooks": []}', "hooks has the wrong type"),
        ("cursor", ".cursor/mcp.json", "[]", "not a JSON object"),
        ("gemini", ".gemini/settings.json", "{}".encode("utf-16"), "not UTF-8"),
        ("codex", ".codex/config.toml", "[broken\n", "line 1"),
        ("codex", ".codex/config.toml", "mcp_servers = 1", "not a table"),
    ],
)
def test_settings_that_do_not_parse_are_left_untouched(root, client, name, content, said):
    write(root, {name: content})
    before = files(root)
    done = run("connect", client, "--yes", cwd=root)
    assert (done.returncode, name in done.stderr, said in done.stderr) == (1, True, True)
    assert files(root) == before


def test_a_link_out_of_the_project_is_not_written_through(root, home):
    (root / ".cursor").symlink_to(home)
    assert "leads out" in run("connect", "cursor", "--yes", cwd=root).stderr


values = st.recursive(
    st.none() | st.integers() | st.text('/*"\\ é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
)


@given(
    st.dictionaries(st.sampled_from("abc"), values, min_size=1), st.sampled_from([None, 1, "\t"])
)
def test_json_edits_agree_with_the_standard_library(settings, indent):
    text = json.dumps(settings, indent=indent)
    added = jsonc.insert(text, ("x", "y", 0), settings)
    assert json.loads(added) == {**settings, "x": {"y": [settings]}}
    assert jsonc.remove(added, ("x", "y", 0)) == text
    for name in settings:
        assert json.loads(jsonc.remove(text, (name,))) == {
            k: v for k, v in settings.items() if k != name
        }


@pytest.mark.parametrize(
    "text",
    [
        'shell_environment_policy.inherit = "all"\nmcp_servers.a.command = "a"\nmodel = "x"\n',
        "[mcp_servers]\n# [mcp_servers.old]\n",
        '[shell_environment_policy.set]\nA = "b"\n\n# mine\n[profiles.x]\nmodel = "x"\n',
        '[shell_environment_policy]\nset = {A = "b"}\n',
        'mcp_servers = {a = {command = "a"}}\n',
    ],
)
def test_toml_of_any_form_keeps_its_meaning_and_comments(root, text):
    path, setup = root / ".codex/config.toml", setup_for("codex", root)
    write(root, {path: text})
    connect.apply(connect.plan(setup, root, remove=False))
    settings = tomllib.loads(path.read_text())
    assert settings["shell_environment_policy"]["set"]["ANYMO_ACTOR"] == "agent"
    assert settings["mcp_servers"]["anymo"]["command"] == setup.server[0]
    assert settings.keys() >= tomllib.loads(text).keys()
    write(root, {path: path.read_text() + "# added later\n"})
    connect.apply(connect.plan(setup, root, remove=True))
    assert path.read_text().replace(" ", "") == (text + "# added later\n").replace(" ", "")


def test_a_users_hook_stands_down_for_the_projects_own(ws, root):
    ws.status()
    event = json.dumps(
        {"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "x"}
    )
    for _ in range(2):
        run("hook", "--client", "codex", cwd=root, input=event)
        connect.apply(connect.plan(setup_for("codex", root), root, remove=False))
    assert ws.runs.list()[0].events == 2


def test_connecting_again_adds_the_events_that_an_earlier_version_lacked(root):
    run_json("connect", "claude-code", "--yes", cwd=root)
    file = root / ".claude/settings.local.json"
    current = json.loads(file.read_text())
    assert current["hooks"]["PreToolUse"][0]["matcher"] == "Bash|PowerShell"
    earlier = json.loads(file.read_text())
    del earlier["hooks"]["PreToolUse"], earlier["hooks"]["SubagentStart"]
    file.write_text(json.dumps(earlier))
    run_json("connect", "claude-code", "--yes", cwd=root)
    assert json.loads(file.read_text()) == current
