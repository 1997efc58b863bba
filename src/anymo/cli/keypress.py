"""Reads answers of one key each, from a terminal or a pipe."""

import os
import sys
from collections.abc import Iterator, Sequence

import click

_CTRL_D = "\x04"


def key_presses(words: Sequence[str]) -> Iterator[str]:
    """Yield each key in lower case, until the input ends.

    `words` are the possible answers, each chosen by its first letter. A pipe may also spell one
    out. Any other word in a pipe yields "?", so that its letters are not taken for answers.
    """
    if sys.stdin.isatty():
        return _typed_keys()
    return _piped_keys(words)


def _typed_keys() -> Iterator[str]:
    while key := _read_key():
        if key == _CTRL_D:
            return
        yield key.lower()


def _piped_keys(words: Sequence[str]) -> Iterator[str]:
    initials = {word[0] for word in words}
    for line in sys.stdin:
        for token in line.lower().split():
            if initials.issuperset(token):  # Several keys in a row, such as "aar".
                yield from token
            elif token in words:
                yield token[0]
            else:
                yield "?"


def _read_key() -> str:
    if sys.platform == "win32":
        return click.getchar()
    # click.getchar would drop a key that was pressed a moment early.
    import termios
    import tty

    terminal = sys.stdin.fileno()
    saved_settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        key = os.read(terminal, 1)
        if key == b"\x1b":  # The up arrow sends ESC [ A, which must not count as an A.
            termios.tcflush(terminal, termios.TCIFLUSH)
        return key.decode("latin-1")
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, saved_settings)
