"""What the command line does differently on Windows."""

import glob
import io
import os
import re
import sys
from collections.abc import Sequence


def expanded(arguments: Sequence[str]) -> list[str]:
    """Expand `~\\` in paths, and wildcards in the files to import, as no shell here does.

    click would expand every argument: `--path db/**` to today's files, and `%NAME%` in a memory.
    """
    words = []
    for word in arguments:
        if re.fullmatch(r"~[\\/]\S*", word):
            word = os.path.expanduser(word)
        is_a_pattern = arguments[0] == "import" and re.search(r"[*?]", word)
        matches = glob.glob(word.replace("[", "[[]"), recursive=True) if is_a_pattern else []
        words += sorted(matches) or [word]
    return words


def prepare_streams() -> None:
    """Make pipes and files UTF-8, and keep NUL from passing for a person at a terminal."""
    if _is_redirected(sys.stdin) and sys.stdin.isatty():
        empty, its_other_end = os.pipe()
        os.close(its_other_end)
        sys.stdin = open(empty)  # noqa: SIM115
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not os.environ.get("PYTHONIOENCODING"):
            # PowerShell may begin what it pipes with a byte order mark.
            encoding = "utf-8-sig" if stream is sys.stdin else "utf-8"
            if _is_redirected(stream):
                stream.reconfigure(encoding=encoding, errors=stream.errors)


def _is_redirected(stream: object) -> bool:
    """A console has a class of its own."""
    buffer = getattr(stream, "buffer", None)
    return isinstance(getattr(buffer, "raw", buffer), io.FileIO)
