import os
import subprocess
import sys
import time
from pathlib import Path

from support import ANYMO, write

from anymo.agent.models.providers import Providers
from anymo.agent.owner import Options
from anymo.agent.runner import Runner
from anymo.config import Provider


class Owner:
    """Gives its answers in order, and then is away."""

    def __init__(self, *answers):
        self.answers, self.said, self.notices, self.asked = list(answers), "", [], []

    def text(self, piece):
        self.said += piece

    def end_text(self):
        pass

    def activity(self, line):
        pass

    def notice(self, line):
        self.notices.append(line)

    def decide(self, details, call):
        self.asked.append(details)
        answer = self.answers.pop(0) if self.answers else None
        return answer() if callable(answer) else answer


def add_provider(ws, server, name="test", **fields):
    Providers(ws).add(name, Provider(server.kind, server.url, "model", **fields))


def runner(ws, owner=None, **options):
    return Runner(ws, owner or Owner(), Options(**options))


def events(ws, outcome, type):
    return [e.payload for e in ws.runs.events(outcome.run_id) if e.type == type]


def start(*arguments, cwd, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*ANYMO, *arguments], cwd=cwd, text=True, **pipes | options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def pid_in(path):
    return int(wait_until(lambda: path.exists() and path.read_text().strip()))


def state_of(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()


def is_running(pid):
    state = state_of(pid)
    return bool(state) and not state.startswith(b"Z")


def add_server(root, name="notes", *arguments, folder=".anymo", **fields):
    script = os.fspath(Path(__file__).parent / "tools" / "server.py")
    fields = {"command": sys.executable, "args": [script, *arguments], **fields}
    lines = "".join(f"{key} = {value!r}\n" for key, value in fields.items())
    path = root / folder / "mcp.toml"
    before = path.read_text() if path.exists() else ""
    write(root, {f"{folder}/mcp.toml": f"{before}[servers.{name}]\n{lines}"})
