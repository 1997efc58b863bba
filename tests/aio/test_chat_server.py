"""The example, as a process that has an installed Anymo and none of its extras."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import stored_bytes

from anymo import Workspace

TOP = Path(__file__).parents[2]
EXAMPLE = TOP / "examples/chat_server.py"
ANN, BOB = "ann@example.com", "bob@example.com"


def applying(requirements, extras):
    settings = [{"extra": extra} for extra in ("", *extras)]
    parsed = map(Requirement, requirements)
    return [each for each in parsed if not each.marker or any(map(each.marker.evaluate, settings))]


def base_distributions():
    """Return what `pip install anymo` brings along."""
    found = {}
    project = tomllib.loads((TOP / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = applying(project["dependencies"], extras=())
    while wanted:
        requirement = wanted.pop()
        key = (requirement.name, *sorted(requirement.extras))
        if key not in found:
            found[key] = metadata.distribution(requirement.name)
            wanted += applying(found[key].requires or (), requirement.extras)
    return found.values()


def link_dependencies(folder):
    folder.mkdir()
    targets = {
        file.parts[0]: distribution.locate_file(file.parts[0])
        for distribution in base_distributions()
        for file in distribution.files
    }
    for name in targets.keys() - {"..", "__pycache__"}:
        (folder / name).symlink_to(targets[name])
    return folder


class Server:
    def __init__(self, process):
        self._process = process
        first = process.stdout.readline()
        assert first.startswith("No login. Serving http://127.0.0.1:"), process.stdout.read()
        self._port = int(first.rpartition(":")[2])

    def send(self, path, body, headers):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def post(self, path, **fields):
        status, text = self.send(path, json.dumps(fields), {"Content-Type": "application/json"})
        assert status == 200, text
        return json.loads(text)

    def say(self, user, text):
        return self.post("/chat", user=user, text=text)["reply"]

    def stop(self):
        """Press Ctrl-C, and return all that was logged."""
        self._process.send_signal(signal.SIGINT)
        output, _ = self._process.communicate(timeout=60)
        assert self._process.returncode == 0, output
        return output


@pytest.fixture
def server(root, tmp_path, installed):
    search_path = [installed, link_dependencies(tmp_path / "dependencies")]
    with subprocess.Popen(
        [sys.executable, "-S", EXAMPLE, root, "--port", "0"],  # -S hides the other packages.
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, search_path))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def test_two_users_are_served_apart_and_one_is_forgotten(server, root, home):
    def converse(user, city):
        assert server.say(user, "Where do I live?") == "You have not told me that."
        server.say(user, f"I live in {city}")
        return server.say(user, "Where do I live?")

    with ThreadPoolExecutor(2) as pool:
        to_ann, to_bob = pool.map(converse, (ANN, BOB), ("Hamburg", "Lisbon"))
    assert to_ann == "I remember this: I live in Hamburg"
    assert to_bob == "I remember this: I live in Lisbon"
    server.say(BOB, "My dog is called Rex")
    assert server.say(BOB, "What is my dog called?") == "I remember this: My dog is called Rex"
    assert server.say(ANN, "What is my dog called?") == "You have not told me that."

    exported = server.post("/export", user=ANN)
    assert len(exported["messages"]) == 8 and "Lisbon" not in json.dumps(exported)
    assert [item["value"] for item in exported["memory"]] == ["I live in Hamburg"]

    assert server.post("/forget", user=ANN)["complete"]
    left = stored_bytes(root).lower()
    assert b"lisbon" in left and b"hamburg" not in left and ANN.encode() not in left
    assert server.post("/export", user=ANN)["messages"] == []
    assert "Lisbon" in server.say(BOB, "Where do I live?")

    as_json = {"Content-Type": "application/json"}
    eve = json.dumps({"user": "eve", "text": "Hello"})
    for body, headers, status, reason in [
        ('{"user": "eve"}', as_json, 400, "`text`"),
        ('{"user": "", "text": "Hello"}', as_json, 400, "A user's id"),
        (b'{"user": "\xff", "text": "Hello"}', as_json, 400, "UTF-8"),
        (" " * 1_000_001, as_json, 413, "1,000,000 bytes"),
        (eve, {"Content-Type": "text/plain"}, 415, "Send JSON"),
        (eve, {**as_json, "Host": "example.com"}, 400, "host"),
    ]:
        answered, text = server.send("/chat", body, headers)
        assert answered == status and reason in text

    logged = server.stop()
    assert "POST /forget" in logged and "ann" not in logged and "Hamburg" not in logged
    assert not any(b"Hamburg" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    with Workspace.open(root) as ws:
        assert ws.users.list() == [BOB] and ws.verify().ok
