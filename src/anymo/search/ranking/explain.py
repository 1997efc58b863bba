"""Why a passage matched, and the words in it that show so."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from anymo.search.hits import Anchor
from anymo.search.planner import Concept
from anymo.search.ranking.lexical import Match, PassageMatch
from anymo.search.text.definitions import defined_names
from anymo.search.text.terms import fold, terms
from anymo.search.text.word_forms import words_with

_MOST_ANCHORS = 3
_MOST_WORDS = 8
_LONGEST_QUOTE = 200
_PART_OF_A_NAME = r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^\WA-Z0-9_]+|[A-Z]|[0-9]+"


def explain(match: Match, passage: PassageMatch) -> str:
    """Say in a few clauses why a passage matched, giving the strongest evidence first.

    Words are named as the passage or its document's name has them.
    """
    document = match.document
    text = f"{document.ref or ''} {passage.candidate.text}"
    literals = [literal for literal in passage.literals if literal not in passage.defines]
    exact = {fold(each) for each in [*passage.literals, *passage.defines]}
    matched = []
    by_synonym = []
    for term, concept in passage.found.items():
        if term != concept.term:
            by_synonym.append(_spelling(concept.term, concept.word))
        elif not any(fold(concept.word) in each for each in exact):
            matched.append(_word_for(term, concept, text))
    name = f"{document.title} {document.path or ''}"
    named = [_word_for(term, concept, name) for term, concept in match.named]

    clauses = []
    if passage.defines:
        clauses.append(f"defines {_listed(passage.defines)}")
    if literals:
        clauses.append(_has(literals[0], text))
    if matched:
        clauses.append(f"matches {_listed(matched)}")
    if by_synonym:
        clauses.append(f"has a synonym of {_listed(by_synonym)}")
    if named:
        clauses.append(f"named like {_listed(named)}")
    if match.part:
        clauses.append(f'answers the part "{match.part[:80]}"')
    return "; ".join([*clauses, *match.reasons]) or "close in meaning"


def anchors(passages: Sequence[PassageMatch]) -> tuple[Anchor, ...]:
    """Quote the most telling line from each of a document's best passages."""
    document = passages[0].candidate.document
    quotes = dict.fromkeys(map(_quote, passages[:_MOST_ANCHORS]))
    return tuple(Anchor(quote, document.path, document.content_hash) for quote in quotes)


def _has(literal: str, text: str) -> str:
    is_inside = literal.isidentifier() and literal.isascii() and not _is_in(literal, text)
    return f'has "{literal}" inside a longer word' if is_inside else f'has "{literal}"'


def _is_in(word: str, text: str) -> bool:
    """Whether the text has the word, with no cased letter, digit or underscore joined to it."""
    # Not a pattern for each word, since compiling one takes longer than ranking a passage.
    pieces = f" {fold(text)} ".split(fold(word))
    return any(not (_joins(before[-1:]) or _joins(after[:1])) for before, after in pairwise(pieces))


def _joins(folded: str) -> bool:
    return folded.islower() or folded.isdigit() or folded == "_"


def _word_for(term: str, concept: Concept, text: str) -> str:
    """Return the query's word if the text has all of it, and else what stands there for a term."""
    word = concept.word
    has_spaces = word.isascii() or word.lower() != word.upper()  # Unlike Chinese or Thai.
    is_there = _is_in(word, text) if has_spaces else fold(word) in fold(text)
    if is_there:
        return word
    other_forms = [] if term in terms(text) else words_with(concept.forms, text)
    return other_forms[0] if other_forms else _spelling(term, text)


def _spelling(term: str, text: str) -> str:
    """Return the first word of a text, or part of an identifier, that gives this term."""
    for word in re.findall(r"\w+", unicodedata.normalize("NFC", text)):
        if term in terms(word):
            for piece in [*re.findall(_PART_OF_A_NAME, word), word]:
                found = terms(piece)
                if found[:1] == [term] and (len(found) == 1 or piece.isascii()):
                    return str(piece)
    return term  # Such as a pair of Chinese characters, or C++.


def _listed(words: Iterable[str]) -> str:
    return ", ".join(list(dict.fromkeys(words))[:_MOST_WORDS])


def _quote(passage: PassageMatch) -> str:
    """Return the line, or the stretch of a long line, that holds most of the query."""
    text = passage.candidate.text
    literals = [fold(literal) for literal in passage.literals]
    return max(_stretches(text), key=partial(_evidence, passage, literals), default=text.strip())


def _stretches(text: str) -> Iterator[str]:
    """Yield the lines that are not blank, cutting a long one into overlapping pieces."""
    step = _LONGEST_QUOTE // 2
    for line in text.split("\n"):
        for start in range(0, max(len(line) - step, 1), step):
            stretch = line[start : start + _LONGEST_QUOTE].strip()
            if stretch:
                yield stretch


def _evidence(passage: PassageMatch, literals: list[str], line: str) -> tuple[int, int, float]:
    """Rate a line by whether it has a definition, then by its literals, then by its terms."""
    # A definition over several lines is not recognised by its first alone.
    definition = int(any(f" {name}" in f" {line}" for name in passage.defines))
    if definition and not set(passage.defines).isdisjoint(defined_names(line)):
        definition += 1
    literal_count = sum(1 for literal in literals if literal in fold(line))
    present = terms(line)
    term_count: float = sum(
        term in present
        or (term in passage.with_other_forms and bool(words_with(concept.forms, line)))
        for term, concept in passage.found.items()
    )
    if re.match(r"(?:title|name|tags|description):", line):  # A field of frontmatter.
        term_count -= 0.5
    return definition, literal_count, term_count
