"""Text to search terms. Documents and queries go through the same steps.

A word is folded (case, accents, width) and stemmed. An identifier gives its whole form and then
its parts. Scripts without spaces give overlapping pairs of characters. Latin letters are stemmed
as English here; `word_forms.py` adds the other languages that use them.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from operator import add
from typing import Any

import apsw

from anymo.search.text.stemmers import stem_by_script

HAS_FTS5 = "ENABLE_FTS5" in apsw.compile_options
_LONGEST_TERM = 64
_CACHED_WORDS = 150_000
_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte in b"_+#" else 32 for byte in range(256)
)
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_ONE_HAN = f"[{_HAN}]"
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\uac00-\ud7a3"
_EMOJI = "\u2600-\u27bf\u2b50\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
# Accents, the optional vowels of Hebrew and Arabic, and the joiner inside Persian words.
# The Russian short i is a letter of its own, by which endings are told.
_MARKS = "[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u200c](?<![\u0418\u0438]\u0306)"
_PLAIN_LETTERS = str.maketrans("øØłŁđĐı", "oOlLdDi")
_HAS_A_STROKE = "[øØłŁđĐı]"
_ASCII_WORD = re.compile(r"(\w+)(\+\+|(?<=\b[A-Za-z])#)?")
_ANY_WORD = (
    rf"([{_UNSPACED}]+)|([{_EMOJI}])|((?:[^\W{_UNSPACED}]++|[\u0900-\u0963\u0966-\u0dff+#])+)"
)
# That pattern is slow to compile, and European text with its punctuation needs little of it.
_BEYOND_SIMPLE_SCRIPTS = "[^\0-\u07ff\u2000-\u25ff]"
_SIMPLE_WORD = r"()()([\w+#]+)"
_PART = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^A-Z0-9_]+|[A-Z]|[0-9]+")
_regex = cache(re.compile)  # The Unicode classes are slow to compile and rarely needed.


def encoded_words(text: str) -> list[bytes]:
    """Split a text into the words that terms are made of, as UTF-8."""
    return text.encode("utf-8", "replace").translate(_SEPARATORS).split()


def encoded_terms(text: str) -> bytes:
    """Return the terms of a text as UTF-8, in order and separated by spaces."""
    # Every indexed word passes here, so the loop stays in C.
    return b" ".join(map(_expansions.__getitem__, encoded_words(text)))


def terms(text: str) -> list[str]:
    """List the terms by which a text is indexed or searched, in order."""
    return encoded_terms(text).decode().split()


def fold(text: str) -> str:
    """Remove case, accents and differences of width, so that texts can be compared."""
    return _unaccented(text).casefold()


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    bare = _regex(_MARKS).sub("", unicodedata.normalize("NFKD", text))
    bare = unicodedata.normalize("NFC", bare)
    return bare.translate(_PLAIN_LETTERS) if _regex(_HAS_A_STROKE).search(bare) else bare


class _Expansions(dict[bytes, bytes]):
    """Caches the terms of each word, working them out on first use."""

    def __missing__(self, word: bytes) -> bytes:
        if len(self) > _CACHED_WORDS:
            self.clear()
        # The first three cases are shortcuts for the commonest kinds of word.
        if word.isalpha() and word[1:].islower():
            expansion = _stem(word.lower())
        elif word.isdigit():
            expansion = word[:_LONGEST_TERM]
        elif word.islower() and word.replace(b"_", b"").isalpha():  # As in snake_case.
            parts = word.replace(b"_", b" ").split()
            expansion = _stem(b"".join(parts))
            if len(parts) > 1:
                expansion = b" ".join([expansion, *map(self.__getitem__, parts)])
        elif word.isascii():
            expansion = b" ".join(_expand_ascii(word.decode()))
        else:
            expansion = b" ".join(_expand(word.decode()))
        if len(word) <= _LONGEST_TERM:
            self[word] = expansion
        return expansion


_expansions = _Expansions()


def _expand_ascii(text: str) -> list[bytes]:
    if "+" not in text and "#" not in text:
        return _identifier(text)
    found = []
    for word, suffix in _ASCII_WORD.findall(text):
        if suffix:
            found.append((word + suffix)[-_LONGEST_TERM:].lower().encode())
        found += _identifier(word)
    return found


def _expand(text: str) -> list[bytes]:
    text = _unaccented(text)
    pattern = _ANY_WORD if _regex(_BEYOND_SIMPLE_SCRIPTS).search(text) else _SIMPLE_WORD
    found = []
    for unspaced, emoji, word in _regex(pattern).findall(text):
        if word.isascii() and word:
            found.append(_expansions[word.encode()])
        elif word:
            found += _identifier(word.strip("+#"))
        elif len(unspaced) > 1:
            pairs = map(add, unspaced, unspaced[1:])
            found.append(" ".join([*pairs, *_regex(_ONE_HAN).findall(unspaced)]).encode())
        else:
            found.append((unspaced or emoji).encode())
    return found


def _identifier(word: str) -> list[bytes]:
    parts = _PART.findall(word)
    if len(parts) == 1:
        return [_stem(parts[0].casefold().encode())]
    whole = _stem("".join(parts).casefold().encode())
    if len(word) > 2 * _LONGEST_TERM or len(parts) * 2 > len(word) > 12:
        return [whole]  # A hash or encoded data has no parts worth finding.
    small_parts = " ".join(parts).lower().encode().split()
    return [whole, *map(_expansions.__getitem__, small_parts)]


def _stem(word: bytes) -> bytes:
    if len(word) > _LONGEST_TERM:
        return word[:_LONGEST_TERM].decode("utf-8", "ignore").encode()
    if not word.isascii():
        return stem_by_script(word.decode()).encode()
    return _stemmer()(word) if len(word) > 2 and word.isalpha() else word


@cache
def _stemmer() -> Callable[[bytes], bytes]:
    if not HAS_FTS5:
        return lambda word: re.sub(rb"(?<=...)(?:ing|ed|es|e|s)$", b"", word)
    porter: Any = apsw.Connection(":memory:").fts5_tokenizer("porter", ["ascii"])

    def stem(word: bytes) -> bytes:
        ((_, _, token),) = porter(word, apsw.FTS5_TOKENIZE_DOCUMENT, None)
        return str.encode(token)

    return stem
