"""Everything that reaches the terminal passes through here."""

import json
import os
import sys
import time
from datetime import datetime
from typing import Any

import click
import msgspec

from anymo.log.erasing import Forgotten
from anymo.log.times import local_time as local_time
from anymo.safety.text import abridged
from anymo.safety.text import counted as counted
from anymo.safety.text import inert as inert


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def styled(text: str, **style: Any) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain or not sys.stdout.isatty() else click.style(text, **style)


def print_json(result: Any) -> None:
    # ASCII only, so that it survives any locale and holds no control character.
    click.echo(json.dumps(result).replace("\x7f", "\\u007f"))


def note(text: str) -> None:
    click.echo(inert(text), err=True)


def shortened(text: str, width: int) -> str:
    return abridged(one_line(abridged(text, width)), width)  # An escape makes it longer.


def note_waiting(proposals: int) -> None:
    if proposals:
        note(f"{counted(proposals, 'proposal')} waiting: anymo memory review")


def synced_rows(link: dict[str, Any]) -> dict[str, str]:
    def when(name: str) -> str:
        return local_time(datetime.fromisoformat(link[name])) if link[name] else "not yet"

    behind = ", which is behind the last sync" * link["anchor_behind"]
    rows = {
        "Synced": link["store"] and f"{when('last_synced')} with {link['store']}",
        "Anchored": link["token"] and f"{when('last_anchored')} in token {link['token']}{behind}",
        "Offered": link["offered_to"] and "see `anymo transfer finish` or `withdraw`",
        "Warning": link["problem"],
    }
    return {label: one_line(text) for label, text in rows.items() if text}


def report_forgotten(outcome: Forgotten, as_json: bool, noun: str = "event") -> None:
    if as_json:
        print_json(msgspec.structs.asdict(outcome))
    else:
        click.echo(f"Erased the content of {counted(outcome.erased, noun)}.")
    if not outcome.complete:
        raise click.ClickException(
            f"No read returns it now, but its bytes may still be on disk. "
            f"{one_line(str(outcome.blocked_by))} The next command finishes the clean-up."
        )


class ProgressLine:
    """A bar on a terminal's stderr, once the work has lasted long enough to need one."""

    def __init__(self, label: str = "Indexing", unit: int = 1) -> None:
        self._label, self._unit = label, unit
        self._next_draw = time.monotonic() + 0.3 if sys.stderr.isatty() else float("inf")
        self._shown = 0

    def __call__(self, done: int, total: int) -> None:
        if done == total:
            self.clear()
        elif time.monotonic() > self._next_draw:
            count = f"{done // self._unit:,} of {total // self._unit:,}{' MB' * (self._unit > 1)}"
            line = f"{self._label} [{'#' * (24 * done // total):-<24}] {count}"
            click.echo("\r" + line, err=True, nl=False)
            self._next_draw, self._shown = time.monotonic() + 0.1, len(line)

    def clear(self) -> None:
        if self._shown:
            click.echo(f"\r{' ' * (self._shown + 2)}\r", err=True, nl=False)
            self._shown = 0
