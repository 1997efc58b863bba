"""`users`, with which the owner looks after an application's users."""

from collections.abc import Iterator
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from anymo.cli.commands.memory_review import Review
from anymo.cli.groups import Group
from anymo.cli.options import Command, confirm, in_workspace, naming_options, yes_option
from anymo.cli.output import (
    counted,
    note,
    note_risks,
    one_line,
    print_json,
    report_forgotten,
    shortened,
    styled,
)
from anymo.errors import NotFoundError
from anymo.memory.items import risks_of
from anymo.memory.review import Proposal
from anymo.safety.actor import require_person
from anymo.users.api import User
from anymo.workspace import Workspace


@click.group(cls=Group, invoke_without_command=True)
@naming_options
def users(workspace: str | None, agent: str | None, personal: bool, as_json: bool) -> None:
    """The people for whom an application keeps memory with `ws.user(id)`. Alone, it lists them.

    \b
    Examples:
      anymo users
      anymo users review
      anymo users forget ann@example.com
    """
    context = click.get_current_context()
    if context.invoked_subcommand is None:
        context.forward(list_users)
    elif ParameterSource.COMMANDLINE in map(context.get_parameter_source, context.params):
        # Ignoring them could erase a user of another workspace.
        raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")


@users.command("list", short_help="List the users, with how much each has.")
@in_workspace
def list_users(workspace: Workspace, as_json: bool) -> None:
    """List each user's id, and count their messages, approved memories and waiting proposals.

    \b
    Example:
      anymo users list --json
    """
    summaries = list(workspace.users.internals.summaries())
    if as_json:
        print_json({"users": msgspec.to_builtins(summaries)})
        return
    if not summaries:
        note("No users. An application adds them with ws.user(id), or see `anymo users import`.")
        return
    click.echo(styled("MESSAGES  MEMORIES  WAITING  ID", dim=True))
    for each in summaries:
        click.echo(
            f"{each.messages:>8}  {each.memories:>8}  {each.pending:>7}  {one_line(each.id)}"
        )
    _note_waiting(sum(each.pending for each in summaries))


@users.command(short_help="Step through users' proposals.")
@click.argument("id", required=False)
@in_workspace
def review(workspace: Workspace, id: str | None, as_json: bool) -> None:
    """Step through the proposals of one user, or of all. One key decides each.

    With --json, or with nothing on stdin, it only lists them.

    \b
    Examples:
      anymo users review
      anymo users review ann@example.com --json
    """
    queues = _queues(workspace, id)
    if as_json:
        rows = [{"user": user.id, **each.to_dict()} for user, queue in queues for each in queue]
        print_json({"proposals": rows})
        return
    asking = Review(project=None)
    user = None
    for user, queue in queues:
        heading = f"User {one_line(user.id)}: {counted(len(queue), 'proposal')}"
        click.echo(styled(heading, bold=True, underline=True) + "\n")
        asking.step_through(user.memory, queue)
        if asking.has_quit:
            break
    if user is None:
        click.echo("Nothing waits for review.")
    asking.report()


def _queues(workspace: Workspace, id: str | None) -> Iterator[tuple[User, list[Proposal]]]:
    """Each queue is read when its turn comes, since the application may go on meanwhile."""
    if id is None:
        ids, masked = workspace.users.internals.with_proposals()
        if masked:
            note(
                f"Left out {counted(masked, 'user')} whose id is stored masked, as it looks like "
                "a secret. Name the id: anymo users review ID"
            )
        chosen = map(workspace.user, ids)
    else:
        chosen = map(workspace.user, [_known(workspace, id)])
    for user in chosen:
        queue = user.memory.pending()
        if queue:
            yield user, queue


def _deciding(function: Command) -> Command:
    proposals = click.argument("proposals", metavar="PROPOSAL...", nargs=-1, required=True)
    return click.argument("id")(proposals(in_workspace(function)))


@users.command(short_help="Approve a user's proposals.")
@_deciding
def approve(workspace: Workspace, **arguments: Any) -> None:
    """Approve proposals of the user ID, all or none. `anymo users review` shows their ids.

    \b
    Example:
      anymo users approve ann@example.com 7c1e 90ab
    """
    _decide(workspace, approve=True, **arguments)


@users.command(short_help="Reject a user's proposals.")
@_deciding
def reject(workspace: Workspace, **arguments: Any) -> None:
    """Reject proposals of the user ID, all or none. `anymo users review` shows their ids.

    \b
    Example:
      anymo users reject ann@example.com 7c1e
    """
    _decide(workspace, approve=False, **arguments)


def _decide(
    workspace: Workspace, *, approve: bool, id: str, proposals: tuple[str, ...], as_json: bool
) -> None:
    memory = workspace.user(_known(workspace, id)).memory
    try:
        items = memory.decide(proposals, approve=approve)
    except NotFoundError as error:
        raise NotFoundError(str(error).replace("`anymo review`", "`anymo users review`")) from None
    if as_json:
        print_json({"items": [item.to_dict() for item in items]})
    else:
        click.echo(f"{'Approved' if approve else 'Rejected'} {counted(len(items), 'proposal')}.")
    for item in items if approve else ():
        note_risks(item.key, risks_of(item))
        if item.replaces:
            note(one_line(f"{item.key} replaces {item.replaces}."))
        if item.base_changed:
            note(one_line(f"{item.key} had changed since this was proposed, and is replaced."))


@users.command(short_help="Print all that is stored of a user.")
@click.argument("id")
@in_workspace
def export(workspace: Workspace, id: str, as_json: bool) -> None:
    """Print a user's messages, memory and proposals as JSON. With --json, it is on one line.

    \b
    Example:
      anymo users export ann@example.com > ann.json
    """
    print_json(workspace.user(_known(workspace, id)).export(), indent=None if as_json else 2)


@users.command(short_help="Erase users and all that is stored of them.")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@yes_option
@in_workspace
def forget(workspace: Workspace, ids: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Erase users' messages, memory, indexes and ids for good, with one rewrite of the log.

    An id of which nothing is stored is named and passed over, so the command can be repeated.

    \b
    Example:
      anymo users forget ann@example.com bob@example.com
    """
    require_person("forget")
    is_known = {id: workspace.users.internals.knows(id) for id in ids}
    known = [id for id in is_known if is_known[id]]
    unknown = [id for id in is_known if not is_known[id]]
    for id in unknown:
        note(one_line(_no_such_user(id)))
    names = shortened(", ".join(known), 200)
    confirm(f"Erase all of {counted(len(known), 'user')} ({names})?", yes or not known)
    more = {"users": len(known), "unknown": unknown}
    report_forgotten(workspace.users.forget(known), as_json, more=more)


@users.command("import", short_help="Read mem0's export into users' memories.")
@click.argument("file", type=click.Path())
@click.option("--approve", is_flag=True, help="Approve them. Those with risks still wait.")
@click.option("--user", metavar="ID", help="Who gets the memories that have no user_id.")
@in_workspace
def import_mem0(workspace: Workspace, file: str, as_json: bool, **options: Any) -> None:
    """Propose each of mem0's memories to its user. FILE holds what `get_all` returns, as JSON.

    Importing again adds only what is new. If the file is malformed, nothing is stored.

    \b
    Examples:
      anymo users import mem0.json --approve
      anymo users import agent.json --user support-bot
    """
    report = workspace.users.import_mem0(file, **options)
    if as_json:
        print_json(msgspec.structs.asdict(report))
        return
    for position, reason in report.skipped.items():
        note(one_line(f"Passed over {position}: {reason}"))
    for notice in report.notices:
        note(notice)
    click.echo(
        f"For {counted(report.users, 'user')}: {report.approved:,} approved, "
        f"{report.proposed:,} proposed, {report.unchanged:,} already known, "
        f"{len(report.skipped):,} passed over."
    )
    _note_waiting(report.proposed)


def _known(workspace: Workspace, id: str) -> str:
    """A mistyped id would otherwise pass for a user who has nothing."""
    if not workspace.users.internals.knows(id):
        raise NotFoundError(f"{_no_such_user(id)} `anymo users` lists them.")
    return id


def _no_such_user(id: str) -> str:
    return f"There is no user {id!r}."


def _note_waiting(proposals: int) -> None:
    if proposals:
        note(f"{counted(proposals, 'proposal')} waiting: anymo users review")
