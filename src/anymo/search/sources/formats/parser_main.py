"""The child process that parses documents. `parser_process.py` starts and watches it."""

import faulthandler
import os
import pickle
import sys

from anymo.search.sources.formats import kinds
from anymo.search.sources.formats.kinds import Section, SkippedError


def _serve() -> None:
    # Replies get a descriptor of their own, so that a library that prints cannot garble them.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while True:  # Until stdin closes, as it does when the parent dies.
        extension, data, seconds = pickle.load(sys.stdin.buffer)
        # If the parent is killed, this ends a parser that hangs, even in native code.
        faulthandler.dump_traceback_later(2 * seconds, exit=True)
        pickle.dump(_sections_or_reason(extension, data), replies)
        replies.flush()
        faulthandler.cancel_dump_traceback_later()


def _sections_or_reason(extension: str, data: bytes) -> list[Section] | str:
    try:
        return _sections(extension, data) or "without text"
    except SkippedError as error:
        return str(error)
    except ImportError:
        return kinds.EXTRA_IS_MISSING
    except Exception:  # noqa: BLE001  A damaged file can make a parser raise anything.
        return kinds.DAMAGED


def _sections(extension: str, data: bytes) -> list[Section]:
    if extension in kinds.PDF:
        from anymo.search.sources.formats.pdf import read_pdf

        return read_pdf(data)
    if extension in kinds.WORD:
        from anymo.search.sources.formats.word import read_word

        return read_word(data)
    if extension in kinds.SLIDES:
        from anymo.search.sources.formats.slides import read_slides

        return read_slides(data)
    from anymo.search.sources.formats.sheets import read_sheets

    return read_sheets(data)


if __name__ == "__main__":
    _serve()
