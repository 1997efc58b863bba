"""Tool search: recall on ToolE, and the cost of a repeated search beside plain FTS5."""

import csv
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import apsw
from targets import Row

from anymo import Workspace
from anymo.search.text.vocabulary import STOP_WORDS


def seconds(search: Callable[[str], object], text: str) -> float:
    started = time.perf_counter()
    search(text)
    return time.perf_counter() - started


def measure(data: Path) -> Iterator[Row]:
    described = json.loads((data / "toole/plugin_des.json").read_text())
    with open(data / "toole/queries.csv", newline="") as file:
        queries = [(row["Query"], row["Tool"]) for row in csv.DictReader(file)]
    specs = [{"name": name, "description": text} for name, text in described.items()]
    many = [
        {
            "name": f"{spec['name']}_{n}",
            "description": spec["description"],
            "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}},
        }
        for n, spec in enumerate(islice(cycle(specs), 1000))
    ]
    db = apsw.Connection(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5(name, description, tokenize=porter)")
    db.executemany("INSERT INTO t VALUES (:name, :description)", many)

    def plain(text: str) -> object:
        words = {word for word in re.findall(r"\w+", text.lower()) if word not in STOP_WORDS}
        match = " OR ".join(f'"{word}"' for word in words) or '""'
        return db.execute("SELECT name FROM t(?) ORDER BY rank LIMIT 5", (match,)).fetchall()

    with tempfile.TemporaryDirectory() as scratch, Workspace.open(scratch) as workspace:
        recall = mean(
            tool in [hit.ref for hit in workspace.tool_search(text, tools=specs)]
            for text, tool in queries
        )
        yield Row("ToolE recall@5", recall, at_least=0.65, detail=f"{len(queries):,} queries")

        def ours(text: str) -> object:
            return workspace.tool_search(text, tools=many)

        first = seconds(ours, "warm")
        pairs = [(seconds(ours, text), seconds(plain, text)) for text, _ in queries]
        own, base = (median(times) for times in zip(*pairs, strict=True))
        detail = f"{own * 1e3:.2f} / {base * 1e3:.2f} ms; the first takes {first * 1e3:.0f} ms"
        yield Row("Repeated search of 1,000 specs / FTS5", own / base, at_most=3, detail=detail)
