"""What a person's markdown file means as memory."""

from pathlib import PurePosixPath

from msgspec.structs import replace

from anymo.errors import InputError
from anymo.memory.items import DEFAULT_NAMESPACE, Content, Item, Slot, checked, partition_of
from anymo.memory.markdown.format import OWN_FILES, PREFIXES, Note


def as_edit(note: Note, item: Item) -> Content:
    """Read the note as a new version of the item whose file it is."""
    namespace = note.fields.get("namespace", item.namespace).lower()
    key = note.fields.get("key", item.key)
    if (namespace, key) != item.slot:
        raise InputError("its key and namespace cannot be changed here; save a new item instead")
    for name, block in note.trigger_blocks.items():
        is_an_own_field = block in item.frontmatter  # As release 0.1.0 stored it.
        if is_an_own_field and problem_with_trigger(name, block):
            note = as_an_own_field(note, name, block)
    return _content(note, item.slot, note.fields.get("type", item.type))


def as_new(note: Note, path: str, namespace: str | None = None) -> Content:
    """Read the note as an item of its own. Its frontmatter decides, else its folder and name."""
    key, type = _key_and_type_from(PurePosixPath(path))
    namespace = namespace or note.fields.get("namespace", DEFAULT_NAMESPACE)
    key = note.fields.get("key") or key
    return _content(note, (namespace, key), note.fields.get("type") or type)


def problem_with_trigger(name: str, block: str) -> str:
    """Return why a field cannot be the trigger of its name, or ""."""
    try:
        triggers = Note("", {}, trigger_blocks={name: block}).triggers()
        checked(Content(key="key", value="value", **triggers))
    except InputError as error:
        return str(error)
    return ""


def as_an_own_field(note: Note, name: str, block: str) -> Note:
    """Take a trigger away, and keep these lines among the person's own fields instead."""
    others = {other: lines for other, lines in note.trigger_blocks.items() if other != name}
    frontmatter = "\n".join(filter(None, (note.frontmatter, block)))
    return replace(note, frontmatter=frontmatter, trigger_blocks=others)


def _key_and_type_from(path: PurePosixPath) -> tuple[str, str]:
    folders = list(path.parts[:-1])
    partition = folders.pop(0) if folders[:1] in (["agent"], ["user"]) else ""
    name, type = _name_and_type(path.stem, partition)
    return "/".join([*folders, name]), type


def _name_and_type(stem: str, partition: str) -> tuple[str, str]:
    """Undo what `file_names` does: `user/feedback-tone` is the feedback named `tone`."""
    if partition == "agent" and stem.lower() in OWN_FILES:
        return stem.lower(), OWN_FILES[stem.lower()]
    for type, prefix in PREFIXES.items():
        if partition_of(type) == partition and stem.lower().startswith(f"{prefix}-"):
            return stem[len(prefix) + 1 :] or stem, type
    return stem, "agent-learned" if partition == "agent" else ""


def _content(note: Note, slot: Slot, type: str) -> Content:
    description = note.fields.get("description", "")
    if not (note.body or description):
        raise InputError("it has no text")
    namespace, key = slot
    content = Content(
        namespace=namespace,
        key=key,
        value=note.body or description,
        type=type,
        title=note.fields.get("title") or note.fields.get("name", ""),
        description=description,
        frontmatter=note.frontmatter,
        **note.triggers(),
    )
    return checked(content)
