"""Turns a change of memory, or a patch, into the signed lines that a page shows."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from markupsafe import Markup

from anymo.memory.items import Item
from anymo.memory.review import reviewed

# A sign and a text. The sign is "+", "-", " " for context, or "@" for a remark or a header.
SignedLine = tuple[str, str]
_MOST_COMPARED = 2000  # Lines or words. Comparing takes quadratic time.
_MOST_MARKED_LINES = 20
_CONTEXT = 3


def changed_lines(new: Item | None, old: Item | None) -> Iterator[SignedLine]:
    """Compare two revisions. Where a few lines replace as many, mark the changed words."""
    before = reviewed(old, new)
    after = reviewed(new, old)
    for is_equal, old_span, new_span in _compare(before, after):
        if is_equal:
            yield from _unchanged(
                before[old_span],
                follows_change=old_span.start > 0,
                precedes_change=old_span.stop < len(before),
            )
        else:
            yield from _replaced(before[old_span], after[new_span])


def patch_lines(text: str) -> Iterator[SignedLine]:
    """Split a unified diff into signed lines, telling a file's header from a removed line."""
    is_in_hunk = False
    lines = text.replace("\r\n", "\n").split("\n")
    for line, following in pairwise([*lines, ""]):
        if line.startswith("--- ") and following.startswith("+++ "):
            is_in_hunk = False
        if is_in_hunk and line.startswith(("+", "-", " ")):
            yield line[0], line[1:]
        else:
            yield "@", line
            if line.startswith("@@"):
                is_in_hunk = True


def _unchanged(
    lines: list[str], *, follows_change: bool, precedes_change: bool
) -> Iterator[SignedLine]:
    """Keep the lines next to a change, and replace a longer stretch between them by its count."""
    leading = _CONTEXT if follows_change else 0
    trailing = _CONTEXT if precedes_change else 0
    hidden = len(lines) - leading - trailing
    if hidden <= 1:
        yield from _signed(" ", lines)
        return
    yield from _signed(" ", lines[:leading])
    yield "@", f"{hidden:,} lines stay the same"
    yield from _signed(" ", lines[leading + hidden :])


def _replaced(removed: list[str], added: list[str]) -> Iterator[SignedLine]:
    if len(removed) == len(added) <= _MOST_MARKED_LINES:
        pairs = [_mark_words(old, new) for old, new in zip(removed, added, strict=True)]
        removed = [old for old, _ in pairs]
        added = [new for _, new in pairs]
    yield from _signed("-", removed)
    yield from _signed("+", added)


def _signed(sign: str, lines: list[str]) -> Iterator[SignedLine]:
    return ((sign, line) for line in lines)


def _mark_words(old: str, new: str) -> tuple[Markup, Markup]:
    before = re.findall(r"\w+|\W", old)
    after = re.findall(r"\w+|\W", new)
    old_html = Markup()
    new_html = Markup()
    for is_equal, old_span, new_span in _compare(before, after):
        form = Markup("{}" if is_equal else "<mark>{}</mark>")
        if before[old_span]:
            old_html += form.format("".join(before[old_span]))
        if after[new_span]:
            new_html += form.format("".join(after[new_span]))
    return old_html, new_html


def _compare(old: list[str], new: list[str]) -> Iterator[tuple[bool, slice, slice]]:
    """Yield corresponding stretches of the two lists, and whether they are equal."""
    if len(old) + len(new) > _MOST_COMPARED:
        yield False, slice(0, len(old)), slice(0, len(new))
        return
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    for kind, old_start, old_end, new_start, new_end in opcodes:
        yield kind == "equal", slice(old_start, old_end), slice(new_start, new_end)
