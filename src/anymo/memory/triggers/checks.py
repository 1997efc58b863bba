"""Validates and redacts triggers on their way in."""

from collections.abc import Iterable
from typing import Any

from anymo.errors import InputError
from anymo.memory.triggers.commands import checked_command
from anymo.memory.triggers.globs import (
    MOST_ALTERNATIVES,
    alternatives,
    checked_glob,
    split_at_commas,
)
from anymo.safety.redact import redact

MOST_OF_A_KIND = 100
MAX_CHARACTERS = 300


def checked_always(given: Any) -> bool:
    """Return whether an item is pinned, or raise InputError."""
    if not isinstance(given, bool):
        raise InputError(f"`always` is True or False, not {given!r:.50}.")
    return given


def checked_paths(given: Any) -> tuple[str, ...]:
    """Return globs as they are stored, or raise InputError."""
    split = [glob for text in _checked_texts("paths", given) for glob in split_at_commas(text)]
    globs = _distinct(map(checked_glob, _checked_texts("paths", split)))
    count = 0
    for glob in globs:
        count += len(alternatives(glob))
        if count > MOST_ALTERNATIVES:
            raise InputError(f"The braces give more than the limit of {MOST_ALTERNATIVES} globs.")
    return globs


def checked_commands(given: Any) -> tuple[str, ...]:
    """Return the leading words of commands as they are stored, or raise InputError."""
    return _distinct(map(checked_command, _checked_texts("commands", given)))


def checked_occasions(given: Any) -> tuple[str, ...]:
    """Return `when` phrases as they are stored, or raise InputError."""
    return _distinct(_checked_texts("when", given))


def _checked_texts(field: str, given: Any) -> list[str]:
    """One text stands for a list of one. Empty ones are dropped, so "" clears the field."""
    texts = [given] if isinstance(given, str) else given
    is_list = isinstance(texts, list | tuple | set | frozenset)
    if not is_list or not all(isinstance(text, str) for text in texts):
        raise InputError(f"`{field}` is a list of texts.")
    if len(texts) > MOST_OF_A_KIND:
        raise InputError(f"`{field}` has more than the limit of {MOST_OF_A_KIND} entries.")
    if any(len(text) > MAX_CHARACTERS for text in texts):
        raise InputError(f"An entry of `{field}` is over the limit of {MAX_CHARACTERS} characters.")
    if any(text != text.encode("utf-8", "replace").decode() for text in texts):
        raise InputError(f"An entry of `{field}` is not valid Unicode. Check its encoding.")
    return [redact(" ".join(text.split())) for text in texts if text.strip()]


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
