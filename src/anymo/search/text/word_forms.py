"""Lets "Haus" find "Häuser", in the languages that share their letters with English.

Their words keep their usual terms, and gain one more, such as `german/haus`. So English and code
are indexed as if there were no other language, and never meet another language's stems.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from anymo.search.text.languages import LATIN, languages_of, languages_with_letters
from anymo.search.text.stemmers import stem
from anymo.search.text.terms import fold, terms

# A passage has one of these for each language of its stems. Only those need be asked for.
LANGUAGE_MARKERS = {f"{language}/": language for language in LATIN}
_WORD = r"(?<!\w)[^\W\d_]{3,40}(?!\w)"
_SHORTEST_BARE_STEM = 4


def stemmed_words(text: str) -> Iterator[tuple[str, str]]:
    """Yield each word of a text that is not English, with each of its stem terms."""
    text = unicodedata.normalize("NFC", text)
    languages = languages_of(text)
    if not languages and text.isascii():
        return
    for word in re.findall(_WORD, text):
        if languages or not word.isascii():
            for term in _stem_terms(word, tuple(languages)):
                yield word, term


def stem_terms(text: str) -> list[str]:
    """List the terms that a text has besides its usual ones, with their languages' markers."""
    found = [term for _, term in stemmed_words(text)]
    markers = {term[: term.index("/") + 1] for term in found}
    return found + sorted(markers)


def forms_of(word: str, languages: Iterable[str]) -> tuple[str, ...]:
    """Return the terms that other forms of a query's word may have, in these languages."""
    word = unicodedata.normalize("NFC", word).lower()
    if not _is_a_latin_word(word):
        return ()
    forms = [_stem_term(language, word) for language in languages]
    # A few words without accents tell no language, so "Häuser" also looks for a plain "Haus".
    for language in languages_with_letters(word):
        bare = stem(language, word)
        if len(bare) >= _SHORTEST_BARE_STEM:
            forms += terms(bare)
    return tuple(dict.fromkeys(forms))


def words_with(forms: Collection[str], text: str) -> list[str]:
    """Return the words of a text that have one of these terms, in whatever language the text is."""
    if not forms:
        return []
    languages = [language for language in LATIN if any(f.startswith(language) for f in forms)]
    return [
        word
        for word in re.findall(_WORD, unicodedata.normalize("NFC", text))
        if any(form in forms for form in [*terms(word), *forms_of(word, languages)])
    ]


def other_forms(words: Iterable[str], text: str) -> list[str]:
    """Return the words of a text that, in its own language, are forms of any of these."""
    stemmed = list(stemmed_words(text))
    languages = {term.partition("/")[0] for _, term in stemmed}
    wanted = {form for word in words for form in forms_of(word, languages)} if stemmed else set()
    return [word for word, term in stemmed if term in wanted]


@lru_cache(maxsize=100_000)
def _stem_terms(word: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    """A word whose letters are foreign to its text's languages goes by its own."""
    word = word.lower()
    if not _is_a_latin_word(word):
        return ()
    own = languages_with_letters(word)
    fitting = [language for language in languages if word.isascii() or language in own]
    return tuple(_stem_term(language, word) for language in fitting or own)


def _stem_term(language: str, word: str) -> str:
    return f"{language}/{fold(stem(language, word))}"


def _is_a_latin_word(word: str) -> bool:
    return bool(re.fullmatch(_WORD, word)) and max(word) < "\u0250"
