import json
import os
import subprocess
import sys
import time

import pytest
from recall_support import crowd
from support import reply_to, write

FILES = {
    "CLAUDE.md": "@docs/more.md\n\n- Never feed the walrus\n- Never wake the otter",
    "docs/more.md": "Never chase the heron",
    "AGENTS.md": "- Never ride the zebra\n- Never wake the otter",
    "api/AGENTS.md": "Never pet the lynx",
    ".claude/rules/a.md": "---\npaths: [api/**]\n---\nNever tease the gecko",
    ".cursor/rules/a.mdc": "---\nalwaysApply: true\n---\nNever paint the ibis",
}
ANIMALS = {"walrus", "otter", "heron", "zebra", "lynx", "gecko", "ibis"}


@pytest.fixture
def ws(ws):
    write(ws.root, FILES)
    ws.memory.import_folder(ws.root, approve=True)
    return ws


def told(ws, client, name="SessionStart", **fields):
    event = {"hook_event_name": name, "session_id": os.urandom(8).hex(), "cwd": str(ws.root)}
    reply = reply_to(ws, event | fields, client)
    return {animal for animal in ANIMALS if animal in str(reply)}


def test_each_client_is_given_what_it_does_not_load(ws):
    assert told(ws, "claude-code") == {"zebra", "lynx", "ibis"}
    assert told(ws, "claude-code", "SubagentStart") == {"zebra", "ibis"}
    assert told(ws, "codex") == ANIMALS - {"zebra", "otter"}
    assert told(ws, "codex", cwd=str(ws.root / "api")) == ANIMALS - {"zebra", "otter", "lynx"}
    assert told(ws, "claude-code", cursor_version="2") == {"walrus", "heron", "gecko"}
    assert told(ws, "claude-code", timestamp="now") == told(ws, "") == ANIMALS


def test_a_loaded_rule_is_given_with_its_mark_once_it_is_stale(ws):
    write(ws.root, {"zoo.py": "def count_herd(): ...", "CLAUDE.md": "Count walrus by `count_herd`"})
    ws.memory.import_folder(ws.root / "CLAUDE.md", approve=True)
    assert "walrus" not in told(ws, "claude-code")
    write(ws.root, {"zoo.py": "def tally(): ..."})
    assert "walrus" in told(ws, "claude-code")
    assert "walrus" in told(ws, "claude-code", "UserPromptSubmit", prompt="fix count_herd, walrus")


def test_no_later_moment_brings_a_loaded_rule(ws):
    read = {"tool_name": "Read", "tool_input": {"file_path": str(ws.root / "api/a.py")}}
    assert told(ws, "claude-code", "PostToolUse", **read) == {"lynx"}
    prompt = {"prompt": "feed the walrus and ride the zebra"}
    assert told(ws, "claude-code", "UserPromptSubmit", **prompt) == {"zebra", "ibis"}
    assert told(ws, "codex", "UserPromptSubmit", **prompt) == {"walrus", "ibis"}


def test_a_rule_is_given_once_its_file_or_its_item_has_changed(ws, root):
    time.sleep(0.05)
    before = told(ws, "claude-code")
    write(root, {"CLAUDE.md": "- Never feed the walrus\n- Never wake the otter\n- Use uv"})
    assert told(ws, "claude-code") - before == {"heron"}
    ws.memory.save("never-feed-walrus", "Never feed the walrus", always=True)
    assert told(ws, "claude-code") - before == {"heron", "walrus"}
    (root / "CLAUDE.md").unlink()
    assert told(ws, "claude-code") == ANIMALS - {"gecko"}


def test_codex_is_given_a_file_that_is_overridden_or_too_long_for_it(ws, root):
    write(root, {"AGENTS.override.md": "Use uv"})
    assert "zebra" in told(ws, "codex")
    (root / "AGENTS.override.md").unlink()
    write(root, {"AGENTS.md": "word " * 7000 + "\n\n" + FILES["AGENTS.md"]})
    assert "zebra" in told(ws, "codex")


def test_the_users_own_file_counts(ws, home):
    write(home, {".claude/CLAUDE.md": "Never ride the zebra"})
    assert "zebra" not in told(ws, "claude-code")


def test_imported_orders_are_in_a_crowded_start(ws):
    crowd(ws)
    assert told(ws, "codex") == {"walrus", "heron", "ibis"}


def test_files_are_read_again_only_after_a_change(ws, root):
    def imports_the_parser():
        event = {"hook_event_name": "SessionStart", "session_id": "s"}
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "anymo", "hook", "--client", "claude-code"],
            input=json.dumps(event),
            cwd=root,
            capture_output=True,
            text=True,
        )
        assert "zebra" in done.stdout and "walrus" not in done.stdout
        return "markdown_it" in done.stderr

    assert [imports_the_parser(), imports_the_parser()] == [True, False]
    (root / ".anymo/rules-of-claude-code.cache").write_bytes(b"\xff damaged")
    assert [imports_the_parser(), imports_the_parser()] == [True, False]


def test_a_rule_that_moves_to_a_new_file_of_the_client_is_still_loaded(ws, root):
    (root / ".claude/rules/a.md").rename(root / "elsewhere.md")
    time.sleep(0.05)
    assert "gecko" in told(ws, "claude-code")
    (root / "elsewhere.md").rename(root / ".claude/rules/b.md")
    assert "gecko" not in told(ws, "claude-code")
