"""Where semantic search plugs in. Its score is added to the sum as the part `semantic`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

import msgspec

from anymo.search.candidates import Candidate, Finder
from anymo.search.documents import content_hash

Vector = Sequence[float]
_NEAREST = 100
_BATCH = 64


class EmbeddingProvider(Protocol):
    def embed(self, texts: Sequence[str]) -> Sequence[Vector]: ...


class VectorStore(Protocol):
    def keys(self) -> Collection[str]: ...

    def add(self, vectors: Mapping[str, Vector]) -> None: ...

    def remove(self, keys: Collection[str]) -> None: ...

    def nearest(self, vector: Vector, limit: int) -> Mapping[str, float]: ...


class Reranker(Protocol):
    def rerank(self, query: str, texts: Sequence[str]) -> Sequence[float]: ...


class Seams(msgspec.Struct, frozen=True):
    embedder: EmbeddingProvider | None = None
    vectors: VectorStore | None = None
    reranker: Reranker | None = None

    def extend(
        self, query: str, finders: Sequence[Finder], candidates: list[Candidate]
    ) -> dict[str, float]:
        """Add similar passages to the candidates, and return the semantic scores by id."""
        scores: dict[str, float] = {}
        if self.embedder and self.vectors is not None:
            _catch_up(self.embedder, self.vectors, (c for f in finders for c in f.everything()))
            nearest = self.vectors.nearest(self.embedder.embed([query])[0], _NEAREST)
            scores = {key.partition("@")[0]: score for key, score in nearest.items()}
            candidates += (found for finder in finders for found in finder.by_ids(scores))
        if self.reranker:
            texts = {candidate.id: candidate.text for candidate in candidates}
            for id, score in zip(
                texts, self.reranker.rerank(query, [*texts.values()]), strict=True
            ):
                scores[id] = scores.get(id, 0) + score
        return scores


def _catch_up(embedder: EmbeddingProvider, store: VectorStore, all: Iterable[Candidate]) -> None:
    texts = {f"{passage.id}@{content_hash(passage.text)[:16]}": passage.text for passage in all}
    stored = set(store.keys())
    store.remove(stored - texts.keys())
    missing = sorted(texts.keys() - stored)
    for start in range(0, len(missing), _BATCH):
        keys = missing[start : start + _BATCH]
        store.add(dict(zip(keys, embedder.embed([texts[key] for key in keys]), strict=True)))
