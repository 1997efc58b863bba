"""Triggers as lines of frontmatter."""

import re
from collections.abc import Callable
from typing import Any

from anymo import frontmatter
from anymo.errors import InputError
from anymo.memory.items import TRIGGERS, Content
from anymo.memory.triggers.globs import split_at_commas

_YES = ("true", "yes", "on")
_NOTHING = ("", "null", "~")
_NO = ("false", "no", "off", *_NOTHING)


def trigger_in(block: str) -> str | None:
    """Return the name of the trigger that a field of frontmatter sets, if it does."""
    name, colon, _ = block.partition(":")
    name = name.strip("\"' ").lower()
    return name if colon and name in TRIGGERS else None


def trigger_lines(content: Content, quote: Callable[[str], str]) -> list[str]:
    """Write the triggers that are set."""
    lines = ["always: true"] if content.always else []
    lists = {"paths": content.paths, "commands": content.commands, "when": content.when}
    for name, texts in lists.items():
        if texts:
            lines.append(f"{name}:")
            lines += [f"  - {quote(text)}" for text in texts]
    return lines


def read_trigger(name: str, block: str) -> Any:
    """Return a field's value, which has yet to be checked."""
    mapping = frontmatter.mapping_in(block)
    value = next(iter(mapping.values())) if mapping else _as_plain_lines(block)
    if name == "always":
        return _as_truth(value)
    return "" if value in _NOTHING else value


def _as_plain_lines(block: str) -> list[str]:
    """People leave globs unquoted, and YAML cannot read one that starts with `*` or `{`."""
    first_line, *lines = block.split("\n")
    inline = first_line.partition(":")[2].partition(" #")[0].strip()
    if inline.startswith("[") and inline.endswith("]"):
        inline = inline[1:-1]
    entries = split_at_commas(inline)
    for line in lines:
        entries.append(re.sub(r"^\s*-\s+|(?:^|\s)#.*", "", line))
    return [entry.strip("\"' \t") for entry in entries]


def _as_truth(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in (*_YES, *_NO):
        raise InputError("its `always` is neither true nor false")
    return word in _YES
