"""A note that a person or another tool wrote, read so that none of its words is lost."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from anymo import frontmatter
from anymo.config import MEMORY_TYPES
from anymo.errors import InputError
from anymo.memory.import_encodings import encoding_notices
from anymo.memory.items import NAMESPACES
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.memory.markdown.format import Note
from anymo.safety.text import decode_with_encoding

_LABELS = (("name", "title"), ("description",), ("type",))


def read(data: bytes, extra_encodings: Sequence[str] = ()) -> tuple[Note, list[str]]:
    """Return a file's note, and notices about it. Raises InputError if it has no text at all."""
    documents = _blocks_of(markdown.text_of(data, extra_encodings))
    note = markdown.note_in(documents[0])
    if len(documents) > 1:
        note = _after_a_stub(note, markdown.note_in(documents[1]))
    note, reasons = _without_bad_triggers(note)
    note = _without_unknown(note, "type", MEMORY_TYPES)
    note = _without_unknown(note, "namespace", NAMESPACES)
    is_properties_alone = not (note.body or note.fields.get("description"))
    if any(document.is_kept_whole for document in documents):
        note = replace(note, body=documents[0].text.rstrip(), frontmatter="")
    elif is_properties_alone and (note.frontmatter or note.trigger_blocks or _count_labels(note)):
        heads = [str(document.head).strip("\n").rstrip() for document in documents]
        note = replace(note, body="\n".join(filter(None, heads)), frontmatter="")
    elif is_properties_alone:
        raise InputError("it is empty")
    notices = [notice for document in documents for notice in document.notices]
    _, encoding = decode_with_encoding(data, extra_encodings)
    return note, notices + reasons + encoding_notices(data, encoding)


def _blocks_of(text: str) -> list[frontmatter.Document]:
    """Some tools put a stub of their own before frontmatter that says more than it does."""
    first = frontmatter.split(text)
    if first.head is None:
        return [first]
    second = frontmatter.split(first.body.lstrip())
    if second.head is None:
        return [first]
    stub = markdown.note_in(first)
    is_ours = "key" in stub.fields  # Then all that follows is the value, however it starts.
    says_more = _count_labels(markdown.note_in(second)) > _count_labels(stub)
    return [first, second] if says_more and not is_ours else [first]


def _count_labels(note: Note) -> int:
    return sum(any(map(note.fields.get, names)) for names in _LABELS)


def _after_a_stub(stub: Note, note: Note) -> Note:
    """The note's fields go before the stub's, which are kept."""
    own_lines = [stub.frontmatter, note.frontmatter]
    # Indented lines belong under `metadata`, and so must come first.
    fields = [field for lines in own_lines for field in frontmatter.fields_in(lines)]
    fields.sort(key=lambda field: not field.startswith(" "))
    note = replace(
        note,
        frontmatter="\n".join(dict.fromkeys(fields)),
        trigger_blocks=stub.trigger_blocks | note.trigger_blocks,
    )
    for name, value in stub.fields.items():
        same_label = next((names for names in _LABELS if name in names), (name,))
        given = list(filter(None, map(note.fields.get, same_label)))
        if value and not given:
            note = replace(note, fields={**note.fields, name: value})
        elif value and value not in given:
            note = _with_an_original(note, name, value)
    return note


def _without_unknown(note: Note, name: str, known: tuple[str, ...]) -> Note:
    """Another tool's note may have a type of its own, such as `meeting`."""
    value = note.fields.get(name, "")
    if value.lower() in known:
        return note
    others = {other: text for other, text in note.fields.items() if other != name}
    note = replace(note, fields=others)
    return _with_an_original(note, name, value) if value else note


def _without_bad_triggers(note: Note) -> tuple[Note, list[str]]:
    """Rename the fields that cannot be triggers, and say why."""
    reasons = []
    for name, block in note.trigger_blocks.items():
        problem = notes.problem_with_trigger(name, block)
        if not problem:
            continue
        renamed = markdown.as_an_original(block).rstrip()
        if not frontmatter.is_readable(renamed):
            renamed = _original_line(name, block.partition(":")[2])
        note = notes.as_an_own_field(note, name, renamed)
        reasons.append(f"its `{name}` is kept as `original_{name}`, no trigger: {problem}")
    return note, reasons


def _with_an_original(note: Note, name: str, value: str) -> Note:
    lines = filter(None, (note.frontmatter, _original_line(name, value)))
    return replace(note, frontmatter="\n".join(lines))


def _original_line(name: str, value: str) -> str:
    one_line = re.sub(r"\s+", " ", value.strip())
    escaped = one_line.replace("'", "''")
    return f"original_{name}: '{escaped}'"
