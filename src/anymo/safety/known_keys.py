"""The keys that this process uses. They are masked by value, whatever they look like."""

import json
import os
import re
from _thread import RLock  # The same as in `threading`, whose import every hook would pay for.
from collections.abc import Callable

MASK = "[REDACTED]"
# A very short key would match inside ids and words, so it counts only where it stands alone.
_MASKED_ANYWHERE_FROM = 8
_SHORTEST_KEY = 4
# Held while keys are hidden from the environment, and to read them from it.
ENVIRONMENT = RLock()
_forms: tuple[str, ...] = ()  # Every spelling of every key, longest first.
_pattern: re.Pattern[str] | None = None


def protect(key: str) -> None:
    """Mask this key from now on, also where it is escaped for JSON, Python or a URL."""
    global _forms, _pattern
    if len(key) < _SHORTEST_KEY:
        return
    _forms = tuple(sorted({*_forms, *_spellings(key)}, key=len, reverse=True))
    _pattern = re.compile("|".join(map(_pattern_of, _forms)))


def _spellings(key: str) -> set[str]:
    from urllib.parse import quote, quote_plus

    in_json = json.dumps(key)[1:-1]
    in_code = {key, in_json, in_json.replace("/", "\\/"), repr(key)[1:-1]}
    in_urls = {quote(key), quote(key, safe=""), quote_plus(key)}
    return in_code | in_urls


def _pattern_of(form: str) -> str:
    if len(form) >= _MASKED_ANYWHERE_FROM:
        return re.escape(form)
    return rf"(?<!\w){re.escape(form)}(?!\w)"


def mask_known_keys(text: str) -> str:
    """Replace every key that was given to `protect` by the mask."""
    return _pattern.sub(MASK, text) if _pattern else text


def child_environment() -> dict[str, str]:
    """Return the environment for an agent's process: none of our keys, and no right to decide."""
    with ENVIRONMENT:
        kept = {name: text for name, text in os.environ.items() if mask_known_keys(text) == text}
    for name in ("ANYMO_OPERATOR_KEY", "ANYMO_AUDIT_KEY", "ANYMO_WRITER_KEY", "ANYMO_MCP_TOKEN"):
        kept.pop(name, None)
    if re.search(r"://[^/@]*:[^/@]*@|password=", kept.get("ANYMO_LOG_URL", "")):
        del kept["ANYMO_LOG_URL"]
    return kept | {"ANYMO_ACTOR": "agent"}


class MaskedStream:
    """Passes text on as it arrives, but holds back an end that may be the start of a key."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._held = ""

    def write(self, text: str) -> None:
        """Mask the next piece of text, and pass on as much of it as is known to be safe."""
        text = mask_known_keys(self._held + text)
        cut = _start_of_unfinished_key(text)
        self._held = text[cut:]
        if cut:
            self._write(text[:cut])

    def finish(self) -> None:
        """Pass on what was held back, since no more text can complete a key."""
        held = self._held
        self._held = ""
        if held:
            self._write(held)


def _start_of_unfinished_key(text: str) -> int:
    """Return where the text's end could be a key's beginning, or else the text's length."""
    longest = len(_forms[0]) if _forms else 0
    for start in range(max(len(text) - longest, 0), len(text)):
        tail = text[start:]
        if any(form.startswith(tail) for form in _forms):
            return start
    return len(text)
