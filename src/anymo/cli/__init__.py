"""The command line: parse, call, present."""

import gc
import importlib
import io
import keyword
import sys
from typing import Any

import click

from anymo import __version__
from anymo.cli.output import inert
from anymo.errors import AnymoError
from anymo.safety.known_keys import mask_known_keys

# Each command's module is imported only when it runs, which keeps start-up short.
_MODULES = {
    "query": "search",
    "context-pack": "search",
    "tool-search": "tools",
    "memory": "memory",
    "console": "console",
    "prefix": "prefix",
    **dict.fromkeys(("connect", "hook", "import", "compact"), "coding_agents"),
    **dict.fromkeys(("run", "resume"), "run"),
    "provider": "provider",
    "skill": "skill",
    "swarm": "swarm",
    "runtime": "runtime",
    "operator": "operator",
    **dict.fromkeys(("sync", "restore", "audit"), "sync"),
    "anchor": "anchor",
    "transfer": "transfer",
    "status": "workspace",
    "init": "workspace",
    "index": "workspace",
    **dict.fromkeys(("runs", "show", "verify", "forget", "backup"), "runs"),
    "log": "log",
    "trust": "workspace",
    "mcp-serve": "mcp_serve",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"anymo.cli.commands.{_MODULES[cmd_name]}")
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(module, name + "_" * keyword.iskeyword(name))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        gc.freeze()  # Imported modules are not garbage, and scanning them at exit takes a while.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise click.ClickException("Interrupted. Nothing was left half written.") from None
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone.
        except (AnymoError, OSError) as error:
            raise click.ClickException(
                inert(" ".join(mask_known_keys(str(error)).split("\n")))
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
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
