"""Decides which rule files an import of a file or a folder means, and reads them."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from anymo.memory.rule_files import finding, reading
from anymo.memory.rule_files.formats import CLIENT_FOLDERS, Format, RuleFile, rule_file_at
from anymo.memory.rule_files.reading import Reading
from anymo.storage.stray_copies import CONFLICT_COPY, is_conflict_copy


class Selection(msgspec.Struct, frozen=True):
    """The rules at a path. If `is_all` is false, the other markdown there is notes."""

    reading: Reading
    is_all: bool


def rules_at(path: Path, root: Path, extra_encodings: Sequence[str]) -> Selection:
    """Read a rule file, or those under a folder. `root` is that of the workspace's files."""
    if path.is_dir():
        is_a_project = finding.is_a_project(path, root)
        files = finding.rule_files_under(path, in_a_project=is_a_project)
        is_all = holds_rules_alone(path, root, files)
        outer = path
    else:
        files = list(filter(None, [rule_file_at(path, is_likely=True)]))
        is_all = bool(files)
        outer = Path(os.path.realpath(path)).parent
    boundary = root if path.is_relative_to(root) else outer
    found = _read_without_copies(
        files, path, root=root, boundary=boundary, extra_encodings=extra_encodings
    )
    if path.is_dir() and not is_all:
        found.skipped = _named_from(path, found.skipped, root)
    return Selection(found, is_all)


def _read_without_copies(
    files: list[RuleFile], top: Path, *, root: Path, boundary: Path, extra_encodings: Sequence[str]
) -> Reading:
    """A conflict copy is read only if it is what was asked for."""
    copies = [file for file in files if is_conflict_copy(file.path.relative_to(top).as_posix())]
    others = [file for file in files if file not in copies]
    found = reading.read(others, root=root, boundary=boundary, extra_encodings=extra_encodings)
    found.skipped |= {reading.source_name(file.path, root): CONFLICT_COPY for file in copies}
    return found


def holds_rules_alone(folder: Path, root: Path, files: list[RuleFile]) -> bool:
    """Tell whether an import of a folder with these rule files leaves its other markdown out."""
    has_rules = any(file.format is not Format.MEMORY for file in files)
    # A client's other markdown is commands, skills and templates.
    is_a_clients = folder.name.lower() in CLIENT_FOLDERS
    return has_rules and (is_a_clients or finding.is_a_project(folder, root))


def _named_from(folder: Path, skipped: dict[str, str], root: Path) -> dict[str, str]:
    """Beside notes, a file is named from their folder as they are."""
    prefix = f"{reading.source_name(folder, root)}/"
    return {name.removeprefix(prefix): reason for name, reason in skipped.items()}


def other_rules_of_the_project(
    chosen: Selection, path: Path, root: Path, extra_encodings: Sequence[str]
) -> Reading:
    """Read the project's other rule files, to which a rule at the path may have moved."""
    if (path == root and chosen.is_all) or not path.is_relative_to(root):
        return Reading()
    files = finding.rule_files_under(root, in_a_project=True)
    others = [file for file in files if file.path not in chosen.reading.paths]
    return _read_without_copies(
        others, root, root=root, boundary=root, extra_encodings=extra_encodings
    )
