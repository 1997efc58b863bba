"""What a person's markdown file means as memory."""

from pathlib import PurePosixPath

from anymo.config import MEMORY_TYPES
from anymo.errors import InputError
from anymo.memory.items import DEFAULT_NAMESPACE, Content, Item, checked, partition_of
from anymo.memory.markdown.format import OWN_FILES, PREFIXES, Note


def as_edit(note: Note, item: Item) -> Content:
    """The note as a new version of the item whose file it is."""
    fields = note.fields
    named = fields.get("namespace", item.namespace).lower(), fields.get("key", item.key)
    if named != item.slot:
        raise InputError("its key and namespace cannot be changed here; save a new item instead")
    return _content(note, *item.slot, fields.get("type", item.type), note.frontmatter)


def as_new(
    note: Note, path: str, namespace: str | None = None, *, foreign: bool = False
) -> Content:
    """The note as an item of its own. Its frontmatter decides, else its folder and name."""
    where = PurePosixPath(path)
    partition = where.parts[0] if where.parts[0] in ("agent", "user") and where.parent.name else ""
    folders = where.parts[bool(partition) : -1]
    key, type = where.stem, "agent-learned" if partition == "agent" else ""
    if partition == "agent" and key.lower() in OWN_FILES:
        key, type = key.lower(), OWN_FILES[key.lower()]
    for known, prefix in PREFIXES.items() if partition else ():
        if partition_of(known) == partition and where.stem.lower().startswith(f"{prefix}-"):
            key, type = key[len(prefix) + 1 :] or key, known
    frontmatter, written = note.frontmatter, note.fields.get("type", "")
    if foreign and written and written.lower() not in MEMORY_TYPES:
        # Other tools have types of their own, such as `meeting`.
        frontmatter = "\n".join(filter(None, (frontmatter, f"original_type: {written!r}")))
    elif written:
        type = written
    return _content(
        note,
        namespace or note.fields.get("namespace", DEFAULT_NAMESPACE),
        note.fields.get("key") or "/".join([*folders, key]),
        type,
        frontmatter,
    )


def _content(note: Note, namespace: str, key: str, type: str, frontmatter: str) -> Content:
    if not (note.body or note.fields.get("description")):
        raise InputError("it has no text")
    return checked(
        Content(
            namespace=namespace,
            key=key,
            value=note.body or note.fields["description"],
            type=type,
            title=note.fields.get("title") or note.fields.get("name", ""),
            description=note.fields.get("description", ""),
            frontmatter=frontmatter,
        )
    )
