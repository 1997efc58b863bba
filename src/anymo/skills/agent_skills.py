"""To and from the Agent Skills format: a folder with a SKILL.md."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from anymo.errors import AnymoError, InputError
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import redact
from anymo.safety.text import fence_for, with_unix_newlines
from anymo.skills.library import MAX_BYTES
from anymo.skills.skill import STEP_FIELDS, Skill, checked_skill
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

    `name` replaces the skill's own. Returns the skill, and a notice for each thing left out.
    """
    if folder.name.lower() == MANIFEST.lower():
        folder = folder.parent
    files, notices = _text_files(folder)
    try:
        head, body = _split_manifest(_pop_manifest(files))
        steps = load_fields(files.pop(_STEPS_FILE)) if _STEPS_FILE in files else {}
        if steps:
            body = body.partition(_STEPS_START)[0]
        fields: dict[str, Any] = {"name": folder.resolve().name}
        fields |= {key: head[key] for key in _HEAD_FIELDS if key in head}
        fields |= {key: steps[key] for key in STEP_FIELDS if key in steps}
        if name:
            fields["name"] = name
        fields["instructions"] = body.strip()
        fields["files"] = files
        skill = checked_skill(each_text(fields, redact), allow_threat=True)
        if skill.allowed_threat and not allow_threat:
            raise InputError(
                f"it matches the threat pattern {skill.allowed_threat}. "
                "If you trust it, import it with --allow-threat"
            )
    except InputError as error:
        raise InputError(f"Cannot import {folder}: {str(error).rstrip('.')}.") from None
    dropped = head.keys() - {*_HEAD_FIELDS, "metadata"}
    if dropped:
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


def _split_manifest(text: str) -> tuple[dict[str, Any], str]:
    """Return the fields of the frontmatter, and the text after it."""
    text = with_unix_newlines(text).lstrip()
    parts = re.match(r"(?s)---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", text)
    if not parts:
        raise InputError(f"its {MANIFEST} does not start with frontmatter between --- lines")
    frontmatter, body = parts.groups()
    head = {key.lower(): value for key, value in load_fields(frontmatter, "base").items()}
    return head, body


def _exported_files(skill: Skill) -> dict[str, str]:
    files = dict(skill.files)
    head = {"name": skill.name, "description": skill.description, "license": skill.license}
    frontmatter = [f"{name}: {_quoted(value)}" for name, value in head.items() if value]
    body = skill.instructions.strip()
    if skill.steps:
        permissions = _quoted(" ".join(skill.permissions))
        frontmatter += ["metadata:", f"  anymo-permissions: {permissions}"]
        steps = dump_fields(skill.step_fields)
        files[_STEPS_FILE] = steps
        fence = fence_for(steps)
        body += (
            f"\n\n{_STEPS_START}\n\nDo these steps in order, with an input in place of each "
            f"`{{{{ name }}}}`. With Anymo: `anymo skill run {skill.name}`.\n\n"
            f"{fence}yaml\n{steps}{fence}"
        )
    files[MANIFEST] = "\n".join(["---", *frontmatter, "---", "", body.strip(), ""])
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
