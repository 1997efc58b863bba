"""Takes secrets and the home path out of text before it is stored."""

import json
import os
import re
from functools import cache, lru_cache

from anymo.safety.assignments import KEYWORDS
from anymo.safety.known_keys import MASK, mask_known_keys
from anymo.safety.secrets import find_secrets

_HEADERS = ("authorization", "cookie")


def redact(text: str) -> str:
    """Mask each secret and write the home folder as `~`. Every line keeps its number."""
    return hide_home(mask_secrets(text))


def redact_field(name: str, value: str) -> str:
    """Redact a field's value, which its name alone may show to be a secret."""
    if is_telling(name) and value != MASK:
        label = re.sub(r"[^\w-]", "_", name[-60:], flags=re.ASCII)
        probe = value[:4000]
        if label.lower().endswith(_HEADERS):
            label, probe = "token", probe.replace(" ", "")
        quoted = json.dumps(probe)
        whole = (len(label) + 3, len(label) + len(quoted) + 1)
        if whole in find_secrets(f"{label}: {quoted}".encode()):
            return MASK
    return redact(value)


def is_telling(name: str) -> bool:
    """Whether a field's name could say anything about its value."""
    return _is_telling(name[-60:])


@lru_cache(maxsize=1024)
def _is_telling(name: str) -> bool:
    return any(word in name.lower() for word in (*map(bytes.decode, KEYWORDS), *_HEADERS))


def mask_secrets(text: str) -> str:
    text = mask_known_keys(text)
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


def with_home_of(original: str, text: str) -> str:
    """Undoes `hide_home` in an edit of a file, if `~` can mean nothing else there."""
    was_hidden = "~/" not in original and hide_home(original) != original
    return text.replace("~/", f"{_home(os.environ.get('HOME'))[0]}/") if was_hidden else text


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
