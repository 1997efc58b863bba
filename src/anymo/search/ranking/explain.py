"""Why a passage matched, and the words in it that show so."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from anymo.search.hits import Anchor
from anymo.search.ranking.lexical import Match, PassageMatch
from anymo.search.text.terms import fold, terms

_MOST_ANCHORS = 3
_MOST_WORDS = 8
_LONGEST_QUOTE = 200


def explain(match: Match, passage: PassageMatch) -> str:
    """Say in a few clauses why a passage matched, giving the strongest evidence first."""
    exact = {fold(text) for text in [*passage.literals, *passage.defines]}
    literals = [text for text in passage.literals if text not in passage.defines]
    matched = []
    by_synonym = []
    for term, concept in passage.found.items():
        if term != concept.term:
            by_synonym.append(concept.word)
        elif not any(fold(concept.word) in text for text in exact):
            matched.append(concept.word)

    clauses = []
    if passage.defines:
        clauses.append(f"defines {_listed(passage.defines)}")
    if literals:
        clauses.append(f'has "{literals[0]}"')
    if matched:
        clauses.append(f"matches {_listed(matched)}")
    if by_synonym:
        clauses.append(f"has a synonym of {_listed(by_synonym)}")
    if match.named:
        clauses.append(f"named like {_listed(match.named)}")
    if match.part:
        clauses.append(f'answers the part "{match.part[:80]}"')
    return "; ".join([*clauses, *match.reasons]) or "close in meaning"


def anchors(passages: Sequence[PassageMatch]) -> tuple[Anchor, ...]:
    """Quote the most telling line from each of a document's best passages."""
    document = passages[0].candidate.document
    quotes = dict.fromkeys(map(_quote, passages[:_MOST_ANCHORS]))
    return tuple(Anchor(quote, document.path, document.content_hash) for quote in quotes)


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


def _evidence(passage: PassageMatch, literals: list[str], line: str) -> tuple[bool, int, float]:
    """Rate a line by whether it has a definition, then by its literals, then by its terms."""
    has_definition = any(f" {name}" in f" {line}" for name in passage.defines)
    literal_count = sum(1 for literal in literals if literal in fold(line))
    term_count: float = len(passage.found.keys() & terms(line))
    if re.match(r"(?:title|name|tags|description):", line):  # A field of frontmatter.
        term_count -= 0.5
    return has_definition, literal_count, term_count
