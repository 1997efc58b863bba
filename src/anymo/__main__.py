"""The entry point of the `anymo` program and of `python -m anymo`."""

import gc
import os
import sys

from anymo import startup


def main() -> None:
    """Run the command named in `sys.argv`, by a shorter path if it is `anymo hook`."""
    gc.disable()  # Importing makes no garbage, and looking for some takes a tenth of a hook's time.
    if sys.stdin is None:  # Closed by the caller, which is the same as an empty input.
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stdout is None:
        print("Error: Standard output is closed. To discard it, use >/dev/null.", file=sys.stderr)
        sys.exit(0 if sys.argv[1:2] == ["hook"] else 1)
    startup.import_pathlib()
    is_hook = sys.argv[1:2] == ["hook"]
    wants_help = "-h" in sys.argv or "--help" in sys.argv
    if is_hook and not wants_help:
        # A hook runs on every tool call, so it does without the command line's imports.
        from anymo.integrations.coding_agents.hook_process import run

        # All is closed and flushed by now, and tidying the interpreter up would take a tenth more.
        os._exit(run(sys.argv[2:]))
    else:
        startup.import_msgspec()
        from anymo.cli import main as command_line

        gc.enable()
        command_line(prog_name="anymo")


if __name__ == "__main__":
    main()
