"""Reads a line at the terminal. readline edits it, or on Windows the console itself."""

import sys
from functools import cache

import click


def typed_line(prompt: str) -> str:
    """Return what is typed. Ctrl-C raises KeyboardInterrupt, and Ctrl-D EOFError."""
    if not sys.stdout.isatty():  # `input` would write its prompt among the results.
        click.echo(prompt, err=True, nl=False)
        return input()
    _load_readline()
    return input(prompt)


@cache
def _load_readline() -> None:
    if sys.platform == "win32":
        return
    try:
        import readline  # Once it is imported, `input` uses it.
    except ImportError:
        return  # The terminal's own editing remains.
    if "libedit" not in str(readline.__doc__):
        # Or each line of a paste would be a turn, or the answer to a question.
        readline.parse_and_bind("set enable-bracketed-paste on")
