"""How past commits that resemble a query rank the files that they changed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from anymo.search.documents import Document
from anymo.search.text.file_roles import Role

HISTORY = 0.5  # For the file with the most votes.
SAME_NAME = 0.3


class Votes:
    """Each commit's vote is by its likeness to the query, and is thinner the more it changed."""

    def __init__(self, commits: Iterable[tuple[Document, float]]) -> None:
        """Take commits with their likeness, which is 1 for the best."""
        self._by_path: dict[str, float] = defaultdict(float)
        self._by_name: dict[str, float] = defaultdict(float)
        for commit, likeness in commits:
            for path in commit.files:
                vote = likeness**2 / math.sqrt(len(commit.files))
                self._by_path[path] += vote
                self._by_name[_name_of(path)] += vote

    def scores(self, priors: Mapping[Document, float]) -> dict[str, float]:
        """Given documents with their weights, return the history part of each file, by its key."""
        totals = {}
        for document, prior in priors.items():
            if document.path and document.role < Role.RECORD:
                totals[document.key] = prior * math.sqrt(self._votes_for(document.path))
        most = max(totals.values(), default=0)
        return {key: HISTORY * total / most for key, total in totals.items() if total}

    def _votes_for(self, path: str) -> float:
        """Those for its name count too, so that a file keeps some when it is moved."""
        return self._by_path.get(path, 0) + SAME_NAME * self._by_name.get(_name_of(path), 0)


def _name_of(path: str) -> str:
    return path.rpartition("/")[2]
