"""Bytes to text, and text that is safe to show."""

import re
from collections.abc import Sequence
from itertools import islice

from anymo.config import DEFAULT_ENCODINGS, PROJECT_FILE
from anymo.errors import SettingsError

LEFT_OUT = "\n[The middle is left out.]\n"
# Control characters, and the ones that reorder a line.
_CONTROL_CHARACTERS = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]"


def decode_text(data: bytes, extra_encodings: Sequence[str] = ()) -> str | None:
    """Return the text in a file's bytes, or None if they are binary."""
    return decode_with_encoding(data, extra_encodings)[0]


def decode_with_encoding(
    data: bytes, extra_encodings: Sequence[str] = ()
) -> tuple[str | None, str]:
    """Detect the encoding of a file's bytes, and return its text (None if binary) with it."""
    import chardet  # Slow to import, and a query on a current index reads no file.

    encoding = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=(*DEFAULT_ENCODINGS, *extra_encodings)
    )["encoding"]
    try:
        # chardet names no encoding for a note that starts with "BMW", as a bitmap starts with "BM".
        text = data.decode(encoding or "utf-8", "replace" if encoding else "strict")
    except UnicodeDecodeError:
        return None, ""
    is_binary = "\0" in text
    return (None if is_binary else text), encoding or "utf-8"


def with_unix_newlines(text: str) -> str:
    """Turn Windows or old Mac line endings into line feeds."""
    if "\r" not in text:
        return text
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def inert(text: str) -> str:
    """Escape the characters that could move the cursor, reorder a line or command a terminal."""
    return re.sub(_CONTROL_CHARACTERS, lambda match: ascii(match[0])[1:-1], text)


def abridged(text: str, width: int, ellipsis: str = "...") -> str:
    """Put a text on one line of at most `width` characters, ending in `ellipsis` if cut."""
    # Words are limited in length and number, so the cost does not grow with the text.
    words = islice(re.finditer(rf"\S{{1,{width + 1}}}", text), width)
    line = " ".join(word[0] for word in words)
    return line if len(line) <= width else line[: width - len(ellipsis)] + ellipsis


def shortened(text: str, limit: int, gap: str = LEFT_OUT) -> str:
    """Keep about `limit` characters from the two ends of a long text, and mark the gap."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}{gap}{text[-limit // 2 :]}"


def fence_for(text: str) -> str:
    """Return a Markdown code fence longer than any in the text, which thus cannot close it."""
    longest = max(map(len, re.findall("`{3,}", text)), default=2)
    return "`" * (longest + 1)


def counted(count: int, noun: str) -> str:
    """Write a number with its noun, as in "1 file" or "1,200 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_encodings(encodings: tuple[str, ...]) -> None:
    """Raise SettingsError if the settings name an encoding that cannot be detected."""
    try:
        if encodings:
            decode_text(b"probe", encodings)
    except ValueError as error:
        reason = str(error).removesuffix(" in include_encodings")
        raise SettingsError(f"{PROJECT_FILE}: {reason} in `index.encodings`.") from None
