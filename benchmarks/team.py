"""Sixteen writers on PostgreSQL: their rate beside raw inserts, and what survives kills."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_support import Postgres

WRITERS, SECONDS = 16, 8
_START = "import itertools, json, os, sys\ntext = ('Some words of a note. ' * 23)[:488]\n"
OURS = f"""{_START}from anymo import Workspace
run = Workspace.open(".").runs.start("writer")
for n in itertools.count(1):
    run.append("note", {{"text": text, "n": n}})
    print(run.id, n, flush=True)"""
MEMORY = f"""{_START}from anymo import Workspace
memory = Workspace.open(".").memory
for n in itertools.count(1):
    print(memory.save(f"{{os.getpid()}} {{n}}", text, namespace="team_reserved").id, flush=True)"""
RAW = f"""{_START}import psycopg
db, run = psycopg.connect(os.environ["ANYMO_LOG_URL"], autocommit=True), os.urandom(10).hex()
for n in itertools.count(1):
    db.execute("INSERT INTO raw VALUES (%s, %s, 'note', now(), %s)", (run, n, json.dumps(text)))
    print(run, n, flush=True)"""


class Writers:
    def __init__(self, top: str, script: str, workspaces: int) -> None:
        self.folders, self._script = [Path(top, str(n)) for n in range(WRITERS)], script
        for n, folder in enumerate(self.folders):
            folder.mkdir()
            (folder / "anymo.project.toml").write_text(f'[log]\nworkspace = "w{n % workspaces}"')
        self._children = [*map(self._start, self.folders)]
        while not all(map(self.acknowledged, self.folders)):
            time.sleep(0.5)

    def acknowledged(self, folder: Path) -> list[str]:
        return (folder / "out").read_text().split("\n")[:-1]

    def count(self) -> int:
        return sum(len(self.acknowledged(folder)) for folder in self.folders)

    def replace(self, n: int) -> None:
        self._children[n].kill()
        self._children[n].wait()
        self._children[n] = self._start(self.folders[n])

    def stop(self) -> None:
        for child in self._children:
            child.kill()
            child.wait()

    def _start(self, folder: Path) -> subprocess.Popen[bytes]:
        with open(folder / "out", "a") as out:
            command = [sys.executable, "-c", self._script]
            return subprocess.Popen(command, cwd=folder, stdout=out, stderr=subprocess.DEVNULL)


def rate(server: Postgres, script: str, workspaces: int) -> float:
    os.environ["ANYMO_LOG_URL"] = server.url(name := server.new_database())
    columns = "run text, seq int, type text, time timestamptz, payload text, PRIMARY KEY (run, seq)"
    server.sql(name, f"CREATE TABLE raw ({columns})")
    with tempfile.TemporaryDirectory() as top:
        writers = Writers(top, script, workspaces)
        before, started = writers.count(), time.monotonic()
        time.sleep(SECONDS)
        done, took = writers.count() - before, time.monotonic() - started
        writers.stop()
    return done / took


def through_faults(server: Postgres) -> Row:
    os.environ["ANYMO_LOG_URL"] = server.url(server.new_database())
    chance, wrong = random.Random(0), 0
    with tempfile.TemporaryDirectory() as top:
        writers = Writers(top, OURS, 1)
        for kill in range(1, 101):
            time.sleep(chance.uniform(0.2, 0.8))
            writers.replace(chance.randrange(WRITERS))
            if kill % 30 == 0:
                server.stop()
                server.start()
        writers.stop()
        for folder in writers.folders:
            with Workspace.open(folder) as ws:
                events = [e for run in ws.runs.list() for e in ws.runs.events(run.id)[1:]]
                stored = {f"{event.stream} {event.payload['n']}" for event in events}
                wrong += len({*writers.acknowledged(folder)} - stored) + len(events) - len(stored)
                wrong += folder == writers.folders[0] and not ws.verify().ok
        detail = f"of {writers.count():,}, through 100 kills and 3 crashes of the server"
    return Row("Acknowledged events lost or doubled", wrong, at_most=0, detail=detail)


def measure(data: Path) -> Iterator[Row]:
    with Postgres() as server, patch.dict(os.environ):
        raw = rate(server, RAW, 1)
        for workspaces in (1, WRITERS):
            own = rate(server, OURS, workspaces)
            detail = f"{own:,.0f} / {raw:,.0f} a second"
            yield Row(f"Appends / raw inserts, workspaces: {workspaces}", own / raw, detail=detail)
        yield Row("Saves of team memory a second", rate(server, MEMORY, 1))
        yield through_faults(server)
        size = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname IN (%s, %s)"
        database = os.environ["ANYMO_LOG_URL"].rpartition("/")[2]
        ((used,),) = server.sql(database, size, "events", "payloads")
        ((events,),) = server.sql(database, "SELECT count(*) FROM anymo.events")
        yield Row("Bytes on the server for a 500-byte event", float(used / events))
