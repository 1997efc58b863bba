"""Answers a command that does not exist: a slip of the fingers, or another tool's word for it.

A guess is run only if it is sure and changes nothing. Any other gets the right command's name.
"""

import difflib
from collections.abc import Sequence
from typing import NoReturn

import click

from anymo.cli.output import shortened

# What was typed after `anymo`, and what is run for it.
_RUN_INSTEAD = {
    "find": "search",
    "grep": "search",
    "list": "memory list",
    "ls": "memory list",
    "memories": "memory list",
    "memory find": "search --source memory",
    "memory query": "search --source memory",
    "memory search": "search --source memory",
    "runs get": "show",
    "runs list": "runs",
    "runs ls": "runs",
    "runs search": "search --source events",
    "runs show": "show",
}
_SAVING = ("remember TEXT", "memory save KEY VALUE")
_ERASING = ("memory forget KEY", "memory undo KEY")
# Words that are typed after `anymo`, and the commands that are named for them.
_NAMED_INSTEAD = {
    "add create memorise memorize new note put save set store write": _SAVING,
    "clear del delete erase purge remove reset rm wipe": ("memory forget KEY", "forget RUN"),
    "configure enable install link setup start": ("connect",),
    "disable disconnect uninstall unlink": ("connect --remove",),
    "accept approve inbox pending proposals queue reject": ("review",),
    "check debug diagnose health test": ("doctor", "memory check"),
    "config info settings stats": ("status",),
    "ask": ("search TEXT", "run TASK"),
    "agent chat": ("run",),
    "context pack": ("context-pack TEXT",),
    "conversations history logs sessions": ("runs", "memory history KEY"),
    "dashboard gui open ui web": ("console",),
    "mcp serve server": ("mcp-serve",),
    "pull push": ("sync", "memory share KEY"),
    "rebuild reindex": ("index",),
    "cat read view": ("memory get KEY", "show RUN"),
    "pin": ("memory save KEY --always",),
    "unpin": ("memory save KEY --no-always",),
}
# The same for words that are typed after `anymo memory`.
_NAMED_INSTEAD_IN_MEMORY = {
    "add create new put remember set store write": _SAVING,
    "clear del delete drop erase purge remove reset rm wipe": _ERASING,
    "inbox pending proposals queue": ("review",),
    "propose": ("memory save KEY VALUE --propose",),
    "pin": ("memory save KEY --always",),
    "unpin": ("memory save KEY --no-always",),
    "log": ("memory history KEY",),
    "info stats status": ("status", "memory list"),
    "stale": ("memory check",),
    "restore revert rollback": ("memory undo KEY",),
}
# Commands that take no word after them, and what someone who types one may want.
_NAMED_FOR_A_STRAY_WORD = {
    "runs": ("show RUN", "forget RUN"),
    "review": ("memory approve ID", "memory approve --all"),
    "memory review": ("memory approve ID", "memory approve --all"),
    "memory list": ("memory get KEY", "search TEXT"),
    "init": ("init --workspace DIR",),
}
# In any group, one word of a row stands for whichever others the group has.
_SYNONYMS = (
    "add create generate init new save set propose deploy offer",
    "rm remove delete del drop erase forget discard clean",
    "show get cat view read info list status",
    "edit change update",
    "approve accept merge apply",
    "reject deny decline cancel abort discard withdraw",
    "run start exec",
    "resume continue",
    "move migrate",
)
_CLOSE_ENOUGH = 0.7


class _StrayWordError(click.ClickException):
    """A usage error without the group's usage line, which would not be the command's."""

    exit_code = 2


def answer(group: click.Group, ctx: click.Context, args: list[str]) -> NoReturn:
    """Run what an unknown command stands for, or fail and name the likely ones."""
    word, *rest = args
    above = _names_down_to(ctx)
    if word == "help":
        names = [name for name in rest[:2] if name != "help" and not name.startswith("-")]
        _run(ctx, [*above, *names, "--help"])
    if word == "version" and not above:
        _run(ctx, ["--version"])
    instead = _RUN_INSTEAD.get(" ".join([*above, word]))
    if word == "ls" and "list" in group.list_commands(ctx):
        instead = " ".join([*above, "list"])
    if instead:
        _run(ctx, [*instead.split(), *rest])

    meant = _likely_meant(group, ctx, word.strip().lower())
    if meant:
        advice = _did_you_mean(meant)
    elif above:
        advice = f"The commands here are {', '.join(group.list_commands(ctx))}."
    else:
        advice = "To save words, use `anymo remember TEXT`. To find them, `anymo search TEXT`."
    ctx.fail(f"No such command '{shortened(word, 60)}'. {advice}")


def answer_stray_word(ctx: click.Context, args: list[str]) -> NoReturn:
    """Answer a word after a command that takes none, as `answer` does an unknown command."""
    name, word, *rest = args
    command = " ".join([*_names_down_to(ctx), name])
    if word == "help":
        _run(ctx, [*command.split(), "--help"])
    instead = _RUN_INSTEAD.get(f"{command} {word}")
    if instead:
        _run(ctx, [*instead.split(), *rest])

    meant = _NAMED_FOR_A_STRAY_WORD.get(command)
    advice = _did_you_mean(meant) if meant else f"`anymo help {command}` lists them."
    stray = shortened(word, 60)
    raise _StrayWordError(f"`anymo {command}` takes only options, not '{stray}'. {advice}")


def _did_you_mean(commands: Sequence[str]) -> str:
    return f"Did you mean {' or '.join(f'`anymo {each}`' for each in commands)}?"


def _names_down_to(ctx: click.Context) -> list[str]:
    """The words between `anymo` and the unknown one."""
    return [*_names_down_to(ctx.parent), str(ctx.info_name)] if ctx.parent else []


def _run(ctx: click.Context, words: list[str]) -> NoReturn:
    """Start again from the top, as if these words had been typed."""
    root = ctx.find_root()
    with root.command.make_context(root.info_name, words) as again:
        root.command.invoke(again)
    ctx.exit()


def _likely_meant(group: click.Group, ctx: click.Context, word: str) -> list[str]:
    above = _names_down_to(ctx)
    own = {name: " ".join([*above, name]) for name in group.list_commands(ctx)}
    if word in own:
        return [own[word]]
    named = {(): _NAMED_INSTEAD, ("memory",): _NAMED_INSTEAD_IN_MEMORY}.get(tuple(above), {})
    for words, commands in named.items():
        if word in words.split():
            return list(commands)

    elsewhere = _commands_elsewhere(ctx)
    if word in elsewhere and not above:
        return [elsewhere[word]]
    rows = [row.split() for row in _SYNONYMS if above and word in row.split()]
    synonyms = [own[name] for row in rows for name in row if name in own]
    if synonyms:
        return synonyms[:2]
    if word in elsewhere:
        return [elsewhere[word]]
    known = elsewhere | own
    close = difflib.get_close_matches(word, known, n=1, cutoff=_CLOSE_ENOUGH)
    begun = [name for name in own if len(word) > 1 and name.startswith(word)]
    return [known[name] for name in begun[:3] or close]


def _commands_elsewhere(ctx: click.Context) -> dict[str, str]:
    """People leave out `memory`, or put it before a command that stands alone."""
    root = ctx.find_root()
    assert isinstance(root.command, click.Group)
    if ctx.info_name == "memory":
        return {name: name for name in root.command.list_commands(root)}
    memory = root.command.get_command(root, "memory") if ctx is root else None
    names = memory.list_commands(ctx) if isinstance(memory, click.Group) else []
    return {name: f"memory {name}" for name in names}
