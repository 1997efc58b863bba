"""Makes a key from a text's first telling words."""

import re
import unicodedata
from itertools import pairwise

from anymo.memory.duplicates import fingerprint
from anymo.memory.rule_files.wording import telling_words_of
from anymo.safety.redact import redact

_LONGEST_PART_OF_A_KEY = 40
_READ_FOR_A_KEY = 400
_WORDS_OF_A_NOTE = 4
_NOT_FOR_A_KEY = r"\]\([^)]*\)|```.*|^\(\d+ of \d+\)|(?m:^\d+[.)] )|\[REDACTED\]"
# Letters and digits in one long word may be a secret of a kind that redaction does not know.
_LOOKS_RANDOM = r"(?a)\b(?=\w*\d)(?=\w*[A-Za-z])\w{7,}"


def key_from(text: str, count: int) -> str:
    """Join up to `count` of a text's words. The result is empty if it has none."""
    # Redacted first, since a secret's pieces in lower case would not be recognised.
    opening = redact(text)[:_READ_FOR_A_KEY]
    plain = re.sub(_NOT_FOR_A_KEY, " ", opening)
    words = list(dict.fromkeys(telling_words_of(plain)))
    if words and all(len(word) == 1 and not word.isascii() for word in words[:count]):
        return "".join(words[: 3 * count])  # Chinese or Japanese.
    return "-".join(words[:count])[:_LONGEST_PART_OF_A_KEY].rstrip("-")


def key_for_a_note(text: str) -> str:
    """Return the key for a text that has no heading. The same text always gets the same key."""
    masked = redact(text)
    opening = unicodedata.normalize("NFC", masked[:_READ_FOR_A_KEY])
    opening = re.sub(_LOOKS_RANDOM, " ", opening)
    if _has_vowel_signs(opening):
        key = _whole_words(opening)
    else:
        key = key_from(opening, _WORDS_OF_A_NOTE)
    # Joined by hyphens, harmless words can take the form of a secret, and would be masked.
    is_usable = key and redact(f"{key}-0000") == f"{key}-0000"
    return key if is_usable else f"note-{fingerprint(masked).hex()[:6]}"


def _has_vowel_signs(text: str) -> bool:
    """Hindi, Thai and others write vowels as marks, at which `key_from` would split a word."""
    return any(
        letter.isalpha() and unicodedata.category(following).startswith("M")
        for letter, following in pairwise(text)
    )


def _whole_words(text: str) -> str:
    plain = re.sub(_NOT_FOR_A_KEY, " ", text).casefold()
    spaced = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in plain)
    return "-".join(spaced.split()[:_WORDS_OF_A_NOTE])[:_LONGEST_PART_OF_A_KEY].rstrip("-")
