"""Globs as coding clients read them: `*.ts` is in the root only, and `**` crosses folders."""

import re
import unicodedata
from functools import lru_cache

from anymo.errors import InputError

MOST_ALTERNATIVES = 256
_INNERMOST_BRACES = r"\{([^{},]*,[^{}]*)\}"
_WILDCARDS = r"\[[^/]*\]|[*?/]"
_SIGN = r"(?s)\[[^\]]+\]|."
_ABSOLUTE = r"/|~(?:/|$)|[A-Za-z]:/"


def checked_glob(given: str) -> str:
    """Return a glob as it is stored, or raise InputError with the reason."""
    unescaped = re.sub(r"\\\[([^\[\]]*)\\\]", r"[\1]", given)
    glob = re.sub(r"^(?:\./+)+", "", unescaped.replace("\\", "/"))
    if glob in ("", "."):
        return "**"
    if glob.startswith("!"):
        raise InputError(f"The glob {given!r} excludes files. Name those that it is for instead.")
    for alternative in alternatives(glob):
        if re.match(_ABSOLUTE, alternative):
            raise InputError(
                f"The glob {given!r} is absolute. Write it from the project's root, as in db/**."
            )
        if ".." in alternative.split("/"):
            raise InputError(f"The glob {given!r} leaves the project: it has `..` in it.")
    return glob


def alternatives(glob: str) -> list[str]:
    """Expand a glob's braces. Raises InputError if they give too many globs."""
    expanded = {glob}
    for _ in range(glob.count("{")):
        expanded = {simpler for each in expanded for simpler in _with_one_choice_made(each)}
        if len(expanded) > MOST_ALTERNATIVES:
            raise InputError(
                f"The braces of {glob!r} give more than the limit of {MOST_ALTERNATIVES} globs."
            )
    return sorted(expanded)


def split_at_commas(text: str) -> list[str]:
    """Split a list of globs at the commas that are outside braces."""
    globs = [""]
    depth = 0
    for character in text:
        if character == "," and depth == 0:
            globs.append("")
            continue
        if character == "{":
            depth += 1
        elif character == "}":
            depth = max(depth - 1, 0)
        globs[-1] += character
    return [glob.strip() for glob in globs]


def folded(path: str) -> str:
    """Return a path or glob without the differences that macOS and Windows ignore."""
    return unicodedata.normalize("NFC", path).lower()


def anchor_of(pattern: str) -> str:
    """Return the longest piece of plain text in a pattern. A path that matches holds it."""
    pieces = (piece for piece in re.split(_WILDCARDS, pattern) if piece != ".")
    return max(pieces, key=len, default="")


def matches(pattern: str, path: str) -> bool:
    """Tell whether a path from the project's root matches one of a glob's `alternatives`.

    Both are `folded`. A pattern that ends in a folder's name matches all that is in the folder.
    """
    parts = path.split("/")
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    # How many of the path's parts the segments so far can have taken. No way is tried twice.
    taken = {0}
    for segment in segments:
        if segment == "**":
            taken = set(range(min(taken), len(parts) + 1))
        else:
            taken = {n + 1 for n in taken if n < len(parts) and _is_match(segment, parts[n])}
        if not taken:
            return False
    may_name_a_folder = pattern.endswith("/") or "*" not in pattern.rpartition("/")[2]
    return len(parts) in taken or may_name_a_folder


def _is_match(segment: str, name: str) -> bool:
    if segment == name:  # Even with brackets, as in the route app/[id]/page.tsx.
        return True
    # Not fnmatch, which can take seconds to compile a pattern's alternatives.
    reached = 1  # Bit n is set if the signs so far can have taken n characters.
    for sign in re.findall(_SIGN, segment):
        if sign == "*":
            reached = (2 << len(name)) - (reached & -reached)  # All bits from the lowest.
        else:
            reached = (reached & _positions_of(sign, name)) << 1
        if not reached:
            return False
    return bool(reached >> len(name))


@lru_cache(maxsize=4096)
def _positions_of(sign: str, name: str) -> int:
    """A bit for each character of a name that a sign stands for."""
    return sum(1 << n for n, character in enumerate(name) if _stands_for(sign, character))


def _stands_for(sign: str, character: str) -> bool:
    if len(sign) == 1:
        return sign in ("?", character)
    is_negated = sign[1] in "!^"
    members = sign[2:-1] if is_negated else sign[1:-1]
    ranges = re.findall(r"(?s)(.)(?:-(.))?", members)
    is_member = any(first <= character <= (last or first) for first, last in ranges)
    return is_member != is_negated


def _with_one_choice_made(glob: str) -> list[str]:
    braces = re.search(_INNERMOST_BRACES, glob)
    if not braces:
        return [glob]
    before = glob[: braces.start()]
    after = glob[braces.end() :]
    return [before + choice + after for choice in braces[1].split(",")]
