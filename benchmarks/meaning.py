"""Semantic search beside lexical search on the same queries: what it gains, and what it costs."""

import csv
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

import releases
from conversations import imported, questions, samples
from ranking import CODE_KINDS, copied, ndcg
from speed import ANYMO, run, seconds
from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from reranker import write_reranker

MODES = ("lexical", "embeddings", "reranker")
Question = tuple[str, Callable[[list[Any]], float]]


def configure(workspace: Workspace, mode: str, reranker: Path) -> None:
    search = f"[search]\nsemantic = {str(mode != 'lexical').lower()}\n"
    (workspace.root / "anymo.project.toml").write_text(search + '[index]\nexclude = ["anymo.*"]')
    models = f"[semantic]\nreranker = '{reranker}'" * (mode == "reranker")
    (workspace.internals.state.ensure() / "config.toml").write_text(models)


def cases(data: Path) -> Iterator[tuple[str, Workspace, list[Question]]]:
    for release in releases.labelled(data):
        top, root = releases.unpacked(release), release["root"]
        for name, folder, start in (("Source", top / root, f"{root}/"), ("Release", top, "")):
            asked = [
                (
                    q["text"],
                    lambda hits, q=q, s=start: ndcg([s + h.path for h in hits], {*q["relevant"]}),
                )
                for q in release["queries"]
                if q["kind"] in CODE_KINDS
            ]
            with copied(folder) as workspace:
                yield f"{name} nDCG@10", workspace, asked
    for sample in samples(data):
        asked = [
            (text, lambda hits, e=evidence: len(e & {hit.ref for hit in hits}) / len(e))
            for text, evidence in questions(sample)
        ]
        with imported(sample) as workspace:
            yield "LoCoMo recall@10", workspace, asked


def measure(data: Path) -> Iterator[Row]:
    scores, times = defaultdict(list), defaultdict(list)
    embedding, passages, cold = 0.0, 0, defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        reranker = write_reranker(Path(scratch))
        for name, workspace, asked in cases(data):
            sources = ["events"] if name.startswith("LoCoMo") else None
            for mode in MODES:
                configure(workspace, mode, reranker)
                if mode == "embeddings":
                    workspace.internals.engine.semantic().embedder()
                    passages += workspace.status()["semantic"]["waiting"]
                    embedding += seconds(workspace.internals.engine.embed)
                for text, score in asked:
                    hits: list[Any] = []
                    ask = lambda: hits.extend(workspace.query(text, sources=sources))  # noqa: B023, E731
                    times[name, mode].append(seconds(ask))
                    scores[name, mode].append(score(hits))
                cold[mode].append(run(ANYMO, "query", "--workspace", workspace.root, "--", text))
        for (name, mode), found in scores.items():
            floor = None if mode == "lexical" else round(mean(scores[name, "lexical"]), 4)
            detail = f"{median(times[name, mode]) * 1e3:.0f} ms a query"
            yield Row(f"{name}, {mode}", mean(found), at_least=floor, detail=detail)
        for mode, runs in cold.items():
            took, memory = map(median, zip(*runs, strict=True))
            yield Row(f"A query as a new process, {mode}, s", took, detail=f"{memory:.0f} MB")
        yield Row("Passages embedded a second", passages / embedding)
        yield tool_recall(data, Path(scratch))


def tool_recall(data: Path, folder: Path) -> Row:
    described = json.loads((data / "toole/plugin_des.json").read_text())
    specs = [{"name": name, "description": text} for name, text in described.items()]
    with open(data / "toole/queries.csv", newline="") as file, Workspace.open(folder) as workspace:
        configure(workspace, "embeddings", folder)
        recall = mean(
            row["Tool"] in [hit.ref for hit in workspace.tool_search(row["Query"], tools=specs)]
            for row in csv.DictReader(file)
        )
    return Row("ToolE recall@5, embeddings", recall, at_least=0.78)
