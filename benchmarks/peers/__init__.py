"""Anymo beside pinned releases of its peers, each given the same work in the same run."""

from collections.abc import Iterator
from pathlib import Path

from targets import Row

from peers import appends, code_search, indexing, installs, notes, recall


def measure(data: Path) -> Iterator[Row]:
    for job in (installs, indexing, code_search, notes, recall, appends):
        yield from job.measure(data)
