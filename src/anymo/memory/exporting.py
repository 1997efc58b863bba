"""Writes memory out for those who have no Anymo: as notes, or as a section of one file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from anymo.errors import InputError, StorageError
from anymo.memory.items import Item, is_private
from anymo.memory.markdown import format as markdown
from anymo.memory.triggers.cues import is_pinned
from anymo.safety.text import decode_with_encoding
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import STATE_FOLDER

_BEGIN = "<!-- anymo:begin -->"
_END = "<!-- anymo:end -->"
_REMARK = "<!-- `anymo memory export --to` rewrites this section. Edits inside it are lost. -->"


def to_folder(items: Sequence[Item], folder: Path) -> int:
    """Write a note for each item, and return how many. Only notes of the same keys are replaced."""
    if STATE_FOLDER in Path(os.path.realpath(folder)).parts:
        raise InputError(f"An export cannot go inside {STATE_FOLDER}/.")
    notes: dict[str, Item] = {}
    for item in items:
        names = (name.partition("/")[2] for name in markdown.file_names(item))
        free = (name for name in names if name not in notes and _may_write(folder / name, item))
        name = next(free, None)
        if name is None:
            raise InputError(f"{folder} has other files in the place of {item.key!r}.")
        notes[name] = item
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, item in notes.items():
            write_atomically(folder / name, markdown.render_plainly(item), sync=False)
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from error
    return len(notes)


def to_section(items: Sequence[Item], file: Path) -> int:
    """Make one marked section of a file list the items that are not private. Returns how many."""
    public = [item for item in items if not is_private(item)]
    public.sort(key=lambda item: not is_pinned(item))
    section = "\n".join([_BEGIN, _REMARK, "## Project memory", "", *map(_entry, public), _END])
    file = Path(os.path.realpath(file))  # CLAUDE.md is often a link to AGENTS.md.
    try:
        old = file.read_bytes() if file.exists() else b""
        new = _with_section(old, section, file.name)
        if new != old:
            write_atomically(file, new)
    except OSError as error:
        raise StorageError(f"Cannot write to {file}: {error.strerror}.") from error
    return len(public)


def _may_write(path: Path, item: Item) -> bool:
    if not os.path.lexists(path):
        return True
    try:
        fields = markdown.parse(path.read_bytes()).fields
    except (InputError, OSError):
        return False
    return (fields.get("namespace"), fields.get("key")) == item.slot


def _entry(item: Item) -> str:
    conditions = [f"for `{text}`" for text in item.paths + item.commands]
    conditions += [f"when {phrase}" for phrase in item.when]
    remark = f" ({', '.join(conditions)})" if conditions else ""
    entry = f"- **{' '.join(item.key.split())}**{remark}: {str(item.value).strip()}"
    return "\n  ".join(entry.splitlines()).replace("<!-- anymo:", "<!- - anymo:")


def _with_section(old: bytes, section: str, name: str) -> bytes:
    text, encoding = decode_with_encoding(old) if old else ("", "utf-8")
    if text is None:
        raise InputError(f"{name} is not text. Nothing was changed.")
    newline = "\r\n" if "\r\n" in text else "\n"
    section = section.replace("\n", newline)
    marks = list(re.finditer(rf"(?m)^[ \t]*({_BEGIN}|{_END})", text))
    if not marks:
        gap = newline if text.endswith("\n") else 2 * newline
        new = (text + gap if text else "") + section + newline
    elif [mark[1] for mark in marks] == [_BEGIN, _END]:
        new = text[: marks[0].start(1)] + section + text[marks[1].end() :]
    else:
        raise InputError(f"{name} must have one {_BEGIN} and then one {_END}. Nothing was changed.")
    encoding = "utf-8" if encoding.lower() == "ascii" else encoding
    try:
        if old and text.encode(encoding) != old:
            raise UnicodeError
        return new.encode(encoding)
    except UnicodeError:
        raise InputError(f"{name} is in {encoding}. Save it as UTF-8, and try again.") from None
