"""Tells a task, such as "fix the retry loop", from a question, and plans for it."""

import re

from msgspec.structs import replace

from anymo.search.planner import Concept, Plan
from anymo.search.text.file_roles import Role

_CHANGE_WORD = 0.3
_BESIDE_THE_CODE = 0.6
# They say that something is to change, and not where.
_VERBS = """add adjust allow avoid change correct disable don't drop enable ensure expose feat fix
    handle implement improve introduce make move optimise optimize perf prevent refactor remove
    rename replace simplify stop support update use""".split()
_CHANGE = rf"(?:{'|'.join(_VERBS)})(?:e?[sd])?"
_ABOUT_A_CHANGE = rf"{_CHANGE}|better|bug|instead|issue|minor|properly|redundant|unnecessary"
# It may follow a label, as in "parser: fix" or "[http] add".
_TASK = rf"(?:\S+: |\[.*?\] |please )?{_CHANGE}(?:\(.*?\))?!?:? \S+ \S"


def is_a_task(text: str) -> bool:
    """Return whether a query starts by asking for a change."""
    return bool(re.match(_TASK, text.lower())) and not text.endswith("?")


def for_a_task(plan: Plan) -> Plan:
    """A task's words about changing count less, and so do the files that it hints nothing of."""
    if not is_a_task(plan.subqueries[0].text):
        return plan
    subqueries = tuple(
        replace(query, concepts=tuple(map(_weighted, query.concepts))) for query in plan.subqueries
    )
    priors = dict(plan.priors)
    for role in (Role.PROSE, Role.DATA, Role.EXAMPLE, Role.BUILT):
        if priors[role] < 1:
            priors[role] *= _BESIDE_THE_CODE
    return Plan(subqueries, priors)


def _weighted(concept: Concept) -> Concept:
    if re.fullmatch(_ABOUT_A_CHANGE, concept.word.lower()):
        return replace(concept, weight=_CHANGE_WORD)
    return concept
