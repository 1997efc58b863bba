"""Finds the transcripts that a client has kept of its conversations in one project."""

import hashlib
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from anymo.memory.rule_files.homes import home_of
from anymo.storage.checkouts import checkout_of

_LONGEST_FOLDER_NAME = 200  # Claude Code cuts a longer one, and adds a hash.
_LINES_SEARCHED = 50
_LONGEST_LINE = 1 << 20


def transcripts_of(client: str, root: Path) -> list[Path]:
    """List the transcripts of conversations in a project, its folders or worktrees, oldest first.

    Only the start of each is read, for the folder that it names.
    """
    checkout = checkout_of(root)
    roots = [root]
    if checkout:
        roots += [top / root.relative_to(checkout.top) for top in checkout.worktrees()]
    finders = {"claude-code": _of_claude_code, "codex": _of_codex, "gemini": _of_gemini}
    found = finders[client](roots) if client in finders else []
    return sorted(set(found), key=lambda path: (path.stat().st_mtime, path))


def _of_claude_code(roots: list[Path]) -> Iterator[Path]:
    """Its folder for a project is named by the path with hyphens, which two paths may share."""
    for root in roots:
        name = re.sub(r"[^A-Za-z0-9]", "-", str(root))
        for path in home_of("claude-code").glob(f"projects/{name[:_LONGEST_FOLDER_NAME]}*/*.jsonl"):
            folder = _folder_named_in(path)
            if folder:
                is_ours = _is_in(folder, root)
            else:
                is_ours = path.parent.name == name and _has_text(path)
            if is_ours:
                yield path


def _of_codex(roots: list[Path]) -> Iterator[Path]:
    for kept_in in ("sessions", "archived_sessions"):
        for path in home_of("codex").glob(f"{kept_in}/**/rollout-*.jsonl*"):
            folder = _folder_named_in(path) if path.suffix in (".jsonl", ".zst") else None
            if folder and any(_is_in(folder, root) for root in roots):
                yield path


def _of_gemini(roots: list[Path]) -> Iterator[Path]:
    """Its folder for a project holds the path in a file, or was once named by the path's hash."""
    hashes = {hashlib.sha256(os.fsencode(root)).hexdigest() for root in roots}
    for chats in home_of("gemini").glob("tmp/*/chats"):
        folder = _folder_marked_in(chats.parent)
        is_ours = folder is not None and any(_is_in(folder, root) for root in roots)
        if is_ours or chats.parent.name in hashes:
            for path in chats.glob("session-*"):
                was_converted = path.suffix == ".json" and _has_text(path.with_suffix(".jsonl"))
                if path.suffix in (".json", ".jsonl") and _has_text(path) and not was_converted:
                    yield path


def _folder_marked_in(project: Path) -> Path | None:
    folder = "".join(_first_lines(project / ".project_root")).strip()
    with suppress(ValueError):  # No path holds a null byte.
        return Path(os.path.realpath(folder)) if os.path.isabs(folder) else None
    return None


def _is_in(folder: Path, root: Path) -> bool:
    """A repository inside the project is another project."""
    return folder.is_relative_to(root) and checkout_of(folder) == checkout_of(root)


def _has_text(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def _folder_named_in(path: Path) -> Path | None:
    for line in _first_lines(path):
        with suppress(ValueError, RecursionError, AttributeError, KeyError, TypeError):
            record = json.loads(line)
            folder = record.get("cwd") or record["payload"]["cwd"]
            if os.path.isabs(folder):
                return Path(os.path.realpath(folder))
    return None


def _first_lines(path: Path) -> Iterator[str]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    if not _has_text(path):
        return
    with suppress(OSError, EOFError, zstd.ZstdError), path.open("rb") as file:
        data: IO[bytes] = zstd.ZstdFile(file) if path.suffix == ".zst" else file  # type: ignore[assignment]
        with io.TextIOWrapper(data, "utf-8-sig", "replace") as text:
            for _ in range(_LINES_SEARCHED):
                yield text.readline(_LONGEST_LINE)
