"""How much of a query a hit holds. Unlike a score, that is not relative to the other hits."""

from functools import cache

from anymo.search.planner import Concept, Plan, Subquery
from anymo.search.ranking.lexical import Corpus, Match, PassageMatch, weighted_rarities
from anymo.search.text.terms import terms

ENOUGH = 0.35
# These ask about a name, and are not expected beside it.
_FRAMING = "call caller invoke use usage reference define definition find"


def is_weak(plan: Plan, corpus: Corpus, match: Match, passage: PassageMatch) -> bool:
    """Return whether a passage holds too little of the query to be likely to answer it."""
    query = next(query for query in plan.subqueries if query.part == match.part)
    asked = topics(query)
    rarity = weighted_rarities(asked, corpus)
    found = {concept.term for concept in passage.found.values()}
    held = sum(
        rarity[each.term] for each in asked if each.term in found or each.word in match.named
    )
    return held < ENOUGH * sum(rarity.values())


def topics(query: Subquery) -> list[Concept]:
    """Return the concepts that say what a query is about."""
    about = [each for each in query.concepts if each.term not in _framing_terms()]
    return about or list(query.concepts)


@cache
def _framing_terms() -> frozenset[str]:
    return frozenset(terms(_FRAMING))
