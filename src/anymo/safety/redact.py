"""Takes secrets and the home path out of text before it is stored."""

import json
import os
import re
from functools import cache, lru_cache

from anymo.safety.known_keys import MASK, mask_known_keys
from anymo.safety.secret_names import KEYWORDS
from anymo.safety.secrets import find_secrets

_MOST_PASSES = 8
_LONG_TEXT = 8000
_NEARBY = 400
_HEADERS = ("authorization", "cookie")
_TELLING_WORDS = (*(keyword.decode() for keyword in KEYWORDS), *_HEADERS)


def redact(text: str) -> str:
    """Mask each secret and write the home folder as `~`. Every line keeps its number."""
    return hide_home(mask_secrets(text))


def redact_field(name: str, value: str) -> str:
    """Redact a field's value, which its name alone may show to be a secret."""
    if is_telling(name) and value != MASK and _is_secret_field(name, value):
        return MASK
    return redact(value)


def _is_secret_field(name: str, value: str) -> bool:
    """Write the field as `name: "value"`, and see whether all of the value is found secret."""
    label = re.sub(r"[^\w-]", "_", name[-60:], flags=re.ASCII)
    sample = value[:4000]
    if label.lower().endswith(_HEADERS):
        label = "token"
        sample = sample.replace(" ", "")
    line = f"{label}: {json.dumps(sample)}"
    inside_quotes = (len(f'{label}: "'), len(line) - 1)
    return inside_quotes in find_secrets(line.encode())


def is_telling(name: str) -> bool:
    """Return whether a field's name hints that its value may be a secret."""
    return _is_telling(name[-60:])


@lru_cache(maxsize=1024)
def _is_telling(name: str) -> bool:
    return any(word in name.lower() for word in _TELLING_WORDS)


def mask_secrets(text: str) -> str:
    """Replace each secret by the mask, keeping the line breaks that were inside it."""
    text = mask_known_keys(text)
    masked = _mask_once(text)
    # A mask changes what stands beside it, and so can bring another secret within a rule's reach.
    for _ in range(_MOST_PASSES):
        if masked == text or (len(masked) > _LONG_TEXT and _is_settled(masked)):
            break
        text = masked
        masked = _mask_once(text)
    return masked


def _is_settled(text: str) -> bool:
    """Look for more secrets only in the lines around the masks, which costs a long text less."""
    end = 0
    while (mask := text.find(MASK, end)) >= 0:
        start = text.rfind("\n", 0, max(0, mask - _NEARBY)) + 1
        end = text.find("\n", mask + _NEARBY) + 1 or len(text)
        while (last := text.rfind(MASK, mask + 1, end)) >= 0:
            mask = last
            end = text.find("\n", mask + _NEARBY) + 1 or len(text)
        lines = text[start:end]
        if _mask_once(lines) != lines:
            return False
    return True


def _mask_once(text: str) -> str:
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
    """Write the user's home folder as `~` wherever the text has it as a path."""
    home, name = _home(os.environ.get("HOME"))
    return _home_pattern(home).sub("~", text) if name and name in text else text


def with_home_of(original: str, text: str) -> str:
    """Undo `hide_home` in an edit of a file, if `~` can mean nothing else in the original."""
    if "~/" in original or hide_home(original) == original:
        return text
    home, _ = _home(os.environ.get("HOME"))
    return text.replace("~/", f"{home}/")


@cache
def _home(_variable: str | None) -> tuple[str, str]:
    """Return the home folder and its last name. The argument only keys the cache."""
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
