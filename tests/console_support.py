"""A running console, and a workspace that looks lived in."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from support import ANYMO, write

from anymo.skills.skill import Skill, Step

SESSIONS = '''"""Sessions for the storefront."""

SESSION_LIFETIME = 30 * 60


def refresh_session(request):
    """Extend the session cookie on each request, so that checkout never logs anyone out."""
    request.session.expires = now() + SESSION_LIFETIME
    return request.session
'''
DEPLOY = """Releases go out on **Tuesdays**, never on a Friday.

1. Tag the commit, and wait for `make test`
2. Deploy to staging, and watch the error rate

| Stage | Waits |
|---|--:|
| Staging | 10 minutes |
| Production | 1 hour |
"""


class Console:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")
        self.origin = f"http://127.0.0.1:{self.port}"

    def request(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=900)
        headers = {"Cookie": f"anymo-{self.port}={self.token}"} | headers
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode("utf-8", "replace")
        connection.close()
        return response

    def get(self, path):
        response = self.request(path)
        assert response.status == 200, response.text
        return response.text

    def post(self, path, **fields):
        """Returns the page that follows."""
        response = self.request(path, "POST", urlencode(fields, doseq=True))
        assert response.status == 303, response.text
        return self.request(response.headers["Location"]).text


@contextmanager
def console_for(root, program=ANYMO):
    command = [*program, "console", "--port", "0", "--json", "--workspace", root]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen(command, text=True, env=os.environ, **pipes)
    try:
        yield Console(json.loads(child.stdout.readline() or child.stderr.read())["url"])
    finally:
        child.send_signal(signal.SIGTERM)
        errors = child.communicate(timeout=30)[1]
    assert child.returncode == 0 and "Traceback" not in errors, errors


def press(page, key, notice):
    from playwright.sync_api import expect  # The benchmark needs no browser.

    page.keyboard.press(key)
    expect(page.locator("#notice")).to_contain_text(notice)


def live_in(ws):
    """Returns the run, the swarm and a memory."""
    write(
        ws.root, {"auth/sessions.py": SESSIONS, "README.md": "# Storefront\n", "logo.png": b"\0\1"}
    )
    ws.memory.save("persona", "Direct and brief. Asks before it deletes.", type="agent-persona")
    ws.memory.save("database", "We use Postgres 14, with one read replica.")
    ws.memory.save("package-manager", "Use pnpm for every package, never npm.", type="feedback")
    ws.memory.save("deploys", DEPLOY.replace("Tuesdays", "Mondays"), title="How we deploy")
    item = ws.memory.save("deploys", DEPLOY)
    run = ws.runs.start("Fix the session that expires during checkout")
    ws.prefix(run.id)
    run.append("plan.created", {"steps": ["Find where sessions expire", "Extend them on use"]})
    for id, tool, arguments, output in (
        ("1", "search", {"query": "session cookie"}, "auth/sessions.py:3"),
        ("2", "read_file", {"path": "auth/sessions.py"}, SESSIONS),
        ("3", "shell", {"command": "make test"}, "41 passed"),
    ):
        run.append("provider.requested", {"provider": "local", "model": "qwen3"})
        run.append("provider.responded", {"input_tokens": 1800 * int(id), "output_tokens": 96})
        run.append("tool.called", {"call_id": id, "tool": tool, "arguments": arguments})
        run.append("tool.returned", {"call_id": id, "output": output})
    ws.compact(run.id)
    run.add_artifact("report.html", "<script>alert(1)</script>")
    ws.memory.propose("database", "We use Postgres 16, with two read replicas.", run_id=run.id)
    said = "Sessions live in Redis, and last 30 minutes from the latest request."
    ws.memory.propose("sessions", said, run_id=run.id)
    ws.memory.propose("installs", "Always use pnpm for every package.", type="feedback")
    run.complete("The session is now extended on each request.")
    swarm = ws.transaction(task="Tidy the storefront")
    swarm.overlay("docs").write("docs/sessions.md", "# Sessions\n")
    swarm.overlay("lifetime").edit("auth/sessions.py", "30 * 60", "45 * 60")
    swarm.overlay("tooling").write("Makefile", "test:\n\tpytest\n")
    swarm.merge()
    steps = [Step("shell", {"command": "make test"})]
    ws.internals.skills.propose(Skill("check", "Run the tests", ["shell"], steps=steps))
    return run, swarm, item
