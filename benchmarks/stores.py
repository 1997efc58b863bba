"""What personal and shared memory add to the start of a conversation."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import releases
from memory import paragraphs, write_notes
from speed import ANYMO, seconds
from targets import Row

from anymo.safety.threats import find_threat

SHARED, PERSONAL, OWN = 500, 20, 80
ROUNDS = 41


class Project:
    """A repository, used by someone with a home folder of their own."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "project"
        self.root.mkdir(parents=True)
        self.env = {**os.environ, "HOME": str(folder), "XDG_DATA_HOME": str(folder / "data")}
        self.run("git", "init", "-qb", "main")

    def run(self, *command: object, input: bytes = b"") -> bytes:
        words = list(map(str, command))
        options = {"cwd": self.root, "env": self.env, "input": input}
        return subprocess.run(words, check=True, capture_output=True, **options).stdout

    def add(self, notes: Path, *options: str) -> None:
        self.run(ANYMO, "memory", "import", notes, "--approve", *options)

    def start(self, session: int) -> bytes:
        event = {"hook_event_name": "SessionStart", "session_id": str(session)}
        return self.run(ANYMO, "hook", input=json.dumps(event).encode())


def with_three_stores(folder: Path, notes: Path) -> Project:
    project = Project(folder)
    names = [f"note-{n}.md" for n in range(SHARED + PERSONAL + OWN)]
    parts = {
        project.root / ".agents/memory": names[:SHARED],
        folder / "personal": names[SHARED:-OWN],
        folder / "own": names[-OWN:],
    }
    for part, files in parts.items():
        part.mkdir(parents=True)
        for name in files:
            shutil.copy(notes / name, part)
    project.add(folder / "personal", "--personal")
    project.add(folder / "own")
    project.run("git", "init", "-q", "--bare", folder / "remote.git")
    project.run("git", "remote", "add", "origin", folder / "remote.git")
    project.run("git", "add", "-A")
    project.run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "A")
    project.run("git", "push", "-q", "origin", "main")
    project.run(ANYMO, "trust", "--yes")
    return project


def measure(data: Path) -> Iterator[Row]:
    every = paragraphs([releases.unpacked(releases.DJANGO)])
    texts = [text for text in every if len(text) > 100 and not find_threat(text)]
    with tempfile.TemporaryDirectory() as scratch:
        notes = write_notes(Path(scratch, "notes"), texts, SHARED + PERSONAL + OWN)
        three = with_three_stores(Path(scratch, "three"), notes)
        one = Project(Path(scratch, "one"))
        one.add(notes)
        first = seconds(lambda: three.start(0))
        one.start(0)
        counts = {
            len(json.loads(p.run(ANYMO, "memory", "list", "--json"))["items"]) for p in (three, one)
        }
        if len(counts) != 1:
            raise SystemExit(f"The two projects serve different numbers of items: {counts}.")
        rounds = [
            (seconds(lambda n=n: three.start(n)), seconds(lambda n=n: one.start(n)))
            for n in range(1, ROUNDS)
        ]
        slow, quick = map(median, zip(*rounds, strict=True))
        detail = (
            f"{slow * 1e3:.0f} / {quick * 1e3:.0f} ms; the first after trust takes {first:.2f} s"
        )
        yield Row("Start hook, three stores / the project's alone", slow / quick, None, 1.3, detail)
