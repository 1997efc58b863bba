"""Finds a few terms in many texts, without stemming the words that cannot give them."""

import re
from collections.abc import Iterable

from anymo.search.text.terms import encoded_terms, encoded_words

_OTHER = b"-"
# Porter's stemmer takes endings off, and writes no letters but these: hoping gives "hope",
# copy "copi", and possibility "possibl".
_WRITTEN_BY_THE_STEMMER = r"(?:(?<=b)le?|e|i)$"


class Sieve(dict[bytes, bytes]):
    """Remembers each word's terms, or that it has none of those wanted."""

    def __init__(self, wanted: Iterable[str]) -> None:
        starts = {re.sub(_WRITTEN_BY_THE_STEMMER, "", term) for term in wanted}
        self._find_a_start = re.compile("|".join(map(re.escape, starts)).encode()).search

    def terms(self, text: str) -> list[str]:
        """List a text's terms in order. Those of a word with none that is wanted may be one "-"."""
        return b" ".join(map(self.__getitem__, encoded_words(text))).decode().split()

    def __missing__(self, word: bytes) -> bytes:
        is_plain = word.isascii() and word.strip(b"_+#")
        if is_plain and not self._find_a_start(word.lower().replace(b"_", b"")):
            self[word] = _OTHER
        else:
            self[word] = encoded_terms(word.decode())
        return self[word]
