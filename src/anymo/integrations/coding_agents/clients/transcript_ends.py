"""Reads the latest records of a running conversation's transcript, for what its events lack."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_BYTES_READ = 2 << 20


def latest_records(path: str, *, containing: str) -> Iterator[dict[str, Any]]:
    """Yield the objects near the end of a JSON Lines file that hold a text, newest first."""
    if not os.path.isfile(path):
        return
    try:
        with open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _BYTES_READ, 0))
            end = file.read(_BYTES_READ)
    except OSError:
        return
    wanted = containing.encode("utf-8", "replace")
    for line in reversed(end.splitlines()):
        record = None
        if wanted in line:
            with suppress(ValueError, RecursionError):  # The first line and the last may be cut.
                record = json.loads(line)
        if isinstance(record, dict):
            yield record


def latest_answer(path: str) -> str:
    """Return the answer that ends a transcript of VS Code's or Copilot CLI's, if one does."""
    for record in latest_records(path, containing='.message"'):
        match record:
            case {"type": "user.message"} | {"data": {"toolRequests": [_, *_]}}:
                break
            case {"type": "assistant.message", "data": {"content": str(text)}} if text.strip():
                return text
    return ""
