"""What the index holds, and the interface of everything that feeds it."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Protocol

import msgspec

from anymo.search.text.definitions import defined_names
from anymo.search.text.file_roles import Role, is_code, name_and_folders
from anymo.search.text.passages import cut
from anymo.search.text.terms import encoded_terms, terms
from anymo.search.text.word_forms import stem_terms

SCOPES = ("files", "code", "docs", "memory", "skills", "tools", "artifacts", "events", "commits")
SHORT_HASH = 7  # The digits of a commit's hash that its title has, and that are indexed.
Progress = Callable[[int, int], None]


class Document(msgspec.Struct, frozen=True, array_like=True):
    """One searchable thing, already redacted. The index stores its fields in this order."""

    key: str
    scope: str
    title: str
    content_hash: str
    modified: int
    path: str | None = None
    role: int = Role.RECORD.value
    verified: bool = False
    run_id: str | None = None
    seq: int | None = None
    ref: str | None = None
    speaker: str | None = None  # Set for messages, with their number in the conversation.
    turn: int = 0
    namespace: str | None = None  # Set for memories, as is the next.
    store: str | None = None
    # For a file of pages, slides, sheets or cells: the first line of each, and what it is called.
    sections: tuple[tuple[int, str], ...] = ()
    files: tuple[str, ...] = ()  # For a commit: the paths that it changed.

    def section_at(self, line: int) -> tuple[int, str | None]:
        """Return the first line and the name of the section that holds a line, if any does."""
        following = bisect_right(self.sections, line, key=lambda section: section[0])
        return self.sections[following - 1] if following else (1, None)

    def has_hash(self, starts: tuple[str, ...]) -> bool:
        """Return whether a commit's hash starts in one of these ways."""
        return (self.ref or "").startswith(starts)


# First line, last line, text and terms. A plain tuple crosses between processes fastest.
Passage = tuple[int, int, str, bytes]


class Writer(Protocol):
    """One source's part of the index, inside a transaction."""

    def stamps(self) -> Iterator[tuple[str, bytes]]:
        """Yield each known key, with the stamp that it was stored under."""

    def put(self, document: Document, passages: list[Passage], stamp: bytes = b"") -> None:
        """Add a document, or replace the one with its key. `stamps` gives the stamp back."""

    def skip(self, key: str, path: str, reason: str, stamp: bytes) -> None:
        """Record why something is not indexed."""

    def remove(self, key: str) -> None:
        """Take a document, or the record that it was skipped, out of the index."""

    def next_turn(self, run_id: str) -> int:
        """Count one more message of a run, and return its number, from 1."""

    def erase(self, key: str) -> None:
        """Remove a document, and have its bytes destroyed before the index is next read."""

    def clear(self) -> None:
        """Erase everything."""


class Source(Protocol):
    """Anything searchable. Its cursor, opaque to the index, says how much has been read."""

    @property
    def name(self) -> str:
        """What the file of this source's index is called, without `.db`."""

    @property
    def scopes(self) -> tuple[str, ...]:
        """Up to four scopes that its documents have."""

    def is_current(self, cursor: bytes) -> bool:
        """Return whether nothing has changed since the cursor. It runs before every query."""

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Write what changed since the cursor (empty at first) and return the next one."""


class OccasionalSource(Source, Protocol):
    """A source that is empty in most workspaces, which then pay for no index of it."""

    def is_worth_searching(self) -> bool:
        """Return whether a search that names no scopes should open this source's index."""


def document_key(*identity: str) -> str:
    """Return a stable id that reveals nothing of what it names."""
    joined = "\0".join(identity).encode("utf-8", "surrogatepass")
    return hashlib.blake2b(joined, digest_size=8).hexdigest()


def content_hash(text: str) -> str:
    """Return the SHA-256 of a text, by which copies are recognised and quotes are cited."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def passages_of(document: Document, text: str) -> list[Passage]:
    """Cut a document's text into passages, each with the terms that find it."""
    pieces = list(_cut_by_section(document, text) if document.sections else cut(text))
    all_terms = passage_terms(document, [body for _, _, body in pieces])
    return [
        (first_line, last_line, body, found)
        for (first_line, last_line, body), found in zip(pieces, all_terms, strict=True)
    ]


def _cut_by_section(document: Document, text: str) -> Iterator[tuple[int, int, str]]:
    """No passage runs from one section into the next, so that each can be cited by one."""
    lines = text.split("\n")
    starts = [first_line - 1 for first_line, _ in document.sections]
    for start, end in pairwise([*starts, len(lines)]):
        for first_line, last_line, body in cut("\n".join(lines[start:end])):
            yield start + first_line, start + last_line, body


def passage_terms(document: Document, texts: list[str]) -> Iterator[bytes]:
    """Yield what finds each passage: its words, its document's name and what it defines."""
    name_markers = b""
    heading = b""
    name = ""
    if not document.speaker:  # A message's title is only who spoke and when.
        name, folders = document_name(document)
        name_markers = _each_after_a_space(map(name_marker, terms(name)))
        heading = b" " + encoded_terms(f"{folders} {name} {document.title}")
    may_define = is_code(document.path or "")
    for text in texts:
        markers = list(map(definition_marker, defined_names(text))) if may_define else []
        markers += stems_in(document, f"{name}\n{text}" if name else text)
        found = encoded_terms(text) + name_markers + heading
        yield found + _each_after_a_space(markers) if markers else found
        heading = b""  # Only the first passage has these.
        name = ""


def stems_in(document: Document, text: str) -> list[str]:
    """List the stems that some of a document's text has in languages other than English."""
    # Looking for a language in all code, and stemming every translation, would slow indexing.
    if document.role == Role.BUILT or (text.isascii() and is_code(document.path or "")):
        return []
    return stem_terms(text)


def document_name(document: Document) -> tuple[str, str]:
    """Return what a document is called, and the folders above it if it has a path."""
    if document.path:
        return name_and_folders(document.path)
    return document.title, ""


def name_marker(term: str) -> str:
    """Return the special term that says a word is in a document's name."""
    # Four letters, so that "auth" and "authentication" meet.
    return "/" + term[:4]


def definition_marker(name: str) -> str:
    """Return the special term that says a passage defines this name, in any naming style."""
    return "=" + in_any_style(name)[:64]


def in_any_style(text: str) -> str:
    """Make `parse_file`, `parseFile` and `$parseFile` the same."""
    return text.replace("_", "").replace("$", "").lower()


def _each_after_a_space(markers: Iterable[str]) -> bytes:
    return " ".join(["", *markers]).encode()
