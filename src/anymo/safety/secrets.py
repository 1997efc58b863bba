"""Finds the secrets in text, in time linear in its length.

Every pattern starts with a literal or runs only where one was found, and every repeat is
possessive or bounded, so no input makes one backtrack far. Patterns work on UTF-8 bytes, where
lowering the case moves no offset.
"""

import re
from collections.abc import Iterator

from anymo.safety.assignments import (
    KEYWORDS,
    PLACEHOLDER,
    Span,
    assigned_secrets,
    looks_generated,
    regex,
)

_TAIL = rb"[\w-]*+(?:\.[\w-]++)*+"
# After a separator, which may be written as an escape: \n, %20 or a terminal's colour code.
_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9\[]m)|(?<=\[K))"
_ISSUED_TOKEN = _START + rb"(?:%b)" % b"|".join(
    [
        rb"(?:A[KSB]IA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
        rb"(?:AIza|GOCSPX-|ya29\.|(?<=1//)0)[\w-]{20}" + _TAIL,  # Google
        rb"(?:gh[pousr]_|github_pat_|gl(?:pat|ptt|rt|dt)-)[\w-]{16}" + _TAIL,
        rb"(?:xox[a-z]|xapp)-[0-9][\w-]{9}" + _TAIL,  # Slack
        rb"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{10}" + _TAIL,  # Stripe
        rb"sk-(?:ant|proj|or|svcacct|admin|live)-[\w.-]{12}" + _TAIL,
        rb"(?:pypi-AgE|AGE-SECRET-KEY-1|dckr_pat_|lin_api_|sntry[su]_|hv[sb]\.|tskey-)[\w-]{16}"
        + _TAIL,
        rb"anymo-(?:secret|audit)-[a-z2-7]{50}" + _TAIL,
        rb"SG\.[\w-]{16}" + _TAIL,  # SendGrid
        rb"(?<=[0-9]{8}:)AA[\w-]{30}" + _TAIL,  # Telegram
        rb"eyJ[\w-]{8,2000}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]++)*+",  # JWT and JWE
        # These prefixes also start ordinary names, so the rest must look generated.
        rb"(?P<generic>(?:sk-|xai-|pplx-|nvapi-|tvly-)[\w.-]{20}%b" % _TAIL
        + rb"|(?:sk_|hf_|npm_|gsk_|r8_|do[opr]_v1_|shp(?:at|ss|ca)_|sbp_|ntn_|pcsk_|dapi)"
        + rb"[A-Za-z0-9]{20}%b)" % _TAIL,
    ]
)
_TOKEN_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
# Two tables for `bytes.translate`, which is far faster than a pattern. The first turns a token's
# characters into x and all others into spaces; `_SHAPE` tells letters, digits and signs apart.
_TOKEN_MASK = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_SHORTEST_TOKEN = b"x" * 18
_SHAPE = bytes.maketrans(_TOKEN_BYTES, b"x" * 52 + b"0" * 10 + b"---")
_LONG_WORD = b"x" * 16

_PEM_BEGIN = b"-----BEGIN "
_PEM_LABEL = rb"[A-Z0-9 ]{1,40}+-----"
_BASE64_LINE = rb"(?:[A-Za-z0-9+/=]|\\/){40,}+"
# Its lines may be numbered, quoted or commented, so a block is known by what it holds.
_PEM_BODY = rb"(?s:.{0,400}?%b|[\sA-Za-z0-9+/=\\]{8,}+$)" % _BASE64_LINE
_PEM_CUT_SHORT = rb"(?s:.{0,400}?%b(?:.{1,100}?%b)*+)" % (_BASE64_LINE, _BASE64_LINE)

# Run on lower-cased bytes, each where its literal occurs. The group is the secret.
_IN_CONTEXT = [
    (literal, re.escape(literal) + rest)
    for literal, rest in {
        b"://": rb"[^\s:/\"'<>]{0,128}+:(?![0-9]{1,5}[/?#,])([^\s\"'<>]{1,256})@(?!sha256:)",
        b"//hooks.slack.com/": rb"[a-z]{1,12}/([\w/-]{20,}+)",
        b"/api/webhooks/": rb"[0-9]{10,24}/([\w-]{30,}+)",
        b"&sig=": rb"([\w%+/=]{20,}+)",
        b"curl ": rb"[^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,80}+:([^\s\"']++)",
        b"mysql": rb"[^\n]{0,200}? -p[\"']?([^\s\"']{4,}+)",
        b"bearer ": rb"[ ]{0,8}+(?=[a-z_.~+/-]{0,64}+[0-9])([\w.~+/=-]{16,}+)",
        b"authorization": rb"[\"']?[ \t]{0,8}+[:=][ \t]{0,8}+[\"']?"
        rb"(?:basic|token|bearer) ([\w.~+/=-]{12,}+)",
    }.items()
]
_SHORT = 80
_ANY_SIGN = b"|".join(
    [
        rb"[\w.-]{%d}" % len(_SHORTEST_TOKEN),
        *map(re.escape, KEYWORDS),
        re.escape(_PEM_BEGIN.lower()),
        *(re.escape(literal) for literal, _ in _IN_CONTEXT),
    ]
)


def find_secrets(data: bytes) -> list[Span]:
    """Return the byte ranges that hold secrets, in order. They may overlap."""
    lowered = data.lower()
    if len(data) < _SHORT and not regex(_ANY_SIGN).search(lowered):
        return []  # Most fields are short, and for them one search costs less than all below.
    spans = [*_issued_tokens(data), *assigned_secrets(data, lowered)]
    if _PEM_BEGIN in data:
        spans += _pem_blocks(data)
    for literal, pattern in _IN_CONTEXT:
        if literal not in lowered:
            continue
        for match in regex(pattern).finditer(lowered):
            if not regex(PLACEHOLDER).fullmatch(data[match.start(1) : match.end(1)]):
                spans.append(match.span(1))
    return sorted(spans)


def _issued_tokens(data: bytes) -> Iterator[Span]:
    """Find keys and tokens of a known shape. Only long runs of their characters are examined."""
    mask = data.translate(_TOKEN_MASK) + b" "
    end = 0
    while (start := mask.find(_SHORTEST_TOKEN, end)) >= 0:
        end = mask.find(b" ", start)
        run = data[start:end]
        shape = run.translate(_SHAPE)
        # Short words joined by separators are an identifier. Most long runs end here.
        if b"0" not in shape and _LONG_WORD not in shape and b"k-" not in run:
            continue
        for match in regex(_ISSUED_TOKEN).finditer(data, start, end):
            if not match["generic"] or looks_generated(match["generic"]):
                yield match.span()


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
