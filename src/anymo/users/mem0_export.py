"""Reads what mem0's `get_all` returns, as Python's values or from a file of JSON.

The library gives `{"results": [...]}`, its early versions a bare list, and the platform's client
pages with a `count`. People join those in a list, or write one on each line.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.times import parse_time
from anymo.safety.text import decode_text
from anymo.users.directory import mark_of

MAX_FILE_BYTES = 256 * 2**20
_LISTS = ("results", "memories")
_DEFAULT_LIMITS = (20, 100)  # Of `get_all`, now and in earlier versions.
_NOT_DETAILS = ("id", "memory", "user_id", "hash", "score", "updated_at")
_SPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined may each start with a BOM.


class Remembered(msgspec.Struct, frozen=True, kw_only=True):
    """One of mem0's memories."""

    position: str  # Such as "results[3]".
    user: str
    id: str
    text: str
    microseconds: int | None  # When it was last changed.
    last_day: date | None  # After this, mem0 hides it.
    details: dict[str, Any]  # Such as `agent_id`, `run_id`, `role` and `metadata`.


class Export(msgspec.Struct):
    """All memories of an export, and sentences about what it lacks or what was not read."""

    memories: list[Remembered] = []
    notices: list[str] = []


def read(export: object, user: str | None) -> Export:
    """Read a path, or mem0's own values. `user` gets the memories that name nobody.

    Raises:
        InputError: It is malformed. The error names the position.
    """
    if user is not None:
        mark_of(user)  # Raises for an invalid id.
    reader = _Reader(user)
    try:
        if isinstance(export, str | os.PathLike):
            for position, value in _values_in(export):
                reader.read(value, position)
        else:
            reader.read(export, position="")
    except InputError as error:
        raise InputError(f"{error} Nothing was stored.") from None
    except RecursionError:
        raise InputError("The export is nested too deeply. Nothing was stored.") from None
    return reader.finished()


class _Reader:
    def __init__(self, user: str | None) -> None:
        self._user = user
        self._export = Export()
        self._on_pages = 0
        self._promised = 0  # By the `count` of each first page.
        self._largest_count = 0
        self._full_lists = 0
        self._has_relations = False

    def read(self, value: Any, position: str) -> None:
        if isinstance(value, list | tuple):
            for index, each in enumerate(value):
                self.read(each, f"{position}[{index}]")
        elif _list_in(value):
            self._read_page(value, position)
        else:
            self._read_memory(value, position or "the top level")

    def finished(self) -> Export:
        notices = self._export.notices
        promised = max(self._promised, self._largest_count)
        if self._on_pages < promised:
            notices.append(
                f"The export has {self._on_pages:,} of the {promised:,} memories that its pages "
                "count. Export the other pages too."
            )
        if self._full_lists:
            notices.append(
                "A result has exactly as many memories as get_all gives by default, so mem0 may "
                "hold more. Export with a larger top_k (or limit)."
            )
        if self._has_relations:
            notices.append("The graph's relations were not imported.")
        return self._export

    def _read_page(self, page: Mapping[str, Any], position: str) -> None:
        name = _list_in(page)
        before = len(self._export.memories)
        self.read(page[name], f"{position}.{name}" if position else name)
        found = len(self._export.memories) - before
        count = page.get("count")
        if isinstance(count, int):
            self._on_pages += found
            if not page.get("previous"):
                self._promised += count
            self._largest_count = max(self._largest_count, count)
        elif found in _DEFAULT_LIMITS:
            self._full_lists += 1
        self._has_relations |= bool(page.get("relations"))

    def _read_memory(self, fields: Any, position: str) -> None:
        try:
            self._export.memories.append(_remembered(fields, position, self._user))
        except InputError as error:
            raise InputError(f"At {position}: {error}") from None


def _list_in(value: Any) -> str:
    """The name of a page's list of memories, or "" if this is no page."""
    if not isinstance(value, Mapping) or "memory" in value:
        return ""
    return next((name for name in _LISTS if name in value), "")


def _remembered(fields: Any, position: str, default_user: str | None) -> Remembered:
    if not isinstance(fields, Mapping) or "memory" not in fields:
        raise InputError(
            'This has no field "memory", as {"id": ..., "memory": ..., "user_id": ...} has. '
            "Save what mem0's get_all returns as JSON."
        )
    if not isinstance(fields["memory"], str | None):
        raise InputError("Its `memory` is not text.")
    user = _name_in(fields, "user_id") or default_user
    if user is None:
        raise InputError(
            "It has no user_id. Say who gets such memories with --user (in Python, user=)."
        )
    mark_of(user)  # Raises for an invalid id.
    return Remembered(
        position=position,
        user=user,
        id=_name_in(fields, "id"),
        text=fields["memory"] or "",
        microseconds=_microseconds(fields.get("updated_at") or fields.get("created_at")),
        last_day=_last_day(fields.get("expiration_date")),
        details={
            str(name): value
            for name, value in fields.items()
            if name not in _NOT_DETAILS and value not in (None, "", [], {})
        },
    )


def _name_in(fields: Mapping[str, Any], field: str) -> str:
    name = fields.get(field)
    if isinstance(name, bool | float | list | Mapping):
        raise InputError(f"Its `{field}` is neither text nor a whole number.")
    return "" if name is None else str(name)


def _microseconds(moment: Any) -> int | None:
    if not moment:
        return None
    if not isinstance(moment, str | date):
        raise InputError("Its time is not in ISO 8601, as 2026-03-01T14:30:00+00:00 is.")
    return parse_time(moment, start_of_day=True)


def _last_day(day: Any) -> date | None:
    try:
        return date.fromisoformat(str(day)[:10]) if day else None
    except ValueError:
        raise InputError("Its `expiration_date` is not a day such as 2026-03-01.") from None


def _values_in(path: Any) -> Iterator[tuple[str, Any]]:
    """Yield each JSON value of a file. If there are several, each is named by its line."""
    text = _text_of(path)
    decoder = json.JSONDecoder()
    start = _after_space(text, 0)
    if start == len(text):
        raise InputError(f"{path} is empty.")
    line = 1 + text.count("\n", 0, start)
    is_first = True
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise InputError(f"{path} is not JSON: {error}. Write it with json.dump.") from None
        end = _after_space(text, end)
        is_the_only_one = is_first and end == len(text)
        position = "" if is_the_only_one else f"line {line}"
        yield position, value
        line += text.count("\n", start, end)
        start = end
        is_first = False


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _text_of(path: Any) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of 256 MiB. Export fewer users at a time.")
    text = decode_text(data)
    if text is None:
        raise InputError(f"{path} is binary, not JSON. If it is an archive, unpack it.")
    return text
