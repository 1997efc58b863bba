"""Secrets known by the name that they are given, in code, settings and commands.

The surer the name and the plainer the syntax, the less the value has to look like a secret.
"""

import enum
import re
from collections.abc import Iterator
from functools import cache, lru_cache

Span = tuple[int, int]
regex = cache(re.compile)  # Compiled on first use: most commands redact nothing.

KEYWORDS = (b"secret", b"pass", b"pwd", b"token", b"key", b"credential")
PLACEHOLDER = (
    rb"(?s)\$\{.*\}|\$\(.*|\$[A-Z_]+|\{.*\}|%s|%\(\w+\)s|%\w+%|<.*>|\[REDACTED\]|[\W_xX]*+"
)

_QUOTED = rb"(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+"
# Follows a keyword, in lower-cased bytes.
_ASSIGNED = (
    rb"(?P<rest>[\w-]{0,40}+)(?:\\?[\"'`]\]?)?(?:"
    rb"(?P<sign>(?:[ \t]{0,8}+:[ \t]{0,8}+[\w&\[\]|. ]{1,30}?| string|\[[0-9]{0,4}\])?"
    rb"[ \t]{0,60}+(?::=|=>|=(?![=~]))"
    rb"|[ \t]{0,8}+:(?!:)(?: [>|]-?\r?\n)?|>(?=[^\s<]{1,200}+</)|\r?\n[ ]{0,60}+value:)"
    rb"|(?P<loose>(?<=[\"']),| is | (?=[\"']|[^\s=]{0,30}?[0-9])))(?P<space>[ \t]{0,60}+)"
    rb"(?:(?:\(\s{0,80}+)?(?:[bru@]|secretstr\()?(?P<quote>\"\"\"|'''|\\\"|[\"'`])"
    rb"(?P<quoted>%b(?:(?P=quote)[ ]?\+?\r?\n[ \t]{1,80}+(?P=quote)%b(?=(?P=quote)(?!:))){0,20}+)"
    rb"(?P=quote)|(?P<bare>[^\s\"'`]{1,4096}+))" % (_QUOTED, _QUOTED)
)
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_SURE_NAME = (
    rb"(?:secret|password|passwd|passphrase|_pwd"
    rb"|(?:^|db_|user_|admin_|root_|smtp_|mail_|sql_|redis_|auth_|proxy_)pass"
    rb"|(?:secret|api|access|private|signing|encryption|account|master)_?key)(?:_value)?$"
)
_HASH_OR_UUID = rb"[0-9a-f]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A call, a subscript, an attribute, a variable with at most a short number, or a type.
_CODE = (
    rb"![01],|[\w.$:>-]*[(\[{]|[-+*&!$@]|[A-Za-z_$]\w*(?:(?:\.|->|::)[A-Za-z_]\w*)+[,;:)}\]]*$"
    rb"|[A-Za-z_]+[0-9]{0,2}[,;:)}\]]+$|\w+<(?!/)|\w*(?:Key|Secret|Password|Token|Str|String)[,;:)]*$"
)
_ANOTHER_VARIABLE = rb"(?i)\$.*|[a-z_.]{0,60}(?:secret|password|passwd|pwd|token|key)[a-z_.]*"
_NOT_A_VALUE = frozenset(
    b"""str string bytes int bool boolean any none null nil true false yes no required optional
    text unknown undefined number object inherit buffer""".split()
)


class _Sureness(enum.IntEnum):
    """How surely a name says that its value is a secret."""

    ORDINARY = 0
    POSSIBLE = 1  # csrf_token, STRIPE_KEY: the value must look generated.
    LIKELY = 2  # DB_PASSWORD_PROD: it must mix letters and digits.
    SURE = 3  # password, api_key: nearly any value is a secret.


def assigned_secrets(data: bytes, lowered: bytes) -> Iterator[Span]:
    """Yield the byte range of each secret value. `lowered` is `data` in lower case."""
    for keyword in KEYWORDS:
        if keyword not in lowered:
            continue
        search = regex(keyword + _ASSIGNED).search
        position = 0
        while match := search(lowered, position):
            span = _secret_in(data, match)
            if span:
                yield span
                position = span[1]
            else:
                # A harmless value may hold another assignment. Stepping bounds the rereading.
                position = max(match.end("rest"), match.end() - 256)


def looks_generated(value: bytes) -> bool:
    """Return whether digits, or changes of letter case, come too often for words."""
    if len(value) < 12 or b" " in value or b"://" in value:
        return False
    changes = regex(rb"[A-Za-z][0-9]|[0-9][A-Za-z]").findall(value)
    return len(changes) >= 3 or len(regex(rb"[a-z][A-Z]").findall(value)) * 5 > len(value)


@lru_cache(maxsize=4096)
def _sureness_of(name: bytes) -> _Sureness:
    words = regex(rb"(?<=[a-z0-9])(?=[A-Z])|-").sub(b"_", name).lower()
    if regex(_SURE_NAME).search(words):
        return _Sureness.SURE
    if regex(rb"secret|passw|_pass$").search(words):
        return _Sureness.LIKELY
    is_possible = regex(rb"pwd$|token(?!iz)|credential|_key(?![a-z])|apikey").search(words)
    return _Sureness.POSSIBLE if is_possible or name == b"KEY" else _Sureness.ORDINARY


def _secret_in(data: bytes, match: re.Match[bytes]) -> Span | None:
    """Return where the value of a matched assignment is, if that value is a secret."""
    # The match starts at a keyword, which may be in the middle of the name.
    before_keyword = data[max(0, match.start() - 60) : match.start()]
    before_name = before_keyword.rstrip(_NAME_BYTES)
    name = before_keyword[len(before_name) :] + data[match.start() : match.end("rest")]
    sureness = _sureness_of(name)
    if not sureness:
        return None

    start, end = match.span("quoted" if match["quote"] else "bare")
    written = data[start:end]
    is_env = name.isupper() and match["sign"] == b"=" and not match["space"]
    is_env_line = is_env and _starts_a_line(before_name) and not written.endswith(b",")
    is_literal = bool(match["quote"]) or is_env_line
    value = written if is_literal else _without_what_follows(written)
    if regex(PLACEHOLDER).fullmatch(value) or value.lower() in _NOT_A_VALUE:
        return None
    if not is_literal and regex(_CODE).match(written):
        return None
    if is_env and name.endswith(b"TOKEN"):
        sureness = _Sureness.SURE

    if sureness < _Sureness.SURE or match["loose"]:
        is_secret = _looks_secret(name, value, sureness)
    elif match["quote"]:
        is_secret = not _is_harmless(name.lower(), value)
    elif is_env or match["sign"] == b">" or not regex(rb"[A-Za-z_]+").fullmatch(value):
        is_test_result = not is_env and name.lower() == b"pass"  # As in "PASS: case1".
        is_secret = (
            len(value) >= 4 and not is_test_result and not regex(_ANOTHER_VARIABLE).fullmatch(value)
        )
    else:  # A plain word is a value in YAML, and a variable or a type in code.
        is_yaml = b":" in match["sign"] and data[end : end + 1] in b"\r\n" and value.isalpha()
        is_secret = looks_generated(value) or (is_yaml and name.lower() not in (b"pass", value))
    return (start, start + len(value)) if is_secret else None


def _starts_a_line(before_name: bytes) -> bool:
    """Return whether a variable stands where a shell, Docker or a YAML list would set it."""
    return bool(regex(rb"(?:^|\n|export |-e |- )$").search(before_name))


def _without_what_follows(bare: bytes) -> bytes:
    """Cut a value at the next parameter of a URL or connection string, or at a closing mark."""
    rest = regex(rb"[&;][A-Za-z_ ]{1,30}=|</|\\n|[,;)}\]]{1,8}$|\.$").search(bare)
    return bare[: rest.start()] if rest else bare


def _looks_secret(name: bytes, value: bytes, sureness: _Sureness) -> bool:
    """Judge by the value, where the name or the syntax leaves doubt."""
    if sureness == _Sureness.POSSIBLE:
        if name.isupper() and name.endswith(b"TOKEN") and len(value) >= 8:
            return True
        if not looks_generated(value):
            return False
        may_be_cache_key = name.lower().endswith(b"key") and not name.isupper()
        return not (may_be_cache_key and regex(_HASH_OR_UUID).fullmatch(value))
    if looks_generated(value):
        return True
    letters_and_digits = rb"(?=.{0,99}[0-9])(?=.{0,99}[A-Za-z])[^\s/_()\\]{7,}+"
    if not regex(letters_and_digits).fullmatch(value):
        return False
    return not regex(rb"(?i)passw|^v?[0-9]").search(value)


def _is_harmless(name: bytes, value: bytes) -> bool:
    """Recognise a label, HTML's accesskey, or the code after a prompt such as "Password: "."""
    return (
        value.lower().replace(b" ", b"_").rstrip(b":") == name
        or value.startswith((b")", b", ", b" + ", b" % "))
        or bool(regex(rb"\+[\w.]+\+").fullmatch(value))
        or (name == b"accesskey" and len(value) == 1)
    )
