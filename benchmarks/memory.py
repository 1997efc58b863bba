"""Memory: import against a floor, cost at scale, and the threat scan's false alarms."""

import json
import re
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import releases
from ruamel.yaml import YAML
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.safety.threats import find_threat


def paragraphs(tops: list[Path]) -> Iterator[str]:
    for path in sorted(path for top in tops for path in top.rglob("*")):
        if path.suffix in (".md", ".rst") or (path.suffix == ".txt" and "docs" in path.parts):
            yield from filter(str.strip, re.split(r"\n\s*\n", path.read_text("utf-8")))


def write_notes(folder: Path, texts: list[str], count: int) -> Path:
    folder.mkdir()
    for n in range(count):
        head = f"name: Note {n}\ndescription: About topic {n}\nmetadata:\n  type: project"
        (folder / f"note-{n}.md").write_text(f"---\n{head}\n---\n\n{texts[n]}\n", "utf-8")
    return folder


def floor(notes: Path, out: Path) -> None:
    """Parse each note's frontmatter, write its file, and insert a row; one commit."""
    parser = YAML(typ="safe")
    with closing(sqlite3.connect(out / "floor.db")) as db, db:
        db.execute("CREATE TABLE notes (name TEXT PRIMARY KEY, fields TEXT, body TEXT)")
        for path in notes.iterdir():
            text = path.read_text("utf-8")
            _, head, body = text.split("---\n", 2)
            (out / path.name).write_text(text, "utf-8")
            row = (path.name, json.dumps(parser.load(head)), body)
            db.execute("INSERT INTO notes VALUES (?, ?, ?)", row)


def imported(notes: Path, root: Path) -> None:
    with Workspace.open(root) as workspace:
        if workspace.memory.import_folder(notes, approve=True).skipped:
            sys.exit("The import passed over some notes.")


def at_scale(scratch: Path, texts: list[str]) -> Iterator[Row]:
    roots = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2)]
    for root, count in zip(roots, (100, 10_000), strict=True):
        imported(write_notes(scratch / str(count), texts, count), root)
    with Workspace.open(roots[0]) as small, Workspace.open(roots[1]) as large:
        for what, act in {
            "Save a new key": lambda ws, n: ws.memory.save(f"new-{n}", texts[n]),
            "Change a key": lambda ws, n: ws.memory.save(f"note-{n}", texts[-n - 1]),
            "Read a key": lambda ws, n: ws.memory.get(f"note-{n}"),
        }.items():
            pairs = [[seconds(lambda: act(ws, n)) for ws in (small, large)] for n in range(61)]  # noqa: B023
            few, many = map(median, zip(*pairs, strict=True))
            detail = f"{many * 1e3:.2f} / {few * 1e3:.2f} ms"
            yield Row(f"{what} at 10,000 items / at 100", many / few, at_most=2, detail=detail)


def measure(data: Path) -> list[Row]:
    tops = [releases.unpacked(release) for release in [releases.DJANGO, *releases.labelled(data)]]
    every = list(paragraphs(tops))
    alarms = {text for text in every if find_threat(text)}
    texts = [text for text in every if len(text) > 200 and text not in alarms]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        notes = write_notes(scratch / "notes", texts, 1000)
        rounds = [
            [
                seconds(lambda f=f: f(notes, Path(tempfile.mkdtemp(dir=scratch))))
                for f in (floor, imported)
            ]
            for _ in range(7)
        ]
        least, ours = map(median, zip(*rounds, strict=True))
        rows = list(at_scale(scratch, texts))
    count = sum(text in alarms for text in every)
    return [
        Row("Import 1,000 notes / floor", ours / least, None, 2, f"{ours:.2f} s / {least:.2f} s"),
        *rows,
        Row("False alarms, %", 100 * count / len(every), None, 0.1, f"{count} of {len(every):,}"),
    ]
