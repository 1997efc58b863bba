"""The commands as click describes them: their lines, and the page docs/commands.md."""

import inspect
import re

import click

from anymo.cli import main
from pins import arguments

COMMON = ("--workspace", "--agent", "--json")
OPENING = """# Commands

This page is generated from `--help`, which also has examples. [Python, JSON and MCP](api.md) has the results.
Alone, `anymo` says how things stand in a project and what to do next. `anymo help` lists the commands by job. If you
type a command that does not exist, Anymo names the likely one. It runs a guess only if that just reads, as `ls` does.

| Every command takes | Meaning |
|---|---|
| `--workspace DIR` | The folder to use. By default `ANYMO_WORKSPACE`, else the nearest folder upwards with `.anymo/`, else the git root, else the current folder. Your home folder and `/` are used only when named. |
| `--agent ID` | Use that agent's workspace in your user data folder instead. Not for `connect`. |
| `--json` | Print one JSON object, in ASCII. |

Exit status is 0 for success, including no hits; 1 for a refusal or failure; 2 for bad usage. Results go to stdout and
all else to stderr. Colour is off when piped or under `NO_COLOR`. The start of a run's or a proposal's id is enough.
For completion, put `eval "$(_ANYMO_COMPLETE=bash_source anymo)"` in your shell's start-up file; for zsh or fish, use
`zsh_source` or `fish_source`.
"""  # noqa: E501


def commands(group=main, above=()):
    """Yield each command with its full name, such as `memory save`."""
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))
        else:
            yield " ".join((*above, name)), command


def reference():
    """Return the text of docs/commands.md."""

    def text(words):
        return re.sub(r"[<|*]", r"\\\g<0>", " ".join(words.split()))

    sections = [OPENING]
    for name, command in commands():
        context = click.Context(command)
        arguments = command.collect_usage_pieces(context)[1:]
        paragraphs = inspect.cleandoc(command.help).partition("\b")[0].split("\n\n")
        own = (p for p in command.params if p.opts[-1][0] == "-" and p.opts[-1] not in COMMON)
        records = (option.get_help_record(context) for option in own)
        options = [f"- `{flags}`: {text(help)}\n" for flags, help in filter(None, records)]
        usage = " ".join(["anymo", name, *arguments])
        parts = (f"## {usage}\n", text(" ".join(paragraphs)) + "\n", "".join(options))
        sections += filter(None, parts)
    return "\n".join(sections)


def lines():
    """Yield the lines of every command's arguments and flags."""
    yield from arguments.of_command("command", main)
    for name, command in commands():
        yield from arguments.of_command(f"command {name}", command)
