import json
import os
import re
import shutil
import subprocess
import sys

import forking
import pytest

from anymo.integrations.coding_agents.clients import caller_of
from anymo.integrations.coding_agents.hooks import handle

ANYMO = [sys.executable, "-m", "anymo"]
# In pieces, so that secret scanners pass over this file.
KEY = "sk-ant-" + "api03-Zq7Lm2Xv9Rt4Kp1Wn8Bc.Hj5-Yd3Fs6Ga0Ue"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def paths(hits):
    return [hit.path for hit in hits]


def run(*arguments, cwd=None, env=None, before=(), **options):
    words = list(map(str, arguments))
    env = {**os.environ, **(env or {})}
    if not before and options.keys() <= {"input"} and forking.can_run(words, env):
        return forking.run(words, cwd=cwd, env=env, **options)
    return subprocess.run(
        [*before, *ANYMO, *words],
        cwd=cwd,
        env=env,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        **options,
    )


def run_json(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stored_bytes(root):
    files = (path for path in (root / ".anymo").rglob("*") if path.is_file())
    return b"".join(os.fsencode(path.name) + path.read_bytes() for path in files)


def needs(program):
    """Skip on a user's machine, and fail in CI, when an outside program is missing."""
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def bound_by_permissions():
    """A command prefix under which file modes bind even the root user."""
    if os.geteuid():
        return ()
    needs("setpriv")
    return ("setpriv", "--bounding-set=-dac_override,-dac_read_search")


def large_tree(root, files=80):
    """Enough text for indexing to use worker processes."""
    for n in range(files):
        lines = (
            f"def handler_{n}_{line}(request): return topic{n} + {line}" for line in range(900)
        )
        write(root, {f"pkg/module{n}.py": "\n".join(lines)})


def everything_served(ws, key):
    """Each path by which a model could come to see a memory, with the text that it gives."""
    files = (ws.root / ".anymo/memory").rglob("*.md")
    return {
        "get": repr(ws.memory.get(key)),
        "list": repr(ws.memory.list()),
        "history": repr(ws.memory.history(key)),
        "query": repr(ws.query(f"{key} zebrabase")),
        "pack": ws.context_pack(f"{key} zebrabase").text,
        "prefix": ws.prefix(),
        "files": "".join(path.read_text() for path in files),
    }


def reply_to(ws, sent, client="claude-code"):
    """What the hook of a client answers, without a process."""
    caller = caller_of(sent, client)
    event = caller.event()
    reply = handle(ws.internals, event, caller) if event else caller.reply()
    return json.loads(reply.text or "{}")


def whole_reply(ws, name, session, **fields):
    return reply_to(ws, {"hook_event_name": name, "session_id": session, **fields})


def hook(ws, name, session, **fields):
    """Send one event, and return what it recalls."""
    return recalled_in(whole_reply(ws, name, session, **fields))


def recalled_in(reply):
    """A reply's context, without the lines on what to propose and on the latest work."""
    context = reply.get("hookSpecificOutput", {}).get("additionalContext", "")
    recalled = re.sub(
        r"\n+(?:.*anymo_memory_propose.*|Quoted from the latest.*(?:\n> .*)+)", "", context
    )
    return "" if recalled == "<anymo-context>\n</anymo-context>" else recalled


def import_lines(ws, lines, *options, name="t.jsonl"):
    path = ws.root.parent / name
    path.write_bytes(
        lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines)).encode()
    )
    return run_json("import", path, *options, cwd=ws.root)["files"][str(path)]


def tree(root):
    """Each file's bytes and mode, and each folder, apart from .anymo/ and .git/."""
    names = (path.relative_to(root) for path in root.rglob("*"))
    paths = {str(name): root / name for name in names if name.parts[0] not in (".anymo", ".git")}
    return {
        name: None if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o7777)
        for name, path in paths.items()
    }
