"""Which lines of a file match a query, such as those that call a function."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from anymo.search.hits import MOST_OTHER_LINES
from anymo.search.index.finder import Candidate
from anymo.search.planner import Subquery
from anymo.search.ranking.lexical import Corpus
from anymo.search.ranking.relevance import topics
from anymo.search.text.terms import fold, terms

_ENOUGH_RARITY = 0.6  # A line needs the query's rarest words, up to this share of its rarity.


class LineMatcher:
    """Matches the lines that have one of a query's names or, if it has none, its rarest words.

    Attributes:
        term_sets: Any text that matches has every term of one of these.
    """

    def __init__(self, query: Subquery, corpus: Corpus | None = None) -> None:
        """Without a corpus to tell which words are rare, a line needs them all."""
        identifiers = [literal for literal in query.literals if literal.isidentifier()]
        names = identifiers or query.literals
        self._names = re.compile("|".join(map(_as_a_whole_word, names))) if names else None
        if names:
            self.term_sets = [_whole_terms(name) for name in names]
        else:
            rarest = _rarest_terms(query, corpus)
            self.term_sets = [rarest] if rarest else []

    def numbers_in(self, text: str, first_line: int) -> Iterator[int]:
        """Yield the numbers of the lines that match, in a text that starts at `first_line`."""
        for number, line in enumerate(text.split("\n"), first_line):
            if self._matches(line):
                yield number

    def _matches(self, line: str) -> bool:
        if self._names:
            return bool(self._names.search(_in_any_style(line)))
        return any(wanted.issubset(terms(line)) for wanted in self.term_sets)


def other_lines(
    shown: Candidate, passages: Iterable[Candidate], matcher: LineMatcher
) -> tuple[int, ...]:
    """Return the first lines that match outside the passage shown, numbered as its own are."""
    return tuple(islice(_outside(shown, passages, matcher), MOST_OTHER_LINES))


def _outside(
    shown: Candidate, passages: Iterable[Candidate], matcher: LineMatcher
) -> Iterator[int]:
    section = shown.document.section_at(shown.first_line)
    start, _ = section
    previous = 0  # A long line is in several passages.
    for passage in passages:
        if passage.ordinal == shown.ordinal:
            continue
        for number in matcher.numbers_in(passage.text, passage.first_line):
            is_new = number != previous and not shown.first_line <= number <= shown.last_line
            if is_new and shown.document.section_at(number) == section:
                previous = number
                yield number - start + 1


def _in_any_style(text: str) -> str:
    """Make `parse_file` and `parseFile` the same."""
    return fold(text).replace("_", "")


def _as_a_whole_word(name: str) -> str:
    plain = _in_any_style(name)
    if not plain:
        return "(?!)"
    before = "(?<![a-z0-9])" if re.match("[a-z0-9]", plain) else ""
    after = "(?![a-z0-9])" if re.match("[a-z0-9]", plain[-1]) else ""
    return f"{before}{re.escape(plain)}{after}"


def _whole_terms(name: str) -> set[str]:
    return {term for word in re.findall(r"\w+", name) for term in terms(word)[:1]}


def _rarest_terms(query: Subquery, corpus: Corpus | None) -> set[str]:
    asked = [concept.term for concept in topics(query) if concept.weight == 1]
    if not corpus:
        return set(asked)
    rarity = {term: corpus.rarity(term) for term in asked if corpus.frequencies[term]}
    missing = _ENOUGH_RARITY * sum(rarity.values())
    rarest = set()
    for term in sorted(rarity, key=rarity.__getitem__, reverse=True):
        if missing > 0:
            rarest.add(term)
            missing -= rarity[term]
    return rarest
