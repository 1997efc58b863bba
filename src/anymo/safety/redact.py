"""Takes secrets and the home path out of text before it is stored."""

import os
import re
from functools import cache

from anymo.safety.secrets import find_secrets

MASK = "[REDACTED]"


def redact(text: str) -> str:
    """Mask each secret and write the home folder as `~`. Every line keeps its number."""
    return hide_home(mask_secrets(text))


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
    home = os.path.expanduser("~")
    name = os.path.basename(home)
    return _home_pattern(home).sub("~", text) if name and name in text else text


@cache
def _home_pattern(home: str) -> re.Pattern[str]:
    # JSON and source code double Windows' backslashes, and URLs turn them around.
    path = r"(?:\\\\|\\|/)".join(map(re.escape, home.split("\\")))
    # The look-behind follows the literal, which lets the search skip ahead to it.
    if "\\" in home:
        return re.compile(rf"{path}(?![\w-])")
    return re.compile(rf"{path}(?:(?<![\w.~-]{path})|(?<=\\[nt]{path}))(?![\w-]|\.\w)")
