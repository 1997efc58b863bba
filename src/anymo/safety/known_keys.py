"""The keys that this process uses. They are masked by value, whatever they look like."""

import json
import os
import re
import threading
from collections.abc import Callable

MASK = "[REDACTED]"
# A very short key would match inside ids and words, so it counts only where it stands alone.
_SHORTEST, _ANYWHERE_FROM = 4, 8
ENVIRONMENT = threading.RLock()  # Held while keys are hidden from it, and to read them.
_forms: tuple[str, ...] = ()
_pattern: re.Pattern[str] | None = None


def protect(key: str) -> None:
    from urllib.parse import quote, quote_plus

    global _forms, _pattern
    if len(key) >= _SHORTEST:
        escaped = json.dumps(key)[1:-1]
        forms = {key, escaped, escaped.replace("/", "\\/"), repr(key)[1:-1]}
        forms |= {quote(key), quote(key, safe=""), quote_plus(key)}
        _forms = tuple(sorted({*_forms, *forms}, key=len, reverse=True))
        _pattern = re.compile(
            "|".join(
                re.escape(form)
                if len(form) >= _ANYWHERE_FROM
                else rf"(?<!\w){re.escape(form)}(?!\w)"
                for form in _forms
            )
        )


def mask_known_keys(text: str) -> str:
    return _pattern.sub(MASK, text) if _pattern else text


def child_environment() -> dict[str, str]:
    """For a process that acts for an agent: no key of ours, and no right to decide."""
    with ENVIRONMENT:
        kept = {name: text for name, text in os.environ.items() if mask_known_keys(text) == text}
    for name in ("ANYMO_OPERATOR_KEY", "ANYMO_AUDIT_KEY", "ANYMO_WRITER_KEY"):
        kept.pop(name, None)
    if re.search(r"://[^/@]*:[^/@]*@|password=", kept.get("ANYMO_LOG_URL", "")):
        del kept["ANYMO_LOG_URL"]
    return kept | {"ANYMO_ACTOR": "agent"}


class MaskedStream:
    """Passes text on as it arrives, but holds back an end that may be the start of a key."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._held = write, ""

    def write(self, text: str) -> None:
        text = mask_known_keys(self._held + text)
        tails = range(max(len(text) - len(_forms[0]), 0), len(text)) if _forms else ()
        starts = (n for n in tails if any(form.startswith(text[n:]) for form in _forms))
        cut = next(starts, len(text))
        self._held = text[cut:]
        if cut:
            self._write(text[:cut])

    def finish(self) -> None:
        held, self._held = self._held, ""
        if held:
            self._write(held)
