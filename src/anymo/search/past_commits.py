"""What git's history adds to a search of other things: votes for files, and a few hits.

Commits are kept out of the search's word counts and candidates. Thousands of them would otherwise
crowd out the code, and slow every query.
"""

import re

from anymo.search.documents import Document
from anymo.search.index.finder import Candidate, Finder
from anymo.search.planner import Plan, Subquery
from anymo.search.ranking.votes import Votes
from anymo.search.text.terms import terms

_VOTERS = 40
_MOST_MATCHES = 2000  # The rarest words count, up to this many passages in all.
# What the first, second and third commit count, against the 1 of source code.
_WEIGHTS = (0.45, 0.35, 0.3)
_WEIGHTS_IF_ASKED_FOR = (1.8, 1.2, 0.9)
_ASKS_FOR_HISTORY = (
    r"\b(?:why|when (?:was|were|did)|who (?:\w+ed|broke|made|wrote)|what (?:changed|happened)"
    r"|(?:which|what) commits?|git (?:blame|history|log)|history of|reason (?:for|behind))\b"
)
_FRAMING = "change changes commit commits git blame history reason"


class PastCommits:
    """The commits that resemble one query.

    Attributes:
        votes: How they rank files.
        candidates: The best passages of the few that may be hits.
        weights: What each of those counts, by its document's key.
    """

    def __init__(self, finder: Finder, plan: Plan, *, with_hits: bool) -> None:
        query = plan.subqueries[0]
        is_asked_for = bool(re.search(_ASKS_FOR_HISTORY, query.text.lower()))
        counts = finder.frequencies(_telling_terms(query, is_asked_for))
        chosen = _rarest(counts, at_least_one=is_asked_for)
        similar = _best_of_each(finder.most_like(chosen, _VOTERS, is_filtered=False))
        self.votes = Votes((found.document, likeness) for found, likeness in similar)

        if with_hits and finder.is_filtered:
            similar = _best_of_each(finder.most_like(chosen, _VOTERS, is_filtered=True))
        weights = _WEIGHTS_IF_ASKED_FOR if is_asked_for else _WEIGHTS
        self.candidates = [found for found, _ in similar[: len(weights)]] if with_hits else []
        keys = [found.document.key for found in self.candidates]
        self.weights = dict(zip(keys, weights, strict=False))


def _telling_terms(query: Subquery, is_asked_for: bool) -> list[str]:
    framing = terms(_FRAMING) if is_asked_for else []
    wanted = [concept.term for concept in query.concepts if concept.weight >= 0.5]
    return [term for term in wanted if term not in framing] or wanted


def _rarest(counts: dict[str, int], *, at_least_one: bool) -> list[str]:
    chosen: list[str] = []
    matches = 0
    for count, term in sorted((count, term) for term, count in counts.items() if count):
        matches += count
        if matches <= _MOST_MATCHES or (at_least_one and not chosen):
            chosen.append(term)
    return chosen


def _best_of_each(scored: list[tuple[Candidate, float]]) -> list[tuple[Candidate, float]]:
    """Keep the first passage of each commit, with its score as a share of the best."""
    by_commit: dict[Document, tuple[Candidate, float]] = {}
    for found, score in scored:
        by_commit.setdefault(found.document, (found, score / scored[0][1]))
    return list(by_commit.values())
