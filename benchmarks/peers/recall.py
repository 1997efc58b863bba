"""Evidence recall@10 on LoCoMo, beside plain FTS5 and MiniLM's embeddings alone."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean

import apsw
from conversations import messages, questions, recall_at_ten, samples
from million import plain_query
from targets import Row

from anymo.search.semantic.onnx_models import Embedder, cosines, files_of
from peers.harness import expect

MODEL = "Xenova/all-MiniLM-L6-v2"


def fts5(turns: list[str], texts: list[str]) -> list[list[int]]:
    with closing(apsw.Connection(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(body, tokenize = 'porter unicode61')")
        db.executemany("INSERT INTO t (rowid, body) VALUES (?, ?)", enumerate(turns))
        return [[n for (n,) in plain_query(db, text)] for text in texts]


def nearest(model: Embedder, turns: list[str], texts: list[str]) -> list[list[int]]:
    vectors = b"".join(model.embed(turns))
    scores = (cosines(query, vectors) for query in model.embed(texts))
    return [sorted(range(len(turns)), key=each.__getitem__, reverse=True)[:10] for each in scores]


def measure(data: Path) -> Iterator[Row]:
    model, rows = Embedder(MODEL, *files_of(MODEL, data, download=True)), []
    for name, search in (("plain FTS5", fts5), ("MiniLM alone", partial(nearest, model))):
        recalls = []
        for sample in samples(data):
            turns = list(messages(sample["conversation"]))
            texts, labels = zip(*questions(sample), strict=True)
            found = search([f"{turn['speaker']}: {turn['text']}" for turn in turns], list(texts))
            for places, evidence in zip(found, labels, strict=True):
                recalls.append(len(evidence & {turns[n]["id"] for n in places}) / len(evidence))
        expect(any(recalls), f"{name} found no evidence.")
        rows.append(Row(f"LoCoMo recall@10: {name}", mean(recalls)))
    best, ours = round(max(row.value for row in rows), 4), recall_at_ten(data).value
    yield Row("LoCoMo recall@10: Anymo", ours, at_least=best, detail=f"{len(recalls)} questions")
    yield from rows
