"""The options that commands share, and the ways in which they read input and ask questions."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import click

from anymo.cli.output import ProgressLine, note
from anymo.cli.value_types import AGENT_ID
from anymo.context.packs import MAX_BUDGET
from anymo.errors import InputError
from anymo.safety.text import decode_text
from anymo.storage.sites import Site, find_site, personal_site
from anymo.workspace import Workspace

Command = Callable[..., None]

_MAX_FILE_BYTES = 100 * 2**20

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
no_anchor_option = click.option("--no-anchor", is_flag=True, help="Leave the chain out.")


def budget_option(default: int) -> Callable[[Command], Command]:
    """Return the `--budget` option, with a command's own default number of tokens."""
    return click.option(
        "--budget",
        type=click.IntRange(0, MAX_BUDGET),
        default=default,
        show_default=True,
        metavar="TOKENS",
        help="The most tokens that all of the text may take.",
    )


def text_of(file: IO[bytes]) -> str:
    """Read and decode a whole file. One that is binary or too large raises InputError."""
    data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise InputError(f"{file.name} is over the limit of 100 MiB.")
    text = decode_text(data)
    if text is None:
        raise InputError(f"{file.name} is binary, not text.")
    return text


def confirm(question: str, yes: bool) -> None:
    """Ask on stderr, and end the command unless the answer is yes. `yes` skips the question."""
    if yes:
        return
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
        click.echo(err=True)
    if not agreed:
        raise click.ClickException("Not confirmed, so nothing was changed. --yes confirms.")


def is_unattended() -> bool:
    """Tell whether nobody can answer a question, because stdin is not a terminal."""
    return not (sys.stdin and sys.stdin.isatty())


def without_workspace(function: Command) -> Command:
    """Add `--json` to a command that needs no workspace.

    It also takes `--workspace` and `--agent`, and ignores them, so that a script can pass them to
    every command.
    """
    for name in ("--workspace", "--agent"):
        function = click.option(name, hidden=True, expose_value=False)(function)
    return json_option(function)


def naming_options(function: Command) -> Command:
    """Add the options that name a workspace, and `--json`. The command gets them as typed."""

    @click.option(
        "--workspace",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="The folder to use. Default: $ANYMO_WORKSPACE, the nearest folder with .anymo/, "
        "the git root, or the current folder.",
    )
    @click.option(
        "--agent", type=AGENT_ID, metavar="ID", help="Use this agent's own workspace instead."
    )
    @click.option("--personal", is_flag=True, help="Use your personal store alone instead.")
    @json_option
    @functools.wraps(function)
    def run(workspace: str | None, agent: str | None, personal: bool, **arguments: Any) -> None:
        if workspace and agent:
            raise click.UsageError("Give either --workspace or --agent, not both.")
        function(workspace, agent, personal, **arguments)

    return run


def workspace_options(function: Command) -> Command:
    """Add the options that name a workspace, and `--json`. The command gets a `site` to open."""

    @naming_options
    @functools.wraps(function)
    def run(workspace: str | None, agent: str | None, personal: bool, **arguments: Any) -> None:
        function(personal_site() if personal else find_site(workspace, agent), **arguments)

    return run


def in_workspace(function: Command, *, create: bool = True) -> Command:
    """Add the common options, and call the command with its open workspace and `as_json`."""

    @workspace_options
    @functools.wraps(function)
    def run(site: Site, **arguments: Any) -> None:
        with opened(site, create=create) as workspace:
            function(workspace, **arguments)

    return run


@contextmanager
def opened(site: Site, *, create: bool = True) -> Iterator[Workspace]:
    """Open a workspace with personal memory, and tell of anything that has befallen its log."""
    progress = ProgressLine()
    stores = site.stores(create=create, personal=not site.is_an_agents)
    try:
        with Workspace(site.root, stores=stores, progress=progress) as workspace:
            news = workspace.internals.location.watch.news()
            if news:
                note(news)
            yield workspace
    finally:
        progress.clear()
