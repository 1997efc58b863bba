"""What git's history adds to a search of other things: votes for files, and a few hits.

Commits are kept out of the search's word counts and candidates. Thousands of them would otherwise
crowd out the code, and slow every query.
"""

from itertools import islice

from anymo.search.documents import SHORT_HASH, Document
from anymo.search.index.finder import Candidate, Finder
from anymo.search.intents import FRAMING_WORD, is_a_task, is_about_the_past, subject_words
from anymo.search.planner import Plan, Subquery
from anymo.search.ranking.votes import Votes
from anymo.search.text.file_roles import Role
from anymo.search.text.terms import terms

_VOTERS = 24
_MOST_MATCHES = 2000  # The rarest words count, up to this many passages in all.
# What the first, second and third commit count, against the 1 of source code.
_WEIGHTS = (0.45, 0.35, 0.3)
_WEIGHTS_IF_ASKED_FOR = (1.8, 1.2, 0.9)


class PastCommits:
    """The commits that resemble one query.

    Attributes:
        votes: How they rank files.
        candidates: The best passages of the few that may be hits.
        latest: Those of them that are the last changes to a file that the query asks about.
        weights: What each of those counts, by its document's key.
    """

    def __init__(self, finder: Finder, plan: Plan, *, with_hits: bool, may_list: bool) -> None:
        """`with_hits` offers similar commits as hits, and `may_list` a file's last changes."""
        query = plan.subqueries[0]
        is_asked_for = is_about_the_past(query)
        counts = finder.frequencies(_telling_terms(query))
        chosen = _rarest(counts, at_least_one=is_asked_for)
        similar = _best_of_each(finder.most_like(chosen, _VOTERS, is_filtered=False))
        # Commits mostly change code, so their votes would bury the guide that a question wants.
        may_want_prose = plan.priors[Role.PROSE] == 1 and not is_a_task(query)
        voters = [] if may_want_prose else similar
        self.votes = Votes((found.document, likeness) for found, likeness in voters)

        if with_hits and finder.is_filtered:
            similar = _best_of_each(finder.most_like(chosen, _VOTERS, is_filtered=True))
        cited = [found for found, _ in similar if found.document.has_hash(query.hashes)]
        others = [found for found, _ in similar if found not in cited]
        weights = _WEIGHTS_IF_ASKED_FOR if is_asked_for or cited else _WEIGHTS
        self.latest = _latest_changes(finder, query) if is_asked_for and may_list else []
        best = [*cited, *others][: len(weights)] if with_hits else []
        self.candidates = self.latest or best
        keys = [found.document.key for found in self.candidates]
        self.weights = dict(zip(keys, weights, strict=False))


def _latest_changes(finder: Finder, query: Subquery) -> list[Candidate]:
    """A question that has only a file to go by has no words for a message to match."""
    words = subject_words(query)
    if not words and finder.is_filtered:
        return list(islice(finder.newest_first(), len(_WEIGHTS)))
    if len(words) != 1 or set(words[0]).isdisjoint("./"):
        return []
    ending = "/" + words[0].replace("\\", "/").removeprefix("./")
    changes = (found for found in finder.newest_first() if _changed(found.document, ending))
    return list(islice(changes, len(_WEIGHTS)))


def _changed(commit: Document, ending: str) -> bool:
    return any(f"/{path.lower()}".endswith(ending) for path in commit.files)


def _telling_terms(query: Subquery) -> list[str]:
    telling = [concept for concept in query.concepts if concept.weight > FRAMING_WORD]
    words = [term for each in telling or query.concepts for term in (each.term, *each.forms)]
    return words + [terms(hash[:SHORT_HASH])[0] for hash in query.hashes]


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
