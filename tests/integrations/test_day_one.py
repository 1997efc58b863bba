import json
import os
import re
import subprocess
import sys

import pytest
from support import ANYMO, run, run_json, write

from anymo.integrations.coding_agents.past_conversations import transcripts_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def claude_transcript(home, cwd, name):
    message = {"role": "user", "content": "Why is the walrus slow?"}
    line = {"type": "user", "sessionId": name, "uuid": name, "cwd": str(cwd), "message": message}
    folder = re.sub(r"[^A-Za-z0-9]", "-", str(cwd))
    write(home, {f".claude/projects/{folder}/{name}.jsonl": "{}\n" + json.dumps(line)})


@pytest.fixture
def project(root, home):
    write(root, {"CLAUDE.md": "- Never feed the walrus", "README.md": "A zoo", "a/b/.git": ""})
    for name in ("one", "two"):
        claude_transcript(home, root, name)
    return root


def test_only_this_projects_transcripts_are_found(project, home):
    folders = {"inner": project / "a", "sibling": f"{project}-a", "repository": project / "a/b"}
    for name, cwd in folders.items():
        claude_transcript(home, cwd, name)
        line = json.dumps({"type": "session_meta", "payload": {"cwd": str(cwd)}}).encode()
        write(home, {f".codex/sessions/2026/01/02/rollout-{name}.jsonl.zst": zstd.compress(line)})
    write(
        home,
        {".codex/sessions/rollout-cut.jsonl.zst": b"x", ".codex/sessions/rollout-.jsonl": "[]"},
    )
    assert {path.stem for path in transcripts_of("claude-code", project)} == {"one", "two", "inner"}
    assert [path.name for path in transcripts_of("codex", project)] == ["rollout-inner.jsonl.zst"]
    assert transcripts_of("cursor", project) == []


def test_without_a_terminal_connect_only_prints_commands_that_work(project):
    printed = run("connect", "claude-code", "--yes", cwd=project).stderr
    assert run_json("runs", cwd=project)["runs"] == []
    assert run_json("memory", "review", cwd=project)["proposals"] == []
    commands = re.findall(r"(?m)^  anymo (.*)", printed)
    assert len(commands) == 2 and "`anymo learn`" in printed
    for command in commands:
        subprocess.run(f"{' '.join(ANYMO)} {command}", shell=True, cwd=project, check=True)
    assert len(run_json("runs", cwd=project)["runs"]) == 2
    assert len(run_json("memory", "review", cwd=project)["proposals"]) == 1
    assert "rule file" not in run("connect", "claude-code", "--yes", cwd=project).stderr
    for option in ("--json", "--remove"):
        assert "import" not in run("connect", "claude-code", "--yes", option, cwd=project).stderr


@pytest.mark.parametrize(
    ("options", "answers", "proposals", "runs"),
    [([], b"y\ny\ny\n", 1, 2), ([], b"y\nn\ny\n", 0, 2), (["--yes"], b"y\ny\n", 0, 0)],
)
def test_at_a_terminal_connect_asks(project, options, answers, proposals, runs):
    ours, theirs = pytest.importorskip("pty").openpty()
    os.write(ours, answers)
    command = [*ANYMO, "connect", "claude-code", *options]
    subprocess.run(command, cwd=project, stdin=theirs, stderr=theirs, check=True, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert len(run_json("memory", "review", cwd=project)["proposals"]) == proposals
    assert len(run_json("runs", cwd=project)["runs"]) == runs
