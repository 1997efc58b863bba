"""A cold index of Django's source, and a query as a new process, beside qmd."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import releases
from ranking import copied
from speed import run
from targets import Row

from peers.commands import Anymo, Qmd
from peers.harness import expect, output, ratio, times

ROUNDS = 5
# Keywords, because qmd wants every word in one file; and part of a path that must be found.
QUERIES = {
    "argon2 password hasher": "hashers",
    "csrf token middleware": "csrf",
    "migration autodetector": "autodetector",
    "paginator orphans": "paginat",
    "signed cookies session": "session",
    "sitemap lastmod": "sitemap",
}
QMD_SKIPS = {"node_modules", "vendor", "dist", "build"}


def copy_common_files(top: Path, to: Path) -> int:
    """Only what both index: qmd would read binaries as text, and leaves out hidden files."""
    with copied(top) as workspace:
        workspace.query("django")
        skipped = {p for paths in workspace.status()["index"]["skipped"].values() for p in paths}
    count = 0
    for path in top.rglob("*"):
        name = path.relative_to(top)
        hidden = any(part.startswith(".") or part in QMD_SKIPS for part in name.parts)
        if path.is_file() and path.read_bytes().strip() and not hidden and str(name) not in skipped:
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, to / name)
            count += 1
    return count


def measure(data: Path) -> Iterator[Row]:
    cold, queries = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        scratch, django = Path(name), Path(name, "django")
        count = copy_common_files(releases.unpacked(releases.DJANGO), django)
        for _ in range(ROUNDS):
            shutil.rmtree(django / ".anymo", ignore_errors=True)
            qmd, anymo = Qmd(scratch), Anymo(scratch, django)
            for tool, command in ((qmd, qmd.ingest(django)), (anymo, [*anymo.command, "index"])):
                os.sync()
                cold[tool.name].append(run(*command))
        ours = json.loads(output(*anymo.command, "status", "--json"))["index"]["documents"]
        expect(sum(ours.values()) == count, f"Anymo indexed {ours} of {count} files.")
        theirs = output(*qmd.command, "status")
        expect(f" {count} files indexed" in theirs, f"qmd did not index {count} files:\n{theirs}")
        for text, wanted in QUERIES.items():
            for tool in (qmd, anymo):
                expect(any(wanted in p for p in tool.found(text)), f"{tool.name} missed {text!r}.")
            for tool in (qmd, anymo) * ROUNDS:
                queries[tool.name].append(run(*tool.search(text)))
    for what, timings, most, detail in (
        ("Cold index", cold, 0.6, f"{count:,} files"),
        ("Query as a new process", queries, 0.5, "only Anymo checks that the files are unchanged"),
    ):
        yield from times(what, timings)
        share = ratio(timings[Anymo.name], timings[Qmd.name])
        yield Row(f"{what}: Anymo / qmd", share, at_most=most, detail=detail)
