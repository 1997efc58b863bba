"""LoCoMo's conversations as users of one store: recall, time and disk, beside mem0."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import Any

from conversations import messages, questions, samples
from peers.harness import DRIVERS, expect, isolated, output
from peers.installs import MEM0, SPACY_MODEL, installed, megabytes
from peers.recall import MODEL
from targets import Row
from users import add_sample

from anymo import Workspace
from anymo.search.semantic.onnx_models import files_of

Samples = list[dict[str, Any]]


@dataclass
class Outcome:
    adding: float  # Seconds for all messages.
    searching: float  # Seconds for all questions.
    found: list[list[str]]  # The ids of each question's ten turns.
    megabytes: float


def asked(every: Samples) -> list[tuple[str, str]]:
    return [(sample["sample_id"], text) for sample in every for text, _ in questions(sample)]


def sessions(every: Samples) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """mem0 ranks by the text alone, so that has the speaker's name."""
    for sample in every:
        for _, turns in groupby(messages(sample["conversation"]), lambda t: t["conversation"]):
            yield sample["sample_id"], [(t["id"], f"{t['speaker']}: {t['text']}") for t in turns]


def with_anymo(every: Samples) -> Outcome:
    """Learning counts towards adding, and indexing, which a user's first query does, to search."""
    texts = asked(every)
    with tempfile.TemporaryDirectory() as scratch:
        with Workspace.open(scratch) as workspace:
            started = time.perf_counter()
            for sample in every:
                add_sample(workspace.user(sample["sample_id"], approve=True), sample)
            added = time.perf_counter()
            found = [[hit.ref for hit in workspace.user(user).query(text)] for user, text in texts]
            searched = time.perf_counter()
        return Outcome(added - started, searched - added, found, megabytes(Path(scratch)))


def with_mem0(every: Samples, data: Path, kind: str) -> Outcome:
    weights, _ = files_of(MODEL, data, download=True)
    work = json.dumps({"sessions": list(sessions(every)), "questions": asked(every)})
    with tempfile.TemporaryDirectory() as home:
        store = Path(home, "store")
        store.mkdir()
        prefix = isolated(
            Path(home),
            "MEM0_TELEMETRY=False",
            "HF_HUB_OFFLINE=1",
            f"FASTEMBED_CACHE_PATH={cache_with(weights, Path(home))}",
            f"PYTHONPATH={installed(SPACY_MODEL)}",
        )
        command = [installed(MEM0) / "bin/python", DRIVERS / "recall_mem0.py", store, weights, kind]
        printed = output(*prefix, *command, given=work, seconds=3600)
        return Outcome(**json.loads(printed.splitlines()[-1]), megabytes=megabytes(store))


def cache_with(weights: Path, home: Path) -> Path:
    """Download the model as fastembed wants it, so that mem0's process needs no network."""
    from huggingface_hub import snapshot_download

    wanted = ["*.json", f"onnx/{weights.name}"]
    snapshot_download(MODEL, allow_patterns=wanted, cache_dir=home / "models")
    return home / "models"


def measure(data: Path) -> Iterator[Row]:
    every = samples(data)
    labels = [evidence for sample in every for _, evidence in questions(sample)]
    turns = sum(len(session) for _, session in sessions(every))

    def recall(outcome: Outcome) -> float:
        pairs = zip(labels, outcome.found, strict=True)
        return mean(len(evidence.intersection(ids)) / len(evidence) for evidence, ids in pairs)

    peers = {}
    for kind in ("vectors", "hybrid"):
        os.sync()
        peers[kind] = with_mem0(every, data, kind)
        expect(recall(peers[kind]), f"mem0 found no evidence with {kind}.")
    os.sync()
    ours = with_anymo(every)

    figures = (
        (f"Recall@10 of {len(labels):,} questions", recall, "at_least", max),
        (f"Adding {turns:,} messages, s", lambda each: each.adding, "at_most", min),
        ("A search, mean ms", lambda each: each.searching / len(labels) * 1e3, "at_most", min),
        ("Disk, MB", lambda each: each.megabytes, "at_most", min),
    )
    for what, figure, bound, best in figures:
        target = {bound: round(best(map(figure, peers.values())), 3)}
        yield Row(f"{what}: Anymo", figure(ours), **target)
        for kind, outcome in peers.items():
            yield Row(f"{what}: mem0, {kind}", figure(outcome))
