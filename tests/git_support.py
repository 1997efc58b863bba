import json
import os
import subprocess

from support import needs, recalled_in, run, run_json, write


def git(folder, *arguments):
    needs("git")
    settings = ["user.name=A", "user.email=a@example.com", "protocol.file.allow=always"]
    command = ["git", *(word for setting in settings for word in ("-c", setting))]
    done = subprocess.run([*command, *map(str, arguments)], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def commit(folder, files=None):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A change", "--allow-empty")


def repository(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main")
    commit(folder, files or {"README.md": "A shop"})
    return folder


class Person:
    """Runs Anymo in one folder, with a home of their own if one is given."""

    def __init__(self, root, home=None):
        self.root = root
        self.env = {"HOME": str(home)} if home else {}

    def run(self, *arguments, **options):
        env = self.env | options.pop("env", {})
        return run(*arguments, cwd=self.root, env=env, **options)

    def json(self, *arguments):
        return run_json(*arguments, cwd=self.root, env=self.env)

    def save(self, *arguments):
        return self.json("memory", "save", *arguments)

    def values(self):
        return {item["key"]: item["value"] for item in self.json("memory", "list")["items"]}

    def waiting(self):
        return {each["key"]: each["value"] for each in self.json("memory", "review")["proposals"]}

    def hook(self, *options, env=None, **event):
        event = {"hook_event_name": "SessionStart", "cwd": str(self.root), **event}
        event.setdefault("session_id", os.urandom(4).hex())
        done = self.run("hook", *options, input=json.dumps(event), env=env or {})
        assert done.stderr == ""
        return recalled_in(json.loads(done.stdout or "{}"))

    def push(self, files=None):
        commit(self.root, files)
        git(self.root, "push", "-q", "origin", "HEAD")

    def pull(self):
        git(self.root, "pull", "-q", "origin", "main")


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
