"""A query's text to subqueries. No text is ever a syntax error, because none is syntax."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import msgspec

from anymo.errors import InputError
from anymo.search.documents import definition_marker
from anymo.search.text.file_roles import Role
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import STOP_WORDS, SYNONYMS

MODES = ("fast", "balanced", "deep")
MAX_QUERY_CHARACTERS = 1_000_000
_MOST_PARTS = 6
_MOST_LITERALS = 8
_LONGEST_LITERAL = 300
_PART_OF_A_NAME = 0.5

_QUESTION_WORDS = frozenset("what when where which who why how did does is was".split())
_PRIORS = {
    Role.PROSE: 0.7,
    Role.DATA: 0.7,
    Role.TEST: 0.5,
    Role.EXAMPLE: 0.5,
    Role.BUILT: 0.4,
    Role.OUTPUT: 0.4,
}
_NOT_ASKED_FOR = 0.5
_MAYBE_TESTS = 0.7  # "test client" asks for code more often than for a test.
_ASKS_FOR = {
    Role.TEST: r"\b(?:tests|tested|specs|(?:unit|integration|regression) test"
    r"|test_\w+|test (?:for|of|that|which|case|suite|cover\w*))\b",
    Role.PROSE: r"\b(?:docs|documentation|documented|guide|tutorial|readme|quickstart|faq)\b",
    Role.EXAMPLE: r"\b(?:examples?|samples?|demo)\b",
}
_MAY_MEAN = {
    Role.TEST: r"(?:\b|_)(?:test|fixture|conftest)",
    Role.PROSE: r"\bhow (?:do i|can i|should i|to)\b|\b(?:notes?|why|manual)\b|\.(?:md|rst|txt)\b",
    Role.DATA: r"\b(?:json|toml|ya?ml|csv|ini|html|template)\b",
    Role.EXAMPLE: r"\bbenchmark",
    Role.BUILT: r"\b(?:change ?log|release|locale|translat|lock|dist|vendor|deprecat|legacy)",
}


class Concept(msgspec.Struct, frozen=True):
    """One thing asked for: a term, and the phrases that may stand in for it."""

    term: str
    word: str
    weight: float = 1.0
    synonyms: tuple[tuple[str, ...], ...] = ()


class Subquery(msgspec.Struct, frozen=True):
    concepts: tuple[Concept, ...]
    literals: tuple[str, ...]  # Text that counts when it appears exactly, in any letter case.
    phrase: str  # The whole query, which counts in the same way.
    names: Mapping[str, float]  # Definition markers, by how surely the query names them.
    text: str
    part: str | None = None  # Set when it answers only this part of the question.

    @property
    def is_question(self) -> bool:
        """Whether its answer may be in other words. A few keywords want the text that has them."""
        asks = self.text.endswith("?") or self.text.lower().partition(" ")[0] in _QUESTION_WORDS
        return asks or len(self.concepts) > 3


class Plan(msgspec.Struct, frozen=True):
    subqueries: tuple[Subquery, ...]
    priors: Mapping[int, float]


def plan(text: str, mode: str, project_synonyms: Mapping[str, Sequence[str]]) -> Plan:
    if mode not in MODES:
        raise InputError(f"Unknown mode {mode!r}. Use one of: {', '.join(MODES)}.")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(f"A query may have up to {MAX_QUERY_CHARACTERS:,} characters.")
    text = text.encode("utf-8", "replace").decode()  # A terminal can send bytes that are not text.
    whole = " ".join(text.split())
    subqueries = [_subquery(whole)]
    if mode == "deep":
        parts = [" ".join(p.split()) for p in re.split(r"[?;\n]|[.,] | (?:and|then|also) ", text)]
        parts = [part for part in parts if set(re.findall(r"\w+", part.lower())) - STOP_WORDS]
        if len(parts) > 1:
            subqueries += (_subquery(part, part) for part in parts[:_MOST_PARTS])
    if mode != "fast":
        # A synonym never lowers a score, so the expanded variant also stands for the plain one.
        groups = [[key, *others] for key, others in project_synonyms.items()]
        table = _built_in_synonyms() + _as_phrases(groups)
        subqueries = [_with_synonyms(subquery, table) for subquery in subqueries]
    return Plan(tuple(subqueries), _priors(whole.lower()))


def _priors(lowered: str) -> dict[int, float]:
    """How much each role counts for this query."""
    priors: dict[int, float] = {role: _PRIORS.get(role, 1.0) for role in Role}
    asked = [role for role, pattern in _ASKS_FOR.items() if re.search(pattern, lowered)]
    for role, pattern in _MAY_MEAN.items():
        if re.search(pattern, lowered):
            priors[role] = _MAYBE_TESTS if role == Role.TEST else 1.0
    if asked:
        priors = {role: 1.0 if role in asked else p * _NOT_ASKED_FOR for role, p in priors.items()}
        priors[Role.RECORD] = 1.0
    return priors


def _subquery(text: str, part: str | None = None) -> Subquery:
    chunks = re.findall(r"[^\s.,:;!?'\"`()\[\]{}<>/\\|=&*@’-]+", text)
    words = [word for word in chunks if word.lower() not in STOP_WORDS] or chunks
    concepts: dict[str, Concept] = {}
    for word in dict.fromkeys(words):
        found = terms(word)
        for position, term in enumerate(found):
            is_part = position > 0 and word.isascii()
            if term not in concepts or not is_part:
                concepts[term] = Concept(term, word, _PART_OF_A_NAME if is_part else 1.0)
    names = {
        definition_marker(word): 1.0 if len(words) == 1 or _is_identifier(word) else 0.3
        for word in words
    }
    literals = tuple(dict.fromkeys(_literals(text)))[:_MOST_LITERALS]
    phrase = text.rstrip("?") or text if len(text) <= _LONGEST_LITERAL else ""
    if not concepts and phrase:
        literals = (phrase,)
    return Subquery(tuple(concepts.values()), literals, phrase, names, text[:2000], part)


def _is_identifier(word: str) -> bool:
    return "_" in word or (not word[1:].islower() and not word.isupper() and word.isascii())


def _literals(text: str) -> Iterator[str]:
    """Quoted phrases, and words whose punctuation or shape matters."""
    yield from re.findall(rf"[\"`]([^\"`]{{2,{_LONGEST_LITERAL}}})[\"`]", text)
    for chunk in text.split():
        chunk = chunk.lstrip("\"'`([").rstrip("\"'`)].,:;!?")
        is_word = chunk.isalnum() and not _is_identifier(chunk)
        if 1 < len(chunk) <= _LONGEST_LITERAL and not is_word and not chunk.endswith("'s"):
            yield chunk


_Groups = list[list[tuple[str, ...]]]


def _as_phrases(groups: Sequence[Sequence[str]]) -> _Groups:
    def phrase(text: str) -> tuple[str, ...]:
        return tuple(term for word in re.split(r"[\s-]", text) for term in terms(word)[:1])

    return [[found for text in group if (found := phrase(text))] for group in groups]


@cache
def _built_in_synonyms() -> _Groups:
    return _as_phrases(SYNONYMS)


def _with_synonyms(subquery: Subquery, groups: _Groups) -> Subquery:
    asked = {concept.term for concept in subquery.concepts}
    found: dict[str, list[tuple[str, ...]]] = {}
    for group in groups:
        others = [phrase for phrase in group if not asked.issuperset(phrase)]
        for term in {term for phrase in group if asked.issuperset(phrase) for term in phrase}:
            found.setdefault(term, []).extend(others)
    concepts = tuple(
        msgspec.structs.replace(concept, synonyms=tuple(found.get(concept.term, ())))
        for concept in subquery.concepts
    )
    return msgspec.structs.replace(subquery, concepts=concepts)
