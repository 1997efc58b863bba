"""The class of every group of commands."""

from collections.abc import Collection, Mapping
from typing import Any

import click

Resolved = tuple[str | None, click.Command | None, list[str]]


class Group(click.Group):
    """Lists its commands under headings, and answers a name that it does not have."""

    def __init__(
        self, *arguments: Any, sections: Mapping[str, Collection[str]] | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._sections = sections

    def summary_of(self, name: str) -> str:
        """Return a command's line of help."""
        return self.commands[name].get_short_help_str()

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the sections, with the summaries of all of them in one column."""
        names = self.list_commands(ctx)
        width = max(map(len, names))
        for heading, section in (self._sections or {"Commands": names}).items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self.summary_of(name)) for name in section])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Resolved:
        """Find the command that the first argument names, or else the one that was meant."""
        if not ctx.resilient_parsing and args[0] not in self.list_commands(ctx):
            from anymo.cli import guesses  # A command that was typed correctly need not pay for it.

            guesses.answer(self, ctx, args)
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing and _has_a_stray_word(command, rest):
            from anymo.cli import guesses

            guesses.answer_stray_word(ctx, args)
        return name, command, rest


def _has_a_stray_word(command: click.Command, args: list[str]) -> bool:
    """Tell whether a word follows a command that takes only options, as in `anymo runs list`."""
    if not args or args[0].startswith("-") or isinstance(command, click.Group):
        return False
    return not any(isinstance(parameter, click.Argument) for parameter in command.params)
