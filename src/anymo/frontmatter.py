"""Frontmatter as people and their tools write it, for notes, rule files and skills alike.

If frontmatter is not YAML, the text is kept whole, with a notice, and the fields that are needed
are read as plain lines.
"""

import re
import textwrap
import warnings
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec

from anymo.safety.redact import redact

GLOB_FIELDS = ("paths", "globs", "applyto")
_MAX_CHARACTERS = 64 << 10
_MAX_DEPTH = 100
_OPENING = re.compile(r"---[ \t]*\n(?=\n*(?:---|#|\{\n|[^\n:]{1,200}:))")
_CLOSING = re.compile(r"(?m)^(?:---|\.\.\.)[ \t]*$")
_NAME = re.compile(r"[\"']?([\w-][\w -]{0,200}?)[\"']?[ \t]*:")
_LINE_OF_WORDS = re.compile(r"(\w[\w -]*): +([^\s\"'\[{|>#][^\n]*)")


class Document(msgspec.Struct, frozen=True, kw_only=True):
    """A markdown text, split at the end of its frontmatter.

    Attributes:
        text: All of it.
        head: The lines between the dashes, or None if there is no frontmatter.
        fields: Each field or comment of the head, with the lines that belong to it.
        body: What follows the closing dashes.
        unreadable: The fields that are neither YAML nor one line of words.
        is_unclosed: It starts as frontmatter does, but no dashes end that.
    """

    text: str
    head: str | None = None
    fields: tuple[str, ...] = ()
    body: str
    unreadable: tuple[str, ...] = ()
    is_unclosed: bool = False

    @property
    def is_kept_whole(self) -> bool:
        """Whether what lies between the dashes must stay in the text."""
        is_a_heading_between_rules = all(field.startswith("#") for field in self.fields)
        return bool(self.unreadable or (self.fields and is_a_heading_between_rules))

    @property
    def kept_text(self) -> str:
        """The text that is left once its fields have been read."""
        return self.text if self.is_kept_whole else self.body

    @property
    def notices(self) -> list[str]:
        """A clause about what is not YAML, if anything, to put after the file's name."""
        if self.is_unclosed:
            return ["its first --- is never closed, and is read as text"]
        if self.unreadable:
            place = place_of(self.unreadable[0])
            return [f"its frontmatter is not YAML at {place}, and is kept as text"]
        for field in self.fields:
            if _has_a_second_colon(field):
                place = place_of(field)
                return [f"its frontmatter is not YAML at {place}, which is read as a line"]
        return []


def split(text: str) -> Document:
    """Split a text that has Unix newlines at the end of its frontmatter. No text is refused."""
    opening = _OPENING.match(text)
    if not opening:
        return Document(text=text, body=text)
    closing = _CLOSING.search(text, opening.end())
    if not closing or closing.start() > _MAX_CHARACTERS:
        return Document(text=text, body=text, is_unclosed=True)
    head = text[opening.end() : closing.start()]
    fields = fields_in(textwrap.dedent(head))
    if not all(map(is_readable, fields)):
        fields = _fields_by_the_yaml_parser(head) or fields
    return Document(
        text=text,
        head=head,
        fields=tuple(fields),
        body=text[closing.end() :],
        unreadable=tuple(field for field in fields if not is_readable(field)),
    )


def fields_in(head: str) -> list[str]:
    """Return each top-level field or comment, with the lines that belong to it."""
    fields = re.split(r"\n(?=[^\s\]}-])", head.strip("\n"))
    return [field for field in fields if field.strip()]


def name_of(field: str) -> str:
    """Return a field's name in lower case, or "" for a comment or prose."""
    name = _NAME.match(field)
    return name[1].lower() if name else ""


def place_of(field: str) -> str:
    """Return the start of a field, to quote in a message."""
    return repr(redact(field.partition("\n")[0]).rstrip()[:40])


def is_readable(field: str) -> bool:
    """Tell whether a field is YAML, one line of words, or globs."""
    # Clients take globs without the quotes that YAML needs.
    if name_of(field).removeprefix("original_") in GLOB_FIELDS:
        return True
    if field[:1].isspace():
        return False
    # Redaction must not spoil what could be read before it.
    return mapping_in(field.replace("[REDACTED]", "redacted")) is not None


def values_of(fields: tuple[str, ...] | list[str]) -> dict[str, Any]:
    """Return the fields' values by lower-case name. What is not YAML is read as plain lines."""
    values: dict[str, Any] = {}
    for field in fields:
        mapping = mapping_in(field)
        if mapping is None:
            mapping = _as_plain_lines(field)
        values |= {str(name).lower(): value for name, value in mapping.items()}
    return values


@lru_cache(maxsize=256)  # YAML is slow, and the notes of one vault repeat their fields.
def mapping_in(field: str) -> dict[Any, Any] | None:
    """Read a field that is YAML or one line of words, or return None. Do not change the result."""
    # People write `title: Plan: two` and `name: Issue #4`, and mean the whole line.
    first_line, *lines = field.rstrip().split("\n")
    if not lines and _LINE_OF_WORDS.fullmatch(first_line):
        return _lines_of_words([first_line])
    inner = [line.removeprefix("  ") for line in lines]
    if first_line == "metadata:" and all(map(_LINE_OF_WORDS.fullmatch, inner)):
        return {"metadata": _lines_of_words(inner)}
    try:
        with warnings.catch_warnings(action="ignore"):
            if _has_an_alias(field):
                return None
            loaded = _yaml().load(field)
    except Exception:  # noqa: BLE001 - an odd tag or key can make the loader raise anything.
        return None
    if loaded is None:
        return {}
    return loaded if isinstance(loaded, dict) else None


def _yaml() -> Any:
    from ruamel.yaml import YAML

    # The base loader keeps every scalar as text, so `no`, `1.10` and `12:30` stay as written.
    yaml = YAML(typ="base", pure=True)
    yaml.max_depth = _MAX_DEPTH  # Each level slows the scanner, so it stops early.
    return yaml


def _has_an_alias(field: str) -> bool:
    """YAML's aliases can make a few lines expand without end, so they are left as text."""
    from ruamel.yaml.events import AliasEvent

    may_have_one = "&" in field and "*" in field
    return may_have_one and any(isinstance(event, AliasEvent) for event in _yaml().parse(field))


def _fields_by_the_yaml_parser(head: str) -> list[str]:
    """Split a head where YAML starts each field, or return nothing if it is not YAML.

    Indentation alone can mislead, since a comment or a quoted text may start a line in a field.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            starts = {name.start_mark.line for name, _ in _yaml().compose(head).value}
    except Exception:  # noqa: BLE001 - as above, and it may be no mapping.
        return []
    lines = head.rstrip("\n").split("\n")
    ends = sorted({0, *starts, len(lines)})
    fields = ("\n".join(lines[start:end]) for start, end in pairwise(ends))
    return [field for field in fields if field.strip()]


def _has_a_second_colon(field: str) -> bool:
    line = _LINE_OF_WORDS.fullmatch(field.rstrip())
    return bool(line and re.search(r":(?:\s|$)", line[2].partition(" #")[0]))


def _lines_of_words(lines: list[str]) -> dict[str, str]:
    matches = filter(None, map(_LINE_OF_WORDS.fullmatch, lines))
    return {match[1]: match[2].partition(" # ")[0] for match in matches}


def _as_plain_lines(field: str) -> dict[str, Any]:
    """Everything after the name's colon is the value. Under `metadata`, each line is a field."""
    name = name_of(field)
    lines = [line.strip() for line in field.partition(":")[2].split("\n")]
    if name == "metadata":
        inner = [line for line in lines if name_of(line) != "metadata"]
        return {name: values_of(inner)}
    if not name:
        return {}
    if re.fullmatch(r"[|>][+-]?", lines[0]):  # YAML's mark of a block of text.
        lines = lines[1:]
    text = " ".join(filter(None, lines))
    quoted = re.fullmatch(r"([\"'])(.*)\1", text)
    return {name: quoted[2] if quoted else text}
