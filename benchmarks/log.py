"""The event log against a raw SQLite table with the same durability."""

import json
import random
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import releases
from speed import ANYMO, run, seconds
from targets import Row

from anymo import Workspace


def steps() -> list[dict[str, str]]:
    """A thousand payloads of 500 bytes, cut from real documentation."""
    pages = sorted((releases.unpacked(releases.DJANGO) / "docs/topics").glob("*.txt"))
    text = " ".join("".join(page.read_text("utf-8") for page in pages).replace('"', "").split())
    starts = random.Random(0).sample(range(len(text) - 500), 1000)
    return [{"text": text[start : start + 488]} for start in starts]


def raw(folder: Path, payloads: list[dict[str, str]]) -> tuple[float, int]:
    with closing(sqlite3.connect(folder / "raw.db", isolation_level=None)) as db:
        db.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
            CREATE TABLE events (run TEXT, seq INT, type TEXT, time REAL, payload TEXT,
                PRIMARY KEY (run, seq))"""
        )
        started = time.perf_counter()
        for seq, payload in enumerate(payloads):
            row = ("3f9a" * 5, seq, "note", time.time(), json.dumps(payload))
            db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
        took = time.perf_counter() - started
    return took, (folder / "raw.db").stat().st_size


def ours(folder: Path, payloads: list[dict[str, str]]) -> tuple[float, int]:
    with Workspace.open(folder) as workspace:
        append = workspace.runs.start("benchmark").append
        took = seconds(lambda: [append("note", payload) for payload in payloads])
    return took, sum(path.stat().st_size for path in (folder / ".anymo").iterdir())


def fill(folder: Path, thousands: int, payloads: list[dict[str, str]]) -> None:
    folder.mkdir()
    with Workspace.open(folder) as workspace:
        for _ in range(thousands):
            workspace.runs.start("benchmark").append_batch(("note", p) for p in payloads[1:])


def open_and_append(folder: Path) -> None:
    with Workspace.open(folder) as workspace:
        workspace.runs.start("benchmark")


def measure(data: Path) -> list[Row]:
    payloads, rounds = steps(), []
    for _ in range(9):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append((*raw(Path(scratch), payloads), *ours(Path(scratch), payloads)))
    raw_time, raw_size, our_time, our_size = map(median, zip(*rounds, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        sizes = small, large = Path(scratch, "small"), Path(scratch, "large")
        fill(small, 1, payloads)
        fill(large, 1000, payloads)
        opens = [[seconds(lambda f=f: open_and_append(f)) for f in sizes] for _ in range(31)]
        appends = [[ours(folder, payloads[:200])[0] for folder in sizes] for _ in range(9)]
        verify_time, verify_memory = run(ANYMO, "verify", "--workspace", large)
    rates = f"{1000 / our_time:,.0f} / {1000 / raw_time:,.0f} a second"
    return [
        Row("Durable appends / raw inserts", raw_time / our_time, at_least=0.8, detail=rates),
        Row("1,000 steps on disk / raw table", our_size / raw_size, at_most=2),
        Row("Append at a million / at a thousand", median(b / a for a, b in appends), at_most=1.5),
        Row("Open at a million / at a thousand", median(b / a for a, b in opens), at_most=1.5),
        Row("Verify a million events, MB", verify_memory, detail=f"{verify_time:.0f} s"),
    ]
