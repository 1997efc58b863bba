"""Bytes to text, and text that is safe to show."""

import re
from collections.abc import Sequence
from itertools import islice

from anymo.config import DEFAULT_ENCODINGS

# Control characters, and the ones that reorder a line.
_ACTIVE = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]"


def decode_text(data: bytes, extra_encodings: Sequence[str] = ()) -> str | None:
    """The text in a file's bytes, or None if they are binary."""
    return decode_with_encoding(data, extra_encodings)[0]


def decode_with_encoding(
    data: bytes, extra_encodings: Sequence[str] = ()
) -> tuple[str | None, str]:
    import chardet  # Slow to import, and a query on a current index reads no file.

    encoding = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=(*DEFAULT_ENCODINGS, *extra_encodings)
    )["encoding"]
    try:
        # chardet names no encoding for a note that starts with "BMW", as a bitmap starts with "BM".
        text = data.decode(encoding or "utf-8", "replace" if encoding else "strict")
    except UnicodeDecodeError:
        return None, ""
    return None if "\0" in text else text, encoding or "utf-8"


def with_unix_newlines(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def inert(text: str) -> str:
    """Text that cannot move the cursor, reorder a line or send a terminal a command."""
    return re.sub(_ACTIVE, lambda match: ascii(match[0])[1:-1], text)


def abridged(text: str, width: int, ellipsis: str = "...") -> str:
    """One line of at most `width` characters, at a cost that does not grow with the text."""
    line = " ".join(word[0] for word in islice(re.finditer(rf"\S{{1,{width + 1}}}", text), width))
    return line if len(line) <= width else line[: width - len(ellipsis)] + ellipsis


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
