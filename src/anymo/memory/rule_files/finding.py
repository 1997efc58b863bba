"""Finds the rule files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from anymo.memory.rule_files.formats import CLIENT_FOLDERS, RULE_FOLDERS, RuleFile, rule_file_at
from anymo.storage.checkouts import checkout_of

_NOT_THE_PROJECTS = frozenset(
    ".git .anymo .agents .obsidian .trash .venv venv .tox site-packages node_modules vendor".split()
)
_BUILD_FILES = frozenset(
    """pyproject.toml setup.py package.json deno.json cargo.toml go.mod pom.xml build.gradle
    build.gradle.kts gemfile composer.json mix.exs package.swift cmakelists.txt""".split()
)


def is_a_project(folder: Path, root: Path) -> bool:
    """Tell whether a folder's markdown is a project's documentation, and not someone's notes."""
    names = {name.lower() for name in _names_in(folder)}
    return ".obsidian" not in names and (folder == root or not names.isdisjoint(_BUILD_FILES))


def rule_files_under(
    top: Path, *, in_a_project: bool, deepest: int | None = None
) -> list[RuleFile]:
    """List the rule files, those of upper folders first, down to `deepest` folders below the top.

    Folders that git ignores, dependencies and other checkouts are left out. A rule file that git
    ignores is not, since people keep their own rules out of git.
    """
    found = {}
    for folder in _folders(top, deepest):
        for path in _candidates_in(folder):
            is_at_the_top = in_a_project and top in (path.parent, _above_a_clients_folder(path))
            has_its_ending = not in_a_project and path.suffix.lower() == ".mdc"
            file = rule_file_at(path, is_likely=is_at_the_top or has_its_ending)
            if file and not path.is_dir():
                found[path] = file
    return sorted(found.values(), key=lambda file: (len(file.folder.parts), file.path))


def _above_a_clients_folder(path: Path) -> Path | None:
    return path.parent.parent if path.parent.name.lower() in CLIENT_FOLDERS else None


def _folders(top: Path, deepest: int | None) -> Iterator[Path]:
    import rignore

    is_in_a_repository = checkout_of(top) is not None
    walker = rignore.walk(
        top,
        max_depth=deepest,
        ignore_hidden=False,
        read_ignore_files=False,
        read_global_git_ignore=False,
        read_parents_ignores=is_in_a_repository,
        require_git=is_in_a_repository,
        should_exclude_entry=lambda entry: entry != top and not _is_an_own_folder(entry),
    )
    while True:
        try:
            folder = next(walker)
        except StopIteration:
            return
        except (OSError, ValueError):  # It cannot be read, or its name is not UTF-8.
            continue
        if folder:
            yield folder


def _is_an_own_folder(path: Path) -> bool:
    if path.name in _NOT_THE_PROJECTS or not os.path.isdir(path):
        return False
    return not os.path.islink(path) and not os.path.lexists(path / ".git")


def _candidates_in(folder: Path) -> Iterator[Path]:
    """A folder's entries, and those of the clients' folders in it, which git may ignore."""
    for name in _names_in(folder):
        yield folder / name
        if name.lower() not in CLIENT_FOLDERS:
            continue
        for inner in _names_in(folder / name):
            yield folder / name / inner
            if (name.lower(), inner.lower()) in RULE_FOLDERS:
                for below, _, files in os.walk(folder / name / inner):
                    yield from (Path(below, file) for file in files)


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
