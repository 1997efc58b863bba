"""The `connect` command, which adds Anymo to the settings of coding clients."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from anymo.cli import day_one
from anymo.cli.commands.coding_agents import import_all
from anymo.cli.options import confirm, json_option, yes_option
from anymo.cli.output import counted, inert, note, one_line, print_json, styled
from anymo.errors import InputError, SettingsError
from anymo.integrations.coding_agents import checking
from anymo.integrations.coding_agents.changes import Change, apply
from anymo.integrations.coding_agents.clients import ALIASES, NAMES
from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.connect import Setup, setup_for, setups_for_a_project
from anymo.integrations.coding_agents.planning import Plan
from anymo.storage.checkouts import checkout_of
from anymo.storage.sites import find_site
from anymo.workspace import Workspace

_WHAT_IS_ADDED = """This adds two things to your agent's settings:
  hooks, which give the agent your memory, and record its conversations
  an MCP server, with which the agent searches, and proposes memories
To do so, it will:"""
_WHAT_IS_REMOVED = "To take out Anymo's hooks and MCP server, this will:"


class _ClientChoice(click.Choice[str]):
    """Takes a client's name in any case, with spaces for hyphens, or by a common alias."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        name = str(choice).lower().replace(" ", "-").replace("_", "-")
        return ALIASES.get(name, name)

    def get_invalid_choice_message(self, value: object, ctx: click.Context | None) -> str:
        return (
            f"{value!r} is not one of {', '.join(NAMES)}. "
            "`anymo doctor` shows what is connected, and `anymo connect --remove` disconnects."
        )


@click.command()
@click.argument("client", type=_ClientChoice(NAMES), metavar="[CLIENT]", required=False)
@click.option("--user", is_flag=True, help="For all of your projects, not just this one.")
@click.option("--remove", is_flag=True, help="Take Anymo out of the client's settings again.")
@click.option("--diff", is_flag=True, help="Show each line that changes, not just the files.")
@yes_option
@click.option(
    "--workspace", "folder", type=click.Path(file_okay=False), metavar="DIR", help="The project."
)
@json_option
def connect(
    client: str | None,
    user: bool,
    remove: bool,
    diff: bool,
    yes: bool,
    folder: str | None,
    as_json: bool,
) -> None:
    """Add Anymo's hooks and MCP server to a coding client, or to all that you use.

    CLIENT is claude-code, codex, cursor, gemini, vscode, copilot or opencode.

    It lists the files that it would change and asks first, and keeps every other setting and
    comment. Then it offers to import the project's rule files and the clients' past conversations.
    With --yes, or without a terminal, it only prints the commands that import them.

    \b
    Examples:
      anymo connect
      anymo connect claude-code --diff
      anymo connect codex --remove
    """
    names = [client] if client else list(NAMES)
    if user:
        setups = [setup_for(name, None) for name in names]
    else:
        setups = _in_the_project(names, folder, remove=remove)
    if not client:
        setups = _found_among(setups, remove=remove)
    plan = Plan(remove=remove)
    setups, problems = _planned(plan, setups)
    if client and problems:
        raise SettingsError(f"{problems[0]} Nothing was changed.")
    if diff:
        _show_lines(plan.changes)
    elif plan.changes:
        _show_files(plan.changes, remove=remove)
    for warning in [*problems, *plan.warnings]:
        note(f"Warning: {one_line(warning)}")
    if plan.changes:
        confirm(f"Change {counted(len(plan.changes), 'file')}?", yes)
        apply(plan.changes, lasting={each.launch.root or Path.home() for each in setups})
    tools = checking.check(setups) if setups and not remove else []

    clients = _clients_of(setups)
    names = [each.name for each in clients]
    if as_json:
        changed = [str(change.path) for change in plan.changes]
        result = {"client": client, "clients": names, "changed": changed, "tools": tools}
        print_json({**result, "warnings": [*problems, *plan.warnings]})
    elif remove:
        click.echo("Removed. Your memory is kept." if plan.changes else "It was not connected.")
        if not user and any(setup_for(name, None).is_connected() for name in names):
            note("Anymo is still connected for all of your projects. To undo that, add --user.")
    elif setups:
        _show_outcome(clients, tools, has_changed=bool(plan.changes))
        if not user:
            importer = partial(import_all, learn=False, as_json=False)
            site = find_site(folder, None)
            day_one.offer(site, names, may_ask=not yes, import_transcripts=importer)
    if problems:
        note(f"Error: {counted(len(problems), 'client')} could not be changed; see above.")
        sys.exit(1)


def _in_the_project(names: list[str], folder: str | None, *, remove: bool) -> list[Setup]:
    with Workspace.open(folder) as workspace:
        if not remove and workspace.internals.memory.awaits_trust():
            note("The memory that your team shares is not used until you run `anymo trust`.")
        home = workspace.internals.state.path.parent
        here = workspace.root
    main = home if checkout_of(home) else here
    return [setup for name in names for setup in setups_for_a_project(name, here=here, main=main)]


def _clients_of(setups: Iterable[Setup]) -> list[type[Client]]:
    return list(dict.fromkeys(setup.client for setup in setups))


def _found_among(setups: list[Setup], *, remove: bool) -> list[Setup]:
    if remove:
        return setups
    found = _clients_of(setup for setup in setups if setup.is_in_use() or setup.is_connected())
    if not found:
        raise InputError(
            f"Found no coding client. Name yours: `anymo connect CLIENT`, with one of "
            f"{', '.join(NAMES)}."
        )
    note(f"Found {', '.join(client.title for client in found)}.\n")
    return [setup for setup in setups if setup.client in found]


def _planned(plan: Plan, setups: list[Setup]) -> tuple[list[Setup], list[str]]:
    """The clients whose settings can be changed, and what is wrong with those of the others."""
    usable = []
    problems = []
    for client in _clients_of(setups):
        its_setups = [setup for setup in setups if setup.client is client]
        try:
            plan.add(*its_setups)
            usable += its_setups
        except SettingsError as error:
            problems.append(f"{error} {client.title} is left as it is.")
    return usable, problems


def _show_lines(changes: list[Change]) -> None:
    for change in changes:
        note(f"{one_line(str(change.path))}\n{inert(change.diff())}\n")


def _show_files(changes: list[Change], *, remove: bool) -> None:
    note(_WHAT_IS_REMOVED if remove else _WHAT_IS_ADDED)
    for change in changes:
        hides_them = change.path.name == "exclude" and not change.is_a_removal
        reason = ", so that git ignores these" if hides_them else ""
        note(f"  {change.verb():<6} {one_line(str(change.path))}{reason}")
    note("Your other settings are kept. To see each line, add --diff.\n")


def _show_outcome(clients: list[type[Client]], tools: list[str], *, has_changed: bool) -> None:
    outcome = styled("Connected" if has_changed else "Already connected", fg="green")
    click.echo(f"{outcome}: the server answers with {counted(len(tools), 'tool')}.")
    if not has_changed:
        click.echo("Nothing was changed.")
        return
    for client in clients:
        click.echo(client.afterwards)
