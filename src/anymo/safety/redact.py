"""Takes secrets and the home path out of text before it is stored."""

import json
import os
import re
from functools import cache, lru_cache

from anymo.safety.secrets import KEYWORDS, find_secrets

MASK = "[REDACTED]"


def redact(text: str) -> str:
    """Mask each secret and write the home folder as `~`. Every line keeps its number."""
    return hide_home(mask_secrets(text))


def redact_field(name: str, value: str) -> str:
    """Redact a JSON field's value, which its name alone may show to be a secret."""
    clean = redact(value)
    if clean == value and _is_telling(name[-64:]):
        label = f"{name[-64:]}: ".encode("utf-8", "replace")
        quoted = json.dumps(value[:4000], ensure_ascii=False).encode("utf-8", "replace")
        if any(start <= len(label + b'"Bearer ') for start, _ in find_secrets(label + quoted)):
            return MASK
    return clean


@lru_cache(maxsize=1024)
def _is_telling(name: str) -> bool:
    return any(word.decode() in name.lower() for word in (*KEYWORDS, b"authorization"))


def mask_secrets(text: str) -> str:
    data = text.encode("utf-8", "surrogatepass")
    spans = find_secrets(data)
    if not spans:
        return text
    pieces: list[bytes] = []
    done = 0
    for start, end in spans:
        if start >= done:
            pieces += (data[done:start], MASK.encode())
        if end > done:
            pieces.append(b"\n" * data.count(b"\n", max(start, done), end))
            done = end
    return b"".join([*pieces, data[done:]]).decode("utf-8", "surrogatepass")


def hide_home(text: str) -> str:
    home, name = _home(os.environ.get("HOME"))
    return _home_pattern(home).sub("~", text) if name and name in text else text


@cache
def _home(_variable: str | None) -> tuple[str, str]:
    home = os.path.expanduser("~")
    return home, os.path.basename(home)


@cache
def _home_pattern(home: str) -> re.Pattern[str]:
    # JSON and source code double Windows' backslashes, and URLs turn them around.
    path = r"(?:\\\\|\\|/)".join(map(re.escape, home.split("\\")))
    # The look-behind follows the literal, which lets the search skip ahead to it.
    if "\\" in home:
        return re.compile(rf"{path}(?![\w-])")
    return re.compile(rf"{path}(?:(?<![\w.~-]{path})|(?<=\\[nt]{path}))(?![\w-]|\.\w)")
