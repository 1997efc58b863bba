"""What semantic search needs from a model."""

from collections.abc import Sequence
from typing import Protocol


class EmbeddingProvider(Protocol):
    @property
    def fingerprint(self) -> bytes:
        """Differs whenever its vectors would."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Each text's unit vector times SCALE, as signed bytes."""


class Reranker(Protocol):
    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """How well each text answers the query, from 0 to 1."""


# Whole numbers sum exactly in any order, so a score cannot depend on how vectors were stored.
SCALE = 256
