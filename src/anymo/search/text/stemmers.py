"""The stemmers of languages other than English, which are Snowball's."""

from functools import cache, lru_cache
from typing import Any

import Stemmer

VERSION: str = Stemmer.version()
# The first and last letter of each script that tells its language.
_SCRIPTS = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)


def stem(language: str, word: str) -> str:
    """Return a lowercase word's stem."""
    return str(_stemmer(language).stemWord(word)) or word


def stem_by_script(word: str) -> str:
    """Stem a lowercase word if its script tells its language, and else return it as it is."""
    language = _language_of_letter(word[:1])
    return stem(language, word) if language else word


@lru_cache(maxsize=4096)
def _language_of_letter(letter: str) -> str | None:
    return next((language for first, last, language in _SCRIPTS if first <= letter <= last), None)


@cache
def _stemmer(language: str) -> Any:
    return Stemmer.Stemmer(language, 0)  # Without its cache, which threads could not share.
