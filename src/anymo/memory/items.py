"""What a memory is."""

import unicodedata
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from anymo.config import MEMORY_TYPES
from anymo.errors import InputError
from anymo.memory.triggers import checks
from anymo.safety.redact import redact, redact_field
from anymo.safety.risks import find_risks

TEAM = "team_reserved"
NAMESPACES = ("user", "project", "workspace", "skill", TEAM)
DEFAULT_NAMESPACE = "project"
MAX_KEY_CHARACTERS = 1000
MAX_VALUE_BYTES = 1 << 20
MAX_REASON_CHARACTERS = 2000
TRIGGERS = ("always", "paths", "commands", "when")

Status = Literal["proposed", "approved", "rejected", "superseded", "undone", "withdrawn"]
StoreName = Literal["project", "personal", "shared"]
Slot = tuple[str, str]  # A namespace and a key.
Span = tuple[int, int, int]  # An event's number, and a start and an end in its text.


class Content(msgspec.Struct, frozen=True, kw_only=True):
    """What is reviewed. A value of None asks for the item's deletion."""

    namespace: str = DEFAULT_NAMESPACE
    key: str
    value: str | None
    type: str = ""
    title: str = ""
    description: str = ""
    frontmatter: str = ""  # A person's own fields and comments, as they wrote them.
    always: bool = False
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    when: tuple[str, ...] = ()

    @property
    def slot(self) -> Slot:
        """The namespace and the key, which together name an item."""
        return self.namespace, self.key

    @property
    def text(self) -> str:
        """Everything that a reader could be shown."""
        parts = (self.key, self.title, self.description, self.frontmatter, self.value)
        triggers = self.paths + self.commands + self.when
        return "\n".join(filter(None, dict.fromkeys(parts + triggers)))

    @property
    def triggers(self) -> dict[str, Any]:
        """The triggers that are set, by name."""
        return {name: getattr(self, name) for name in TRIGGERS if getattr(self, name)}

    def says_the_same_as(self, other: "Content") -> bool:
        """Tell whether the two are equal in all that is reviewed."""
        return content_fields(self) == content_fields(other)


class Grounds(msgspec.Struct, frozen=True, kw_only=True):
    """What a proposal tells its reviewer beside its content. No model is given it."""

    reason: str = ""
    evidence: tuple[Span, ...] = ()
    replaces: str = ""


class Revision(Content, frozen=True, kw_only=True):
    """One version of an item, as its event holds it."""

    id: str
    parents: tuple[str, ...] = ()
    path: str  # Of its file, under the memory folder.
    origin: str  # How it came. `review.py` lists those that this version writes.
    source: str | None = None  # The file that it was read from.
    source_hash: str | None = None
    run_id: str | None = None
    seq: int | None = None  # The event of that run in which a person said it.
    allowed_threat: str | None = None
    reason: str = ""
    evidence: tuple[Span, ...] = ()  # In the events of its run.
    replaces: str = ""  # The key that its approval retires.
    # For a key that is shared through git:
    shared_as: str = ""  # The name of its file.
    shared_since: str = ""  # Upstream's commit when this was written.
    shared_version: str = ""  # The id of upstream's item, which this holds in place of.

    @property
    def grounds(self) -> Grounds:
        """What it told its reviewer."""
        return Grounds(reason=self.reason, evidence=self.evidence, replaces=self.replaces)

    @property
    def cited_seqs(self) -> set[int]:
        """The numbers of the events of its run that it comes from."""
        return {self.seq, *(seq for seq, _, _ in self.evidence)} if self.seq else set()

    def is_based_on(self, other: "Revision | None") -> bool:
        """Tell whether it was made as a change of `other`, or as a new item if that is None."""
        return self.parents == ((other.id,) if other else ())


class Item(Revision, frozen=True, kw_only=True):
    """One version of a memory, with what has become of it.

    Attributes:
        id: Names this version. Every change of a key gets a new one.
        namespace: With `key`, names the memory.
        key: The name under which it was saved.
        value: Its text, after redaction. None if this version deletes the memory.
        type: What kind of memory it is, such as "feedback".
        title: Its name in the index.
        description: Its line in the index. If empty, the start of the value is used.
        always: Whether it is pinned, so that every conversation starts with it.
        paths: Globs. Reading or editing a file that matches brings it.
        commands: Leading words, such as "git commit". Running such a command brings it.
        when: Phrases for the occasions on which it is needed.
        store: Where it is kept: "project", "personal", or "shared" for a file from upstream.
        status: "proposed", "approved", "rejected", "superseded", "undone" or "withdrawn".
        origin: How it came, such as "person", "agent", "file", "import" or "sync".
        parents: The id of the version that it was made against, if any.
        path: Its file, under its store's .anymo/memory/. A shared item's is from the root.
        run_id: The run that it came from, if any.
        reason: Why it was proposed, for its reviewer.
        replaces: The key that it was proposed to take the place of, if any.
        created: When it was saved or proposed.
        decided: When its status last changed.
        duplicate: The write added nothing, because this item was there already.
        base_changed: The key's value changed between the proposal and its approval.
    """

    store: StoreName = "project"
    status: Status = "proposed"
    created: datetime
    decided: datetime | None = None
    duplicate: bool = False
    base_changed: bool = False

    def outranks(self, other: "Item") -> bool:
        """Tell whether it is served in place of another store's item of its key.

        Upstream's file goes before the project's item, unless that was approved as a change of
        this very version of the file. Both go before a personal item.
        """
        if self.store == "shared":
            return other.store == "personal" or other.shared_version != self.id
        if other.store == "shared":
            return self.store == "project" and self.shared_version == other.id
        return self.store == "project" and self.value is not None

    def to_dict(self) -> dict[str, Any]:
        """Return the item as JSON values, as the commands print it with --json."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        for name in ("source_hash", "frontmatter", "shared_as", "shared_since", "shared_version"):
            del fields[name]
        del fields["evidence"]  # Review has the words that it points at.
        for name in ("parents", "paths", "commands", "when"):
            fields[name] = list(fields[name])
        return {"id": self.id, "status": self.status, **fields}


class Counts(msgspec.Struct, frozen=True):
    """How much a store holds, and which of its files cannot be read as memory."""

    items: int
    pending: int
    problems: dict[str, str]  # Reasons by path.


def content_fields(content: Content) -> dict[str, Any]:
    """Return the fields that are reviewed, by name."""
    return {name: getattr(content, name) for name in Content.__struct_fields__}


def content_of(revision: Content) -> Content:
    """Return what a revision says, without its id or history."""
    return Content(**content_fields(revision))


def risks_of(content: Content) -> list[str]:
    """Return the reasons why content needs a person's review. A deletion has none."""
    return [] if content.value is None else find_risks(content.text)


def is_private(item: Item) -> bool:
    """Tell whether an item is about its owner, and so stays out of files that others get."""
    is_about_the_user = item.namespace == "user" or item.type.startswith("user")
    return is_about_the_user or item.store == "personal"


def partition_of(type: str) -> str:
    """Return whose an item of this type is: the "agent"'s own, or the "user"'s."""
    return "agent" if type.startswith("agent-") else "user"


def checked_slot(key: str, namespace: str) -> Slot:
    """Return the slot that a caller means, or raise InputError."""
    if not isinstance(key, str) or not key.strip() or len(key) > MAX_KEY_CHARACTERS:
        raise InputError(f"A key is text of 1 to {MAX_KEY_CHARACTERS:,} characters.")
    _size_in_bytes(key)
    clean_key = redact(unicodedata.normalize("NFC", key.strip()))
    return checked_choice("namespace", namespace, NAMESPACES), clean_key


def checked_choice(what: str, given: str, choices: tuple[str, ...]) -> str:
    """Return the choice that a caller means, in any letter case, or raise InputError."""
    choice = str(given).strip().lower()
    if choice not in choices:
        raise InputError(f"Unknown {what} {given!r}. Use one of: {', '.join(choices)}.")
    return choice


def checked(content: Content) -> Content:
    """Return the content validated and redacted, or raise InputError."""
    namespace, key = checked_slot(content.key, content.namespace)
    value = content.value
    if not isinstance(value, str) or not value.strip():
        raise InputError("A value is text, and cannot be empty.")
    texts = (value, content.title, content.description, content.frontmatter)
    if sum(map(_size_in_bytes, texts)) > MAX_VALUE_BYTES:
        raise InputError(
            "The value is over the limit of 1 MiB. Keep it in a file, and save its path."
        )
    is_one_word = " " not in value.strip()  # It may be a secret that only its key gives away.
    return replace(
        content_of(content),
        namespace=namespace,
        key=key,
        value=redact_field(key, value) if is_one_word else redact(value),
        type=content.type and checked_choice("type", content.type, MEMORY_TYPES),
        title=redact(content.title).strip(),
        description=redact(content.description).strip(),
        frontmatter=redact(content.frontmatter),
        always=checks.checked_always(content.always),
        paths=checks.checked_paths(content.paths),
        commands=checks.checked_commands(content.commands),
        when=checks.checked_occasions(content.when),
    )


def checked_grounds(reason: str, replaces: str, namespace: str) -> Grounds:
    """Return what a caller tells the reviewer, validated and redacted, or raise InputError."""
    if not isinstance(reason, str) or len(reason) > MAX_REASON_CHARACTERS:
        raise InputError(f"A reason is text of up to {MAX_REASON_CHARACTERS:,} characters.")
    _size_in_bytes(reason)
    _, key = checked_slot(replaces, namespace) if replaces else (namespace, "")
    return Grounds(reason=redact(reason).strip(), replaces=key)


def checked_on_arrival(content: Content) -> Content:
    """The same for what another machine stored. The limits leave room for its redaction."""
    has_key = 0 < len(content.key) <= 4 * MAX_KEY_CHARACTERS
    if not has_key or len(content.text) > 4 * MAX_VALUE_BYTES:
        raise InputError(f"The memory {content.key[:50]!r} is too large, or has no key.")
    return replace(
        content_of(content),
        namespace=checked_choice("namespace", content.namespace, NAMESPACES),
        key=redact(content.key),
        value=content.value and redact(content.value),
        type=checked_choice("type", content.type, MEMORY_TYPES),
        title=redact(content.title),
        description=redact(content.description),
        frontmatter=redact(content.frontmatter),
        paths=tuple(map(redact, content.paths)),
        commands=tuple(map(redact, content.commands)),
        when=tuple(map(redact, content.when)),
    )


def _size_in_bytes(text: str) -> int:
    if not isinstance(text, str):
        raise InputError("A title and a description are text.")
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise InputError("The text is not valid Unicode. Check its encoding.") from None
