"""Judges whether a value looks like a secret, and whether a name says that it is one.

The surer the name and the plainer the syntax, the less the value has to look like a secret.
"""

import enum
import re
from functools import cache, lru_cache

Span = tuple[int, int]
regex = cache(re.compile)  # Compiled on first use: most commands redact nothing.

_PLACEHOLDER = (
    rb"(?s)\$\{.*\}|\$\(.*|\$[A-Z_]+|\{.*\}|%s|%\(\w+\)s|%\w+%|<.*>|\[REDACTED\]|[\W_xX]*+"
)
_NOT_A_VALUE = frozenset(
    b"""str string bytes int bool boolean any none null nil true false yes no required optional
    text unknown undefined number object inherit buffer secretstr secretbytes""".split()
)
_VARIABLE = rb"(?i)\$.*|[a-z_.]{0,60}(?:secret|password|passwd|pwd|token|key)[a-z_.]*"
_HASH_OR_UUID = rb"[0-9a-f]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WORD = rb"[A-Z]?[a-z]{3,}+|[A-Z]{4,}+(?![a-z0-9])"
_CAMEL_CASE = rb"[A-Za-z][a-z]{2,}+(?:[A-Z][a-z]{2,}+)++"
_SURE_NAME = (
    rb"(?:secret|password|passwd|passphrase|_pwd|secret_string|mnemonic|(?:store|key|require)pass"
    rb"|(?:^|db_|user_|admin_|root_|smtp_|mail_|sql_|redis_|auth_|proxy_|ssh|ftp_|mq_|pg)pass"
    rb"|(?:secret|api|access|private|signing|encryption|account|master)_?key"
    rb"|(?:^|_)psk|pre_?shared_?key|^key_material)(?:_value)?$"
)
_POSSIBLE_NAME = rb"pwd$|token(?!iz)|credential|_key(?![a-z])|apikey|^key[12]$"
# What `cat -n`, grep, a diff, a comment or a container's log puts before a line.
_LINE_PREFIX = (
    rb"(?:[ ]{0,8}+[0-9]{1,7}+(?:\t|\xe2\x86\x92|[:|-])"
    rb"|(?=[\w-]{0,99}+[./])[\w./-]{1,160}?(?:[:-][0-9]{1,7}+[:-]|:(?![ /]))"
    rb"|[\w.-]{1,60}+ {2,20}+\| )?(?:[+<>#-](?![-+]))?"
)


class Sureness(enum.IntEnum):
    """How surely a name says that its value is a secret."""

    ORDINARY = 0
    POSSIBLE = 1  # csrf_token, STRIPE_KEY: the value must look generated.
    LIKELY = 2  # DB_PASSWORD_PROD: it must mix letters and digits.
    SURE = 3  # password, api_key: nearly any value is a secret.


@lru_cache(maxsize=4096)
def sureness_of(name: bytes) -> Sureness:
    """Return what a name, in any style of spelling, says about its value."""
    words = regex(rb"(?<=[a-z0-9])(?=[A-Z])|[-. ]").sub(b"_", name).lower()
    if regex(_SURE_NAME).search(words) or name.endswith((b"_DEFAULT_PASS", b"_PW")):
        return Sureness.SURE
    if b"secret" in words or b"passw" in words or words.endswith((b"_pass", b"_pw")):
        return Sureness.LIKELY
    if name in (b"pw", b"pwd", b"Pwd"):  # In capitals, it is the shell's folder.
        return Sureness.LIKELY
    if b"public_key" in words:
        return Sureness.ORDINARY
    if name == b"KEY" or regex(_POSSIBLE_NAME).search(words):
        return Sureness.POSSIBLE
    return Sureness.ORDINARY


def line_prefix_end(line: bytes) -> int:
    """Return where a line's own text starts, after any number, file name or mark of a diff."""
    prefix = regex(_LINE_PREFIX).match(line)
    return prefix.end() if prefix else 0


def is_placeholder(value: bytes) -> bool:
    """Return whether a value only stands for one, as `${PASSWORD}` and the mask do."""
    return bool(regex(_PLACEHOLDER).fullmatch(value))


def is_no_value(value: bytes) -> bool:
    """Return whether a value is a placeholder, a type or a constant such as `null`."""
    return value.lower() in _NOT_A_VALUE or is_placeholder(value)


def is_variable(value: bytes) -> bool:
    """Return whether a value is the name of another secret."""
    return bool(regex(_VARIABLE).fullmatch(value))


def looks_generated(value: bytes) -> bool:
    """Return whether digits, or changes of letter case, come too often for words."""
    if len(value) < 12 or b" " in value or b"://" in value:
        return False
    if regex(_CAMEL_CASE).fullmatch(value):
        return False
    changes = regex(rb"[A-Za-z][0-9]|[0-9][A-Za-z]").findall(value)
    return len(changes) >= 3 or len(regex(rb"[a-z][A-Z]").findall(value)) * 5 > len(value)


def looks_random(value: bytes) -> bool:
    """Return whether words make up so little of a value that it cannot be a name or code."""
    if len(value) < 8 or b" " in value or b"://" in value or not value.isascii():
        return False
    changes = regex(rb"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])|[a-z](?=[A-Z])").findall(value)
    if len(changes) < max(2, len(value) // 16) or regex(_CAMEL_CASE).fullmatch(value):
        return False
    words = [word for word in regex(_WORD).findall(value) if _can_be_said(word)]
    return sum(map(len, words)) * 5 < len(value) * 3


def _can_be_said(word: bytes) -> bool:
    vowels = len(word) - len(word.translate(None, b"aeiouyAEIOUY"))
    return vowels * 4 >= len(word) and not regex(rb"(?i)q[^ul]|j[^aeious]|z[^aeiouyz]").search(word)


def is_jumble(value: bytes) -> bool:
    """Return whether a value looks random, and is no name such as `Ed25519PrivateKey`."""
    camel_case = rb"[A-Za-z][a-z]++(?:[A-Z][a-z]++|[0-9]++)*+(?:[(\[]|$)"
    return looks_random(value) and not regex(camel_case).match(value)


def looks_like_password(value: bytes) -> bool:
    """Return whether a value is generated, or mixes letters and digits as people's choices do."""
    if looks_generated(value) or looks_random(value):
        return True
    letters_and_digits = rb"(?=.{0,99}[0-9])(?=.{0,99}[A-Za-z])[^\s/_()\\]{7,}+"
    if not regex(letters_and_digits).fullmatch(value):
        return False
    return not regex(rb"(?i)passw|^v?[0-9]").search(value)


def looks_secret(name: bytes, value: bytes, sureness: Sureness) -> bool:
    """Judge by the value, where the name or the syntax leaves doubt."""
    if sureness > Sureness.POSSIBLE:
        return looks_like_password(value)
    if name.isupper() and name.endswith(b"TOKEN") and len(value) >= 8:
        return True
    if not looks_generated(value) and not (len(value) >= 16 and looks_random(value)):
        return False
    may_be_cache_key = name.lower().endswith(b"key") and not name.isupper()
    if may_be_cache_key and regex(_HASH_OR_UUID).fullmatch(value):
        return bool(regex(rb"(?i)licen[cs]e|subscription|app|admin|auth|client").search(name))
    return True


def is_secret_setting(name: bytes, value: bytes) -> bool:
    """Judge a value that is certainly data, but is only probably the value of this name."""
    sureness = sureness_of(name)
    if not sureness or is_no_value(value):
        return False
    if looks_secret(name, value, sureness):
        return True
    is_path = value.startswith((b"/", b"./", b"~/", b"arn:")) or b"../" in value
    return sureness == Sureness.SURE and len(value) >= 6 and not is_path and not is_variable(value)
