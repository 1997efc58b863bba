"""To and from the Agent Skills format: a folder with a SKILL.md."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from anymo import frontmatter
from anymo.errors import AnymoError, InputError
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import redact
from anymo.safety.text import abridged, fence_for, with_unix_newlines
from anymo.skills.library import MAX_BYTES
from anymo.skills.skill import MAX_DESCRIPTION, STEP_FIELDS, Skill, checked_skill
from anymo.skills.templates import each_text
from anymo.skills.yaml_text import dump_fields, load_fields

MANIFEST = "SKILL.md"
# The format has no place for steps that a program can run, so they get a file.
_STEPS_FILE = "assets/anymo-steps.yaml"
_STEPS_START = "<!-- Steps, from the file assets/anymo-steps.yaml. -->"
_HEAD_FIELDS = ("name", "description", "license")
_MAX_FILES = 1000


def read_folder(
    folder: Path, name: str | None = None, *, allow_threat: bool = False
) -> tuple[Skill, list[str]]:
    """Read a skill from its folder or its SKILL.md, with secrets masked.

    `name` replaces the skill's own. Returns the skill, and a notice for each thing that is
    left out or not read as it was written.
    """
    if folder.name.lower() == MANIFEST.lower():
        folder = folder.parent
    files, notices = _text_files(folder)
    try:
        manifest = _split_manifest(_pop_manifest(files))
        head = frontmatter.values_of(manifest.fields)
        body = manifest.kept_text
        steps = load_fields(files.pop(_STEPS_FILE)) if _STEPS_FILE in files else {}
        if steps:
            body = body.partition(_STEPS_START)[0]
        fields: dict[str, Any] = {"name": folder.resolve().name}
        fields |= {key: _as_text(manifest, key) for key in _HEAD_FIELDS if head.get(key)}
        fields |= {key: steps[key] for key in STEP_FIELDS if key in steps}
        if name:
            fields["name"] = name
        fields["instructions"] = body.strip()
        fields["files"] = files
        fields = each_text(fields, redact)
        notices += [f"{MANIFEST}: {notice}." for notice in manifest.notices]
        notices += _shorten_description(fields)
        if not name:
            notices += _simplify_name(fields)
        skill = checked_skill(fields, allow_threat=True)
        if skill.allowed_threat and not allow_threat:
            raise InputError(
                f"it matches the threat pattern {skill.allowed_threat}. "
                "If you trust it, import it with --allow-threat"
            )
    except InputError as error:
        raise InputError(f"Cannot import {folder}: {str(error).rstrip('.')}.") from None
    dropped = head.keys() - {*_HEAD_FIELDS, "metadata"}
    if dropped and not manifest.is_kept_whole:
        notices.append(f"Anymo has no use for {', '.join(sorted(dropped))} in {MANIFEST}.")
    return skill, notices


def write_folder(skill: Skill, parent: Path) -> Path:
    """Write a skill as a new folder of its name in `parent`, and return that folder."""
    folder = parent / skill.name
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists. Remove it, or export to another folder.")
    files = _exported_files(skill)
    folder.mkdir(parents=True)
    try:
        for path, text in files.items():
            ContainedFolder(folder).write(path, text)
            if text.startswith("#!"):
                (folder / path).chmod(0o755)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # Half a skill would block the next try.
        raise
    return folder


def _pop_manifest(files: dict[str, str]) -> str:
    for path in files:
        if path.lower() == MANIFEST.lower():
            return files.pop(path)
    raise InputError(f"it has no readable {MANIFEST}")


def _split_manifest(text: str) -> frontmatter.Document:
    manifest = frontmatter.split(with_unix_newlines(text).lstrip())
    if manifest.head is None:
        raise InputError(f"its {MANIFEST} does not start with frontmatter between --- lines")
    return manifest


def _as_text(manifest: frontmatter.Document, name: str) -> str:
    """Return a field as it was written, even if YAML reads `[What it does]` as a list."""
    value = frontmatter.values_of(manifest.fields)[name]
    if isinstance(value, str):
        return value
    written = [field for field in manifest.fields if frontmatter.name_of(field) == name]
    return " ".join(" ".join(field.partition(":")[2] for field in written).split())


def _shorten_description(fields: dict[str, Any]) -> list[str]:
    """Move a long description into the instructions, and return a notice if that was needed.

    Neither the Agent Skills format nor release 0.1.0 accepts a longer one.
    """
    description = fields.get("description", "").strip()
    if len(fields.get("description", "")) <= MAX_DESCRIPTION:
        return []
    fields["description"] = abridged(description, MAX_DESCRIPTION)
    if description not in fields["instructions"]:
        fields["instructions"] = f"{description}\n\n{fields['instructions']}".strip()
    return [
        f"The description is over {MAX_DESCRIPTION:,} characters, and is shortened. "
        "The instructions have all of it."
    ]


def _simplify_name(fields: dict[str, Any]) -> list[str]:
    """Published skills have names such as "PDF Processing", which their clients accept."""
    given = fields["name"]
    simple = "-".join(re.findall(r"[a-z0-9]+", given.lower()))
    if simple == given or not simple or not given.isascii():
        return []
    fields["name"] = simple
    return [f"The name {given[:80]!r} becomes {simple[:80]}. --name gives another."]


def _exported_files(skill: Skill) -> dict[str, str]:
    files = dict(skill.files)
    head = {"name": skill.name, "description": skill.description, "license": skill.license}
    lines = [f"{name}: {_quoted(value)}" for name, value in head.items() if value]
    body = skill.instructions.strip()
    if skill.steps:
        permissions = _quoted(" ".join(skill.permissions))
        lines += ["metadata:", f"  anymo-permissions: {permissions}"]
        steps = dump_fields(skill.step_fields)
        files[_STEPS_FILE] = steps
        fence = fence_for(steps)
        body += (
            f"\n\n{_STEPS_START}\n\nDo these steps in order, with an input in place of each "
            f"`{{{{ name }}}}`. With Anymo: `anymo skill run {skill.name}`.\n\n"
            f"{fence}yaml\n{steps}{fence}"
        )
    files[MANIFEST] = "\n".join(["---", *lines, "---", "", body.strip(), ""])
    return files


def _quoted(text: str) -> str:
    # Some readers end the frontmatter at any three hyphens.
    return json.dumps(" ".join(text.split()), ensure_ascii=False).replace("---", "--\\x2d")


def _text_files(folder: Path) -> tuple[dict[str, str], list[str]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    contained = ContainedFolder(folder, max_bytes=MAX_BYTES)
    files: dict[str, str] = {}
    notices: list[str] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if not name.startswith(".")):
            path = Path(parent, name).relative_to(folder).as_posix()
            try:
                files[path] = contained.read_text(path)
            except AnymoError as error:
                notices.append(f"Left out: {error}")
            if len(files) + len(notices) > _MAX_FILES or sum(map(len, files.values())) > MAX_BYTES:
                raise InputError(f"{folder} is over the limit of {_MAX_FILES:,} files or 2 MiB.")
    return files, notices
