"""How much of a query a hit holds. Unlike a score, that is not relative to the other hits."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cache

import msgspec

from anymo.search.planner import Concept, Plan, Subquery
from anymo.search.ranking.lexical import Corpus, Match, PassageMatch, weighted_rarities
from anymo.search.text.dates import period_in
from anymo.search.text.terms import terms

ENOUGH = 0.3  # The share of a query's rarity that a hit needs.
ENOUGH_IN_A_MEMORY = 0.15  # If it has several of the words. A rule bears on a task in a few.
LONG_QUERY = 3  # From the rarity of this many unknown words, a query asks for a falling share.
CLOSE_IN_MEANING = 0.35  # A cosine that is enough without any word.
_NEAR_THE_DATE = 0.5
# These ask about a name, and are not expected beside it.
_FRAMING = "call caller invoke use usage reference define definition find"


class Relevance:
    """Tells which passages hold too little of a query to be likely to answer it."""

    def __init__(self, plan: Plan, corpus: Corpus, cosines: Mapping[str, float]) -> None:
        """`cosines` are by passage id, and empty without semantic search."""
        self._demands = [_Demand(query, corpus) for query in plan.subqueries]
        self._cosines = cosines

    def is_weak(self, match: Match, passage: PassageMatch) -> bool:
        """Judge one of a match's passages, which may meet the whole query or any part of it."""
        if match.is_cited or self._cosines.get(passage.candidate.id, 0) >= CLOSE_IN_MEANING:
            return False
        return not any(demand.is_met(match, passage) for demand in self._demands)


class _Demand:
    """What one subquery asks of a passage."""

    def __init__(self, query: Subquery, corpus: Corpus) -> None:
        self._concepts = topics(query)
        self._text = query.text
        self._rarity = weighted_rarities(self._concepts, corpus)
        # A word that the index lacks is the rarest, so it counts most against every passage.
        unknown_word = msgspec.structs.replace(corpus, frequencies=Counter()).rarity("")
        total = sum(self._rarity.values())
        # No passage of 750 characters holds much of a long task.
        self._expected = min(total, math.sqrt(total * LONG_QUERY * unknown_word))

    def is_met(self, match: Match, passage: PassageMatch) -> bool:
        held = self._held(match, passage)
        is_a_rule = match.document.scope == "memory" and len({each.word for each in held}) > 1
        enough = ENOUGH_IN_A_MEMORY if is_a_rule else ENOUGH
        return sum(self._rarity[concept.term] for concept in held) >= enough * self._expected

    def _held(self, match: Match, passage: PassageMatch) -> list[Concept]:
        """The concepts in the passage, in its document's name, or in who said it and when."""
        document = match.document
        found = {concept.term for concept in passage.found.values()}
        found.update(concept.term if concept.forms else term for term, concept in match.named)
        if document.speaker:
            found.update(terms(document.speaker))
            period = period_in(self._text)
            if period and period.closeness(document.modified) >= _NEAR_THE_DATE:
                found.update(terms(period.words))
        return [
            concept
            for concept in self._concepts
            if concept.term in found or concept.word in passage.literals
        ]


def topics(query: Subquery) -> list[Concept]:
    """Return the concepts that say what a query is about."""
    about = [each for each in query.concepts if each.term not in _framing_terms()]
    return about or list(query.concepts)


@cache
def _framing_terms() -> frozenset[str]:
    return frozenset(terms(_FRAMING))
