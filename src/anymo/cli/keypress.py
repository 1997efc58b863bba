"""Single key presses, from a terminal or a pipe."""

import os
import sys
from collections.abc import Iterator, Sequence

import click


def key_presses(words: Sequence[str]) -> Iterator[str]:
    """Lower-case keys until input ends. A pipe may also spell out the words they stand for."""
    if sys.stdin.isatty():
        while (key := _read_key()) not in ("", "\x04"):
            yield key.lower()
        return
    initials = {word[0] for word in words}
    for token in (token for line in sys.stdin for token in line.lower().split()):
        yield from token if initials.issuperset(token) else token[0] if token in words else "?"


def _read_key() -> str:
    if sys.platform == "win32":
        return click.getchar()
    # click.getchar would drop a key that was pressed a moment early.
    import termios
    import tty

    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        key = os.read(terminal, 1)
        if key == b"\x1b":  # The up arrow sends ESC [ A, which must not count as an A.
            termios.tcflush(terminal, termios.TCIFLUSH)
        return key.decode("latin-1")
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)
