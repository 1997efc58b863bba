"""What a reply says about its call: ignored arguments, and paths that match nothing."""

from collections.abc import Collection, Iterable, Sequence
from contextvars import ContextVar

from anymo.safety.text import shortened
from anymo.search.path_globs import PathGlobs

# What the server has to say about the call in progress. A tool never sees unknown arguments.
CALL_NOTICES: ContextVar[Sequence[str]] = ContextVar("call_notices", default=())

# A caller's text can be of any length, and these must fit in the smallest reply.
_LONGEST_NAMES = 160
_LONGEST_NOTICE = 240
_MOST_PATHS = 3


def of_unknown_arguments(given: Iterable[str], known: Collection[str]) -> list[str]:
    """Return a notice that names the arguments that a tool does not take, if there are any."""
    unknown = [ascii(name) for name in given if name not in known]
    if not unknown:
        return []
    noun = "argument" if len(unknown) == 1 else "arguments"
    names = shortened(", ".join(unknown), _LONGEST_NAMES, "…")
    return [f"Ignored the unknown {noun} {names}. This tool takes: {', '.join(known)}."]


def of_unmatched_paths(globs: PathGlobs) -> list[str]:
    """Return a notice for each of the first few globs that matched no file in a search."""
    notices = [shortened(notice, _LONGEST_NOTICE, "…") for notice in globs.notices]
    if len(notices) <= _MOST_PATHS:
        return notices
    shown = notices[: _MOST_PATHS - 1]
    return [*shown, f"{len(notices) - len(shown):,} more paths match no file."]
