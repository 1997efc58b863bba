"""Reads a Jupyter notebook by cell, without its images."""

import json
import re

import msgspec

from anymo.safety.text import with_unix_newlines
from anymo.search.sources.formats.kinds import DAMAGED, Section, SkippedError, with_text

_MOST_VALUES = 10_000_000  # Parsed, this many take up to 1 GB.
_MOST_OUTPUT = 20_000  # Characters of one cell's output. A training log must not bury the code.
_EMBEDDED_FILE = re.compile(r"data:[\w.+/-]{1,100};base64,[A-Za-z0-9+/=]+")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

_Lines = str | list[str] | None


class _Forms(msgspec.Struct, rename={"plain": "text/plain", "markdown": "text/markdown"}):
    plain: _Lines = None
    markdown: _Lines = None


class _Output(msgspec.Struct):
    text: _Lines = None
    data: _Forms = msgspec.field(default_factory=_Forms)
    ename: str | None = None
    evalue: str | None = None


class _Cell(msgspec.Struct):
    source: _Lines = None
    input: _Lines = None  # Format 3 has code here.
    outputs: list[_Output] | None = None


class _Worksheet(msgspec.Struct):
    cells: list[_Cell]


class _Notebook(msgspec.Struct):
    cells: list[_Cell] | None = None
    worksheets: list[_Worksheet] | None = None  # Format 3.


def read_notebook(text: str) -> list[Section]:
    """Return each cell's source, followed by what it printed. Cells count from 1."""
    cells = enumerate(_cells(text), 1)
    return with_text((f"cell {number}", _text_of(cell)) for number, cell in cells)


def _cells(text: str) -> list[_Cell]:
    if sum(map(text.count, ",[{")) > _MOST_VALUES:  # One of these precedes each value.
        raise SkippedError(f"over {_MOST_VALUES:,} values")
    try:
        # The standard library's JSON, unlike msgspec's, takes the NaN that plots hold.
        notebook = msgspec.convert(json.loads(text), _Notebook)
    except (ValueError, RecursionError):
        raise SkippedError(DAMAGED) from None
    if notebook.cells is not None:
        return notebook.cells
    if notebook.worksheets is None:
        raise SkippedError(DAMAGED)
    return [cell for worksheet in notebook.worksheets for cell in worksheet.cells]


def _text_of(cell: _Cell) -> str:
    source = _plain(cell.source or cell.input)
    printed = "\n".join(filter(None, map(_printed, cell.outputs or ())))
    if len(printed) > _MOST_OUTPUT:
        # Cut between words, since half of a secret would not be recognised.
        end = max(printed.rfind(space, 0, _MOST_OUTPUT) for space in " \n")
        printed = printed[: end + 1]
    return f"{source}\n\n{printed}"


def _printed(output: _Output) -> str:
    if output.ename:
        return _plain(f"{output.ename}: {output.evalue or ''}")
    return _plain(output.text or output.data.markdown or output.data.plain)


def _plain(lines: _Lines) -> str:
    text = with_unix_newlines("".join(lines or ""))
    return _COLOUR_CODE.sub("", _EMBEDDED_FILE.sub("", text)).rstrip()
