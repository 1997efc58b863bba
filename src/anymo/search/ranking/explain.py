"""Why a passage matched, and the words in it that show so."""

import re
from collections.abc import Iterable, Sequence

from anymo.search.hits import Anchor
from anymo.search.ranking.lexical import Match, PassageMatch
from anymo.search.text.terms import fold, terms

_MOST_ANCHORS = 3
_MOST_WORDS = 8
_LONGEST_QUOTE = 200


def explain(match: Match, passage: PassageMatch) -> str:
    exact = {fold(text) for text in [*passage.literals, *passage.defines]}
    words = [c.word for t, c in passage.found.items() if t == c.term and fold(c.word) not in exact]
    clauses = {
        "defines {}": passage.defines,
        'has "{}"': [text for text in passage.literals if text not in passage.defines][:1],
        "matches {}": [word for word in words if not any(fold(word) in text for text in exact)],
        "has a synonym of {}": [c.word for t, c in passage.found.items() if t != c.term],
        "named like {}": match.named,
        'answers the part "{}"': [match.part[:80]] if match.part else [],
    }
    said = [clause.format(_listed(items)) for clause, items in clauses.items() if items]
    return "; ".join([*said, *match.reasons]) or "close in meaning"


def anchors(passages: Sequence[PassageMatch]) -> tuple[Anchor, ...]:
    document = passages[0].candidate.document
    quotes = dict.fromkeys(map(_quote, passages[:_MOST_ANCHORS]))
    return tuple(Anchor(quote, document.path, document.content_hash) for quote in quotes)


def _listed(words: Iterable[str]) -> str:
    return ", ".join(list(dict.fromkeys(words))[:_MOST_WORDS])


def _quote(passage: PassageMatch) -> str:
    """The line, or the stretch of a long line, that holds most of the query."""
    literals = [fold(text) for text in passage.literals]

    def evidence(line: str) -> tuple[bool, int, float]:
        defines = any(f" {name}" in f" {line}" for name in passage.defines)
        found = passage.found.keys() & terms(line)
        is_field = bool(re.match(r"(?:title|name|tags|description):", line))  # Of frontmatter.
        return defines, sum(text in fold(line) for text in literals), len(found) - is_field / 2

    stretches = (
        line[start : start + _LONGEST_QUOTE].strip()
        for line in passage.candidate.text.split("\n")
        for start in range(0, max(len(line) - _LONGEST_QUOTE // 2, 1), _LONGEST_QUOTE // 2)
    )
    return max(filter(None, stretches), key=evidence, default=passage.candidate.text.strip())
