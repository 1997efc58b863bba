"""To and from the Agent Skills format: a folder with a SKILL.md."""

import json
import os
import re
import shutil
from pathlib import Path

import msgspec

from anymo.errors import AnymoError, InputError
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import redact
from anymo.safety.text import with_unix_newlines
from anymo.skills.library import MAX_BYTES
from anymo.skills.skill import Skill, checked_skill
from anymo.skills.templates import each_text
from anymo.skills.yaml_text import dump_fields, load_fields

MANIFEST = "SKILL.md"
_OURS = "assets/anymo-steps.yaml"  # The format has no place for steps that a program can run.
_STEPS_START = "<!-- Steps, from the file assets/anymo-steps.yaml. -->"
_MAX_FILES = 1000


def read_folder(folder: Path, name: str | None = None) -> tuple[Skill, list[str]]:
    """The skill, and a notice for each thing that was left out."""
    folder = folder.parent if folder.name.lower() == MANIFEST.lower() else folder
    files, notices = _text_files(folder)
    manifest = next((path for path in files if path.lower() == MANIFEST.lower()), None)
    try:
        if manifest is None:
            raise InputError(f"it has no readable {MANIFEST}")
        text = with_unix_newlines(files.pop(manifest)).lstrip()
        parts = re.match(r"(?s)---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", text)
        if not parts:
            raise InputError(f"its {MANIFEST} does not start with frontmatter between --- lines")
        head = {key.lower(): value for key, value in load_fields(parts[1], "base").items()}
        ours = load_fields(files.pop(_OURS)) if _OURS in files else {}
        body = parts[2].partition(_STEPS_START)[0] if ours else parts[2]
        fields = {
            "name": folder.resolve().name,
            **{key: head[key] for key in ("name", "description", "license") if key in head},
            **{key: ours[key] for key in ("permissions", "inputs", "steps") if key in ours},
            **({"name": name} if name else {}),
            "instructions": body.strip(),
            "files": files,
        }
        if dropped := head.keys() - {"name", "description", "license", "metadata"}:
            notices.append(f"Anymo has no use for {', '.join(sorted(dropped))} in {MANIFEST}.")
        return checked_skill(each_text(fields, redact)), notices
    except InputError as error:
        raise InputError(f"Cannot import {folder}: {str(error).rstrip('.')}.") from None


def write_folder(skill: Skill, parent: Path) -> Path:
    folder = parent / skill.name
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists. Remove it, or export to another folder.")
    head = {"name": skill.name, "description": skill.description, "license": skill.license}
    lines = [f"{name}: {_quoted(value)}" for name, value in head.items() if value]
    files, body = dict(skill.files), skill.instructions.strip()
    if skill.steps:
        lines += ["metadata:", f"  anymo-permissions: {_quoted(' '.join(skill.permissions))}"]
        fields = msgspec.to_builtins(skill)
        ours = {name: fields[name] for name in ("permissions", "inputs", "steps") if name in fields}
        files[_OURS] = steps = dump_fields(ours)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", steps))])
        body += (
            f"\n\n{_STEPS_START}\n\nDo these steps in order, with an input in place of each "
            f"`{{{{ name }}}}`. With Anymo: `anymo skill run {skill.name}`.\n\n"
            f"{fence}yaml\n{steps}{fence}"
        )
    files[MANIFEST] = "\n".join(["---", *lines, "---", "", body.strip(), ""])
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
