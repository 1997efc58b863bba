"""Edits JSON with comments in place, so that every other byte of a settings file stays.

New members go first in their container. That needs no change to the line before, and removing one
restores the original exactly.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

_TOKEN = re.compile(r'(\s+|//[^\n]*|/\*.*?\*/)|("(?:[^"\\\n]|\\.)*"|[{}\[\]:,]|[\w.+-]+)', re.S)
Path = Sequence[str | int]


class _Node(msgspec.Struct):
    start: int
    end: int
    value: Any
    children: dict[str | int, "_Node"] = {}
    member_start: int = 0  # Of its name, if it has one.
    comma: int | None = None  # Where the comma after it is.


def load(text: str) -> Any:
    """Raises ValueError, with the line, if the text is not JSON with comments."""
    return _Parser(text).document().value


def insert(text: str, path: Path, value: Any) -> str:
    """Add a member, with any missing objects above it. A last step of 0 adds to a list."""
    node, steps = _Parser(text).document(), list(path)
    while len(steps) > 1 and steps[0] in node.children:
        node = node.children[steps.pop(0)]
    for step in reversed(steps[1:]):
        value = [value] if step == 0 else {step: value}
    if not isinstance(node.value, list if steps[0] == 0 else dict):
        raise ValueError(
            f"{'.'.join(map(str, path[: len(path) - len(steps)])) or 'it'} has the wrong type"
        )
    newline = "\r\n" if "\r\n" in text else "\n"
    found = re.search(r'\n([ \t]+)"', text)
    unit, outer = found[1] if found else "  ", _indent_at(text, node.start)
    member = json.dumps(value, indent=unit, ensure_ascii=False)
    member = member if steps[0] == 0 else f"{json.dumps(steps[0])}: {member}"
    is_bare = node.end == node.start + 2
    ending = "," if node.children else newline + outer if is_bare else ""
    added = f"\n{member}".replace("\n", newline + outer + unit) + ending
    return text[: node.start + 1] + added + text[node.start + 1 :]


def remove(text: str, path: Path) -> str:
    """Remove a member, and each container above it that this leaves with nothing in it."""
    parent = _Parser(text).document()
    for step in path[:-1]:
        parent = parent.children[step]
    node, siblings = parent.children[path[-1]], list(parent.children.values())
    before = text[: node.member_start]
    if not re.search(r"//[^\n]*\s*$", before[before.rstrip().rfind("\n") + 1 :]):
        before = before.rstrip()  # But the line break that ends a comment must stay.
    after = (
        text[node.end :]
        if node.comma is None
        else text[node.end : node.comma] + text[node.comma + 1 :]
    )
    if node.comma is None and len(siblings) > 1 and (comma := siblings[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    is_empty = before.rstrip().endswith(("{", "[")) and after.lstrip().startswith(("}", "]"))
    if is_empty and len(siblings) == 1 and len(before.rstrip()) == parent.start + 1:
        text = before.rstrip() + after.lstrip()
        return remove(text, path[:-1]) if len(path) > 1 else text
    return before + after


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0

    def document(self) -> _Node:
        node = self._value(*self._next())
        if self._next()[0]:
            raise self._error()
        return node

    def _next(self) -> tuple[str, int]:
        while self._position < len(self._text):
            if not (match := _TOKEN.match(self._text, self._position)):
                raise self._error()
            self._position = match.end()
            if match[2]:
                return match[2], match.start()
        return "", self._position

    def _value(self, token: str, start: int) -> _Node:
        if token not in ("{", "["):
            try:
                return _Node(start, self._position, json.loads(token))
            except ValueError:
                raise self._error() from None
        closing = "}" if token == "{" else "]"
        children: dict[str | int, _Node] = {}
        token, at = self._next()
        while token != closing:
            name, member_start = len(children), at
            if closing == "}":
                name = self._value(token, at).value
                if not isinstance(name, str) or self._next()[0] != ":":
                    raise self._error()
                token, at = self._next()
            child = children[name] = self._value(token, at)
            child.member_start = member_start
            token, at = self._next()
            if token == ",":
                child.comma = at
                token, at = self._next()
            elif token != closing:
                raise self._error()
        values = {name: child.value for name, child in children.items()}
        return _Node(
            start, self._position, values if closing == "}" else [*values.values()], children
        )

    def _error(self) -> ValueError:
        return ValueError(
            f"invalid JSON at line {self._text.count(chr(10), 0, self._position) + 1}"
        )
