"""Isolation: merging many workers against plain atomic writes, and opening a transaction."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import releases
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.search.sources.walk import walk
from anymo.storage.atomic import write_atomically


def files(workers: int) -> Iterator[tuple[str, str, bytes]]:
    for worker in range(workers):
        for n in range(10):
            yield f"w{worker}", f"notes/{worker}/{n}.md", f"Note {n} of {worker}.\n".encode() * 50


def floor(root: Path, workers: int) -> None:
    for _, path, content in files(workers):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(root / path, content)


def merge_time(root: Path, workers: int) -> float:
    with Workspace.open(root) as workspace:
        transaction = workspace.transaction()
        for worker, path, content in files(workers):
            transaction.overlay(worker).write(path, content)
        taken = seconds(transaction.merge)
        if len(transaction.status().merged) != workers * 10:
            sys.exit("Some files were not merged.")
    return taken


def measure(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:

        def fresh() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        rounds = [
            (
                merge_time(fresh(), 100),
                merge_time(fresh(), 1000),
                seconds(lambda: floor(fresh(), 1000)),
            )
            for _ in range(3)
        ]
        few, many, least = map(median, zip(*rounds, strict=True))
        yield Row("Merge 1,000 workers / 100", many / few, None, 12, f"{many:.2f} / {few:.2f} s")
        yield Row("The same / atomic writes", many / least, None, 3, f"{many:.2f} / {least:.2f} s")
        root = shutil.copytree(releases.unpacked(releases.DJANGO), fresh() / "django")
        with Workspace.open(root) as workspace:
            pairs = [
                (seconds(workspace.transaction), seconds(lambda: walk(root, ()))) for _ in range(9)
            ]
        opened, walked = map(median, zip(*pairs, strict=True))
        detail = f"{opened * 1e3:.0f} / {walked * 1e3:.0f} ms"
        yield Row("Open a transaction / one walk", opened / walked, None, 2, detail)
