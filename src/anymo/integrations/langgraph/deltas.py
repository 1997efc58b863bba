"""A serialized value as copies from earlier ones and new bytes, so growth is stored only once.

Values are cut where MessagePack's own items begin. So what is new is whole items, which can be
read for secrets, and joining the pieces gives the same bytes whatever they mean.
"""

import base64
import contextlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.payloads import is_kept_as_it_is

Place = tuple[int, int]  # An event's number, and a value's place in that event.
Piece = str | list[int]  # New bytes in Base64; or a place, a start and a length.
_CUT_FROM, _SHORTEST_COPY, _DEEPEST = 1024, 32, 20
# The length of a header by its first byte.
_ARRAYS = {**dict.fromkeys(range(0x90, 0xA0), 1), 0xDC: 3, 0xDD: 5}
_MAPS = {**dict.fromkeys(range(0x80, 0x90), 1), 0xDE: 3, 0xDF: 5}
_EXTENSIONS, _STRINGS = {0xC8: 4, 0xC9: 6}, {0xDA: 3, 0xDB: 5, 0xC5: 3, 0xC6: 5}
_WHOLE_OBJECTS = {*_MAPS, *_EXTENSIONS, 0xC7}
_NAME = msgspec.msgpack.encode("name")  # As in {"name": "DB_PASSWORD", "value": ...}.
_raw_items = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


class Value:
    def __init__(self, place: Place, data: bytes, name: str) -> None:
        self.place, self.data, self.name = place, data, name

    @cached_property
    def units(self) -> list[bytes]:
        return _units(self.data, 0)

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
    if earlier and (appended := _appended(value, earlier[0])):
        return appended
    units, pieces, new, fresh, n = value.units, list[Piece](), bytearray(), list[int](), 0
    while n < len(units) and value.data:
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


def _appended(value: Value, old: Value) -> tuple[list[Piece], bool] | None:
    """The usual case, a list of messages that has grown, without a look at each old one."""
    new_at, old_at = (_ARRAYS.get(each.data[0], 0) for each in (value, old))
    if not (new_at and old_at and value.data.startswith(memoryview(old.data)[old_at:], new_at)):
        return None
    tail = value.data[new_at + len(old.data) - old_at :]
    count = _count(value.data, new_at) - _count(old.data, old_at)
    # A text can be a secret by the one before it, and a long tail may be found elsewhere.
    if count < 0 or len(tail) > 4 * _CUT_FROM or (tail and tail[0] not in _WHOLE_OBJECTS):
        return None
    copy: Piece = [*old.place, old_at, len(old.data) - old_at]
    pieces = [*_literal(value.data[:new_at]), copy, *_literal(tail)]
    return pieces, _is_secret(value.name, _read(b"\xdd" + count.to_bytes(4) + tail))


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


def _units(data: bytes, depth: int) -> list[bytes]:
    header, items = _cut(data, depth)
    if max(map(len, items), default=0) <= _CUT_FROM:
        return [header, *items]
    return [header, *(unit for item in items for unit in _units(item, depth + 1))]


def _cut(data: bytes, depth: int) -> tuple[bytes, list[bytes]]:
    """A large container's header and its items. Anything else is all header."""
    kind = data[0] if len(data) > _CUT_FROM and depth < _DEEPEST else -1
    size = _ARRAYS.get(kind) or _MAPS.get(kind) or _EXTENSIONS.get(kind, 0)
    if kind in _EXTENSIONS:
        return data[:size], [data[size:]]
    items = _items(data, size, is_map=kind in _MAPS) if size else []
    return data[:size] if items else data, items


def _items(data: bytes, header: int, *, is_map: bool) -> list[bytes]:
    """A map's keys and values, or an array's items. Empty if it only looks like one."""
    count = _count(data, header)
    try:
        as_array = b"\xdd" + (2 * count).to_bytes(4) + data[header:] if is_map else data
        return [*map(bytes, _raw_items(as_array))]
    except (msgspec.DecodeError, OverflowError, RecursionError):
        return []


def _count(data: bytes, header: int) -> int:
    return int.from_bytes(data[1:header]) if header > 1 else data[0] & 15


def _body(unit: bytes) -> bytes:
    return unit[_STRINGS.get(unit[0], 0) :]


def _literal(data: bytes | bytearray) -> list[Piece]:
    return [base64.b64encode(data).decode()] if data else []


def _bytes(literal: str) -> bytes:
    return base64.b64decode(literal)


def _holds_a_secret(value: Value, fresh: list[int]) -> bool:
    starts = [*accumulate(map(len, value.units), initial=0)]
    return _is_secret(value.name, _outline(value.data, [starts[n] for n in fresh], 0))


def _is_secret(name: str, content: Any) -> bool:
    try:
        return not is_kept_as_it_is({name: content})
    except InputError:  # Too large or deep to be read through.
        return True


def _outline(data: bytes, fresh: list[int], depth: int) -> Any:
    """What starts at these offsets, with the names and neighbours that can make it a secret."""
    header, items = _cut(data, depth)
    if not (items and fresh):
        return _read(data) if fresh or len(data) <= _CUT_FROM else None
    starts, inside = [*accumulate(map(len, items), initial=len(header))], defaultdict(list)
    for at in fresh:
        if (n := bisect_right(starts, at) - 1) >= 0:
            inside[n].append(at - starts[n])

    def item(n: int) -> Any:
        return _outline(items[n], inside.get(n, []), depth + 1)

    if data[0] in _MAPS:
        keys = {n - n % 2 for n in inside} | {
            n for n in range(0, len(items), 2) if items[n] == _NAME
        }
        return {str(item(n)): item(n + 1) for n in sorted(keys)}
    return [*map(item, sorted({*inside, *(n - 1 for n in inside if n)}))]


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
