import contextlib
import json
import os
import pty
import re
import subprocess

import click
import pytest
from support import ANYMO, large_tree, needs, run, run_json, write

HIT_FIELDS = """id source title path lines snippet score score_parts why_matched verified anchors
    run_id seq ref namespace store topic section other_lines weak""".split()


def on_terminal(*arguments, cwd, **env):
    reader, writer = pty.openpty()
    env = {**os.environ, "TERM": "xterm", **env}
    with subprocess.Popen([*ANYMO, *arguments], cwd=cwd, stdout=writer, stderr=writer, env=env):
        os.close(writer)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    return output.decode()


def test_json_has_the_contract_shapes(root):
    write(root, {"a.py": "walrus = 1"})
    (hit,) = run_json("query", "walrus", "--workspace", root)["results"]
    assert list(hit) == HIT_FIELDS
    assert list(hit["anchors"][0]) == ["quote", "path", "content_hash"]
    assert list(run_json("context-pack", "walrus", cwd=root)) == [
        "packets",
        "tokens",
        "omitted",
        "weak",
    ]
    assert run_json("query", "", cwd=root) == {"results": []}


def test_json_round_trips_under_a_legacy_locale(root):
    text = "Đà Nẵng ★ <|endoftext|> \x1b[0m\x7f" + " and more words" * 20
    write(root, {"a.md": text})
    env = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C"}
    done = run("query", "Đà Nẵng", "--json", cwd=root, env=env)
    assert json.loads(done.stdout)["results"][0]["snippet"] == text
    assert done.stdout.strip().isprintable()
    assert "a.md:1" in run("query", "nang", cwd=root, env=env).stdout


def test_exit_statuses(root):
    done = run("query", "nothing", cwd=root)
    assert (done.returncode, done.stdout) == (0, "")
    assert run("query", "x", "--workspace", root / "missing").returncode == 1
    assert run("query", "x", "--mode", "slow", cwd=root).returncode == 2
    assert run("query", cwd=root).returncode == 2


def test_colour_only_on_a_terminal_that_wants_it(root):
    write(root, {"a.py": "x = 1\nwalrus = 2"})
    assert click.style("walrus", fg="yellow", bold=True) in on_terminal("query", "walrus", cwd=root)
    assert "\x1b" not in on_terminal("query", "walrus", cwd=root, NO_COLOR="1")
    assert run("query", "walrus", cwd=root).stdout.startswith("a.py:2  1.02 code  defines walrus\n")


@pytest.mark.parametrize("command", [["query", "walrus"], ["context-pack", "walrus"], ["status"]])
def test_control_characters_never_reach_the_terminal(root, command):
    hostile = "\x1b]0;title\x07\x9b\u202e"
    write(root, {f"a{hostile}.md": f"walrus {hostile}" + " text" * 140, f"b{hostile}.png": b"\0"})
    output = on_terminal(*command, cwd=root, NO_COLOR="1")
    assert "\\x1b]0;title" in output
    assert not re.search("[\x1b\x07\x9b\u202e]", output)


def test_a_long_index_shows_progress_on_a_terminal_only(root):
    large_tree(root, 160)
    assert "Indexing [" in on_terminal("index", cwd=root)
    assert run("index", cwd=root).stderr == ""


def test_the_default_workspace(root, home):
    def workspace(cwd, *options, **env):
        return run_json("status", *options, cwd=cwd, env=env)["workspace"]

    write(root, {".git/HEAD": "", "a/b/c/x.md": "", "other/x.md": ""})
    assert workspace(root / "a/b/c") == str(root)
    run_json("init", "--workspace", root / "a")
    assert workspace(root / "a/b/c") == str(root / "a")
    assert workspace(root / "a", ANYMO_WORKSPACE=str(root / "other")) == str(root / "other")
    assert re.fullmatch(r"~/.*/anymo/agents/scout", workspace(root, "--agent", "scout"))
    assert "--workspace" in run("status", cwd=home).stderr
    assert workspace(root, "--workspace", home) == "~"
    write(home, {"notes/x.md": ""})
    assert workspace(home / "notes") == "~/notes"


def test_the_state_folder_is_private_and_invisible_to_git(root):
    needs("git")
    subprocess.run(["git", "init", "-q", root], check=True)
    run_json("init", cwd=root)
    assert (root / ".anymo").stat().st_mode & 0o777 == 0o700
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=root) == b""


def test_a_linked_state_folder_is_refused(root, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (root / ".anymo").symlink_to(tmp_path / "elsewhere")
    assert "is a link" in run("status", cwd=root).stderr
    assert not list((tmp_path / "elsewhere").iterdir())


def test_shell_completion():
    env = {"_ANYMO_COMPLETE": "bash_complete", "COMP_WORDS": "anymo query --mode d"}
    assert run(env={**env, "COMP_CWORD": "3"}).stdout.split() == ["plain,deep"]


def test_a_query_imports_nothing_heavy(root):
    run_json("init", cwd=root)
    imports = run("query", "x", cwd=root, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert not re.search(r"\| +(mcp|chardet|pydantic|ruamel)\b", imports)
