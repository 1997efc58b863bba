"""The command line. Each command parses its arguments, calls the library and prints."""

import gc
import importlib
import io
import keyword
import sys
from collections.abc import Sequence
from typing import Any

import click

from anymo import __version__
from anymo.cli.output import error_line
from anymo.errors import AnymoError
from anymo.safety.actor import heeding
from anymo.safety.shell_markers import sign_of_an_agent

# The module under commands/ that defines each command. It is imported only when the command runs,
# which keeps start-up short. `--help` lists the commands in this order.
_MODULE_OF_COMMAND = {
    "remember": "remember",
    "search": "search",
    "review": "memory_review",
    "query": "search",
    "context-pack": "search",
    "tool-search": "tools",
    "memory": "memory",
    "recall": "recall",
    "users": "users",
    "console": "console",
    "prefix": "prefix",
    "connect": "connect",
    "hook": "coding_agents",
    "import": "coding_agents",
    "learn": "learn",
    "compact": "coding_agents",
    "run": "run",
    "resume": "run",
    "provider": "provider",
    "skill": "skill",
    "swarm": "swarm",
    "runtime": "runtime",
    "operator": "operator",
    "sync": "sync",
    "restore": "upkeep",
    "audit": "sync",
    "anchor": "anchor",
    "transfer": "transfer",
    "status": "workspace",
    "init": "workspace",
    "index": "workspace",
    "runs": "runs",
    "show": "runs",
    "verify": "runs",
    "forget": "runs",
    "prune": "upkeep",
    "backup": "upkeep",
    "log": "log",
    "trust": "workspace",
    "mcp-serve": "mcp_serve",
    "mcp-token": "mcp_serve",
}


class _MainGroup(click.Group):
    """Loads commands on demand, and turns Anymo's errors into one line and exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF_COMMAND:
            return None
        module = importlib.import_module(f"anymo.cli.commands.{_MODULE_OF_COMMAND[cmd_name]}")
        function_name = "query" if cmd_name == "search" else cmd_name.replace("-", "_")
        if keyword.iskeyword(function_name):
            function_name += "_"
        command: click.Command = getattr(module, function_name)
        return command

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


@click.group(cls=_MainGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="anymo")
def main() -> None:
    """Local, searchable memory for AI agents. No set-up, key, model or daemon.

    \b
    Examples:
      anymo query "auth flow"
      anymo context-pack "fix the login bug" --budget 2000
      anymo memory save db "We use Postgres"
      anymo connect claude-code

    \b
    Shell completion (for zsh or fish, use zsh_source or fish_source):
      eval "$(_ANYMO_COMPLETE=bash_source anymo)"
    """
