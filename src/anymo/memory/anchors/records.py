"""What an anchor is, and its stored form, which holds none of an item's text."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from anymo.memory.items import Content, Item

# Gives the names that items cite and the project has lost, by the id of each item that has any.
Missing = Callable[[Iterable[Item]], dict[str, tuple[str, ...]]]

# Kinds of anchors. The log holds these words.
PATH = "path"
MODULE = "module"  # A path that is written with dots.
GLOB = "glob"
DEFINITION = "definition"  # A function, type or variable that the project defines.
WORD = "word"  # Any other name in its code, such as a setting or a field.
PACKAGE_SCRIPT = "package script"
MAKE_TARGET = "make target"
TASK = "task"  # Of just, mise, rake and the like.

FILE_KINDS = (PATH, MODULE, GLOB)
SYMBOL_KINDS = (DEFINITION, WORD)
SCRIPT_KINDS = (PACKAGE_SCRIPT, MAKE_TARGET, TASK)

_SIGN_OF_A_NAME = r"[`/_(]|\.\w|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|file\b"
_SIGN_OF_A_SCRIPT = (
    r"\b(?:[mr]ake|npm|pnpm|yarn|bun|just|poe|run|composer|script|target|task|recipe)\b"
)


class Anchor(NamedTuple):
    """A path, symbol or script that an item cites, and that a project may have."""

    kind: str
    name: str  # As the item writes it.
    folder: str | None = None  # Where it starts: "" at the root, and None anywhere.


class Span(msgspec.Struct, frozen=True, array_like=True):
    """An anchor as a piece of its item's `cited_text`, so that forgetting the item forgets it."""

    kind: str
    place: str  # "root", "anywhere", or "scope" for the folder that the item's paths are in.
    start: int
    end: int

    def anchor_in(self, text: str, scope: str) -> Anchor:
        """Return the anchor, given the item's `cited_text` and its `scope_of`."""
        folder = {"root": "", "scope": scope}.get(self.place)
        return Anchor(self.kind, text[self.start : self.end], folder)


class Anchoring(msgspec.Struct, frozen=True):
    """The anchors of one revision."""

    id: str
    spans: tuple[Span, ...] = ()
    is_whole: bool = False  # If not, git's history must tell the rest.


def cited_text(item: Content) -> str:
    """Return the text that spans point into. Stored spans depend on its order."""
    return "\n".join((item.value or "", item.description, *item.commands, *item.paths))


def scope_of(item: Content) -> str:
    """Return the folder that an item's first glob is in, or "". Its text may start from there."""
    start = re.split(r"[*?\[{]", item.paths[0])[0] if item.paths else ""
    return start.rpartition("/")[0]


def anchors_at(spans: Iterable[Span], item: Content) -> dict[Span, Anchor]:
    """Read an item's spans. One of a kind from a newer Anymo is passed over."""
    text = cited_text(item)
    scope = scope_of(item)
    kinds = FILE_KINDS + SYMBOL_KINDS + SCRIPT_KINDS
    return {span: span.anchor_in(text, scope) for span in spans if span.kind in kinds}


def may_cite(item: Content) -> bool:
    """Tell quickly whether an item can have anchors at all."""
    has_a_sign = item.paths or re.search(f"{_SIGN_OF_A_NAME}|{_SIGN_OF_A_SCRIPT}", cited_text(item))
    return item.value is not None and bool(has_a_sign)
