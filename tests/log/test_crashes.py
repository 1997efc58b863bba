"""Nothing acknowledged is lost. `make soak` runs these with SOAK set."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import needs

from anymo import Workspace
from anymo.errors import StorageError

WRITER = [sys.executable, Path(__file__).with_name("writer.py")]
SOAK = bool(os.environ.get("SOAK"))
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def assert_survived(root, acknowledged):
    with Workspace.open(root) as ws:
        assert ws.verify().ok
        runs = {run.id: ws.runs.events(run.id) for run in ws.runs.list()}
        for events in runs.values():
            assert [e.seq for e in events] == list(range(len(events)))
            assert [e.type for e in events[1:]] == ["first", "second"] * (len(events) // 2)
        for run_id, seq, token in map(str.split, acknowledged.splitlines()):
            assert runs[run_id][int(seq)].payload == token
        ws.runs.start("it still takes writes")


def test_many_processes_create_and_write_one_workspace_at_once(root):
    writers = [subprocess.Popen([*WRITER, root, "20"], **PIPES) for _ in range(8)]
    output, errors = map("".join, zip(*(writer.communicate() for writer in writers), strict=True))
    assert (errors, output.count("\n")) == ("", 160)
    assert_survived(root, output)


@pytest.mark.parametrize("seed", range(50 if SOAK else 1))
def test_twenty_kills_at_random_moments(root, seed):
    chance, acknowledged = random.Random(seed), ""
    with Workspace.open(root) as ws:
        shared = ws.runs.start("shared").id
    for _ in range(5):
        targets = ([shared], [shared], [], [])
        writers = [subprocess.Popen([*WRITER, root, "999999", *t], **PIPES) for t in targets]
        for writer in writers:
            acknowledged += writer.stdout.readline()
        for writer in chance.sample(writers, 4):
            time.sleep(chance.random() / 30)
            writer.kill()
        for writer in writers:
            with writer:
                acknowledged += writer.stdout.read()
                assert writer.stderr.read() == ""
    assert_survived(root, acknowledged)


FAULTS = [
    *(("pwrite64", f"error=ENOSPC:when={n}") for n in range(1, 351)),
    *(("pwrite64", f"error=EIO:when={n}+") for n in range(1, 301)),
    *(("pwrite64", f"signal=KILL:when={n}") for n in range(1, 301)),
    *(("fsync,fdatasync", f"error=EIO:when={n}") for n in range(1, 51)),
]


@pytest.mark.parametrize(("call", "fault"), FAULTS if SOAK else random.Random(0).sample(FAULTS, 24))
def test_a_failed_write_or_sync(root, call, fault):
    needs("strace")
    trace = root.parent / "trace"
    strace = ["strace", "-o", trace, "-e", f"trace={call}", "-e", f"inject={call}:{fault}"]
    done = subprocess.run([*strace, *WRITER, root, "50"], **PIPES)
    assert "INJECTED" in trace.read_text() or "killed by SIGKILL" in trace.read_text()
    assert {line.split(":")[0] for line in done.stderr.splitlines()} <= {"StorageError"}
    assert_survived(root, done.stdout)


def test_a_full_disk_is_a_typed_error_and_passes(ws):
    run = ws.runs.start("t")
    db = ws._store._db
    db.pragma("max_page_count", db.pragma("page_count"))
    with pytest.raises(StorageError, match="No space"):
        run.append("note", "word " * 9000)
    db.pragma("max_page_count", 10**6)
    assert run.append("note", "word " * 9000).seq == 1
    assert ws.verify().ok
