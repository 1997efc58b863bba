"""Anymo as a user of Windows has it: anymo.exe, on C:, with a legacy code page."""

import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters
from support import recalled_in, stored_bytes, write

from anymo.errors import AccessError
from anymo.safety.contained import ContainedFolder
from anymo.safety.processes import own_command
from anymo.storage.atomic import write_atomically
from anymo.sync.format.keys import Operator

TEXT = "Größe in 日本 is 100% of %OS% & more"


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "My prøject 日本")
        write(project, {"db/a.sql": "CREATE TABLE größen (id int);\r\n"})
        yield project


@pytest.fixture
def anymo(root):
    def run(*arguments, status=0, env=(), cwd=root, **options):
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        command = [*own_command(), *map(str, arguments)]
        env = os.environ | dict(env)
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, timeout=60, **options)
        assert done.returncode == status, done.stderr.decode()
        return (done.stderr if status else done.stdout).decode()

    run("init")
    return run


def values(anymo, **options):
    items = json.loads(anymo("memory", "list", "--json", **options))["items"]
    return {item["key"]: item["value"] for item in items}


def test_memory_is_proposed_reviewed_found_and_forgotten(anymo, root):
    anymo("memory", "save", "size", TEXT, env={"ANYMO_ACTOR": "agent"})
    anymo("memory", "review")  # With NUL as its input, it must not wait for a key.
    assert values(anymo) == {}
    anymo("memory", "review", input=b"\xef\xbb\xbfa\r\n")
    assert values(anymo) == {"size": TEXT}
    assert TEXT in anymo("query", "Größe")
    anymo("memory", "forget", "size", "--yes")
    assert values(anymo) == {}
    assert TEXT.encode() not in stored_bytes(root)


def test_keys_that_windows_reserves_are_kept(ws):
    keys = ["con", "NUL", "aux.txt", "com1", "a:b", "a?", "end."]
    for key in keys:
        ws.memory.save(key, f"The value of {key}")
    files = [file.read_text("utf-8") for file in (ws.root / ".anymo/memory").glob("*/*.md")]
    assert all(any(f"The value of {key}" in text for text in files) for key in keys)


def test_a_query_follows_the_files(anymo, root):
    assert "db/a.sql" in anymo("query", "größen")
    write(root, {"db/a.sql": "CREATE TABLE 価格 (id int);\r\n"})
    assert "CREATE TABLE 価格" in anymo("query", "価格")


def test_a_hook_knows_a_path_and_a_command_in_any_spelling(anymo, root):
    anymo("memory", "save", "down", TEXT, "--path", "db/**", "--command", "pytest")
    assert json.loads(anymo("memory", "list", "--json"))["items"][0]["paths"] == ["db/**"]
    file = str(root / "db" / "a.sql")
    assert file.startswith("C:\\")
    spellings = [file, "c" + file[1:], file.upper(), "/c" + file[2:].replace("\\", "/")]
    calls = [("Read", {"file_path": spelling}) for spelling in spellings]
    calls.append(("PowerShell", {"command": r".venv\Scripts\pytest.exe tests\unit"}))
    for number, (tool, arguments) in enumerate(calls):
        event = {
            "hook_event_name": "PostToolUse",
            "session_id": f"session-{number}",
            "cwd": str(root).lower(),
            "tool_name": tool,
            "tool_input": arguments,
            "tool_response": {},
        }
        data = json.dumps(event, ensure_ascii=False).encode()
        reply = anymo("hook", "--client", "claude-code", input=data, cwd=root.parent)
        assert TEXT in recalled_in(json.loads(reply or "{}")), arguments


def test_a_transcript_is_imported_by_a_wildcard(anymo, root):
    line = {"role": "user", "content": "Wir heißen 日本"}
    write(root, {f"chats/{name}.jsonl": json.dumps(line) + "\r\n" for name in "ab"})
    assert len(json.loads(anymo("import", r"chats\*.jsonl", "--json"))["files"]) == 2


def test_the_mcp_server_answers(anymo, root):
    anymo("memory", "save", "size", TEXT)
    (program,) = own_command()
    server = StdioServerParameters(command=program, args=["mcp-serve"], cwd=root, env=os.environ)

    async def ask():
        async with Client(server) as client:
            return await client.call_tool("anymo_query", {"query": "Größe"})

    assert "Größe in 日本" in str(anyio.run(ask).model_dump())


def test_a_backup_is_restored(anymo, home):
    anymo("memory", "save", "size", TEXT)
    anymo("backup", r"~\backup")
    anymo("backup", home / "backup")
    anymo("memory", "save", "later", "After the backup")
    anymo("restore", "--backup", home / "backup", "--yes")
    assert values(anymo) == {"size": TEXT}
    anymo("verify")


def test_a_restore_changes_nothing_while_the_log_is_open(anymo, ws, home):
    ws.memory.save("size", TEXT)
    anymo("backup", home / "backup")
    ws.memory.save("later", "After the backup")
    assert "has it open" in anymo("restore", "--backup", home / "backup", "--yes", status=1)
    assert values(anymo) == {"size": TEXT, "later": "After the backup"}


def test_two_folders_sync(anymo, root):
    env = {"ANYMO_OPERATOR_KEY": Operator.new().secret_key}
    store = root.parent / "the store"
    other = root.parent / "other"
    other.mkdir()
    anymo("memory", "save", "size", TEXT)
    anymo("sync", "--to", store, env=env)
    anymo("restore", "--from", store, "--workspace", other, env=env)
    assert values(anymo, cwd=other) == {"size": TEXT}


def test_a_file_is_replaced_once_its_reader_has_gone(root):
    with open(root / "db/a.sql") as reader:
        threading.Timer(0.1, reader.close).start()
        write_atomically(root / "db/a.sql", b"New")
    assert (root / "db/a.sql").read_bytes() == b"New"


@pytest.mark.parametrize("path", ["db/a.sql::$DATA", r"..\x", r"C:x", r".ANYMO.\config.toml"])
def test_file_access_stays_contained(root, path):
    with pytest.raises(AccessError):
        ContainedFolder(root).write(path, "x")
