"""Which rule files each coding client loads by itself. A doubtful file counts as not loaded."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from anymo.memory.rule_files import reading
from anymo.memory.rule_files.formats import Format, RuleFile, rule_file_at
from anymo.memory.rule_files.homes import home_of
from anymo.memory.triggers.cues import mark_of

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_CLAUDE_IMPORT_DEPTH = 4
_RULE_FOLDERS = {"claude-code": ".claude/rules", "cursor": ".cursor/rules"}
_CODEX_FILES = ("AGENTS.override.md", "AGENTS.md")  # It takes the first that a folder has.
_CODEX_BYTES = 32 << 10


def marks_loaded_by(
    client: str, *, root: Path, folder: Path, sources: Collection[str]
) -> tuple[set[str], set[Path]]:
    """Return the marks of the rules that a client loads, and the paths on which that depends.

    Args:
        client: "claude-code", "codex" or "cursor".
        root: The project's root.
        folder: Where in the project the client was started.
        sources: The files that memory has rules from.
    """
    paths = [root / os.path.expanduser(source) for source in sorted(sources)]
    # A rule may have moved to a file that memory has never heard of.
    listed, rule_folders = _listing(root, client)
    files = list(filter(None, map(rule_file_at, [*paths, *listed])))
    own = home_of(client)
    if client == "codex":
        folders = [own, *(each for each in _down_to(folder) if each.is_relative_to(root))]
        watched = [each / name for each in folders for name in _CODEX_FILES]
        loaded = list(_within_the_limit_of_codex(folders))
    else:
        folders = [root, *(file.folder for file in files if file.folder.is_relative_to(root))]
        of_a_client = _of_claude_code if client == "claude-code" else _of_cursor
        loaded = list(dict.fromkeys(of_a_client(folders, files)))
        watched = loaded
    marks = set()
    tried = {*watched, *rule_folders}
    for boundary in (root, own):
        inside = (rule_file_at(path) for path in loaded if path.is_relative_to(boundary))
        found = reading.read(
            filter(None, inside),
            root=root,
            boundary=boundary,
            deepest=_CLAUDE_IMPORT_DEPTH if client == "claude-code" else 0,
        )
        marks |= {mark_of(rule.content) for rule in found.rules if not rule.is_on_request}
        tried |= found.paths
    return marks, tried


def _listing(root: Path, client: str) -> tuple[list[Path], list[Path]]:
    """The files in a client's folder of rules, and the folders in which a new one would show."""
    if client not in _RULE_FOLDERS:
        return [], []
    top = root / _RULE_FOLDERS[client]
    files: list[Path] = []
    folders = [top]
    for folder, inner, names in os.walk(top):
        files += (Path(folder, name) for name in sorted(names))
        folders += (Path(folder, name) for name in inner)
    return files, folders


def _of_claude_code(folders: list[Path], files: list[RuleFile]) -> Iterator[Path]:
    yield home_of("claude-code") / "CLAUDE.md"
    yield from (folder / name for folder in folders for name in _CLAUDE_FILES)
    for file in files:
        if file.format is Format.CLAUDE_RULE and file.path.suffix == ".md":
            yield file.path


def _of_cursor(folders: list[Path], files: list[RuleFile]) -> Iterator[Path]:
    yield from (folder / "AGENTS.md" for folder in folders)
    for file in files:
        if file.format is Format.CURSOR_RULE and file.path.suffix == ".mdc":
            yield file.path


def _within_the_limit_of_codex(folders: list[Path]) -> Iterator[Path]:
    """It cuts the text at its limit, so a file that is not loaded whole does not count."""
    room = _CODEX_BYTES
    for folder in folders:
        paths = (folder / name for name in _CODEX_FILES)
        path = next((each for each in paths if os.path.isfile(each) and each.stat().st_size), None)
        if path:
            room -= path.stat().st_size
            if room < 0:
                return
            yield path


def _down_to(folder: Path) -> list[Path]:
    return [*reversed(folder.parents), folder]
