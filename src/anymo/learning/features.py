"""Describes each sentence of a prompt by the signs that `hints.py` weighs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from anymo.learning import vocabulary

_FEWEST_WORDS_OF_A_STATEMENT = 4
_CLAUSE_END = r"[;:(—]| - |, (?=(?:btw|we|our|i|the|they|its|thats|theres|everything)\b)"
_IDENTIFIER = r"(?:the )?\w+(?:_\w|\(\))"
_CONTRAST = r", (?:not|never|no) \w|\b(?:but|and) not\b|^not \w+$"

Words = list[str]


def signs_in(sentences: Sequence[str]) -> Iterator[set[str]]:
    """Yield each sentence's words, pairs of words, groups of words (#) and openings (^)."""
    texts = [
        re.sub(r'"[^"]*"|`[^`]*`', "x", re.sub("['’]", "", each.lower())) for each in sentences
    ]
    for position, text in enumerate(texts):
        words = _words(text)
        signs = {"#sentence", *words, *map("-".join, pairwise(words))}
        signs.update(f"^{clause[0]}" for clause in _clauses(text.replace(",", ";")) if clause)
        signs.update(_groups(text, words))
        signs.update(_shape(text, following="".join(texts[1:2]), is_first=position == 0))
        yield signs


def _groups(text: str, words: Words) -> Iterator[str]:
    """A group stands in for its rare members, which have no weight of their own."""
    starts = range(len(words))
    phrases = {"-".join(words[start : start + length]) for start in starts for length in (1, 2, 3)}
    for name, group in vocabulary.GROUPS.items():
        count = min(len(phrases & group), 3)
        yield from (f"#{name} {number + 1}" for number in range(count))
    if any(word in text for word in vocabulary.UNSPACED):
        yield "#lasting 1"


def _shape(text: str, *, following: str, is_first: bool) -> Iterator[str]:
    clauses = _clauses(text)
    statements = list(filter(_is_a_statement, clauses))
    is_an_aside = statements and not (is_first and statements[0] is clauses[0])
    # What is said before a request is mostly the fault that the request is about.
    later = _clauses(f"{text};{following}".replace(",", ";"))[1:]
    shapes = {
        "#question": text.endswith("?"),
        "#contrast": re.search(_CONTRAST, text),
        "#about an identifier": re.match(_IDENTIFIER, text),
        "#short": len(_words(text)) < _FEWEST_WORDS_OF_A_STATEMENT,
        "#statement": statements,
        "#about a kind": any(map(_is_about_a_kind, statements)),
        "#aside": is_an_aside,
        "#before a request": statements and not is_an_aside and any(map(_is_a_request, later)),
    }
    return (name for name, applies in shapes.items() if applies)


def _words(text: str) -> Words:
    return re.findall(r"\w+", text)


def _clauses(text: str) -> list[Words]:
    return [_without_fillers(_words(part)) for part in re.split(_CLAUSE_END, text)]


def _without_fillers(words: Words) -> Words:
    start = next((n for n, word in enumerate(words) if word not in vocabulary.FILLERS), len(words))
    return words[start:]


def _is_a_statement(words: Words) -> bool:
    return len(words) >= _FEWEST_WORDS_OF_A_STATEMENT and not _is_a_request(words)


def _is_a_request(words: Words) -> bool:
    """A question is one too. "Test data has to be synthetic" only starts like one."""
    if len(words) < 2:
        return False
    if words[0] in vocabulary.QUESTIONS or words[1] in vocabulary.ARTICLES:
        return words[0] not in vocabulary.PREPOSITIONS
    return words[0] in vocabulary.REQUESTS and vocabulary.STATES.isdisjoint(words[1:3])


def _is_about_a_kind(words: Words) -> bool:
    """Its subject is a plural without an article, as in "Handlers stay thin"."""
    if words[0] in vocabulary.ARTICLES or words[0] in vocabulary.PRONOUNS or "_" in words[0]:
        return False
    return any(re.fullmatch(r"\w{2,}[^su]s", word) for word in words[:2])
