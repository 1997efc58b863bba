"""Secrets in a column with a telling heading, in CSV and in printed tables."""

from collections.abc import Iterator

from anymo.safety.secret_names import Name
from anymo.safety.secret_values import (
    Span,
    is_secret_setting,
    line_prefix_end,
    looks_secret,
    regex,
    sureness_of,
)

_LONGEST_HEADER = 1000
_ENDS_A_CELL = rb"(?: [\w()]{1,12}+)?[\"*`]{0,2}+(?:[,;\t]| ?[\r\n]| ?\|| ?\xe2\x94|  )"
_BAR = "│".encode()
_SEPARATORS = (_BAR, b"|", b"\t", b",", b";", b"  ")
_PADDING = b" \r\"'`*"
_RULE = rb"(?:[-+=|: \r]|\xe2[\x94\x95].)++"


class Tables:
    """Reads the tables of one text, each only once."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._done = 0

    def secrets_under(self, name: Name) -> Iterator[Span]:
        """Yield the secrets of the table whose header holds this name, if there is one."""
        data = self._data
        if name.start < self._done or not regex(_ENDS_A_CELL).match(data, name.end):
            return
        end = data.find(b"\n", name.end)
        self._done = end if end >= 0 else len(data)
        start = data.rfind(b"\n", 0, name.start) + 1
        if end < 0 or end - start > _LONGEST_HEADER:
            return
        header = data[start:end]
        if b"=" in header or header.endswith((b",", b";", b":")) or regex(rb"\w\(").search(header):
            return  # Code.
        text = header[line_prefix_end(header) :].strip()
        separator = next((one for one in _SEPARATORS if one in text), None)
        if not separator:
            return
        headings = [header[left:right] for left, right in _cells(header, separator)]
        if all(regex(rb"(?:[\w#][\w ./()-]{0,40}+)?").fullmatch(one) for one in headings):
            yield from self._secrets_in_rows(headings, separator)

    def _secrets_in_rows(self, headings: list[bytes], separator: bytes) -> Iterator[Span]:
        data = self._data
        while self._done < len(data):
            start = self._done + 1
            end = data.find(b"\n", start)
            end = end if end >= 0 else len(data)
            row = data[start:end]
            if not regex(_RULE).fullmatch(row, line_prefix_end(row)):
                cells = _cells(row, separator)
                if len(cells) != len(headings):
                    return
                for heading, (left, right) in zip(headings, cells, strict=True):
                    if _is_secret_cell(heading, row[left:right], separator):
                        yield start + left, start + right
            self._done = end


def _cells(line: bytes, separator: bytes) -> list[Span]:
    """Return the range of each cell's content. A quoted cell may hold the separator."""
    start = line_prefix_end(line) if separator not in (b"\t", b"|") or line[:1] == b" " else 0
    if separator == b"  ":
        return [cell.span() for cell in regex(rb"\S++(?: \S++)*+").finditer(line, start)]
    cells = []
    cell = regex(rb"(?:[ ]?\"[^\"]{0,4096}+\")?(?:(?!\%b).)*+" % separator)
    while start <= len(line) and (match := cell.match(line, start)):
        content = match[0].strip(b" \r")
        if content[:1] == content[-1:]:
            content = content.strip(_PADDING)
        left = start + match[0].find(content)
        cells.append((left, left + len(content)))
        start = match.end() + len(separator)
    return cells


def _is_secret_cell(heading: bytes, value: bytes, separator: bytes) -> bool:
    is_text = b" " in value and (separator not in (b",", b";") or value.endswith(b"."))
    if is_text or not is_secret_setting(heading, value):
        return False
    # Tables in manuals, and aligned text, hold names and plain words under such headings.
    is_data = separator != b"  " and b"pass" in heading.lower() and heading.lower() != b"pass"
    return is_data or looks_secret(heading, value, sureness_of(heading))
