"""The entry point of the `anymo` program and of `python -m anymo`."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from anymo import startup

_SEARCHES = ("query", "search", "context-pack")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # More than a query makes. Python's default is 700.


def main() -> None:
    """Run the command named in `sys.argv`, by a shorter path if it is `anymo hook`."""
    gc.disable()  # Importing makes no garbage, and looking for some takes a tenth of a hook's time.
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if sys.stdin is None:  # Closed by the caller, which is the same as an empty input.
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stdout is None:
        print("Error: Standard output is closed. To discard it, use >/dev/null.", file=sys.stderr)
        sys.exit(0 if command == "hook" else 1)
    startup.import_pathlib()
    wants_help = "-h" in sys.argv or "--help" in sys.argv
    if command == "hook" and not wants_help:
        startup.defer_hashlib()
        # A hook runs on every tool call, so it does without the command line's imports.
        from anymo.integrations.coding_agents.hook_process import run

        _leave_at_once(run(sys.argv[2:]))
    if command in _SEARCHES:
        from anymo.search.sources import head_start

        head_start.begin(sys.argv[2:])
    startup.import_msgspec()
    startup.import_click()
    from anymo.cli import main as command_line

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    try:
        command_line(prog_name="anymo")
    except SystemExit as ending:
        if command in _SEARCHES and not ending.code:
            _leave_at_once(0)
        raise


def _leave_at_once(status: int) -> NoReturn:
    """All is closed by now, and taking the interpreter apart would add several milliseconds."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # The reader has gone.
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
