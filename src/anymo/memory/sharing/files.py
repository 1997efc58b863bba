"""A shared item as a file that people commit, review and merge."""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from anymo.errors import AccessError, InputError, ThreatError
from anymo.memory.corrections import completed
from anymo.memory.items import DEFAULT_NAMESPACE, MAX_VALUE_BYTES, Content, Slot
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import mask_secrets
from anymo.safety.threats import find_threat

FOLDER = ".agents/memory"
MOST_FILES = 5000
MAX_FILE_BYTES = 2 * MAX_VALUE_BYTES
_CONFLICT = rb"(?m)^<{7}(?: |\r?$)(?s:.*?)^>{7}(?: |\r?$)"


class Listing(msgspec.Struct):
    """The files of one version of the folder, by name: their bytes, or why they are not used."""

    data: dict[str, bytes] = {}
    problems: dict[str, str] = {}


class Reading(msgspec.Struct):
    """What the files of a listing say."""

    contents: dict[str, Content] = {}
    problems: dict[str, str] = {}


def is_an_item(name: str) -> bool:
    """Tell whether a name in the folder is meant as memory."""
    lowered = name.lower()
    return lowered.endswith(".md") and lowered != "readme.md" and not name.startswith(".")


def path_of(name: str) -> str:
    """Return a file's path from the project's root, in a form that can be stored and shown."""
    return mask_secrets(f"{FOLDER}/{name}").encode("utf-8", "replace").decode()


def in_the_working_tree(root: Path) -> Listing:
    """Read the folder as it is on disk. No link is followed."""
    listing = Listing()
    try:
        names = sorted(filter(is_an_item, os.listdir(root / FOLDER)))
    except OSError:
        return listing
    folder = ContainedFolder(root, max_bytes=MAX_FILE_BYTES)
    for name in names[:MOST_FILES]:
        try:
            listing.data[name] = folder.read_exact([*FOLDER.split("/"), name])
        except AccessError as error:
            is_a_link = os.path.realpath(root / FOLDER / name) != str(root / FOLDER / name)
            listing.problems[name] = "it is a link" if is_a_link else str(error)
    return listing


def read(listing: Listing) -> Reading:
    """Check, redact and scan each file. Of two with one key, the first by name counts."""
    reading = Reading(problems=dict(listing.problems))
    names_by_slot: dict[Slot, str] = {}
    for name, data in sorted(listing.data.items()):
        try:
            content = _content_of(name, data)
            if content.slot in names_by_slot:
                raise InputError(f"it has the same key as {names_by_slot[content.slot]}")
        except (InputError, ThreatError) as error:
            reading.problems[name] = str(error)
        else:
            names_by_slot[content.slot] = name
            reading.contents[name] = content
    return reading


def write(root: Path, name: str, content: Content) -> None:
    """Write an item's file, or delete it if the content is a deletion."""
    folder = ContainedFolder(root)
    parts = [*FOLDER.split("/"), name]
    if content.value is None:
        with folder.parent(parts) as (dir_fd, own_name):
            os.unlink(own_name, dir_fd=dir_fd)
        return
    if folder.resolve("/".join(parts)) != tuple(parts):
        raise AccessError(f"{path_of(name)} is behind a link, and was not written.")
    folder.write("/".join(parts), markdown.render_plainly(content))


def free_name(content: Content, taken: Collection[str]) -> str:
    """Return the name for a new file: the key's words, and a hash if those are taken."""
    namespace = "" if content.namespace == DEFAULT_NAMESPACE else content.namespace
    stem = "-".join(filter(None, (namespace, markdown.slug_of(content.key))))
    name = f"{stem}.md"
    if is_an_item(name) and name not in map(str.lower, taken):
        return name
    digest = hashlib.sha256("\0".join(content.slot).encode()).hexdigest()[:6]
    return f"{stem or 'item'}.{digest}.md"


def _content_of(name: str, data: bytes) -> Content:
    if b">>>>>>>" in data and re.search(_CONFLICT, data):
        raise InputError("it has the markers of a merge conflict")
    note = markdown.parse(data)
    if note.body.startswith("---\n") and not note.fields:
        raise InputError("its frontmatter is not valid YAML")
    content = completed(notes.as_new(note, name), None)
    pattern = find_threat(content.text)
    if pattern:
        raise ThreatError(f"it matches the threat pattern {pattern}", pattern)
    return content
