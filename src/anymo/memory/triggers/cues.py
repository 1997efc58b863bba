"""Cues: all that can bring an item, in a form that is found without reading the item."""

import enum
import hashlib
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol

from anymo.errors import InputError
from anymo.memory.triggers import commands, globs
from anymo.memory.triggers.checks import MAX_CHARACTERS, MOST_OF_A_KIND

if TYPE_CHECKING:  # A hook that only looks cues up does without it.
    from anymo.memory.items import Content, Revision

IDENTITY_TYPES = ("agent-identity", "agent-persona")
RULE_FILE_FIELD = "rule_file"  # In frontmatter, so that it goes wherever the item does.
CHANGED_HERE = ("person", "agent", "file", "undo", "working tree")  # Origins.
_SEARCHED_FOR_NAMES = 4000
_MOST_NAMES = 20
_LONGEST_RULE = 600
_ORDER = r"(?i)\s*(?:never|always|don['’]t|do not|avoid|prefer)\b"
_BULLETS = r"(?m)^[-*+|] .*(?:\n[-*+|] .*)+"
_NAME = r"(?<![\w./:@~-])[\w.][\w./@+-]{2,200}"
_FILE_OR_FOLDER = r"/|\.[A-Za-z]\w*$|^[A-Z][a-z]+file$"


class Kind(enum.Enum):
    """What brings the item."""

    PINNED = "pinned"
    RULE = "rule"  # A standing rule, which no trigger would bring.
    # Only words would bring these two, and words often miss.
    OCCASIONAL_RULE = "occasional rule"
    OCCASIONAL_FACT = "occasional fact"
    COMMAND = "command"
    PATH = "path"
    NAME = "name"  # Of a file or folder, in the item's text.
    WHEN = "when"
    WHEN_BESIDE_PATHS = "when, beside paths"
    RULE_FILE = "rule file"  # A client that loads the file brings the rule itself.


class Cue(NamedTuple):
    """One way in which an item can be brought."""

    kind: Kind
    id: str
    text: str = ""  # The trigger, as its owner wrote it.
    pattern: str = ""  # What is matched, if that is not `text`.
    anchor: str = ""  # Whatever matches holds this.


class CueSource(Protocol):
    """Finds the cues of approved memory."""

    def cues_anchored_in(self, kind: Kind, text: str) -> list[Cue]:
        """Return the cues of a kind that may match a path or a command."""

    def cues_anchored_at(self, kind: Kind, anchors: Collection[str]) -> list[Cue]:
        """Return the cues of a kind that have one of these anchors."""


def cues_of(id: str, item: "Revision") -> Iterator[Cue]:
    """Yield an item's cues. What came from another machine is held to the limits here."""
    place = place_in_a_start(item)
    if place:
        yield Cue(place, id)
    yield from islice(_path_cues(id, item), globs.MOST_ALTERNATIVES)
    for command in _within_limits(item.commands):
        words = commands.leading_words(command)
        if words:
            anchor = words[-1] if len(words) > 1 else commands.program_of(words)
            yield Cue(Kind.COMMAND, id, command, anchor=anchor)
    for phrase in _within_limits(item.when):
        for anchor in word_anchors(phrase):
            yield Cue(
                Kind.WHEN_BESIDE_PATHS if item.paths else Kind.WHEN, id, phrase, anchor=anchor
            )
    for name in _names_in(item):
        yield Cue(Kind.NAME, id, name, anchor=globs.folded(name))
    source = rule_file_of(item)
    if source and item.origin not in CHANGED_HERE:
        yield Cue(Kind.RULE_FILE, id, source, mark_of(item))


def rule_file_of(item: "Content") -> str:
    """Return the name of the rule file that an item was imported from, or ""."""
    field = re.search(rf'(?m)^{RULE_FILE_FIELD}: "([^"\\\x00\n]{{1,1000}})"$', item.frontmatter)
    return field[1] if field else ""


def mark_of(item: "Content") -> str:
    """Return a hash of a rule's text and globs. Wrapping and the order of bullets do not count."""
    text = re.sub(_BULLETS, lambda run: " ".join(sorted(run[0].split("\n"))), item.value or "")
    words = [*text.split(), "\0", *sorted(item.paths)]
    return hashlib.blake2b(" ".join(words).encode("utf-8", "replace"), digest_size=8).hexdigest()


def is_pinned(item: "Content") -> bool:
    """Tell whether every conversation is to start with the item."""
    return item.always or item.type in IDENTITY_TYPES


def word_anchors(text: str) -> set[str]:
    """Return the starts of a text's words, in which "test" and "testing" meet."""
    return {word[:4] for word in re.findall(r"[^\W_]{2,}", text.casefold())}


def place_in_a_start(item: "Content") -> Kind | None:
    """Return why a crowded start would give an item, if it would."""
    if is_pinned(item):
        return Kind.PINNED
    if item.paths or item.commands:
        return None
    if _is_rule(item):
        return Kind.OCCASIONAL_RULE if item.when else Kind.RULE
    return Kind.OCCASIONAL_FACT if item.when else None


def _is_rule(item: "Content") -> bool:
    value = item.value or ""
    reads_as_an_order = len(value) <= _LONGEST_RULE and re.match(_ORDER, value)
    return item.type == "feedback" or bool(reads_as_an_order)


def _path_cues(id: str, item: "Content") -> Iterator[Cue]:
    for glob in _within_limits(item.paths):
        try:
            patterns = globs.alternatives(globs.folded(glob))
        except InputError:
            continue
        for pattern in patterns:
            yield Cue(Kind.PATH, id, glob, pattern, globs.anchor_of(pattern))


def _names_in(item: "Content") -> list[str]:
    """Words that may name a file or folder. Whether they do shows when one is opened."""
    text = f"{item.description} {(item.value or '')[:_SEARCHED_FOR_NAMES]}"
    words = (word.removeprefix("./").rstrip(".") for word in re.findall(_NAME, text))
    names = (word for word in words if not word.isalpha() or word.endswith("file"))
    return list(dict.fromkeys(n for n in names if re.search(_FILE_OR_FOLDER, n)))[:_MOST_NAMES]


def _within_limits(texts: tuple[str, ...]) -> list[str]:
    # Masking a secret can make a text longer than it was when it was checked.
    return [text for text in texts[:MOST_OF_A_KIND] if len(text) <= 2 * MAX_CHARACTERS]
