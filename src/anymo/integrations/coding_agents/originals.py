"""Lets `connect --remove` give a file back exactly as it was.

Taking Anymo's entries out is usually enough. It is not if the file, an object in it or its folder
was empty before, or if the user had a value of their own where Anymo sets one. So the difference
is kept. It is in a private folder, and is not the whole file, since settings may hold keys.
"""

import difflib
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from anymo.storage.atomic import write_atomically
from anymo.storage.layout import data_folder

_PIECE = r"\s+|[{}\[\],]|[^\s{}\[\],]+"


class _Difference(msgspec.Struct, frozen=True):
    digest: str  # Of the text that it applies to.
    edits: list[tuple[int, int, str]]  # From which piece, up to which, and what stood there.


def keep_file(path: Path, original: str, *, after_removal: str) -> None:
    """Remember how a file that exists differs from what removing Anymo will leave."""
    left_pieces = re.findall(_PIECE, after_removal)
    original_pieces = re.findall(_PIECE, original)
    changes = difflib.SequenceMatcher(None, left_pieces, original_pieces).get_opcodes()
    edits = []
    for kind, start, end, original_start, original_end in changes:
        if kind != "equal":
            edits.append((start, end, "".join(original_pieces[original_start:original_end])))
    _write(path, msgspec.json.encode(_Difference(_digest(after_removal), edits)))


def original_of(path: Path, after_removal: str) -> str | None:
    """Return the file as it was, if that was kept and nothing else has changed in it since."""
    try:
        difference = msgspec.json.decode(_record_of(path).read_bytes(), type=_Difference)
    except (OSError, msgspec.DecodeError):
        return None
    if difference.digest != _digest(after_removal):
        return None
    pieces = re.findall(_PIECE, after_removal)
    for start, end, text in reversed(difference.edits):
        pieces[start:end] = [text]
    return "".join(pieces)


def keep_folder(folder: Path) -> None:
    """Remember that an empty folder was there before Anymo wrote into it."""
    _write(folder, b"")


def forget(path: Path) -> bool:
    """Drop what is remembered of a file or folder, and tell whether there was anything."""
    record = _record_of(path)
    if not record.is_file():
        return False
    record.unlink()
    with suppress(OSError):  # Only if it is empty.
        record.parent.rmdir()
    return True


def _write(path: Path, data: bytes) -> None:
    record = _record_of(path)
    with suppress(OSError):  # Without it, removing still works, though not byte for byte.
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(record, data)


def _record_of(path: Path) -> Path:
    return data_folder() / "originals" / _digest(os.fspath(path))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:32]
