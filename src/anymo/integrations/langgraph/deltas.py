"""Stores a serialized value as copies from earlier ones and new bytes, so growth is stored once.

Values are cut into units where MessagePack's own items begin. So what is new is whole items, which
can be read for secrets, and joining the pieces gives the same bytes whatever they mean.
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
_CUT_FROM = 1024  # A container of up to this many bytes stays one unit.
_SHORTEST_COPY = 32
_DEEPEST = 20
# The length of a header by its first byte.
_ARRAYS = {**dict.fromkeys(range(0x90, 0xA0), 1), 0xDC: 3, 0xDD: 5}
_MAPS = {**dict.fromkeys(range(0x80, 0x90), 1), 0xDE: 3, 0xDF: 5}
_EXTENSIONS = {0xC8: 4, 0xC9: 6}
_STRINGS = {0xDA: 3, 0xDB: 5, 0xC5: 3, 0xC6: 5}
_WHOLE_OBJECTS = {*_MAPS, *_EXTENSIONS, 0xC7}
_NAME = msgspec.msgpack.encode("name")  # As in {"name": "DB_PASSWORD", "value": ...}.
_raw_items = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


class Value:
    """The serialized bytes of one value, indexed on demand so that later ones can copy from it."""

    def __init__(self, place: Place, data: bytes, name: str) -> None:
        self.place = place
        self.data = data
        self.name = name

    @cached_property
    def units(self) -> list[bytes]:
        """The bytes, cut into headers and whole items. Joined, they are `data` again."""
        return _units(self.data, 0)

    @cached_property
    def _starts(self) -> dict[bytes, int]:
        """Where each unit first is."""
        starts = _offsets(self.units)[:-1]
        return dict(zip(reversed(self.units), reversed(starts), strict=True))

    @cached_property
    def _texts(self) -> dict[bytes, tuple[int, bytes]]:
        """Where each long text is, and the text, by its first 64 bytes."""
        texts = {}
        for unit, start in self._starts.items():
            if len(unit) > _CUT_FROM:
                text = _body(unit)
                texts[text[:64]] = start + len(unit) - len(text), text
        return texts

    def find(self, unit: bytes) -> tuple[int, int, int] | None:
        """Look for a unit here, or for a long text that the unit extends.

        Returns where the shared bytes start here, and where they start and stop in the unit.
        """
        start = self._starts.get(unit)
        if start is not None:
            return start, 0, len(unit)
        if len(unit) <= _CUT_FROM:
            return None
        body = _body(unit)
        found = self._texts.get(body[:64])
        if found is None:
            return None
        start, text = found
        if not body.startswith(text):
            return None
        header = len(unit) - len(body)
        return start, header, header + len(text)


def pieces_of(value: Value, earlier: Sequence[Value]) -> tuple[list[Piece], bool]:
    """Split a value into pieces, and tell whether the new ones hold what the log would redact."""
    if earlier:
        appended = _appended(value, earlier[0])
        if appended:
            return appended
    units = value.units
    pieces: list[Piece] = []
    new = bytearray()  # The bytes since the last copy.
    fresh: list[int] = []  # The indexes of the units that have new bytes.
    n = 0
    while n < len(units) and value.data:
        # The unit's bytes from `skip` to `stop` are at `start` in `source`. That may be none.
        source, (start, skip, stop) = _find(units[n], earlier) or (value, (0, 0, 0))
        end = n + 1
        length = stop - skip
        if stop == len(units[n]):  # The copy goes on for as long as the next units match too.
            while end < len(units) and source.data.startswith(units[end], start + length):
                length += len(units[end])
                end += 1
        if length < _SHORTEST_COPY:
            new += b"".join(units[n:end])
            fresh += range(n, end)
        else:
            pieces += _literal(new + units[n][:skip])
            pieces.append([*source.place, start, length])
            new = bytearray(units[n][stop:])
            if skip or new:
                fresh.append(n)
        n = end
    pieces += _literal(new)
    return pieces, _holds_a_secret(value, fresh)


def _find(unit: bytes, earlier: Sequence[Value]) -> tuple[Value, tuple[int, int, int]] | None:
    for source in earlier:
        found = source.find(unit)
        if found:
            return source, found
    return None


def _appended(value: Value, old: Value) -> tuple[list[Piece], bool] | None:
    """The usual case, a list of messages that has grown, without a look at each old one."""
    new_header = _ARRAYS.get(value.data[0], 0)
    old_header = _ARRAYS.get(old.data[0], 0)
    if not (new_header and old_header):
        return None
    if not value.data.startswith(memoryview(old.data)[old_header:], new_header):
        return None
    tail = value.data[new_header + len(old.data) - old_header :]
    count = _count(value.data, new_header) - _count(old.data, old_header)
    may_be_found_elsewhere = len(tail) > 4 * _CUT_FROM
    # A bare text may be a secret because of the item before it, as after "--password".
    needs_its_neighbour = tail and tail[0] not in _WHOLE_OBJECTS
    if count < 0 or may_be_found_elsewhere or needs_its_neighbour:
        return None
    copy: Piece = [*old.place, old_header, len(old.data) - old_header]
    pieces = [*_literal(value.data[:new_header]), copy, *_literal(tail)]
    return pieces, _is_secret(value.name, _read(_array(count, tail)))


def joined(place: Place, pieces_at: Callable[[Place], Sequence[Piece]]) -> bytes:
    """Put the value at a place together again.

    It goes from the newest value to the oldest, and asks each once for the spans still wanted.
    """
    size = sum(_length(piece) for piece in pieces_at(place))
    data = bytearray(size)
    # For each value: where a span starts and ends in it, and where that goes in `data`.
    wanted = {place: [(0, size, 0)]}
    while wanted:
        newest = max(wanted)
        spans = wanted.pop(newest)
        start = 0
        # One flat loop, since loading a long thread passes through here for each of its steps.
        for piece in pieces_at(newest):
            if isinstance(piece, str):
                new = base64.b64decode(piece)
                end = start + len(new)
            else:
                end = start + piece[3]
            for first, last, target in spans:
                low = max(first, start)
                high = min(last, end)
                if low >= high:
                    continue
                target += low - first
                if isinstance(piece, str):
                    data[target : target + high - low] = new[low - start : high - start]
                else:
                    seq, index, source_start, _ = piece
                    span = (source_start + low - start, source_start + high - start, target)
                    wanted.setdefault((seq, index), []).append(span)
            start = end
    return bytes(data)


def _units(data: bytes, depth: int) -> list[bytes]:
    header, items = _cut(data, depth)
    if max(map(len, items), default=0) <= _CUT_FROM:
        return [header, *items]
    units = [header]
    for item in items:
        units += _units(item, depth + 1)
    return units


def _cut(data: bytes, depth: int) -> tuple[bytes, list[bytes]]:
    """A large container's header and its items. Anything else is all header."""
    if len(data) <= _CUT_FROM or depth >= _DEEPEST:
        return data, []
    kind = data[0]
    if kind in _EXTENSIONS:
        header = _EXTENSIONS[kind]
        return data[:header], [data[header:]]
    header = _ARRAYS.get(kind) or _MAPS.get(kind, 0)
    items = _items(data, header) if header else []
    if not items:
        return data, []
    return data[:header], items


def _items(data: bytes, header: int) -> list[bytes]:
    """A map's keys and values, or an array's items. Empty if it only looks like one."""
    try:
        if data[0] in _MAPS:
            data = _array(2 * _count(data, header), data[header:])
        return list(map(bytes, _raw_items(data)))
    except (msgspec.DecodeError, OverflowError, RecursionError):
        return []


def _array(count: int, items: bytes) -> bytes:
    return b"\xdd" + count.to_bytes(4) + items


def _offsets(parts: Sequence[bytes], first: int = 0) -> list[int]:
    """Where each part starts when they are joined, and then where the last ends."""
    return list(accumulate(map(len, parts), initial=first))


def _count(data: bytes, header: int) -> int:
    """How many items a container has. A one-byte header holds that in its low four bits."""
    return int.from_bytes(data[1:header]) if header > 1 else data[0] & 0x0F


def _body(unit: bytes) -> bytes:
    return unit[_STRINGS.get(unit[0], 0) :]


def _literal(data: bytes | bytearray) -> list[Piece]:
    return [base64.b64encode(data).decode()] if data else []


def _length(piece: Piece) -> int:
    return len(base64.b64decode(piece)) if isinstance(piece, str) else piece[3]


def _holds_a_secret(value: Value, fresh: list[int]) -> bool:
    starts = _offsets(value.units)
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
    starts = _offsets(items, first=len(header))
    inside = defaultdict(list)  # For each item, the fresh offsets within it.
    for offset in fresh:
        n = bisect_right(starts, offset) - 1
        if n >= 0:
            inside[n].append(offset - starts[n])

    def item(n: int) -> Any:
        return _outline(items[n], inside.get(n, []), depth + 1)

    if data[0] in _MAPS:
        keys = {n - n % 2 for n in inside}  # Keys and values alternate.
        keys |= {n for n in range(0, len(items), 2) if items[n] == _NAME}
        return {str(item(n)): item(n + 1) for n in sorted(keys)}
    preceding = {n - 1 for n in inside if n > 0}
    return [item(n) for n in sorted(preceding.union(inside))]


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
            return [_as_json(inner) for inner in item]
        case msgspec.msgpack.Ext():
            return _read(bytes(item.data))
        case bytes():
            return item.decode("utf-8", "replace")
    return item if isinstance(item, str | int) else None
