"""Finds the secrets in text, in time linear in its length.

Every pattern starts with a literal or runs only where one was found, and every repeat is
possessive or bounded, so no input makes one backtrack far. Patterns work on UTF-8 bytes, where
lowering the case moves no offset.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]
# Compiled on first use: most commands redact nothing.
_regex = cache(re.compile)

_TAIL = rb"[\w-]*+(?:\.[\w-]++)*+"
# After a separator, which may be written as an escape: \n, %20 or a terminal's colour code.
_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9]m))"
_ISSUED_TOKEN = _START + rb"(?:%b)" % b"|".join(
    [
        rb"(?:A[KSB]IA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
        rb"(?:AIza|GOCSPX-|ya29\.|1//0)[\w-]{20}" + _TAIL,  # Google
        rb"(?:gh[pousr]_|github_pat_|gl(?:pat|ptt|rt|dt)-)[\w-]{16}" + _TAIL,
        rb"(?:xox[a-z]|xapp)-[0-9][\w-]{9}" + _TAIL,  # Slack
        rb"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{10}" + _TAIL,  # Stripe
        rb"sk-(?:ant|proj|or|svcacct|admin|live)-[\w.-]{12}" + _TAIL,
        rb"(?:pypi-AgE|AGE-SECRET-KEY-1|dckr_pat_|lin_api_|sntry[su]_|hv[sb]\.|tskey-)[\w-]{16}"
        + _TAIL,
        rb"SG\.[\w-]{16}" + _TAIL,  # SendGrid
        rb"[0-9]{8,10}:AA[\w-]{30}" + _TAIL,  # Telegram
        rb"eyJ[\w-]{8,2000}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]++)*+",  # JWT and JWE
        # These prefixes also start ordinary names, so the rest must look generated.
        rb"(?P<generic>(?:sk-|xai-|pplx-|nvapi-|tvly-)[\w.-]{20}%b" % _TAIL
        + rb"|(?:sk_|hf_|npm_|gsk_|r8_|do[opr]_v1_|shp(?:at|ss|ca)_|sbp_|ntn_|pcsk_|dapi)"
        + rb"[A-Za-z0-9]{20}%b)" % _TAIL,
    ]
)
_TOKEN_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"
_TOKEN_MASK = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_SHORTEST_TOKEN = b"x" * 18

# Between the lines of a block: breaks, written or escaped, and the quotes and comments of code.
_GAP = rb"(?:\\[rn]|[^A-Za-z0-9+/]|//[ \t]|\+\s){0,200}+"
_PEM_HEADER = _GAP + rb"(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{0,200}+"
_PEM_LINE = _GAP + rb"[A-Za-z0-9+/=]{16,}+"
_PEM_LAST_LINE = _GAP + rb"(?!END )[A-Za-z0-9+/=]{1,15}+"
_PEM_END = _GAP + rb"END [A-Z0-9 ]{1,40}+-----"
# A block that was cut short is masked as far as it goes.
_PEM = rb"-----BEGIN [A-Z0-9 ]{1,40}+-----(?:%b)*+(?:(?:%b)++(?:(?:%b){0,2}+%b)?|%b%b)" % (
    *(_PEM_HEADER, _PEM_LINE, _PEM_LAST_LINE, _PEM_END, _PEM_LAST_LINE, _PEM_END),
)

# Run on lower-cased bytes, each where its literal occurs. The group is the secret.
_IN_CONTEXT = [
    (literal, re.escape(literal) + rest)
    for literal, rest in {
        b"://": rb"[^\s:/@\"'<>]{0,128}+:(?![0-9]{1,5}[/?#,])([^\s\"'<>]{1,256})@",
        b"//hooks.slack.com/": rb"[a-z]{1,12}/([\w/-]{20,}+)",
        b"/api/webhooks/": rb"[0-9]{10,24}/([\w-]{30,}+)",
        b"&sig=": rb"([\w%+/=]{20,}+)",
        b"bearer ": rb"[ ]{0,8}+(?=[a-z_.~+/-]{0,64}+[0-9])([\w.~+/=-]{16,}+)",
        b"authorization": rb"[\"']?[ \t]{0,8}+[:=][ \t]{0,8}+[\"']?"
        rb"(?:basic|token|bearer) ([\w.~+/=-]{12,}+)",
    }.items()
]

KEYWORDS = (b"secret", b"pass", b"pwd", b"token", b"key", b"credential")
_ASSIGNED = (
    rb"(?P<rest>[\w-]{0,40}+)(?:\\?[\"'`]\]?)?"
    rb"(?P<sign>(?:[ \t]*+:[ \t]*+[\w&\[\]|. ]{1,30}?)?[ \t]{0,60}+(?::=|=>|=(?![=~]))"
    rb"|[ \t]{0,8}+:(?!:)|>(?=[^\s<]{1,200}+</))(?P<space>[ \t]{0,60}+)"
    rb"(?:(?:\(\s{0,80}+)?(?:[bru@]|secretstr\()?(?P<quote>\"\"\"|'''|\\\"|[\"'`])"
    rb"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+)(?P=quote)"
    rb"|(?P<bare>[^\s\"'`<]{1,4096}+))"
)
_STRONG_NAME = (
    rb"(?:secret|password|passwd|passphrase|[_-]pass|[_-]pwd"
    rb"|(?:secret|api|access|private|signing|encryption|account|master)[_-]?key)$"
)
_WEAK_NAME = rb"secret|passw|pwd$|token(?!iz)|credential|[_-]key(?![a-z])|apikey"
_HASH_OR_UUID = rb"(?:[0-9a-f]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_PLACEHOLDER = rb"\$[{(]|\$[A-Z_]+$|\{[^}]*\}|%[s(]|%\w+%$|<.*>$|\[REDACTED|[\W_xX]*$"
_CODE = (
    rb"![01],|[-+*&!$@]?(?:[A-Za-z_.]+|[\w.]*[a-z_.][a-z]{2,}\d{1,2})[,;)}\]:]+$|[\w.$:>-]*[(\[{]"
)
_NOT_A_VALUE = frozenset(
    b"str string bytes int bool boolean any none null nil true false yes no required optional"
    b" text unknown undefined number object inherit".split()
)


def find_secrets(data: bytes) -> list[Span]:
    """The byte ranges that hold secrets, in order. They may overlap."""
    lowered = data.lower()
    spans = [*_issued_tokens(data), *_assignments(data, lowered)]
    if b"-----BEGIN " in data:
        spans += (match.span() for match in _regex(_PEM).finditer(data))
    for literal, pattern in _IN_CONTEXT:
        for match in _regex(pattern).finditer(lowered) if literal in lowered else ():
            if not _regex(_PLACEHOLDER).match(data[match.start(1) : match.end(1)]):
                spans.append(match.span(1))
    return sorted(spans)


def _issued_tokens(data: bytes) -> Iterator[Span]:
    """Keys and tokens with a known shape. Only long runs of their characters are examined."""
    mask = data.translate(_TOKEN_MASK) + b" "
    end = 0
    while (start := mask.find(_SHORTEST_TOKEN, end)) >= 0:
        end = mask.find(b" ", start)
        for match in _regex(_ISSUED_TOKEN).finditer(data, start, end):
            if not match["generic"] or _looks_generated(match["generic"]):
                yield match.span()


def _assignments(data: bytes, lowered: bytes) -> Iterator[Span]:
    for keyword in KEYWORDS:
        if keyword not in lowered:
            continue
        position, search = 0, _regex(keyword + _ASSIGNED).search
        while match := search(lowered, position):
            start, end = match.span("quoted" if match["quote"] else "bare")
            if not match["quote"]:
                end = start + len(_regex(rb"[&;]\w+=|[,;]$").split(data[start:end], 1)[0])
            if _is_secret_value(data, match, data[start:end]):
                yield start, end
                position = end
            else:
                # A harmless value may hold another assignment. Stepping bounds the rereading.
                position = max(match.end("sign"), end - 256)


def _is_secret_value(data: bytes, match: re.Match[bytes], value: bytes) -> bool:
    before = data[max(0, match.start() - 40) : match.start()]
    name = before[len(before.rstrip(_TOKEN_BYTES[:-3])) :] + data[match.start() : match.end("rest")]
    lowered_name = name.lower()
    strong = _regex(_STRONG_NAME).search(lowered_name)
    if not (strong or _regex(_WEAK_NAME).search(lowered_name)) or _regex(_PLACEHOLDER).match(value):
        return False
    if not strong and b"key" in lowered_name and _regex(_HASH_OR_UUID).match(value):
        return False  # The key of a cache or a table.
    if match["quote"]:
        if strong:
            return not _is_harmless(value, lowered_name)
        is_token = lowered_name.endswith(b"token") and name.isupper() and len(value) >= 8
        return is_token or _looks_generated(value)
    if _regex(_CODE).match(match["bare"]) or value.lower() in _NOT_A_VALUE:
        return False
    if _looks_generated(value):
        return True
    as_in_env_file = name.isupper() and match["sign"] == b"=" and not match["space"]
    if not (strong or (as_in_env_file and name.endswith(b"TOKEN"))):
        return False
    if _regex(rb"(?i)secret|pass|pwd|token|key").search(value) and not any(
        byte in value for byte in b"0123456789"
    ):
        return False  # Another variable, as in `password=user_password`.
    if as_in_env_file or match["sign"] == b">" or not _regex(rb"[A-Za-z_.]+$").match(value):
        return len(value) >= 4
    # A plain word is a value in YAML, and a variable or a type in code.
    ends_line = data[match.end() : match.end() + 1] in b"\r\n"
    return match["sign"] == b":" and ends_line and value.isalpha() and value.islower()


def _is_harmless(value: bytes, name: bytes) -> bool:
    """A label, a flag, HTML's accesskey, or the code after a prompt such as "Password: "."""
    word = value.lower().replace(b" ", b"_").rstrip(b":")
    return (
        word in (name, b"true", b"false")
        or value.startswith((b")", b", ", b" + ", b" % "))
        or (name == b"accesskey" and len(value) == 1)
    )


def _looks_generated(value: bytes) -> bool:
    """Whether digits, or changes of letter case, come too often for words."""
    if len(value) < 12 or b" " in value or b"://" in value:
        return False
    changes = _regex(rb"[A-Za-z][0-9]|[0-9][A-Za-z]").findall(value)
    return len(changes) >= 3 or len(_regex(rb"[a-z][A-Z]").findall(value)) * 5 > len(value)
