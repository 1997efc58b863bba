"""The commands that read and look after the log: runs, show, verify and forget."""

from collections.abc import Iterable
from contextlib import suppress

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import (
    counted,
    inert,
    local_time,
    note,
    one_line,
    print_json,
    report_forgotten,
    shell_word,
    shortened,
    styled,
)
from anymo.cli.value_types import CHECKPOINT
from anymo.errors import AnymoError, InputError, NotFoundError
from anymo.log.events import Event
from anymo.log.records import ERASURE
from anymo.log.runs.api import RunSummary
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.replay import replay
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES
from anymo.workspace import Workspace

_STATUS_COLOURS = {"completed": "green", "failed": "red", "waiting": "yellow", "running": "cyan"}
_SHOWN_OF_AN_ID = 12
_PAYLOAD_COLUMN = 37  # Where a timeline's row goes on after the number, the time and the type.


@click.command()
@click.option(
    "--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="The most."
)
@in_workspace
def runs(workspace: Workspace, limit: int, as_json: bool) -> None:
    """List recorded runs, newest first.

    \b
    Example:
      anymo runs --limit 5
    """
    found = workspace.runs.list(limit + 1)  # The extra one tells whether there are more.
    shown = found[:limit]
    has_more = len(found) > limit
    if as_json:
        print_json({"runs": [run.to_dict() for run in shown], "more": has_more})
        return
    for run in shown:
        status = styled(f"{run.status:<9}", fg=_STATUS_COLOURS[run.status])
        task = "(erased)" if run.task is None else shortened(run.topic or run.task, 70)
        events = counted(run.events, "event")
        click.echo(f"{run.id[:12]}  {local_time(run.started)}  {status} {events:>12}  {task}")
    if not found:
        note("No runs yet. `anymo run`, `anymo connect` and ws.runs.start(task) record them.")
    elif has_more:
        note("There are older runs. Raise --limit to see them.")


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("-f", "--follow", is_flag=True, help="Keep printing events until the run ends.")
@click.option("--full", is_flag=True, help="Print whole payloads, not one line each.")
@click.option("--jsonl", is_flag=True, help="Export as JSON Lines, one event a line.")
@in_workspace
def show(
    workspace: Workspace, run_id: str, follow: bool, full: bool, jsonl: bool, as_json: bool
) -> None:
    """Show a run's timeline. The start of its id is enough.

    \b
    Examples:
      anymo show 3f9a
      anymo show 3f9a --follow
      anymo show 3f9a --jsonl > run.jsonl
    """
    run = _run_named(workspace, run_id, for_a_memory="get")
    events = workspace.runs.stream(run.id, follow=follow)
    if as_json and not (jsonl or follow):
        damaged = _print_run_as_json(run, list(events))
    elif as_json or jsonl:
        damaged = _print_json_lines(events)
    else:
        damaged = _print_timeline(run, events, full=full)
    if damaged:
        raise click.ClickException("This run has damaged events. Run `anymo verify`.")


def _print_run_as_json(run: RunSummary, events: list[Event]) -> bool:
    """Print one object for the whole run, and tell whether any event was damaged."""
    fields = run.to_dict()
    fields["state"] = msgspec.structs.asdict(replay(events))
    fields["events"] = [event.to_dict() for event in events]
    print_json(fields)
    return any(event.damaged for event in events)


def _print_json_lines(events: Iterable[Event]) -> bool:
    """Print each event as it comes, and tell whether any was damaged."""
    damaged = False
    for event in events:
        print_json(event.to_dict())
        if event.damaged:
            damaged = True
    return damaged


def _print_timeline(run: RunSummary, events: Iterable[Event], *, full: bool) -> bool:
    """Print a heading and a row for each event as it comes, and tell whether any was damaged."""
    title = styled(f"Run {run.id}", bold=True)
    status = styled(run.status, fg=_STATUS_COLOURS[run.status])
    click.echo(f"{title}  {status}  {local_time(run.started)}\n")
    damaged = False
    for event in events:
        clock = styled(f"{event.seq:>5}  {event.time.astimezone():%H:%M:%S}", dim=True)
        event_type = styled(f"{one_line(event.type):<19}", fg="cyan")
        click.echo(f"{clock}  {event_type} {_format_payload(event, full=full)}")
        if event.damaged:
            damaged = True
    return damaged


def _format_payload(event: Event, *, full: bool) -> str:
    if event.erased:
        return styled("(erased)", fg="red")
    if event.damaged:
        return styled("(DAMAGED)", fg="red")
    if event.type == ERASURE:
        ranges = [_format_range(first, last) for first, last in event.payload["seqs"]]
        text = f"events {', '.join(ranges)}"
    else:
        text = payload_text(event.payload)
    if full:
        return inert(text).replace("\n", "\n" + " " * _PAYLOAD_COLUMN)
    return shortened(text.replace("\n", "; "), 100)


def _format_range(first: int, last: int) -> str:
    return f"{first}-{last}" if first < last else str(first)


@click.command()
@click.option("--checkpoint", type=CHECKPOINT, metavar="C", help="One that verify printed earlier.")
@in_workspace
def verify(workspace: Workspace, checkpoint: str | None, as_json: bool) -> None:
    """Check the log's hash chain, and print a checkpoint to keep elsewhere.

    Only a checkpoint can show that the tail was cut, or that all of history was rewritten.

    \b
    Examples:
      anymo verify
      anymo verify --checkpoint 1204:9c1e...
    """
    result = workspace.verify(checkpoint)
    if as_json:
        print_json(result.to_dict())
    elif result.ok and not result.events:
        click.echo(f"There is no log to verify in {one_line(str(workspace.root))}.")
    elif result.ok:
        erased = f", {result.erased:,} of them erased" if result.erased else ""
        click.echo(f"{styled('Verified', fg='green')} {counted(result.events, 'event')}{erased}.")
        click.echo(f"Checkpoint: {result.checkpoint}")
    if result.notice:
        note(result.notice)
    if not result.ok:
        raise click.ClickException(one_line(str(result.problem)))


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--seq",
    "seqs",
    type=click.IntRange(0),
    multiple=True,
    metavar="N",
    help="Erase only this event. Can be repeated.",
)
@yes_option
@in_workspace
def forget(
    workspace: Workspace, run_id: str, seqs: tuple[int, ...], yes: bool, as_json: bool
) -> None:
    """Erase content for good: from the log, the search index and the artifacts.

    Each event's type and time stay, the erasure is recorded, and the log still verifies.
    Earlier backups are not changed. To erase a memory, use `anymo memory forget KEY`.

    \b
    Examples:
      anymo forget 3f9a --seq 12
      anymo forget 3f9a --yes
    """
    run = _run_named(workspace, run_id, for_a_memory="forget")
    for_the_memory = _memory_command(workspace, run_id, "forget")
    if for_the_memory and len(run_id) < _SHOWN_OF_AN_ID:
        raise InputError(
            f"{run_id!r} is both a memory's key and the start of a run's id. Use "
            f"`{for_the_memory}` for the memory, or "
            f"`anymo forget {run.id[:_SHOWN_OF_AN_ID]}` for the run."
        )
    if seqs:
        numbers = ", ".join(str(seq) for seq in seqs)
        what = f"event {numbers}"
    else:
        what = f"all {counted(run.events, 'event')}"
    task = shortened(run.topic or run.task or "erased", 50)
    confirm(f"Erase {what} of run {run.id[:12]} ({task})?", yes)
    outcome = workspace.runs.forget(run.id, seqs or None)
    report_forgotten(outcome, as_json)


def _run_named(workspace: Workspace, run_id: str, *, for_a_memory: str) -> RunSummary:
    """Find a run. If a memory's key was given instead, name the command that was meant."""
    try:
        return workspace.runs.summary(run_id)
    except NotFoundError as error:
        command = _memory_command(workspace, run_id, for_a_memory)
        if command:
            raise NotFoundError(f"{run_id!r} is a memory, not a run. Use `{command}`.") from None
        raise NotFoundError(
            f"{error} For a memory, use `anymo memory {for_a_memory} KEY`."
        ) from None


def _memory_command(workspace: Workspace, key: str, action: str) -> str | None:
    """The command for the memory that has this key, if there is one."""
    with suppress(AnymoError):  # Memory that cannot be read must not keep a run from being erased.
        for namespace in NAMESPACES:
            if workspace.memory.get(key, namespace=namespace):
                option = "" if namespace == DEFAULT_NAMESPACE else f" --namespace {namespace}"
                return f"anymo memory {action} {shell_word(key)}{option}"
    return None
