"""Hooks while another process holds each lock: how long they take, and what they give and lose."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import apsw
from speed import ANYMO
from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_support import Postgres

RULE = "Run the linter before you commit"
DEADLINE_AND_A_START = 2.5
FILE_LOCKS = {
    "the log, for writing": ("events.db", "BEGIN IMMEDIATE"),
    "the log, for reading too": ("events.db", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"),
    "history's index": ("query/history.db", "BEGIN EXCLUSIVE"),
    "memory's index": ("query/memories.db", "BEGIN EXCLUSIVE"),
    "memory": ("memory.lock", "BEGIN IMMEDIATE"),
}
CALL = {"tool_name": "Bash", "tool_input": {"command": "git commit"}, "tool_response": "ok"}
EVENTS = (
    {"hook_event_name": "SessionStart", "source": "startup"},
    {"hook_event_name": "UserPromptSubmit", "prompt": "Never skip the linter."},
    {"hook_event_name": "PostToolUse", **CALL},
)


@contextmanager
def file_lock(path: Path, statement: str) -> Iterator[None]:
    with closing(apsw.Connection(str(path))) as db:
        db.execute(statement).fetchall()
        yield


@contextmanager
def table_lock(url: str, mode: str) -> Iterator[None]:
    import psycopg

    with psycopg.connect(url) as db:
        db.execute(f"LOCK anymo.events IN {mode} MODE")
        yield


def under(what: str, root: Path, lock: AbstractContextManager[None]) -> Row:
    with Workspace.open(root) as workspace:
        workspace.memory.save("lint", RULE, always=True, commands=["git commit"])
        workspace.status()
    slowest = 0.0
    with_memory = 0
    with lock:
        for n, event in enumerate(EVENTS):
            data = json.dumps({**event, "session_id": f"s{n}"}).encode()
            started = time.monotonic()
            done = subprocess.run([ANYMO, "hook"], cwd=root, input=data, capture_output=True)
            slowest = max(slowest, time.monotonic() - started)
            with_memory += RULE.encode() in done.stdout
    with Workspace.open(root) as workspace:
        kinds = ["message", "tool.called", "tool.returned"]
        lost = len(kinds) - len(list(workspace.internals.log.read(types=kinds)))
    detail = f"{with_memory} of {len(EVENTS)} gave memory; {lost} events lost"
    return Row(f"Slowest hook (s), lock on {what}", slowest, None, DEADLINE_AND_A_START, detail)


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as top, patch.dict(os.environ, HOME=top):
        for what, (name, statement) in FILE_LOCKS.items():
            root = Path(tempfile.mkdtemp(dir=top))
            yield under(what, root, file_lock(root / ".anymo" / name, statement))
        with Postgres() as server:
            for mode in ("EXCLUSIVE", "ACCESS EXCLUSIVE"):
                url = os.environ["ANYMO_LOG_URL"] = server.url(server.new_database())
                yield under(
                    f"the table, {mode}", Path(tempfile.mkdtemp(dir=top)), table_lock(url, mode)
                )
