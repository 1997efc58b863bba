"""How the index grows with the files, and the helpers that time a command."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import releases
from targets import Row

ANYMO = str(Path(sys.executable).with_name("anymo"))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(*command: object) -> tuple[float, float]:
    """A command's wall time, and the peak memory in MB of the largest process in its tree."""
    # A small go-between starts it: a child's peak would otherwise start from this process's size.
    script = (
        "import json, resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(json.dumps([time.perf_counter() - started,"
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, command)])
    wall, peak = json.loads(output)
    return wall, peak / (1e6 if sys.platform == "darwin" else 1e3)


def floor(root: Path, database: Path, more: list[str]) -> None:
    """Read every text file, cut it at 750 characters and insert the pieces into FTS5.

    `more` has the texts that are indexed besides files.
    """
    database.unlink(missing_ok=True)
    db = sqlite3.connect(database)
    db.execute("CREATE VIRTUAL TABLE t USING fts5(body)")
    db.executemany("INSERT INTO t VALUES (?)", zip(more, strict=True))
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".anymo"]
        for name in names:
            data = Path(folder, name).read_bytes()
            if len(data) <= 512 << 10 and b"\0" not in data:
                text = data.decode(errors="replace")
                pieces = [(text[at : at + 750],) for at in range(0, len(text), 750)]
                db.executemany("INSERT INTO t VALUES (?)", pieces)
    db.commit()
    db.close()


def cold_index(root: Path) -> tuple[float, float]:
    measured = run(ANYMO, "index", "--workspace", root)
    shutil.rmtree(root / ".anymo")
    return measured


def measure(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        django = Path(shutil.copytree(releases.unpacked(releases.DJANGO), scratch / "many" / "0"))
        os.sync()
        cold, memory = map(median, zip(*(cold_index(django) for _ in range(3)), strict=True))
        for copy in range(1, 10):
            shutil.copytree(django, django.with_name(str(copy)))
        os.sync()
        cold_ten, memory_ten = cold_index(django.parent)
    return [
        Row("Cold index, MB in the largest process", memory, at_most=300),
        Row("Ten times the files: time", cold_ten / cold, at_most=12, detail=f"{cold_ten:.1f} s"),
        Row("Ten times the files: memory", memory_ten / memory, at_most=2),
    ]
