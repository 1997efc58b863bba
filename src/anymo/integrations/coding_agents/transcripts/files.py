"""Streams the JSON objects of a transcript's file."""

import io
import json
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from anymo.errors import InputError
from anymo.integrations.coding_agents.transcripts.gemini import is_gemini
from anymo.integrations.coding_agents.transcripts.records import (
    Line,
    Tally,
    object_at,
    written_time,
)
from anymo.integrations.coding_agents.transcripts.times import microseconds
from anymo.search.documents import Progress

MAX_LINE = 32 << 20
MAX_DOCUMENT = 256 << 20


def objects_of(path: Path, progress: Progress, tally: Tally) -> Iterator[Line]:
    """Yield the object on each line, or the one that is spread over all of them.

    `progress` is called with the bytes read and the file's size.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        lines = _lines(path, file, tally)
        is_at_the_start = True
        for number, line in enumerate(lines):
            tally.line_number = number + 1
            opens_a_document = is_at_the_start and line and line.strip() == "{"
            if opens_a_document and path.suffix.lower() == ".json":
                yield _document(path, lines)
                break
            parsed = "over 32 MB" if line is None else _parsed(line)
            is_at_the_start = is_at_the_start and parsed == ""
            if isinstance(parsed, dict):
                yield parsed
            elif parsed:
                tally.passed_over[parsed] += 1
            if size and number % 200 == 0:
                progress(min(file.tell(), size - 1), size)
    progress(size, size)


def parents_first(paths: Sequence[Path]) -> list[Path]:
    """Put Codex's forks last, oldest first, since only a parent's own file has its true times."""
    return sorted(paths, key=_forked_at) if len(paths) > 1 else list(paths)


def _forked_at(path: Path) -> int:
    """When the fork in this file was made, or zero if it is not a fork."""
    if not os.path.isfile(path):  # A pipe can be read only once.
        return 0
    with suppress(OSError), path.open("rb") as file, closing(_lines(path, file, Tally())) as lines:
        header = _parsed(next(lines, None) or "")
        if isinstance(header, dict) and object_at(header, "payload").get("forked_from_id"):
            return microseconds(written_time(header)) or 1
    return 0


def _document(path: Path, rest: Iterator[str | None]) -> Line:
    """Gemini CLI's older chats are one indented object, which has to be read whole."""
    text = io.StringIO()
    text.write("{")
    for line in rest:
        if line is None or text.tell() + len(line) > MAX_DOCUMENT:
            raise InputError(f"{path} is too large: over 256 MB in one object, or 32 MB in a line.")
        text.write(line)
    parsed = _parsed(text.getvalue())
    if isinstance(parsed, str):
        raise InputError(
            f"{path} starts as one JSON object, but is {parsed}. Was it cut short or edited?"
        )
    if not is_gemini(parsed):
        raise InputError(f"{path} is not a chat of Gemini CLI. Other formats must be JSON Lines.")
    return parsed


def _lines(path: Path, file: IO[bytes], tally: Tally) -> Generator[str | None, None, None]:
    """Yield each line, or None for one that is too long to hold."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    is_compressed = path.suffix.lower() == ".zst"
    data: IO[bytes] = zstd.ZstdFile(file) if is_compressed else file  # type: ignore[assignment]
    text = io.TextIOWrapper(data, "utf-8-sig", "surrogateescape")
    try:
        while line := text.readline(MAX_LINE):
            if len(line) < MAX_LINE:
                yield line
                continue
            while line and not line.endswith("\n"):
                line = text.readline(MAX_LINE)
            yield None
    except (EOFError, zstd.ZstdError):
        tally.passed_over["not JSON"] += 1  # The file was cut.
    finally:
        text.close()


def _parsed(line: str) -> Line | str:
    """The line's object, or else why it has none. That reason is empty for a blank line."""
    try:
        if not line.isascii():
            line.encode()
        record = json.loads(line) if line.strip() else ""
    except UnicodeEncodeError:
        return "not UTF-8"
    except (ValueError, RecursionError):
        return "not JSON"
    return record if isinstance(record, dict) or record == "" else "not JSON"
