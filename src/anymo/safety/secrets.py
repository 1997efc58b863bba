"""Finds the secrets in text, in time linear in its length.

Every pattern starts with a literal or runs only where one was found, and every repeat is
possessive or bounded, so no input makes one backtrack far. Patterns work on UTF-8 bytes, where
lowering the case moves no offset. Literals are sought with `find`, which on short bytes takes a
third of the time of `in`.
"""

import binascii
import re
from collections.abc import Iterator

from anymo.safety.issued_tokens import SHORTEST_TOKEN, TOKEN_BYTES, issued_tokens, long_runs
from anymo.safety.secret_arguments import argument_secrets, stored_values
from anymo.safety.secret_contexts import SIGNS, secrets_in_context
from anymo.safety.secret_names import KEYWORDS, telling_names
from anymo.safety.secret_values import Span, looks_like_password, regex

_PEM_BEGIN = b"-----BEGIN "
_PEM_LABEL = rb"[A-Z0-9 ]{1,40}+-----"
_BASE64_LINE = rb"(?:[A-Za-z0-9+/=]|\\/){40,}+"
# Its lines may be numbered, quoted or commented, so a block is known by what it holds.
_PEM_BODY = rb"(?s:.{0,400}?%b|[\sA-Za-z0-9+/=\\]{8,}+$)" % _BASE64_LINE
_PEM_CUT_SHORT = rb"(?s:.{0,400}?%b(?:.{1,100}?%b)*+)" % (_BASE64_LINE, _BASE64_LINE)

# The `base64` program breaks its output into lines of 76 characters, and `openssl` of 64.
_BASE64 = (
    rb"(?:(?:[A-Za-z0-9+/]{76}|[A-Za-z0-9+/]{64})\r?\n[ ]{0,20}+"
    rb"(?=[A-Za-z0-9+/=]{4,76}+(?![^\r\n])))*+[A-Za-z0-9+/]++={0,2}"
)

_DASH = ord("-")
_SHORT = 80
_ANY_SIGN = b"|".join(
    [
        rb"[\w.-]{%d}|-[pawubknv]|-----|:[^:]*+:[^:]*+:[^:]*+:" % SHORTEST_TOKEN,
        *map(re.escape, KEYWORDS),
        *map(re.escape, SIGNS),
    ]
)


def find_secrets(data: bytes) -> list[Span]:
    """Return the byte ranges that hold secrets, in order. They may overlap."""
    if _is_short_word(data) or _is_hash_or_uuid(data):
        return []
    lowered = data.lower()
    if len(data) < _SHORT and not regex(_ANY_SIGN).search(lowered):
        return []  # Most fields are short, and for them one search costs less than all below.
    runs = long_runs(data)
    names = telling_names(data, lowered)
    spans = secrets_in_context(data, lowered, runs=runs, names=names)
    if runs:
        spans += _shaped_secrets(data, runs)
    if names:
        from anymo.safety.named_secrets import named_secrets  # Most hooks never need it.

        spans += named_secrets(data, lowered, names)
    if _DASH in data:
        spans += argument_secrets(data)
        if data.find(b"--value") >= 0:
            spans += stored_values(data)
        if data.find(_PEM_BEGIN) >= 0:
            spans += _pem_blocks(data)
    return sorted(spans)


def _is_short_word(data: bytes) -> bool:
    return len(data) < 16 and not data.translate(None, TOKEN_BYTES + b"/")


def _is_hash_or_uuid(data: bytes) -> bool:
    return len(data) in (32, 36, 40, 64) and not data.translate(None, b"0123456789abcdef-")


def _shaped_secrets(data: bytes, runs: list[Span]) -> Iterator[Span]:
    decoded_to = 0
    for start, end in runs:
        if _is_hash_or_uuid(data[start:end]):
            continue
        yield from issued_tokens(data, start, end)
        if data[start - 1 : start + 1] == b"\\n":
            start += 1
        if start < decoded_to or not _starts_encoded_text(data[start : start + 16]):
            continue
        encoded = regex(_BASE64).match(data, start)
        if encoded:
            decoded_to = encoded.end()
            if _encodes_a_secret(encoded[0]):
                yield encoded.span()


def _starts_encoded_text(sample: bytes) -> bool:
    return sample.isalnum() and _decoded(sample).isascii()


def _decoded(encoded: bytes) -> bytes:
    try:
        return binascii.a2b_base64(encoded + b"==")
    except binascii.Error:  # It was cut short, one character into a group.
        return binascii.a2b_base64(encoded + b"A==") if not encoded.endswith(b"=") else b""


def _encodes_a_secret(encoded: bytes) -> bool:
    text = _decoded(encoded)
    login = regex(rb"[a-z_][\w.@-]{1,60}+:([!-~]{7,}+)\n?").fullmatch(text)
    if login and not regex(rb"[:/]").search(login[1]) and looks_like_password(login[1]):
        return True
    return bool(find_secrets(text))


def _pem_blocks(data: bytes) -> Iterator[Span]:
    headers = list(regex(_PEM_BEGIN + _PEM_LABEL).finditer(data))
    limits = [header.start() for header in headers[1:]] + [len(data)]
    for header, limit in zip(headers, limits, strict=False):
        footer = regex(b"-----END " + _PEM_LABEL).search(data, header.end(), limit)
        if footer and regex(_PEM_BODY).match(data, header.end(), footer.start()):
            yield header.start(), footer.end()
            continue
        body = regex(_PEM_CUT_SHORT).match(data, header.end(), limit)
        if body:
            yield header.start(), body.end()
