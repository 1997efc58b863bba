"""An item as a markdown file, and a markdown file as an item."""

import hashlib
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.memory.items import Content, Revision, partition_of
from anymo.memory.markdown.trigger_fields import read_trigger, trigger_in, trigger_lines
from anymo.safety.redact import redact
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
_MAX_FRONTMATTER = 64 << 10
_OUR_FIELDS = re.compile(r"(?i)[\"']?(?:name|title|description|type|metadata)[\"']?\s*:")
_OUR_METADATA = re.compile(r"(?i)(?:type|namespace|key|revision)\s*:")
_PLAIN_FIELD = re.compile(r"(\w[\w -]*): +([^\s\"'\[{|>#][^\n]*)")


class Note(msgspec.Struct, frozen=True):
    """A file's body, the fields that Anymo knows (by lower-case name), and the rest as written."""

    body: str
    fields: dict[str, str]
    frontmatter: str = ""
    trigger_blocks: dict[str, str] = {}  # Each trigger's lines, by its name.

    def triggers(self) -> dict[str, Any]:
        """Read the triggers, which have yet to be checked. Raises InputError."""
        blocks = self.trigger_blocks.items()
        return {name: read_trigger(name, block, _load) for name, block in blocks}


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


def _render(revision: Content, id_lines: list[str]) -> bytes:
    lines = ["---", f"name: {_scalar(revision.title)}"]
    if revision.description:
        lines.append(f"description: {_scalar(revision.description)}")
    lines += trigger_lines(revision, _scalar)
    lines += [
        "metadata:",
        f"  type: {revision.type}",
        f"  namespace: {revision.namespace}",
        f"  key: {_scalar(revision.key)}",
        *id_lines,
    ]
    own_fields = revision.frontmatter
    if revision.triggers:  # Release 0.1.0 kept a `paths` field among the person's own.
        blocks = fields_in(own_fields)
        own_fields = "\n".join(
            block for block in blocks if trigger_in(block) not in revision.triggers
        )
    if own_fields:
        lines.append(own_fields)
    return "\n".join([*lines, "---", "", f"{revision.value}\n"]).encode()


def revision_named_in(data: bytes) -> str:
    """Return the id of the revision that a file was written from, or ""."""
    match = re.search(rb"\n  revision: \"?(\w+)", data)
    return match[1].decode() if match else ""


def parse(data: bytes) -> Note:
    """Read a file in any encoding. Raises InputError, with a reason, if it is no note."""
    text = decode_text(data)
    if text is None:
        raise InputError("it is not text")
    text = with_unix_newlines(text).lstrip("\n")
    head, body = head_and_body(text)
    if head is None:
        return Note(text.rstrip(), {})
    head, trigger_blocks = _without_triggers(head)
    return Note(body.lstrip("\n").rstrip(), _fields(head), _other_lines(head), trigger_blocks)


def head_and_body(text: str) -> tuple[str | None, str]:
    """Return a text's frontmatter, if it has any, and the rest. Raises InputError if it is open."""
    opening = re.match(r"---[ \t]*\n(?=\n*(?:---|#|[^\n:]{1,200}:))", text)
    if not opening:
        return None, text
    closing = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.M).search(text, opening.end())
    if not closing or closing.start() > _MAX_FRONTMATTER:
        raise InputError("its frontmatter has no closing --- within 64 KB")
    return text[opening.end() : closing.start()], text[closing.end() :]


def fields_in(head: str) -> list[str]:
    """Return each top-level field or comment, with the lines that belong to it."""
    return re.split(r"\n(?=[^\s\]}-])", head.strip("\n"))


def is_yaml(field: str) -> bool:
    """Tell whether one of `fields_in` can be read."""
    try:
        _load(field)
    except InputError:
        return False
    return True


def lenient_value(field: str) -> Any:
    """Return a field's value. One that is not YAML is read as plain lines."""
    return read_trigger("", field, _load)


def _without_triggers(head: str) -> tuple[str, dict[str, str]]:
    """Take the triggers out of frontmatter, whether they are at the top or under `metadata`."""
    kept = []
    triggers = {}
    for block in fields_in(head):
        name = trigger_in(block)
        if name:
            triggers[name] = block
            kept += _comments(block.split("\n"))
            continue
        if re.match(r"(?i)metadata\s*:\s*\n", block):
            inner, inner_triggers = _without_triggers("\n".join(_metadata_lines(block)))
            if inner_triggers:
                triggers |= inner_triggers
                block = "metadata:\n" + textwrap.indent(inner, "  ")
        kept.append(block)
    return "\n".join(kept), triggers


def _fields(head: str) -> dict[str, str]:
    top: dict[str, Any] = {}
    for block in fields_in(head):
        top |= {str(name).lower(): value for name, value in _load(block).items()}
    nested = top["metadata"] if isinstance(top.get("metadata"), dict) else {}
    fields = {name: top.get(name) for name in ("name", "title", "description", "type")}
    fields |= {n.lower(): v for n, v in nested.items() if _OUR_METADATA.match(f"{n}:")}
    return {name: value.strip() for name, value in fields.items() if isinstance(value, str)}


def _load(block: str) -> dict[Any, Any]:
    # People write `title: Plan: two` and `name: Issue #4`, and mean the whole line.
    name, *lines = block.rstrip().split("\n")
    if not lines and _PLAIN_FIELD.fullmatch(name):
        return _plain_fields([name])
    inner = [line.removeprefix("  ") for line in lines]
    if name == "metadata:" and all(map(_PLAIN_FIELD.fullmatch, inner)):
        return {"metadata": _plain_fields(inner)}

    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        # The base loader keeps every scalar as text, so `no`, `1.10` and `12:30` stay as written.
        loaded = YAML(typ="base").load(block) or {}
    except (YAMLError, RecursionError, ValueError, TypeError):
        loaded = None
    if not isinstance(loaded, dict):
        raise InputError(f"its frontmatter is not valid YAML at {redact(name)[:40]!r}")
    return loaded


def _plain_fields(lines: list[str]) -> dict[str, str]:
    matches = filter(None, map(_PLAIN_FIELD.fullmatch, lines))
    return {match[1]: match[2].partition(" # ")[0] for match in matches}


def _other_lines(head: str) -> str:
    """The frontmatter without our fields. Other metadata comes first, to follow ours."""
    metadata = []
    others = []
    has_title = re.search(r"(?im)^title\s*:", head)
    for block in fields_in(head):
        first_line = block.partition("\n")[0]
        if not _OUR_FIELDS.match(block):
            others.append(block)
        elif has_title and first_line.lower().startswith("name"):
            others.append(f"original_{block}")  # Its place is taken by the title.
        else:
            inner = _metadata_lines(block)
            metadata += [f"  {line}" for line in inner if not _OUR_METADATA.match(line)]
            others += _comments([first_line, *filter(_OUR_METADATA.match, inner)])
    return "\n".join([*metadata, *others]).rstrip()


def _metadata_lines(block: str) -> list[str]:
    """The lines inside a `metadata` field, without their indent. Other fields have none."""
    first_line, *lines = block.split("\n")
    if not first_line.lower().startswith("metadata"):
        return []
    if re.match(r"(?i)metadata\s*:\s*\{", first_line):
        fields = next(iter(_load(block).values()))
        if not isinstance(fields, dict):
            raise InputError("its frontmatter is not valid YAML at 'metadata'")
        return [f"{name}: {json.dumps(value)}" for name, value in fields.items()]
    lines = [line for line in lines if line.strip()]
    indent = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    return [line[indent:] for line in lines]


def _comments(lines: list[str]) -> list[str]:
    found = (re.search(r" (# [^\"']*)$", line) for line in lines)
    return [match[1] for match in found if match]


def _scalar(text: str) -> str:
    is_keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    if re.fullmatch(r"[A-Za-z][\w./-]*(?: [\w./-]+)*", text, re.ASCII) and not is_keyword:
        return text
    escaped = (
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped)
