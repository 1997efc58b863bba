"""An item as a markdown file, and a markdown file as an item."""

import hashlib
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from anymo import frontmatter
from anymo.errors import InputError
from anymo.memory.items import Content, Revision, partition_of
from anymo.memory.markdown.trigger_fields import read_trigger, trigger_in, trigger_lines
from anymo.safety.text import decode_text, with_unix_newlines

# A file's name starts with its type's prefix. These keys have a file of their own instead.
PREFIXES = {
    "agent-identity": "identity",
    "agent-persona": "persona",
    "agent-learned": "learned",
    "user": "learned",
    "user-convos": "convos",
    "user-private": "private",
    "feedback": "feedback",
    "project": "project",
    "reference": "reference",
}
OWN_FILES = {"identity": "agent-identity", "profile": "agent-identity", "persona": "agent-persona"}
_LABELS = ("name", "title", "description", "type")
_OUR_METADATA = re.compile(r"(?i)(?:type|namespace|key|revision)\s*:")
_QUOTED = r"""(?<=[:,\[-] )(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"""


class Note(msgspec.Struct, frozen=True):
    """A file's body, the fields that Anymo knows (by lower-case name), and the rest as written."""

    body: str
    fields: dict[str, str]
    frontmatter: str = ""
    trigger_blocks: dict[str, str] = {}  # Each trigger's lines, by its name.

    def triggers(self) -> dict[str, Any]:
        """Read the triggers, which have yet to be checked. Raises InputError."""
        blocks = self.trigger_blocks.items()
        return {name: read_trigger(name, block) for name, block in blocks}


def file_names(content: Content) -> Iterator[str]:
    """Yield the paths that an item could have, best first. All are in lower case."""
    slug = slug_of(content.key)
    stem = "-".join(filter(None, (PREFIXES[content.type], slug)))
    folder = partition_of(content.type)
    if OWN_FILES.get(content.key) == content.type:
        stem = content.key
    if slug:
        yield f"{folder}/{stem}.md"
    digest = hashlib.sha256("\0".join(content.slot).encode()).hexdigest()
    yield f"{folder}/{stem}.{digest[:6]}.md"
    yield f"{folder}/{PREFIXES[content.type]}.{digest}.md"


def slug_of(key: str) -> str:
    """Return a key's words in lower case, short enough for a file's name."""
    slug = "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", key).casefold()))
    return slug.encode()[:80].decode(errors="ignore")


def render(revision: Revision) -> bytes:
    """Return a revision's file."""
    return _render(revision, [f"  revision: {_scalar(revision.id)}"])


def render_plainly(content: Content) -> bytes:
    """Return a file without an id, which is the same wherever and whenever it is written."""
    return _render(content, [])


def _render(content: Content, id_lines: list[str]) -> bytes:
    lines = ["---", f"name: {_scalar(content.title)}"]
    if content.description:
        lines.append(f"description: {_scalar(content.description)}")
    lines += trigger_lines(content, _scalar)
    lines += [
        "metadata:",
        f"  type: {content.type}",
        f"  namespace: {content.namespace}",
        f"  key: {_scalar(content.key)}",
        *id_lines,
    ]
    own_fields = content.frontmatter
    if content.triggers:  # Release 0.1.0 kept a `paths` field among the person's own.
        blocks = frontmatter.fields_in(own_fields)
        own_fields = "\n".join(
            block for block in blocks if trigger_in(block) not in content.triggers
        )
    if own_fields:
        lines.append(own_fields)
    return "\n".join([*lines, "---", "", f"{content.value}\n"]).encode()


def revision_named_in(data: bytes) -> str:
    """Return the id of the revision that a file was written from, or ""."""
    match = re.search(rb"\n  revision: \"?(\w+)", data)
    return match[1].decode() if match else ""


def parse(data: bytes) -> Note:
    """Read an item's own file. Raises InputError, with a reason, if it is no note.

    Its frontmatter must be readable, since a slip there would else become the item's value.
    """
    document = frontmatter.split(text_of(data))
    if document.is_unclosed:
        raise InputError("its frontmatter has no closing --- within 64 KB")
    for field in document.unreadable:
        if not trigger_in(field):
            raise InputError(f"its frontmatter is not valid YAML at {frontmatter.place_of(field)}")
    return note_in(document)


def text_of(data: bytes, extra_encodings: Sequence[str] = ()) -> str:
    """Decode a file, from its first line that is not blank. Raises InputError if it is binary."""
    text = decode_text(data, extra_encodings)
    if text is None:
        raise InputError("it is not text")
    return re.sub(r"\A\s*\n", "", with_unix_newlines(text))


def note_in(document: frontmatter.Document) -> Note:
    """Sort a document's fields into Anymo's, the triggers and the rest."""
    fields, trigger_blocks = _without_triggers(document.fields)
    ours = _our_values(fields)
    body = document.body.lstrip("\n").rstrip()
    return Note(body, ours, _other_lines(fields, ours), trigger_blocks)


def as_an_original(field: str) -> str:
    """Rename a field that has one of Anymo's names, but not that meaning."""
    return re.sub(r"\A([\"']?)", r"\1original_", field)


def _without_triggers(fields: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take the triggers out of frontmatter, whether they are at the top or under `metadata`."""
    kept = []
    triggers: dict[str, str] = {}
    for block in fields:
        name = trigger_in(block)
        if name:
            if name in triggers:  # The last one counts.
                kept.append(as_an_original(triggers[name]))
            triggers[name] = block
            kept += _comments(block.split("\n"))
            continue
        if re.match(r"(?i)[\"']?metadata[\"']?\s*:\s*\n", block):
            inner_fields = frontmatter.fields_in("\n".join(_metadata_lines(block)))
            inner, inner_triggers = _without_triggers(inner_fields)
            if inner_triggers:
                triggers |= inner_triggers
                block = "metadata:\n" + textwrap.indent("\n".join(inner), "  ")
        kept.append(block)
    return kept, triggers


def _our_values(fields: list[str]) -> dict[str, str]:
    top = frontmatter.values_of(fields)
    nested = top["metadata"] if isinstance(top.get("metadata"), dict) else {}
    ours = {name: top.get(name) for name in _LABELS}
    for name, value in nested.items():
        if _OUR_METADATA.match(f"{name}:"):
            ours[str(name).lower()] = value
    return {name: value.strip() for name, value in ours.items() if isinstance(value, str)}


def _other_lines(fields: list[str], ours: dict[str, str]) -> str:
    """The frontmatter without our fields. Other metadata comes first, to follow ours."""
    metadata = []
    others = []
    for block in fields:
        name = frontmatter.name_of(block)
        if name not in (*_LABELS, "metadata"):
            others.append(block)
        elif not _is_used(block, ours):
            others.append(as_an_original(block))
        else:
            others += _comments([block.partition("\n")[0]])
            for inner in frontmatter.fields_in("\n".join(_metadata_lines(block))):
                if not _OUR_METADATA.match(inner):
                    metadata.append(textwrap.indent(inner, "  "))
                elif _is_used(inner, ours):
                    others += _comments(inner.split("\n"))
                else:
                    metadata.append(textwrap.indent(as_an_original(inner), "  "))
    return "\n".join([*metadata, *others]).rstrip()


def _is_used(field: str, ours: dict[str, str]) -> bool:
    """Tell whether the item holds what a field with one of our names says. It may be a list."""
    name = frontmatter.name_of(field)
    values = frontmatter.values_of([field])
    if name not in values:  # YAML reads `name:first: Ann` as a field called `name:first`.
        return False
    value = values[name]
    if not value:
        return True
    if name == "metadata" and isinstance(value, dict):
        return True
    if name == "name" and ours.get("title"):
        return False
    return isinstance(value, str) and value.strip() == ours.get(name)


def _metadata_lines(block: str) -> list[str]:
    """The lines inside a `metadata` field, without their indent. Other fields have none."""
    if frontmatter.name_of(block) != "metadata":
        return []
    if block.partition(":")[2].lstrip().startswith("{"):
        fields = frontmatter.values_of([block]).get("metadata", {})
        return [f"{name}: {_as_json(value)}" for name, value in fields.items()]
    lines = [line for line in block.split("\n")[1:] if line.strip()]
    indent = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    return [line[indent:] for line in lines]


def _comments(lines: list[str]) -> list[str]:
    unquoted = (re.sub(_QUOTED, "", line) for line in lines)
    found = (re.search(r" (# .*)", line) for line in unquoted)
    return [match[1] for match in found if match]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _scalar(text: str) -> str:
    is_keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    if re.fullmatch(r"[A-Za-z][\w./-]*(?: [\w./-]+)*", text, re.ASCII) and not is_keyword:
        return text
    escaped = (c if c.isprintable() else f"\\U{ord(c):08x}" for c in _as_json(text))
    return "".join(escaped)
