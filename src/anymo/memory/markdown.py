"""An item as a markdown file, and a markdown file as an item."""

import hashlib
import json
import re
import threading
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.memory.items import Content, Revision, partition_of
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
_OUR_METADATA = re.compile(r"(?i)\s+(?:type|namespace|key|revision)\s*:")
_parsers = threading.local()


class Note(msgspec.Struct, frozen=True):
    """A file's body, the fields that Anymo knows (by lower-case name), and the rest as written."""

    body: str
    fields: dict[str, str]
    frontmatter: str = ""


def file_names(content: Content) -> Iterator[str]:
    """Paths that the item could have, best first. They are lower-case, so case cannot matter."""
    slug = "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", content.key).casefold()))
    slug = slug.encode()[:80].decode(errors="ignore")
    stem = "-".join(filter(None, (PREFIXES[content.type], slug)))
    folder = partition_of(content.type)
    if OWN_FILES.get(content.key) == content.type:
        stem = content.key
    if slug:
        yield f"{folder}/{stem}.md"
    digest = hashlib.sha256("\0".join(content.slot).encode()).hexdigest()
    for length in (6, 64):
        yield f"{folder}/{stem}.{digest[:length]}.md"


def render(revision: Revision) -> bytes:
    lines = ["---", f"name: {_scalar(revision.title)}"]
    if revision.description:
        lines.append(f"description: {_scalar(revision.description)}")
    lines += [
        "metadata:",
        f"  type: {revision.type}",
        f"  namespace: {revision.namespace}",
        f"  key: {_scalar(revision.key)}",
        f"  revision: {_scalar(revision.id)}",
    ]
    if revision.frontmatter:
        lines.append(revision.frontmatter)
    return "\n".join([*lines, "---", "", f"{revision.value}\n"]).encode()


def revision_named_in(data: bytes) -> str:
    match = re.search(rb"\n  revision: \"?(\w+)", data)
    return match[1].decode() if match else ""


def parse(data: bytes) -> Note:
    text = decode_text(data)
    if text is None:
        raise InputError("it is not text")
    text = with_unix_newlines(text).lstrip("\n")
    opening = re.match(r"---[ \t]*\n(?=\n*(?:---|#|[^\n:]{1,200}:))", text)
    if not opening:
        return Note(text.rstrip(), {})
    closing = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.M).search(text, opening.end())
    if not closing or closing.start() > _MAX_FRONTMATTER:
        raise InputError("its frontmatter has no closing --- within 64 KB")
    head = text[opening.end() : closing.start()]
    return Note(text[closing.end() :].lstrip("\n").rstrip(), _fields(head), _other_lines(head))


def _fields(head: str) -> dict[str, str]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    # People write `title: Plan: two`, which YAML forbids and which can only mean one thing.
    plain_with_colon = r"(?m)^([ ]*[\w-]+:[ ]+)(?![\"'\[{|>&*!#])(?=[^\n]*:(?: |$))([^\n]+)"
    head = re.sub(plain_with_colon, lambda m: m[1] + json.dumps(m[2].strip()), head)
    # The base loader keeps every scalar as text, so `no`, `1.10` and `12:30` stay as written.
    parser = _parsers.__dict__.pop("yaml", None) or YAML(typ="base")
    try:
        loaded: Any = parser.load(head) or {}
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise InputError(f"its frontmatter is not valid YAML (line {line})") from None
    _parsers.yaml = parser  # Slow to make, but not to be trusted after an error.
    if not isinstance(loaded, dict):
        raise InputError("its frontmatter is not a set of `name: value` lines")
    top = {str(name).lower(): value for name, value in loaded.items()}
    nested = top["metadata"] if isinstance(top.get("metadata"), dict) else {}
    fields = {name: top.get(name) for name in ("name", "title", "description", "type")}
    fields |= {n.lower(): v for n, v in nested.items() if _OUR_METADATA.match(f" {n}:")}
    return {name: value.strip() for name, value in fields.items() if isinstance(value, str)}


def _other_lines(head: str) -> str:
    """The frontmatter without our fields. Other metadata comes first, to follow ours."""
    metadata, others = [], []
    for block in re.split(r"\n(?=[^\s-])", head.strip("\n")):
        if not _OUR_FIELDS.match(block):
            others.append(block)
        elif block.lower().startswith("metadata"):
            lines = [line for line in block.split("\n")[1:] if line.strip()]
            indent = min((len(line) - len(line.lstrip()) for line in lines), default=0)
            ours = [n for n, line in enumerate(lines) if _OUR_METADATA.match(line, indent - 1)]
            metadata += ["  " + line[indent:] for n, line in enumerate(lines) if n not in ours]
    return "\n".join([*metadata, *others]).rstrip()


def _scalar(text: str) -> str:
    is_keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    if re.fullmatch(r"[A-Za-z][\w./-]*(?: [\w./-]+)*", text, re.ASCII) and not is_keyword:
        return text
    escaped = (
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped)
