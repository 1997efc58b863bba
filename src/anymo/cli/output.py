"""Printing for every command: results go to stdout, and remarks to stderr.

Text from files, models or other people goes through `inert`, `one_line` or `shortened` first, so
that it cannot send the terminal a command.
"""

import json
import math
import os
import shlex
import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
import msgspec

from anymo.log.times import local_time as local_time
from anymo.safety.known_keys import mask_known_keys
from anymo.safety.risks import risks_in_words
from anymo.safety.text import abridged
from anymo.safety.text import counted as counted
from anymo.safety.text import inert as inert

if TYPE_CHECKING:
    from anymo.log.erasing import Forgotten

_BAR_WIDTH = 24
_SECONDS_BEFORE_FIRST_DRAW = 0.3
_SECONDS_BETWEEN_DRAWS = 0.1


def one_line(text: str) -> str:
    """Return the whole text with its line breaks and control characters written as escapes."""
    return inert(text).replace("\n", "\\n")


def shortened(text: str, width: int) -> str:
    """Return the text as `abridged` cuts it, with its control characters written as escapes."""
    # The first cut spares escaping a huge text. The second is needed as an escape is longer.
    return abridged(inert(abridged(text, width)), width)


def shell_word(text: str) -> str:
    """Quote a text for a command that the user is to type."""
    if sys.platform == "win32":
        from anymo.safety.windows.programs import quoted

        return quoted(text)
    return shlex.quote(text)


def error_line(error: Exception) -> str:
    """Return an error's message as one line that is safe to print and shows no known key."""
    return inert(mask_known_keys(str(error)).replace("\n", " "))


def styled(text: str, **style: Any) -> str:
    """Apply `click.style` if stdout is a terminal that wants colour, and otherwise do nothing."""
    wants_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if wants_plain or not sys.stdout.isatty():
        return text
    return click.style(text, **style)


def print_json(result: Any, indent: int | None = None) -> None:
    """Print JSON, by default on one line, in ASCII that survives any locale and any terminal."""
    # DEL is the one control character that json leaves unescaped.
    click.echo(json.dumps(result, indent=indent).replace("\x7f", "\\u007f"))


def note(text: str) -> None:
    """Print a remark on stderr, where it does not mix with a result that is piped."""
    click.echo(inert(text), err=True)


def note_risks(name: str, risks: list[str]) -> None:
    """Name the risks of something that stands without a review, if it has any."""
    if risks:
        note(f"{one_line(name)} has risks: {risks_in_words(risks)}.")


def cannot_use(path: str, problem: str) -> str:
    """Describe one of the `problems` in memory's status."""
    is_whole = path.startswith((".agents/", "personal: "))
    return one_line(f"Cannot use {path if is_whole else f'.anymo/memory/{path}'}: {problem}")


def note_waiting(proposals: int) -> None:
    """Point to `anymo review`, if any proposals are waiting."""
    if proposals:
        note(f"{counted(proposals, 'proposal')} waiting: anymo review")


def synced_rows(link: dict[str, Any]) -> dict[str, str]:
    """Describe a summary from `link_summary` as rows of a status table, each under its label."""
    rows = {}
    if link["store"]:
        rows["Synced"] = f"{_time_or_not_yet(link['last_synced'])} with {link['store']}"
    if link["undeleted_blobs"]:
        rows["Undeleted"] = (
            f"up to {counted(link['undeleted_blobs'], 'old blob')} in the store, which may hold "
            "what you have forgotten. Run `anymo sync`."
        )
    if link["token"]:
        rows["Anchored"] = f"{_time_or_not_yet(link['last_anchored'])} in token {link['token']}"
        if link["anchor_behind"]:
            rows["Anchored"] += ", which is behind the last sync"
    if link["offered_to"]:
        rows["Offered"] = "see `anymo transfer finish` or `withdraw`"
    if link["problem"]:
        rows["Warning"] = link["problem"]
    return {label: one_line(text) for label, text in rows.items()}


def _time_or_not_yet(iso_time: str | None) -> str:
    return local_time(datetime.fromisoformat(iso_time)) if iso_time else "not yet"


def report_forgotten(
    outcome: "Forgotten", as_json: bool, noun: str = "event", more: dict[str, Any] | None = None
) -> None:
    """Print how much was erased, and fail if some of its bytes may still be on disk."""
    if as_json:
        print_json(msgspec.structs.asdict(outcome) | (more or {}))
    else:
        click.echo(f"Erased the content of {counted(outcome.erased, noun)}.")
    if not outcome.complete:
        raise click.ClickException(
            f"No read returns it now, but its bytes may still be on disk. "
            f"{one_line(str(outcome.blocked_by))} The next command finishes the clean-up."
        )


class ProgressLine:
    """A bar on a terminal's stderr, drawn once the work has lasted long enough to need one."""

    def __init__(self, label: str = "Indexing", *, counts_bytes: bool = False) -> None:
        self._label = label
        self._counts_bytes = counts_bytes
        self._drawn_width = 0
        if sys.stderr.isatty():
            self._next_draw = time.monotonic() + _SECONDS_BEFORE_FIRST_DRAW
        else:
            self._next_draw = math.inf

    def __call__(self, done: int, total: int) -> None:
        """Redraw the bar if that is due, and remove it when the work is done."""
        if done == total:
            self.clear()
        elif time.monotonic() > self._next_draw:
            self._draw(done, total)

    def clear(self) -> None:
        """Blank the bar, if one is showing, so that other output starts on a clean line."""
        if self._drawn_width:
            blanks = " " * (self._drawn_width + 2)  # Two more for the ^C that a terminal echoes.
            click.echo(f"\r{blanks}\r", err=True, nl=False)
            self._drawn_width = 0

    def _draw(self, done: int, total: int) -> None:
        if self._counts_bytes:
            count = f"{done // 2**20:,} of {total // 2**20:,} MB"
        else:
            count = f"{done:,} of {total:,}"
        filled = "#" * (_BAR_WIDTH * done // total)
        line = f"{self._label} [{filled.ljust(_BAR_WIDTH, '-')}] {count}"
        click.echo("\r" + line, err=True, nl=False)
        self._drawn_width = len(line)
        self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
