"""Where a rule file applies: its frontmatter and its folder, as triggers."""

import re
from typing import Any

import msgspec

from anymo import frontmatter
from anymo.errors import InputError
from anymo.frontmatter import GLOB_FIELDS
from anymo.memory.markdown.trigger_fields import read_trigger
from anymo.memory.triggers import checks
from anymo.memory.triggers.globs import split_at_commas
from anymo.safety.text import abridged

_ALWAYS_FIELDS = ("alwaysapply", "always")
_LABEL_FIELDS = ("name", "title", "description")
_KNOWN_FIELDS = (*GLOB_FIELDS, *_ALWAYS_FIELDS, *_LABEL_FIELDS, "commands", "when")
_EVERY_FILE = {"*", "**", "**/*", "**/*.*"}


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    """When a file's rules are needed.

    Attributes:
        always: They are pinned.
        paths: Globs from the project's root.
        commands: Leading words.
        when: Phrases for occasions.
        label: The file's name and description, if those say nothing about when.
        is_on_request: The client uses the file only if the agent or the person chooses it.
    """

    always: bool = False
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    when: tuple[str, ...] = ()
    label: str = ""
    is_on_request: bool = False


def fields_and_body(text: str) -> tuple[dict[str, str], str, list[str]]:
    """Return the frontmatter's fields as written, the rest, and notices. Lines keep their numbers.

    What lies between the dashes and is no field stays a part of the text.
    """
    blank_lines = "\n" * (len(text) - len(text.lstrip("\n")))
    document = frontmatter.split(text.lstrip("\n"))
    if document.head is None:
        return {}, text, document.notices
    fields = {}
    others = []
    for field in document.fields:
        name = frontmatter.name_of(field)
        if name in _KNOWN_FIELDS:
            fields[name] = field
        else:
            others.append(field)
    is_text = document.is_kept_whole or not frontmatter.name_of(document.head.lstrip())
    kept = "\n".join(others) if is_text else ""
    gap = "\n" * (document.head.count("\n") - kept.count("\n"))
    notices = document.notices
    unused = [field.partition(":")[0] for field in others if frontmatter.name_of(field)]
    if unused and not is_text:
        notices.append(f"these fields are left out: {abridged(', '.join(unused), 200)}")
    return fields, f"{blank_lines}\n{kept}{gap}{document.body}", notices


def scope_of(
    fields: dict[str, str], folder: str, *, applies_unasked: bool
) -> tuple[Scope, list[str]]:
    """Return the scope of a file whose rules are for a folder ("" is the root), and notices."""
    notices: list[str] = []
    is_always = any(_text(fields, name).lower() in ("true", "yes") for name in _ALWAYS_FIELDS)
    written = [glob for name in GLOB_FIELDS for glob in _globs(fields, name)]
    if "globs" in fields:  # Whoever writes `*.tsx` for Cursor means it at any depth.
        written = [re.sub(r"^(?=\*\.[^/]+$)", "**/", glob) for glob in written]
    is_for_every_file = is_always or not _EVERY_FILE.isdisjoint(written)
    globs = [] if is_for_every_file else _usable(written, folder, notices)
    is_on_request = not (applies_unasked or is_for_every_file or written)
    labels = {name: _text(fields, name) for name in _LABEL_FIELDS}
    occasions = _texts(fields, "when")
    if is_on_request and len(labels["description"]) <= checks.MAX_CHARACTERS:
        occasions.append(labels.pop("description"))
    if folder and not globs:
        globs = [f"{_as_a_glob(folder)}/**"]
    scope = Scope(
        always=is_always and not folder,
        paths=checks.checked_paths(globs),
        commands=checks.checked_commands(_texts(fields, "commands")),
        when=checks.checked_occasions(occasions),
        label=": ".join(filter(None, labels.values())),
        is_on_request=is_on_request,
    )
    return scope, notices


def _usable(globs: list[str], folder: str, notices: list[str]) -> list[str]:
    usable = []
    for glob in globs:
        try:
            (glob,) = checks.checked_paths(glob.lstrip("/") or glob)
        except InputError as error:
            notices.append(f"one of its globs is left out: {error}")
            continue
        is_from_the_root = not folder or glob.startswith(f"{folder}/")
        usable.append(glob if is_from_the_root else f"{_as_a_glob(folder)}/{glob}")
    return usable


def _as_a_glob(folder: str) -> str:
    return re.sub(r"[,{}*\\]|^[!~]", "?", folder)


def _globs(fields: dict[str, str], name: str) -> list[str]:
    split = (glob for text in _texts(fields, name) for glob in split_at_commas(text))
    return list(filter(None, (glob.strip("\"' ") for glob in split)))


def _text(fields: dict[str, str], name: str) -> str:
    if name in fields and not frontmatter.is_readable(fields[name]):
        return str(frontmatter.values_of([fields[name]]).get(name, ""))
    return " ".join(", ".join(_texts(fields, name)).split())


def _texts(fields: dict[str, str], name: str) -> list[str]:
    value: Any = read_trigger("", fields[name]) if name in fields else ""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str) and each]
