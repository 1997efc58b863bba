"""What the index holds, and the interface of everything that feeds it."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec

from anymo.search.text.definitions import defined_names
from anymo.search.text.file_roles import Role, is_code, name_and_folders
from anymo.search.text.passages import cut
from anymo.search.text.terms import encoded_terms, terms

SCOPES = ("files", "code", "docs", "memory", "skills", "tools", "artifacts", "events")
Progress = Callable[[int, int], None]


class Document(msgspec.Struct, frozen=True):
    """One searchable thing. Every field is already redacted."""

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


# First line, last line, text and terms. A plain tuple crosses between processes fastest.
Passage = tuple[int, int, str, bytes]


class Writer(Protocol):
    """One source's part of the index, inside a transaction."""

    def stamps(self) -> Iterator[tuple[str, bytes]]:
        """Each known key, with the stamp that it was stored under."""

    def put(self, document: Document, passages: list[Passage], stamp: bytes = b"") -> None: ...

    def skip(self, key: str, path: str, reason: str, stamp: bytes) -> None:
        """Record why something is not indexed."""

    def remove(self, key: str) -> None: ...

    def next_turn(self, run_id: str) -> int:
        """Count one more message of a run."""

    def erase(self, key: str) -> None:
        """Remove it, and have its bytes destroyed before the index is next read."""

    def clear(self) -> None:
        """Erase everything."""


class Source(Protocol):
    """Anything searchable. Its cursor, opaque to the index, says how much has been read."""

    @property
    def name(self) -> str: ...

    @property
    def scopes(self) -> tuple[str, ...]:
        """Up to four scopes that its documents have."""

    def is_current(self, cursor: bytes) -> bool:
        """Whether nothing has changed since the cursor. Runs before every query."""

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Write what changed since the cursor (empty at first) and return the next one."""


class OccasionalSource(Source, Protocol):
    def is_worth_searching(self) -> bool:
        """If not, only a search that names its scope opens its index."""


def document_key(*identity: str) -> str:
    """A stable id that reveals nothing of what it names."""
    joined = "\0".join(identity).encode("utf-8", "surrogatepass")
    return hashlib.blake2b(joined, digest_size=8).hexdigest()


def content_hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def passages_of(document: Document, text: str) -> list[Passage]:
    pieces = list(cut(text))
    all_terms = passage_terms(document, [body for _, _, body in pieces])
    return [(*piece, found) for piece, found in zip(pieces, all_terms, strict=True)]


def passage_terms(document: Document, texts: list[str]) -> Iterator[bytes]:
    """What each passage is found by: its words, its document's name and what it defines."""
    name, folders = name_and_folders(document.path) if document.path else (document.title, "")
    markers = " ".join(["", *map(name_marker, terms(name))]).encode()
    heading = b" " + encoded_terms(f"{folders} {name} {document.title}")
    if document.speaker:  # Its title is only who spoke and when.
        markers, heading = b"", b""
    defines = document.path and is_code(document.path)
    for text in texts:
        found = encoded_terms(text) + markers + heading
        if defines and (names := defined_names(text)):
            found += " ".join(["", *map(definition_marker, names)]).encode()
        yield found
        heading = b""


def name_marker(term: str) -> str:
    # Four letters, so that "auth" and "authentication" meet.
    return "/" + term[:4]


def definition_marker(name: str) -> str:
    return "=" + name.replace("_", "").replace("$", "").lower()[:64]
