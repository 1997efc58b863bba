"""Tells a task, or a question about the project's past, from other queries, and plans for it."""

import re

from msgspec.structs import replace

from anymo.search.planner import Concept, Plan, Subquery
from anymo.search.text.file_roles import Role
from anymo.search.text.vocabulary import STOP_WORDS

FRAMING_WORD = 0.3  # The weight of a word that says what is wanted, and not where it is.
_BESIDE_THE_CODE = 0.6
_BESIDE_WHAT_IS_NAMED = 0.85

_CHANGING = """add adjust allow avoid change correct disable don't drop enable ensure expose feat
    fix handle implement improve introduce make move optimise optimize perf prevent refactor remove
    rename replace simplify stop support update use""".split()
_CHANGE = rf"(?:{'|'.join(_CHANGING)})(?:e?[sd])?"
# These start a task too, but may well be in the code that it is about.
_OTHER_STARTS = """always apply catch check convert deprecate escape ignore limit never normalize
    preserve reject restore return rewrite set skip throw validate""".split()
_LABEL = r"[\w./(),!-]+:"  # As in "parser: ..." or "fix(http): ...".
_TASK = rf"(?:{_LABEL}|(?:please )?(?:{_CHANGE}|{'|'.join(_OTHER_STARTS)})) \S+ \S"
_FRAMES_A_TASK = rf"{_CHANGE}|better|bug|instead|issue|minor|properly|redundant|unnecessary"

_ABOUT_THE_PAST = (
    r"\b(?:why|when (?:was|were|did)|who (?:\w+ed|broke|made|wrote)|what (?:changed|happened)"
    r"|(?:which|what) commits?|git (?:blame|history|log)|history of|reason (?:for|behind))\b"
)
_FRAMES_THE_PAST = "change[sd]?|commits?|git|blame|history|reason|behind|happened"
_ASKS_FOR_ANY_CHANGE = rf"{_FRAMES_THE_PAST}|file|last|recently|edited|modified|touched|updated"


def is_a_task(query: Subquery) -> bool:
    """Return whether a query starts by asking for a change, as "fix the retry loop" does."""
    return bool(re.match(_TASK, query.text.lower())) and not query.text.endswith("?")


def is_about_the_past(query: Subquery) -> bool:
    """Return whether a query asks why, when or by whom something was done."""
    return bool(re.search(_ABOUT_THE_PAST, query.text.lower()))


def subject_words(query: Subquery) -> list[str]:
    """Return what a question about the past is about: nothing, in "why was this changed"."""
    words = [word.strip("\"'`,?").rstrip(".") for word in query.text.lower().split()]
    telling = [word for word in words if word and word not in STOP_WORDS]
    return [word for word in telling if not re.fullmatch(_ASKS_FOR_ANY_CHANGE, word)]


def for_its_intent(plan: Plan) -> Plan:
    """Let the words that only frame a query count less, and in a task, source code more."""
    whole = plan.subqueries[0]
    if is_a_task(whole):
        return Plan(_with_lighter(_FRAMES_A_TASK, plan), _priors_of_a_task(plan))
    if is_about_the_past(whole):
        return Plan(_with_lighter(_FRAMES_THE_PAST, plan), plan.priors)
    return plan


def _priors_of_a_task(plan: Plan) -> dict[int, float]:
    priors = dict(plan.priors)
    if priors[Role.SOURCE] < 1:  # It names another kind, and "add tests for X" needs X as well.
        priors[Role.SOURCE] = _BESIDE_WHAT_IS_NAMED
    else:
        for role in (Role.PROSE, Role.DATA, Role.EXAMPLE, Role.BUILT):
            priors[role] *= _BESIDE_THE_CODE
    return priors


def _with_lighter(framing: str, plan: Plan) -> tuple[Subquery, ...]:
    def weighted(concept: Concept) -> Concept:
        is_framing = re.fullmatch(framing, concept.word.lower())
        return replace(concept, weight=FRAMING_WORD) if is_framing else concept

    return tuple(
        replace(query, concepts=tuple(map(weighted, query.concepts))) for query in plan.subqueries
    )
