"""Turns a query's text into subqueries. There is no query syntax, so no text is an error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import msgspec

from anymo.errors import InputError
from anymo.search.documents import definition_marker
from anymo.search.text.file_roles import Role
from anymo.search.text.languages import small_words
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import STOP_WORDS, SYNONYMS

MODES = ("fast", "balanced", "deep")
MAX_QUERY_CHARACTERS = 1_000_000
_MOST_PARTS = 6
_MOST_LITERALS = 8
_LONGEST_LITERAL = 300
_PART_OF_A_NAME = 0.5
_MAYBE_A_NAME = 0.3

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
    forms: tuple[str, ...] = ()  # Terms that count as its own, from other languages' stemmers.

    @property
    def is_part(self) -> bool:
        """Whether it is one part of the identifier in `word`."""
        return self.weight == _PART_OF_A_NAME

    @property
    def all_terms(self) -> list[str]:
        """Its own term, and those of its other forms and its synonyms."""
        return [self.term, *self.forms, *(term for phrase in self.synonyms for term in phrase)]


class Subquery(msgspec.Struct, frozen=True):
    """The whole query or one part of it, broken into what passages are matched against."""

    concepts: tuple[Concept, ...]
    literals: tuple[str, ...]  # Text that counts when it appears exactly, in any letter case.
    phrase: str  # The whole query, which counts in the same way.
    names: Mapping[str, float]  # Definition markers, by how surely the query names them.
    text: str
    part: str | None = None  # Set when it answers only this part of the question.

    @property
    def is_question(self) -> bool:
        """Whether its answer may be in other words, unlike a search for a few keywords."""
        first_word = self.text.lower().partition(" ")[0]
        return self.text.endswith("?") or first_word in _QUESTION_WORDS or len(self.concepts) > 3

    @property
    def hashes(self) -> tuple[str, ...]:
        """Its words that may be a commit's hash, or the start of one."""
        return tuple(re.findall(r"\b[0-9a-f]{7,64}\b", self.text.lower()))


class Plan(msgspec.Struct, frozen=True):
    """The subqueries to run, and how much a document of each `Role` counts for them."""

    subqueries: tuple[Subquery, ...]
    priors: Mapping[int, float]


def plan(text: str, mode: str, project_synonyms: Mapping[str, Sequence[str]]) -> Plan:
    """Plan a query. `balanced` adds synonyms to `fast`, and `deep` also searches each part."""
    if mode not in MODES:
        raise InputError(f"Unknown mode {mode!r}. Use one of: {', '.join(MODES)}.")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(f"A query may have up to {MAX_QUERY_CHARACTERS:,} characters.")
    text = text.encode("utf-8", "replace").decode()  # A terminal can send bytes that are not text.
    whole = " ".join(text.split())
    subqueries = [_subquery(whole)]
    if mode == "deep":
        parts = _parts(text)
        if len(parts) > 1:
            subqueries += [_subquery(part, part=part) for part in parts[:_MOST_PARTS]]
    if mode != "fast":
        # A synonym never lowers a score, so the expanded variant also stands for the plain one.
        groups = [[key, *others] for key, others in project_synonyms.items()]
        table = _built_in_synonyms() + _as_phrases(groups)
        subqueries = [_with_synonyms(subquery, table) for subquery in subqueries]
    return Plan(tuple(subqueries), _priors(whole.lower()))


def content_words(text: str) -> list[str]:
    """Split a query into words and drop the stop words, unless it has no others."""
    words = re.findall(r"[^\s.,:;!?'\"`()\[\]{}<>/\\|=&*@’-]+", text)
    stop_words = STOP_WORDS | small_words({word.lower() for word in words})
    return [word for word in words if word.lower() not in stop_words] or words


def _parts(text: str) -> list[str]:
    """Split a question into its clauses, without those that have only stop words."""
    parts = []
    for clause in re.split(r"[?;\n]|[.,] | (?:and|then|also) ", text):
        if not STOP_WORDS.issuperset(re.findall(r"\w+", clause.lower())):
            parts.append(" ".join(clause.split()))
    return parts


def _priors(lowered: str) -> dict[int, float]:
    """Return how much each role counts for this query."""
    priors: dict[int, float] = {role: _PRIORS.get(role, 1.0) for role in Role}
    for role, pattern in _MAY_MEAN.items():
        if re.search(pattern, lowered):
            priors[role] = _MAYBE_TESTS if role == Role.TEST else 1.0
    asked = [role for role, pattern in _ASKS_FOR.items() if re.search(pattern, lowered)]
    if asked:
        for role in Role:
            if role in asked or role == Role.RECORD:
                priors[role] = 1.0
            else:
                priors[role] *= _NOT_ASKED_FOR
    return priors


def _subquery(text: str, part: str | None = None) -> Subquery:
    words = content_words(text)
    concepts = _concepts(words)
    names = {}
    for word in words:
        is_surely_a_name = len(words) == 1 or _is_identifier(word)
        names[definition_marker(word)] = 1.0 if is_surely_a_name else _MAYBE_A_NAME
    phrase = ""
    if len(text) <= _LONGEST_LITERAL:
        phrase = text.rstrip("?") or text
    literals = tuple(dict.fromkeys(_literals(text)))[:_MOST_LITERALS]
    if not concepts and phrase:
        literals = (phrase,)
    return Subquery(
        concepts=concepts,
        literals=literals,
        phrase=phrase,
        names=names,
        text=text[:2000],
        part=part,
    )


def _concepts(words: list[str]) -> tuple[Concept, ...]:
    """Make one concept of each term. The parts of an identifier count less than whole words."""
    concepts: dict[str, Concept] = {}
    for word in dict.fromkeys(words):
        for position, term in enumerate(terms(word)):
            is_part = position > 0 and word.isascii()
            if not is_part:
                concepts[term] = Concept(term, word)
            elif term not in concepts:
                concepts[term] = Concept(term, word, weight=_PART_OF_A_NAME)
    return tuple(concepts.values())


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


# Groups of phrases that stand for each other. A phrase is a tuple of terms.
_Groups = list[list[tuple[str, ...]]]


def _as_phrases(groups: Sequence[Sequence[str]]) -> _Groups:
    converted = []
    for group in groups:
        phrases = [_phrase(text) for text in group]
        converted.append([phrase for phrase in phrases if phrase])
    return converted


def _phrase(text: str) -> tuple[str, ...]:
    """Return the first term of each word, which for an identifier is its whole form."""
    terms_by_word = map(terms, re.split(r"[\s-]", text))
    return tuple(found[0] for found in terms_by_word if found)


@cache
def _built_in_synonyms() -> _Groups:
    return _as_phrases(SYNONYMS)


def _with_synonyms(subquery: Subquery, groups: _Groups) -> Subquery:
    asked = {concept.term for concept in subquery.concepts}
    found: dict[str, list[tuple[str, ...]]] = {}
    for group in groups:
        asked_terms: set[str] = set()
        others = []
        for phrase in group:
            if asked.issuperset(phrase):
                asked_terms.update(phrase)
            else:
                others.append(phrase)
        for term in asked_terms:
            found.setdefault(term, []).extend(others)
    concepts = tuple(
        msgspec.structs.replace(concept, synonyms=tuple(found.get(concept.term, ())))
        for concept in subquery.concepts
    )
    return msgspec.structs.replace(subquery, concepts=concepts)
