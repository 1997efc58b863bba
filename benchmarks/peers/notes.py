"""A thousand markdown notes taken in and then searched, beside basic-memory and qmd."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import releases
from memory import paragraphs, write_notes
from speed import run
from targets import Row

from anymo.safety.threats import find_threat
from peers.commands import Anymo, BasicMemory, Qmd
from peers.harness import expect, ratio, times

ROUNDS, COUNT = 3, 1000


def queries(texts: list[str]) -> Iterator[tuple[str, str]]:
    """For each round, the three rarest words of one note, from the last note to the first."""
    words = [sorted(set(re.findall(r"(?<!\S)[a-z]{4,}(?!\S)", text))) for text in texts]
    counts = Counter(word for each in words for word in each)
    for n in range(COUNT - 1, 0, -COUNT // ROUNDS):
        yield " ".join(sorted(words[n], key=counts.__getitem__)[:3]), f"note-{n}.md"


def measure(data: Path) -> Iterator[Row]:
    every = paragraphs([releases.unpacked(releases.DJANGO)])
    texts = [text for text in every if len(text) > 200 and not find_threat(text)][:COUNT]
    whole, later = defaultdict(list), defaultdict(list)
    for text, wanted in queries(texts):
        for kind in (Anymo, BasicMemory, Qmd):
            with tempfile.TemporaryDirectory() as name:
                # New notes each time, because basic-memory rewrites them.
                tool, notes = kind(Path(name)), write_notes(Path(name, "notes"), texts, COUNT)
                ingest = tool.ingest(notes)
                os.sync()
                # Anymo indexes at the first search, so that search counts for all three.
                walls, peaks = zip(run(*ingest), run(*tool.search(text)), strict=True)
                whole[tool.name].append((sum(walls), max(peaks)))
                later[tool.name].append(run(*tool.search(text)))
                expect(wanted in tool.found(text), f"{tool.name} missed {wanted} for {text!r}.")
    for what, timings, least in (("Ingest and search", whole, 20), ("Search again", later, None)):
        yield from times(what, timings)
        for peer, floor in ((BasicMemory.name, least), (Qmd.name, None)):
            yield Row(f"{what}: {peer} / Anymo", ratio(timings[peer], timings[Anymo.name]), floor)
