"""What a memory is."""

import unicodedata
from datetime import datetime
from typing import Any, Literal

import msgspec

from anymo.config import MEMORY_TYPES
from anymo.errors import InputError
from anymo.safety.redact import redact, redact_field

TEAM = "team_reserved"
NAMESPACES = ("user", "project", "workspace", "skill", TEAM)
DEFAULT_NAMESPACE = "project"
MAX_KEY_CHARACTERS = 1000
MAX_VALUE_BYTES = 1 << 20

Status = Literal["proposed", "approved", "rejected", "superseded", "undone", "withdrawn"]
Slot = tuple[str, str]  # A namespace and a key.


class Content(msgspec.Struct, frozen=True, kw_only=True):
    """What is reviewed. A value of None asks for the item's deletion."""

    namespace: str = DEFAULT_NAMESPACE
    key: str
    value: str | None
    type: str = ""
    title: str = ""
    description: str = ""
    frontmatter: str = ""  # A person's own fields and comments, as they wrote them.

    @property
    def slot(self) -> Slot:
        return self.namespace, self.key

    @property
    def text(self) -> str:
        """Everything that a reader could be shown."""
        parts = (self.key, self.title, self.description, self.frontmatter, self.value)
        return "\n".join(filter(None, dict.fromkeys(parts)))

    def says_the_same_as(self, other: "Content") -> bool:
        return all(getattr(self, f) == getattr(other, f) for f in Content.__struct_fields__)


class Revision(Content, frozen=True, kw_only=True):
    """One version of an item, as its event holds it."""

    id: str
    parents: tuple[str, ...] = ()
    path: str  # Of its file, under the memory folder.
    origin: Literal["person", "agent", "file", "import", "sync", "transfer", "undo", "team"]
    source: str | None = None  # The file that it was read from.
    source_hash: str | None = None
    run_id: str | None = None
    seq: int | None = None  # The event of that run in which a person said it.
    allowed_threat: str | None = None

    def is_based_on(self, other: "Revision | None") -> bool:
        return self.parents == ((other.id,) if other else ())


class Item(Revision, frozen=True, kw_only=True):
    """A revision, with what has become of it."""

    status: Status = "proposed"
    created: datetime
    decided: datetime | None = None
    duplicate: bool = False  # The write added nothing, and this item was there already.
    base_changed: bool = False  # The value changed between the proposal and its approval.

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        del fields["source_hash"], fields["frontmatter"]
        return {"id": self.id, "status": self.status, **fields, "parents": list(self.parents)}


def content_of(revision: Content) -> Content:
    return Content(**{name: getattr(revision, name) for name in Content.__struct_fields__})


def checked_slot(key: str, namespace: str) -> Slot:
    if not isinstance(key, str) or not key.strip() or len(key) > MAX_KEY_CHARACTERS:
        raise InputError(f"A key is text of 1 to {MAX_KEY_CHARACTERS:,} characters.")
    _check_unicode(key)
    clean = redact(unicodedata.normalize("NFC", key.strip()))
    return checked_choice("namespace", namespace, NAMESPACES), clean


def checked_choice(what: str, given: str, choices: tuple[str, ...]) -> str:
    if (choice := str(given).strip().lower()) not in choices:
        raise InputError(f"Unknown {what} {given!r}. Use one of: {', '.join(choices)}.")
    return choice


def checked(content: Content) -> Content:
    """The content, validated and redacted."""
    namespace, key = checked_slot(content.key, content.namespace)
    value, notes = content.value, (content.title, content.description, content.frontmatter)
    if not isinstance(value, str) or not value.strip():
        raise InputError("A value is text, and cannot be empty.")
    if sum(_check_unicode(text) for text in (value, *notes)) > MAX_VALUE_BYTES:
        raise InputError(
            "The value is over the limit of 1 MiB. Keep it in a file, and save its path."
        )
    title, description, frontmatter = (text and redact(text) for text in notes)
    return Content(
        namespace=namespace,
        key=key,
        value=redact(value) if " " in value.strip() else redact_field(key, value),
        type=content.type and checked_choice("type", content.type, MEMORY_TYPES),
        title=title.strip(),
        description=description.strip(),
        frontmatter=frontmatter,
    )


def partition_of(type: str) -> str:
    return "agent" if type.startswith("agent-") else "user"


def _check_unicode(text: str) -> int:
    if not isinstance(text, str):
        raise InputError("A title and a description are text.")
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise InputError("The text is not valid Unicode. Check its encoding.") from None
