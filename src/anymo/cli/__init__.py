"""The command line. Each command parses its arguments, calls the library and prints."""

import copy
import gc
import importlib
import io
import keyword
import sys
from collections.abc import Sequence
from typing import Any, cast

import click

from anymo import __version__
from anymo.cli.catalogue import COMMANDS, SECTIONS
from anymo.cli.groups import Group
from anymo.cli.output import error_line
from anymo.errors import AnymoError
from anymo.safety.actor import heeding
from anymo.safety.shell_markers import sign_of_an_agent


class _MainGroup(Group):
    """Loads commands on demand, and turns Anymo's errors into one line and exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def summary_of(self, name: str) -> str:
        return COMMANDS[name].summary

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # A module is imported only when its command runs, which keeps start-up short.
        module = importlib.import_module(f"anymo.cli.commands.{COMMANDS[cmd_name].module}")
        function_name = "query" if cmd_name == "search" else cmd_name.replace("-", "_")
        if keyword.iskeyword(function_name):
            function_name += "_"
        command = copy.copy(getattr(module, function_name))  # One may have two names.
        command.name = cmd_name
        command.short_help = self.summary_of(cmd_name)
        return cast(click.Command, command)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, ["--version"] if args in (["-v"], ["-V"]) else args)
        except click.NoSuchOption as error:
            if error.option_name not in ("--workspace", "--agent", "--personal", "--json"):
                raise
            ctx.fail(f"Put {error.option_name} after a command, such as `anymo status`.")

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        if sys.platform == "win32" and args is None:
            from anymo.cli import windows

            windows.prepare_streams()
            args = windows.expanded(sys.argv[1:])
        return super().main(args, *more, **options)

    def invoke(self, ctx: click.Context) -> Any:
        # A character that the locale lacks is printed as an escape, and is no error.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        gc.freeze()  # Imported modules are not garbage, and scanning them at exit takes a while.
        try:
            with heeding(sign_of_an_agent()):
                return super().invoke(ctx)
        except KeyboardInterrupt:
            raise click.ClickException("Interrupted. Nothing was left half written.") from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone.
        except (AnymoError, OSError) as error:
            raise click.ClickException(error_line(error)) from error


_EPILOG = """`anymo help COMMAND` explains a command, with examples.

\b
Shell completion (for zsh or fish, use zsh_source or fish_source):
  eval "$(_ANYMO_COMPLETE=bash_source anymo)"
"""


@click.group(
    cls=_MainGroup,
    sections=SECTIONS,
    invoke_without_command=True,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="anymo")
@click.pass_context
def main(context: click.Context) -> None:
    """A memory for AI agents that you review. It needs no key, model or daemon.

    Alone, `anymo` says how things stand in this project, and what to do next.

    \b
    Examples:
      anymo connect
      anymo remember "Every migration can be undone" --path "db/**"
      anymo search "auth flow"
    """
    if context.invoked_subcommand is None:
        from anymo.cli.overview import print_overview

        print_overview()
