"""Marks the words that were looked for, in text that is already HTML."""

import html
import re
from collections.abc import Collection, Iterable

from markupsafe import Markup, escape

from anymo.search.planner import content_words
from anymo.search.text.terms import terms

_MOST_WORDS = 50
_UNSPACED = "\u2e80-\ud7af"  # Chinese, Japanese and Korean, where spaces do not part the terms.
_TAG = re.compile(r"(<[^>]*>)")  # In HTML that was written here, a quoted > is escaped.


class Marker:
    """Finds what to mark in a text.

    Args:
        words: Found as they are written, in any letter case.
        index_terms: As the search index has them. Any word that gives one of these is found.
    """

    def __init__(self, words: Iterable[str] = (), index_terms: Collection[str] = ()) -> None:
        self._terms = set(index_terms)
        longest_first = sorted(words, key=len, reverse=True)[:_MOST_WORDS]
        self._has_words = bool(longest_first)
        literal = "|".join(map(re.escape, longest_first)) or "(?!)"  # The latter matches nothing.
        or_any_word = rf"|[^\W{_UNSPACED}]+" if self._terms else ""
        self._pattern = re.compile(f"(?P<literal>{literal}){or_any_word}", re.IGNORECASE)

    @classmethod
    def of_a_query(cls, query: str) -> "Marker":
        """Find what a search does: any form of the query's words, also as part of a name."""
        wanted = terms(" ".join(content_words(query)))
        unspaced = {term for term in wanted if re.search(f"[{_UNSPACED}]", term)}
        return cls(unspaced, wanted)

    def marked(self, markup: Markup) -> Markup:
        """Put a `mark` element around each find, leaving the tags as they are."""
        if not (self._has_words or self._terms):
            return markup
        pieces = _TAG.split(str(markup))  # Texts and tags alternate.
        pieces[::2] = [self._marked_text(html.unescape(text)) for text in pieces[::2]]
        return Markup("".join(pieces))

    def count(self, text: str) -> int:
        """Count how many of the index terms a plain text has."""
        return len(self._terms.intersection(terms(text)))

    def _marked_text(self, text: str) -> str:
        pieces = []
        end = 0
        for match in self._pattern.finditer(text):
            if match["literal"] or self.count(match[0]):
                pieces += [escape(text[end : match.start()]), f"<mark>{escape(match[0])}</mark>"]
                end = match.end()
        return "".join([*pieces, escape(text[end:])])
