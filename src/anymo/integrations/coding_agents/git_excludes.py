"""Keeps files that hold this machine's paths out of commits, through git's own `info/exclude`."""

import os
import re
from pathlib import Path

from anymo.safety.git import git
from anymo.storage.checkouts import Checkout

_REMARK = "# Written by `anymo connect`, with this machine's paths:\n"


def file_of(checkout: Checkout) -> Path:
    """Return the file of patterns, which a repository's worktrees share."""
    return checkout.common / "info/exclude"


def tracked_among(paths: list[Path], checkout: Checkout) -> set[Path]:
    """Return those of the files that git tracks. Raises GitError if it cannot say."""
    names = [path.relative_to(checkout.top).as_posix() for path in paths]
    listed = git(checkout.top, "--literal-pathspecs", "ls-files", "-z", "--", *names)
    return {checkout.top / os.fsdecode(name) for name in listed.split(b"\0") if name}


def with_pattern(text: str, path: Path, checkout: Checkout) -> str:
    """Add a file to the patterns. It goes first, so that no line of the user's has to change."""
    if without_pattern(text, path, checkout) != text:
        return text
    return _lines_for(path, checkout) + text


def without_pattern(text: str, path: Path, checkout: Checkout) -> str:
    """Take a file out of the patterns, unless the user put it there."""
    lines = _lines_for(path, checkout)
    return text.replace(lines, "").replace(lines.replace("\n", "\r\n"), "")


def _lines_for(path: Path, checkout: Checkout) -> str:
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", path.relative_to(checkout.top).as_posix())
    one_line = re.sub(r"[\r\n]", "?", pattern)
    return f"{_REMARK}/{one_line}\n"
