"""Lets the user change a text in their own editor."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from anymo.cli.output import note
from anymo.errors import ConflictError, InputError, ThreatError


def edited(value: str) -> str | None:
    """Return the value after the user's editor, or None if they left it as it was."""
    try:
        text = click.edit(value + "\n", _editor(), extension=".md", require_save=False)
    except UnicodeError:
        raise InputError(
            "The editor did not save the text as UTF-8. Nothing was changed."
        ) from None
    except ValueError as error:
        raise InputError(f"VISUAL or EDITOR is not a command: {error}.") from None
    return None if text is None or text.rstrip() == value.rstrip() else text.rstrip()


def _editor() -> str | None:
    """On Windows, click would drop a path's backslashes, and miss a program such as code.cmd."""
    if sys.platform == "win32":
        from anymo.safety.windows.programs import find_program, words_of

        setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "notepad"
        name, *arguments = words_of(setting)
        try:
            program = find_program(name, Path.cwd(), os.environ.get("PATH", ""))
        except FileNotFoundError as error:
            raise InputError(f"Cannot start the editor {name}: {error.strerror}.") from None
        return shlex.join([program, *arguments])
    return None


@contextmanager
def showing_if_refused(value: str) -> Iterator[None]:
    """If an edit is refused, print it, since the editor's file is gone."""
    try:
        yield
    except (InputError, ThreatError, ConflictError):
        note(f"Your text was:\n{value[:20_000]}\n")
        raise
