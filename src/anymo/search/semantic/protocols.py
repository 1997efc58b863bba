"""What semantic search needs from a model."""

from collections.abc import Sequence
from typing import Protocol


class EmbeddingProvider(Protocol):
    """A model that turns texts into vectors, which lie close together for like meanings."""

    @property
    def fingerprint(self) -> bytes:
        """Bytes that identify the model, and differ whenever its vectors would."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Return each text's unit vector times SCALE, as signed bytes."""


class Reranker(Protocol):
    """A model that reads a query together with each text, to put the best hits in order."""

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return how well each text answers the query, from 0 to 1."""


# Whole numbers sum exactly in any order, so a score cannot depend on how vectors were stored.
SCALE = 256
