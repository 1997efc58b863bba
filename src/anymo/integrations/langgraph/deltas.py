"""A serialized value as copies from earlier ones and new bytes, so growth is stored only once.

Values are cut where MessagePack's own items begin. So what is new is whole items, which can be
read for secrets, and joining the pieces gives the same bytes whatever they mean.
"""

import base64
import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.payloads import is_kept_as_it_is
from anymo.safety.redact import redact

Place = tuple[int, int]  # An event's number, and a value's place in that event.
Piece = str | list[int]  # New bytes in Base64; or a place, a start and a length.
_CUT_FROM, _SHORTEST_COPY, _DEEPEST = 1024, 32, 20
# The length of a header by its first byte.
_ARRAYS = {**dict.fromkeys(range(0x90, 0xA0), 1), 0xDC: 3, 0xDD: 5}
_MAPS = {**dict.fromkeys(range(0x80, 0x90), 1), 0xDE: 3, 0xDF: 5}
_EXTENSIONS, _STRINGS = {0xC8: 4, 0xC9: 6}, {0xDA: 3, 0xDB: 5, 0xC5: 3, 0xC6: 5}
_raw_items = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


class Value:
    def __init__(self, place: Place, data: bytes, name: str) -> None:
        self.place, self.data, self.name = place, data, name
        self.labels: dict[int, bytes] = {}  # The key in front of a unit that is a map's value.

    @cached_property
    def units(self) -> list[bytes]:
        units: list[bytes] = []
        _cut(self.data, units, self.labels, 0)
        return units

    @cached_property
    def _starts(self) -> dict[bytes, int]:
        """Where each unit first is."""
        starts = [*accumulate(map(len, self.units), initial=0)][:-1]
        return dict(zip(reversed(self.units), reversed(starts), strict=True))

    @cached_property
    def _texts(self) -> dict[bytes, tuple[int, bytes]]:
        long = ((unit, at) for unit, at in self._starts.items() if len(unit) > _CUT_FROM)
        return {_body(u)[:64]: (at + len(u) - len(_body(u)), _body(u)) for u, at in long}

    def find(self, unit: bytes) -> tuple[int, int, int] | None:
        """Where the unit, or a text that it extends, is here; and that part's span in the unit."""
        if (at := self._starts.get(unit)) is not None:
            return at, 0, len(unit)
        if len(unit) > _CUT_FROM and (text := self._texts.get((body := _body(unit))[:64])):
            header = len(unit) - len(body)
            return (text[0], header, header + len(text[1])) if body.startswith(text[1]) else None
        return None


def pieces_of(value: Value, earlier: Sequence[Value]) -> tuple[list[Piece], bool]:
    """The pieces, and whether the new ones hold what the log would redact."""
    units, pieces, new, fresh, n = value.units, list[Piece](), bytearray(), list[int](), 0
    while n < len(units):
        source, (at, skip, stop) = next(
            ((each, found) for each in earlier if (found := each.find(units[n]))),
            (value, (0, 0, 0)),
        )
        end, length = n + 1, stop - skip
        while stop == len(units[n]) and end < len(units):
            if not source.data.startswith(units[end], at + length):
                break
            length += len(units[end])
            end += 1
        if length < _SHORTEST_COPY:
            new += b"".join(units[n:end])
            fresh += range(n, end)
        else:
            pieces += [*_literal(new + units[n][:skip]), [*source.place, at, length]]
            new = bytearray(units[n][stop:])
            fresh += [n] * bool(skip or new)
        n = end
    return [*pieces, *_literal(new)], _holds_a_secret(value, fresh)


def joined(place: Place, pieces_at: Callable[[Place], Sequence[Piece]]) -> bytes:
    """Newest first, asking each earlier value once for just the spans that are still wanted."""
    size = sum(len(_bytes(p)) if isinstance(p, str) else p[3] for p in pieces_at(place))
    data, wanted = bytearray(size), {place: [(0, size, 0)]}
    while wanted:
        spans, start = wanted.pop(place := max(wanted)), 0
        for piece in pieces_at(place):
            new = _bytes(piece) if isinstance(piece, str) else b""
            end = start + (len(new) if isinstance(piece, str) else piece[3])
            for first, last, to in spans:
                if (low := max(first, start)) < (high := min(last, end)):
                    to += low - first
                    if isinstance(piece, str):
                        data[to : to + high - low] = new[low - start : high - start]
                    else:
                        span = (piece[2] + low - start, piece[2] + high - start, to)
                        wanted.setdefault((piece[0], piece[1]), []).append(span)
            start = end
    return bytes(data)


def _cut(data: bytes, units: list[bytes], labels: dict[int, bytes], depth: int) -> None:
    kind = data[0] if len(data) > _CUT_FROM and depth < _DEEPEST else -1
    header = _ARRAYS.get(kind) or _MAPS.get(kind) or _EXTENSIONS.get(kind, 0)
    if kind in _EXTENSIONS:
        units.append(data[:header])
        return _cut(data[header:], units, labels, depth + 1)
    items = _items(data, header, is_map=kind in _MAPS) if header else []
    units.append(data[:header] if items else data)
    if kind in _ARRAYS and max(map(len, items), default=0) <= _CUT_FROM:
        units += items
        return None
    for n, item in enumerate(items):
        if kind in _MAPS and n % 2:
            labels[len(units)] = items[n - 1]
        _cut(item, units, labels, depth + 1)
    return None


def _items(data: bytes, header: int, *, is_map: bool) -> list[bytes]:
    """A map's keys and values, or an array's items. None if it only looks like one."""
    count = int.from_bytes(data[1:header]) if header > 1 else data[0] & 15
    try:
        as_array = b"\xdd" + (2 * count).to_bytes(4) + data[header:] if is_map else data
        return [*map(bytes, _raw_items(as_array))]
    except (msgspec.DecodeError, OverflowError, RecursionError):
        return []


def _body(unit: bytes) -> bytes:
    return unit[_STRINGS.get(unit[0], 0) :]


def _literal(data: bytearray) -> list[Piece]:
    return [base64.b64encode(data).decode()] if data else []


def _bytes(literal: str) -> bytes:
    return base64.b64decode(literal)


def _holds_a_secret(value: Value, fresh: list[int]) -> bool:
    text = b"\n".join(value.units[n] for n in fresh).decode("utf-8", "replace")
    fields = (
        {str(_read(value.labels[n])) if n in value.labels else value.name: _read(value.units[n])}
        for n in fresh
    )
    try:
        return redact(text) != text or not is_kept_as_it_is([*fields])
    except InputError:  # Too large or deep to be read through.
        return True


def _read(data: bytes) -> Any:
    """The texts and names in a unit, which may be no more than a header."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError, TypeError, UnicodeDecodeError):
        return _as_json(msgspec.msgpack.decode(data))
    return data.decode("utf-8", "replace")


def _as_json(item: Any) -> Any:
    match item:
        case dict():
            return {str(key): _as_json(inner) for key, inner in item.items()}
        case list():
            return [*map(_as_json, item)]
        case msgspec.msgpack.Ext():
            return _read(bytes(item.data))
        case bytes():
            return item.decode("utf-8", "replace")
    return item if isinstance(item, str | int) else None
