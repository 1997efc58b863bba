"""Approved memory as `memory list` prints it."""

import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime

from anymo.cli.memory_options import DEFAULT_TYPE
from anymo.cli.output import local_time, shortened, styled
from anymo.memory.items import DEFAULT_NAMESPACE, Item, Slot
from anymo.memory.review import triggers_in_words

_GAP = "  "
_WIDEST_KEY_COLUMN = 48
_LONGEST_KEY_SHOWN = 100
_DEFAULTS = {"namespace": DEFAULT_NAMESPACE, "type": DEFAULT_TYPE, "store": "project"}


def table_of(items: Sequence[Item], last_given: Mapping[Slot, datetime]) -> list[str]:
    """Return a heading and the items' rows. A key that is too long for its column has a line."""
    keys = ["KEY", *(shortened(item.key, _LONGEST_KEY_SHOWN) for item in items)]
    key_width = max(width for width in map(_width_of, keys) if width <= _WIDEST_KEY_COLUMN)
    details = _in_line(_columns_of(items, last_given))
    lines = [styled(_GAP.join([_padded(keys[0], key_width), details[0], "VALUE"]), dim=True)]
    for item, key, detail in zip(items, keys[1:], details[1:], strict=True):
        if _width_of(key) > key_width:
            lines.append(styled(key, bold=True))
            key = ""
        cells = [styled(_padded(key, key_width), bold=True), styled(detail, dim=True)]
        lines.append(_GAP.join([*cells, summary_of(item)]))
    return lines


def summary_of(item: Item) -> str:
    """Return the start of an item's value, and of its triggers."""
    row = "(deleted)" if item.value is None else shortened(item.value, 70)
    triggers = ", ".join(text for _, text in triggers_in_words(item))
    return row + styled(f"  [{shortened(triggers, 70)}]", dim=True) if triggers else row


def _columns_of(items: Sequence[Item], last_given: Mapping[Slot, datetime]) -> list[list[str]]:
    """The columns between key and value. One that would hold only its default is left out."""
    columns = []
    for field, default in _DEFAULTS.items():
        cells = [getattr(item, field) for item in items]
        if set(cells) != {default}:
            columns.append([field.upper(), *("-" if cell == default else cell for cell in cells)])
    times = (last_given.get(item.slot) for item in items)
    given = [local_time(time) if time else "not given yet" for time in times]
    return [*columns, ["LAST GIVEN", *given]]


def _in_line(columns: list[list[str]]) -> list[str]:
    """Join columns into rows, with each column as wide as its longest cell."""
    padded = []
    for column in columns:
        width = max(map(len, column))
        padded.append([cell.ljust(width) for cell in column])
    return [_GAP.join(row) for row in zip(*padded, strict=True)]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width_of(text))


def _width_of(text: str) -> int:
    """At a terminal, a Chinese character takes two places, and an accent or vowel sign none."""
    spacing = [each for each in text if unicodedata.category(each) != "Mn"]
    wide = [each for each in spacing if unicodedata.east_asian_width(each) in ("W", "F")]
    return len(spacing) + len(wide)
