import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from client_support import connect
from git_support import git, repository
from hypothesis import given
from hypothesis import strategies as st
from support import bound_by_permissions, run, run_json, write

from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import setup_for
from anymo.integrations.coding_agents.launching import Launch
from anymo.storage import jsonc_edits as jsonc
from anymo.storage.layout import data_folder

JSONC = (
    '\ufeff// mine\r\n{\r\n\t"other": [1, 2,], /* why */\r\n'
    '\t"hooks": {"Stop": [{"hooks": []}]}\r\n}\r\n'
)
TOML = '# mine\r\nmodel = "x"\r\n\r\n[mcp_servers.other]  # why\r\ncommand = "y"\r\n'


ORIGINALS = {
    "none": (None, None),
    "commented": (JSONC, TOML),
    "empty": ("", ""),
    "hollow": ("{}", '# a\r\nmodel = "x"\n[mcp_servers]\r\n# no line break'),
    "alike": (
        '{"version":1,"env":{"ANYMO_ACTOR":"agent","K":"zqx"},"hooks":{"Stop":[]},"mcp":{ }}',
        "[shell_environment_policy]\nset={ANYMO_ACTOR='agent',K='zqx'}",
    ),
}


def files(folder):
    """Each file's bytes, and each folder."""
    found = (path for path in folder.rglob("*") if not {".anymo", ".local"} & {*path.parts})
    return {path: path.read_bytes() if path.is_file() else b"" for path in found}


@pytest.mark.parametrize("original", ORIGINALS)
@pytest.mark.parametrize("for_user", [False, True])
@pytest.mark.parametrize("client", NAMES)
def test_connecting_is_repeatable_and_removing_restores_every_byte(
    root, home, client, for_user, original
):
    folder, project = (home, None) if for_user else (root, root)
    setup = setup_for(client, project)
    for file in setup.files:
        text = ORIGINALS[original][file.path.suffix == ".toml"]
        if text is not None and not file.text:
            write(folder, {file.path: text})
    before = files(folder)
    connect(project, client)
    text = setup.files[0].path.read_text("utf-8-sig")
    settings = tomllib.loads(text) if client == "codex" else jsonc.load(text)
    (server,) = (
        each["anymo"] for each in settings.values() if type(each) is dict and "anymo" in each
    )
    assert {"mcp-serve", "--compact"} <= {*server.get("args", server["command"])}
    assert server.get("env", server.get("environment")) == {"ANYMO_ACTOR": "agent"}
    assert ("mine" in text and "why" in text) == (original == "commented")
    assert not any(b"zqx" in kept for kept in files_kept())
    assert setup.is_connected() and connect(project, client).changes == []
    connect(project, client, remove=True)
    assert (files(folder), files_kept(), setup.is_connected()) == (before, [], False)


@pytest.mark.parametrize("client", NAMES)
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_server_without_compact_is_upgraded_or_removed(root, client, is_upgraded, monkeypatch):
    setup = setup_for(client, root)
    before = files(root)
    server = Launch.server
    with monkeypatch.context() as as_released:
        as_released.setattr(
            Launch, "server", lambda self: [word for word in server(self) if word != "--compact"]
        )
        connect(root, client)
    assert setup.is_connected() and "--compact" not in setup.files[0].path.read_text()
    if is_upgraded:
        connect(root, client)
        assert setup.files[0].path.read_text().count("--compact") == 1
    assert setup.named_workspace() == root
    connect(root, client, remove=True)
    assert files(root) == before


def files_kept():
    return [path.read_bytes() for path in data_folder().glob("originals/*")]


def test_all_that_are_in_use_are_connected_at_once_and_kept_from_git(root, home, tmp_path):
    git(root, "init")
    write(root, {".mcp.json": "{}\n", "GEMINI.md": "", ".git/info/exclude": "*.log"})
    git(root, "add", ".")
    write(home, {".codex/auth.json": "{}"})
    write(tmp_path, {"bin/claude": ""})
    (tmp_path / "bin/claude").chmod(0o755)
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    (root / ".cursor").mkdir()
    env = {"PATH": str(tmp_path / "bin")}
    run_json("init", cwd=root)
    before = files(root)
    status = git(root, "status", "--porcelain")

    done = run("connect", "--yes", "--json", cwd=root, env=env)
    assert json.loads(done.stdout)["clients"] == ["claude-code", "codex", "cursor", "gemini"]
    assert "Git tracks .mcp.json" in done.stderr
    assert git(root, "status", "--porcelain") == status.replace("A  .mcp", "AM .mcp")
    connect(root, "vscode", "copilot", "opencode")
    assert "??" not in git(root, "status", "--porcelain")
    run_json("connect", "--remove", "--yes", cwd=root, env=env)
    assert files(root) | {root / ".git/index": b""} == before | {root / ".git/index": b""}


def test_with_no_client_to_be_found_one_must_be_named(root):
    done = run("connect", "--yes", cwd=root, env={"PATH": ""})
    assert (done.returncode, "copilot, opencode" in done.stderr, files(root)) == (1, True, {})


def test_one_file_that_does_not_parse_leaves_out_only_its_client(root):
    write(root, {".cursor/hooks.json": "{,", ".gemini/settings.json": "{}"})
    done = run("connect", "--yes", "--json", cwd=root, env={"PATH": ""})
    assert (done.returncode, json.loads(done.stdout)["clients"]) == (1, ["gemini"])
    assert ("line 1" in done.stderr, os.listdir(root / ".cursor")) == (True, ["hooks.json"])


def test_a_server_that_two_clients_read_stays_until_both_are_removed(root):
    connect(root, "claude-code", "copilot")
    connect(root, "claude-code", remove=True)
    assert (root / ".mcp.json").exists() and not setup_for("claude-code", root).is_connected()
    connect(root, "copilot", remove=True)
    assert files(root) == {}


def test_copilots_own_list_of_servers_is_not_hidden(root):
    write(root, {".github/mcp.json": '{"mcpServers": {"other": {}}}'})
    connect(root, "copilot")
    servers = json.loads((root / ".github/mcp.json").read_bytes())["mcpServers"]
    assert (sorted(servers), (root / ".mcp.json").exists()) == (["anymo", "other"], False)


def test_a_new_list_of_servers_that_hides_copilots_is_warned_of(root):
    write(root, {".github/mcp.json": "{}"})
    assert "Copilot CLI will read .mcp.json" in connect(root, "claude-code").warnings[0]


def test_settings_that_turn_hooks_off_are_warned_of(root):
    write(root, {".claude/settings.local.json": '{"disableAllHooks": true}'})
    write(root, {".gemini/settings.json": '{"hooksConfig": {"enabled": false}}'})
    warnings = connect(root, "claude-code", "gemini").warnings
    assert [each.split()[0] for each in warnings] == ["disableAllHooks", "hooksConfig.enabled"]


def test_removing_from_a_project_tells_of_the_users_own_connection(root):
    connect(None, "codex")
    assert "add --user" in run("connect", "--remove", cwd=root).stderr


@pytest.mark.parametrize("entry", ['{"command": "anymo", "args": ["mcp-serve"]}', "null"])
def test_a_server_that_was_entered_by_hand_comes_back(root, entry):
    write(root, {".mcp.json": f'{{"mcpServers": {{"anymo": {entry}}}}}'})
    before = files(root)
    assert connect(root, "claude-code", remove=True).changes == []
    assert ("by hand" in str(connect(root, "claude-code").warnings)) == (entry != "null")
    assert (root / ".mcp.json").read_text().count('"anymo":') == 1
    connect(root, "claude-code", remove=True)
    assert files(root) == before


def test_a_read_only_file_stops_its_client_before_anything_is_written(root):
    write(root, {".cursor/hooks.json": "{}"})
    (root / ".cursor/hooks.json").chmod(0o444)
    done = run("connect", "cursor", "--yes", cwd=root, before=bound_by_permissions())
    assert ("read-only" in done.stderr, os.listdir(root / ".cursor")) == (True, ["hooks.json"])


def test_a_worktree_gets_its_own_server_and_loses_an_earlier_versions_hooks(root, tmp_path):
    repository(root)
    other = tmp_path / "other"
    git(root, "worktree", "add", other)
    before = files(root / ".git/info")
    run_json("connect", "codex", "--yes", cwd=other)
    assert [len(os.listdir(folder / ".codex")) for folder in (root, other)] == [2, 1]
    hooks = {"Stop": [{"hooks": [{"command": "/old/anymo hook --client codex"}]}]}
    write(other, {".codex/hooks.json": json.dumps({"hooks": hooks})})
    run_json("connect", "--remove", "--yes", cwd=other)
    assert [(folder / ".codex").exists() for folder in (root, other)] == [False, False]
    assert files(root / ".git/info") == before


def test_in_a_worktree_a_client_changes_as_a_whole(root, tmp_path):
    repository(root)
    other = tmp_path / "other"
    git(root, "worktree", "add", other)
    write(root, {".claude/settings.local.json": "{,"})
    assert run("connect", "--yes", cwd=other, env={"PATH": ""}).returncode == 1
    assert not (other / ".mcp.json").exists()
    write(root, {".claude/settings.local.json": "{}"})
    connect(root, "claude-code")
    connect(other, "copilot")
    connect(other, "copilot", remove=True)
    assert (other / ".mcp.json").exists()


def test_moved_homes_are_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path))
    written = [change.path for change in connect(None, "gemini", "copilot").changes]
    names = [".gemini/settings.json", "mcp-config.json", "hooks/anymo-copilot.json"]
    assert written == [tmp_path / name for name in names]


def test_codex_is_told_which_variables_the_server_needs(root):
    write(root, {".codex/config.toml": '[mcp_servers.anymo]\nenv_vars = ["MINE"]\n'})
    connect(root, "codex")
    server = tomllib.loads((root / ".codex/config.toml").read_text())["mcp_servers"]["anymo"]
    assert {"MINE", "PGPASSWORD", "XDG_DATA_HOME", "ANYMO_LOG_URL"} <= {*server["env_vars"]}


def test_a_path_that_a_client_would_fill_in_reaches_the_server_whole():
    root = Path("/tmp/${HOME} $HOME")
    command = Launch(program=["/bin/echo"], client="gemini", root=root).server()
    assert "${" not in str(command) and "$HOME" not in str(command)
    assert subprocess.check_output(command, text=True).endswith(f" {root}\n")


@pytest.mark.parametrize(
    ("program", "root", "start"),
    [
        (r"C:\Py\anymo.exe", r"C:\проект", "C:/Py/anymo.exe hook --client codex --workspace C:/п"),
        (r"C:\Py\anymo.exe", r"C:\a %B% $c", "C:/Py/anymo.exe hook --client codex --workspace-hex"),
        (r"C:\it's $a\anymo.exe", r"C:\p", r"& 'C:\it''s $a\anymo.exe' hook --client codex "),
    ],
)
def test_a_hook_for_windows_needs_no_quotes_unless_its_program_does(program, root, start):
    launch = Launch(program=[program], client="codex", root=Path(root), is_windows=True)
    line = launch.hook_line()
    assert line.startswith(start) and line.endswith(" ; exit 0")
    assert launch.needs_powershell() == start.startswith("&")


def test_a_hook_takes_its_workspace_in_hex(ws):
    ws.memory.save("db", "We use Postgres")
    sent = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    options = ("--workspace-hex", os.fsencode(ws.root).hex(), ";", "exit", "0")
    assert "Postgres" in run("hook", *options, cwd="/", input=sent).stdout


@pytest.mark.parametrize(
    ("client", "settings"),
    [("claude", ".claude/settings.local.json"), ("Codex", ".codex/hooks.json")],
)
def test_what_is_written_works_with_a_bare_path(tmp_path, home, client, settings):
    root = tmp_path / "it's a $project"
    root.mkdir()
    declined = run("connect", client, cwd=root, input="n\n")
    assert (declined.returncode, os.listdir(root)) == (1, [])
    assert f"create {root / settings}" in declined.stderr and "@@" not in declined.stderr
    in_full = run("connect", client, "--diff", cwd=root, input="n\n")
    assert '+    "UserPromptSubmit"' in in_full.stderr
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
    connect(root, "claude-code")
    servers = root / ".mcp.json"
    servers.write_text(
        jsonc.insert(servers.read_text(), ("mcpServers", "anymo", "alwaysLoad"), True)
    )
    moved = root.rename(root.with_name("moved"))
    connect(moved, "claude-code")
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
    path = root / ".codex/config.toml"
    write(root, {path: text})
    connect(root, "codex")
    settings = tomllib.loads(path.read_text())
    assert settings["shell_environment_policy"]["set"]["ANYMO_ACTOR"] == "agent"
    assert settings["mcp_servers"]["anymo"]["command"].endswith("anymo")
    assert settings.keys() >= tomllib.loads(text).keys()
    write(root, {path: path.read_text() + "# added later\n"})
    connect(root, "codex", remove=True)
    assert path.read_text().replace(" ", "") == (text + "# added later\n").replace(" ", "")


def test_a_users_hook_stands_down_for_the_projects_own(ws, root):
    ws.status()
    event = json.dumps(
        {"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "x"}
    )
    for _ in range(2):
        run("hook", "--client", "codex", cwd=root, input=event)
        connect(root, "codex")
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
