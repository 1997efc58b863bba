"""Runs `anymo doctor` so that every test also checks that it changed nothing."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from support import run

from anymo.doctor.examination import examine
from anymo.storage.sites import find_site


def git(root, *words):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, *map(str, words)], cwd=root, check=True, capture_output=True)


def snapshot(root):
    """Every folder, link and file beside the project and in the home, with bytes and time."""
    paths = [*root.parent.rglob("*"), *Path.home().rglob("*")]
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mtime_ns) for path in paths
    }


def doctor(root):
    before = snapshot(root)
    report = examine(find_site(root, None))
    assert snapshot(root) == before
    assert all(finding.cure for finding in report.findings if finding.level != "ok")
    assert f"{tempfile.gettempdir()}/anymo-" not in json.dumps(report.to_dict())
    return report


def doctor_command(root, *options, **more):
    before = snapshot(root)
    done = run("doctor", *options, cwd=root, **more)
    assert snapshot(root) == before
    return done


def finding_with(report, words):
    (found,) = (finding for finding in report.findings if words in finding.text)
    return found


def apply_cure(finding, root, *more, **placeholders):
    """Run the first command that the cure names."""
    words = shlex.split(re.search(r"`anymo ([^`]+)`", finding.cure)[1])
    done = run(*(placeholders.get(word, word) for word in words), *more, cwd=root)
    assert done.returncode == 0, done.stderr


def send(root, event="SessionStart", session="one", **fields):
    sent = json.dumps({"session_id": session, "hook_event_name": event, **fields})
    return run("hook", "--client", "claude-code", "--workspace", root, input=sent)
