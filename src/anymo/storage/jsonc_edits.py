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
    member_start: int = 0  # Where its name starts, if it has one.
    comma: int | None = None  # Where the comma after it is.


def load(text: str) -> Any:
    """Parse JSON with comments, or raise a ValueError that names the faulty line."""
    return _Parser(text).document().value


def insert(text: str, path: Path, value: Any) -> str:
    """Add a member, with any missing objects above it. A last step of 0 adds to a list."""
    container = _Parser(text).document()
    depth = 0
    while depth < len(path) - 1 and path[depth] in container.children:
        container = container.children[path[depth]]
        depth += 1
    name, *missing = path[depth:]
    for step in reversed(missing):
        value = [value] if step == 0 else {step: value}
    is_list_item = name == 0
    if not isinstance(container.value, list if is_list_item else dict):
        place = ".".join(map(str, path[:depth])) or "it"
        raise ValueError(f"{place} has the wrong type")

    member = json.dumps(value, indent=_indent_unit(text), ensure_ascii=False)
    if not is_list_item:
        member = f"{json.dumps(name)}: {member}"
    return _with_first_member(text, container, member)


def _with_first_member(text: str, container: _Node, member: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    outer_indent = _indent_at(text, container.start)
    added = f"\n{member}".replace("\n", newline + outer_indent + _indent_unit(text))
    if container.children:
        added += ","
    elif container.end == container.start + 2:  # Written as {} or [].
        added += newline + outer_indent
    inside = container.start + 1
    return text[:inside] + added + text[inside:]


def remove(text: str, path: Path) -> str:
    """Remove a member, and each container above it that this leaves with nothing in it."""
    parent = _Parser(text).document()
    for step in path[:-1]:
        parent = parent.children[step]
    node = parent.children[path[-1]]
    members = list(parent.children.values())

    before = text[: node.member_start]
    if not _ends_in_line_comment(before):  # The line break that ends a comment must stay.
        before = before.rstrip()
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    else:
        after = text[node.end :]
        previous_comma = members[-2].comma if len(members) > 1 else None
        if previous_comma is not None:
            before = before[:previous_comma] + before[previous_comma + 1 :]

    is_nothing_before = len(before.rstrip()) == parent.start + 1
    is_nothing_after = after.lstrip().startswith(("}", "]"))
    if len(members) == 1 and is_nothing_before and is_nothing_after:
        text = before.rstrip() + after.lstrip()
        return remove(text, path[:-1]) if len(path) > 1 else text
    return before + after


def _ends_in_line_comment(text: str) -> bool:
    last_line_start = text.rstrip().rfind("\n") + 1
    return bool(re.search(r"//[^\n]*\s*$", text[last_line_start:]))


def _indent_unit(text: str) -> str:
    match = re.search(r'\n([ \t]+)"', text)
    return match[1] if match else "  "


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


class _Parser:
    """Parses a text into nodes that remember where each value is written."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def document(self) -> _Node:
        token, start = self._next_token()
        node = self._value(token, start)
        leftover, _ = self._next_token()
        if leftover:
            raise self._error()
        return node

    def _next_token(self) -> tuple[str, int]:
        """Return the next token after any comments, and where it starts. It is empty at the end."""
        while self._position < len(self._text):
            match = _TOKEN.match(self._text, self._position)
            if not match:
                raise self._error()
            self._position = match.end()
            if match[2]:
                return match[2], match.start()
        return "", self._position

    def _value(self, token: str, start: int) -> _Node:
        value: Any
        children: dict[str | int, _Node] = {}
        if token == "{":
            children = self._members(closing="}")
            value = {name: child.value for name, child in children.items()}
        elif token == "[":
            children = self._members(closing="]")
            value = [child.value for child in children.values()]
        else:
            try:
                value = json.loads(token)
            except ValueError:
                raise self._error() from None
        return _Node(start=start, end=self._position, value=value, children=children)

    def _members(self, closing: str) -> dict[str | int, _Node]:
        """Read up to the closing bracket. An object's members go by name, a list's by position."""
        children: dict[str | int, _Node] = {}
        token, start = self._next_token()
        while token != closing:
            member_start = start
            name: str | int = len(children)
            if closing == "}":
                name = self._value(token, start).value
                if not isinstance(name, str) or self._next_token()[0] != ":":
                    raise self._error()
                token, start = self._next_token()
            child = self._value(token, start)
            child.member_start = member_start
            children[name] = child
            token, start = self._next_token()
            if token == ",":
                child.comma = start
                token, start = self._next_token()
            elif token != closing:
                raise self._error()
        return children

    def _error(self) -> ValueError:
        line = self._text.count("\n", 0, self._position) + 1
        return ValueError(f"invalid JSON at line {line}")
