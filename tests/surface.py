"""Usage: surface.py. Writes docs/commands.md, and adds what is new to tests/surface.txt."""

import asyncio
import importlib
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

import click
from mcp import Client, StdioServerParameters

from anymo.cli import main

TOP = Path(__file__).parents[1]
REFERENCE, PINNED = TOP / "docs/commands.md", TOP / "tests/surface.txt"
MODULES = [
    "anymo",
    *(f"anymo.integrations.{n}" for n in ("langgraph", "openai_agents", "anthropic")),
]
REACHED = [  # Classes that no module exports, but whose methods the manual tells users to call.
    "anymo.memory.api.Memory",
    "anymo.log.runs.api.Runs",
    "anymo.isolation.transaction.Transaction",
    "anymo.isolation.overlay.Overlay",
]
INTERNAL = """foreign is_held_back learn counts differs_from_disk names_in resolve slot source_hash
    says_the_same_as is_based_on""".split()
COMMON = ("--workspace", "--agent", "--json")
OPENING = """# Commands

This page is generated from `--help`, which also has examples. [Python, JSON and MCP](api.md) has the results.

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
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))
        else:
            yield " ".join((*above, name)), command


def reference():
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


def surface():
    """One line for each thing that a program may rely on."""
    return {*python_names(), *command_line(), *asyncio.run(mcp_tools())}


def python_names():
    modules = map(importlib.import_module, MODULES)
    for path in [*(f"{m.__name__}.{name}" for m in modules for name in m.__all__), *REACHED]:
        module, _, name = path.rpartition(".")
        kind = getattr(importlib.import_module(module), name)
        yield f"python {(label := name if path in REACHED else path)}"
        for attribute in dir(kind):
            home = next((each for each in kind.__mro__ if attribute in vars(each)), object)
            # An adapter's methods are its framework's to define.
            is_public = attribute == "__init__" if "integrations" in path else attribute[0] != "_"
            if home.__module__.startswith("anymo") and is_public and attribute not in INTERNAL:
                yield f"python {label}.{attribute}"
                if inspect.isroutine(member := getattr(kind, attribute)):
                    yield from (f"python {label}.{attribute}({p})" for p in parameters(member))


def parameters(function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(given):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{'*' if each.kind is each.KEYWORD_ONLY else place} {each.name}{default}"


def command_line():
    for name, command in commands():
        yield f"command {name}"
        for each in command.params:
            flags = each.opts if isinstance(each, click.Option) else [each.name.upper()]
            yield from (f"command {name} {flag}{' required' * each.required}" for flag in flags)
            yield from (
                f"command {name} {flags[-1]}={c}" for c in getattr(each.type, "choices", ())
            )


async def mcp_tools():
    with tempfile.TemporaryDirectory() as folder:
        serve = ["-m", "anymo", "mcp-serve", "--allow-propose", "--workspace", folder]
        async with Client(StdioServerParameters(command=sys.executable, args=serve)) as client:
            tools = (await client.list_tools()).tools
    return [
        f"mcp {tool.name} {name}{' required' * (name in tool.input_schema.get('required', ()))} "
        + json.dumps({k: v for k, v in field.items() if k not in ("title", "description")})
        for tool in tools
        for name, field in tool.input_schema["properties"].items()
    ]


if __name__ == "__main__":
    REFERENCE.write_text(reference(), "utf-8")
    pinned = PINNED.read_text("utf-8").splitlines() if PINNED.exists() else []
    PINNED.write_text("\n".join([*sorted(surface().union(pinned)), ""]), "utf-8")
