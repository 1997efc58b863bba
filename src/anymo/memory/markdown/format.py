"""An item as a markdown file, and a markdown file as an item."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.memory.items import Content, Revision, partition_of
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
    yield f"{folder}/{stem}.{digest[:6]}.md"
    yield f"{folder}/{PREFIXES[content.type]}.{digest}.md"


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
    top: dict[str, Any] = {}
    for block in _blocks(head):
        top |= {str(name).lower(): value for name, value in _load(block).items()}
    nested = top["metadata"] if isinstance(top.get("metadata"), dict) else {}
    fields = {name: top.get(name) for name in ("name", "title", "description", "type")}
    fields |= {n.lower(): v for n, v in nested.items() if _OUR_METADATA.match(f"{n}:")}
    return {name: value.strip() for name, value in fields.items() if isinstance(value, str)}


def _blocks(head: str) -> list[str]:
    """Each top-level field or comment, with the lines that belong to it."""
    return re.split(r"\n(?=[^\s\]}-])", head.strip("\n"))


def _load(block: str) -> dict[Any, Any]:
    # People write `title: Plan: two` and `name: Issue #4`, and mean the whole line.
    if plain := _PLAIN_FIELD.fullmatch(block.rstrip()):
        return {plain[1]: plain[2].partition(" # ")[0]}
    name, *lines = block.rstrip().split("\n")
    inner = [plain for line in lines if (plain := _PLAIN_FIELD.fullmatch(line.removeprefix("  ")))]
    if name == "metadata:" and len(inner) == len(lines):
        return {"metadata": {plain[1]: plain[2].partition(" # ")[0] for plain in inner}}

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


def _other_lines(head: str) -> str:
    """The frontmatter without our fields. Other metadata comes first, to follow ours."""
    metadata, others = [], []
    has_title = re.search(r"(?im)^title\s*:", head)
    for block in _blocks(head):
        first, *lines = block.split("\n")
        if not _OUR_FIELDS.match(block):
            others.append(block)
            continue
        comments = [first]
        if has_title and first.lower().startswith("name"):
            others.append(f"original_{block}")  # Its place is taken by the title.
            continue
        if re.match(r"(?i)metadata\s*:\s*\{", first):
            if not isinstance(fields := next(iter(_load(block).values())), dict):
                raise InputError("its frontmatter is not valid YAML at 'metadata'")
            lines = [f"  {name}: {json.dumps(value)}" for name, value in fields.items()]
        if first.lower().startswith("metadata"):
            lines = [line for line in lines if line.strip()]
            indent = min((len(line) - len(line.lstrip()) for line in lines), default=0)
            for line in (line[indent:] for line in lines):
                if _OUR_METADATA.match(line):
                    comments.append(line)
                else:
                    metadata.append(f"  {line}")
        others += (found[1] for line in comments if (found := re.search(r" (# [^\"']*)$", line)))
    return "\n".join([*metadata, *others]).rstrip()


def _scalar(text: str) -> str:
    is_keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    if re.fullmatch(r"[A-Za-z][\w./-]*(?: [\w./-]+)*", text, re.ASCII) and not is_keyword:
        return text
    escaped = (
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped)
