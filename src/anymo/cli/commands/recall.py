"""`recall`, which shows what a task would be given and why."""

import os

import click

from anymo.cli.commands.memory_review import report_queue
from anymo.cli.options import in_workspace
from anymo.cli.output import counted, note, one_line, print_json, shortened, styled
from anymo.context.recall.preview import why_not
from anymo.context.recall.records import Recalled
from anymo.context.recall.start import ALL_FITS, HAS_ROOM
from anymo.context.recall.wording import stale_mark
from anymo.errors import NotFoundError
from anymo.workspace import Workspace

_HEADINGS = {
    "start": "At the start",
    "prompt": "With the prompt",
    "file": "With a file",
    "command": "With a command",
    "failure": "With the failure",
}


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--file", "files", multiple=True, metavar="PATH", help="A file that it opens.")
@click.option("--command", "commands", multiple=True, metavar="CMD", help="A command that it runs.")
@click.option("--error", default="", metavar="TEXT", help="The output of a call that fails.")
@click.option("--why", "key", metavar="KEY", help="Say why this one memory comes, or does not.")
@in_workspace
def recall(
    workspace: Workspace,
    words: tuple[str, ...],
    files: tuple[str, ...],
    commands: tuple[str, ...],
    error: str,
    key: str | None,
    as_json: bool,
) -> None:
    """Show the memory that a coding agent would be given during a task, when, and why.

    TEXT is the prompt. --file and --command can be repeated. Nothing is recorded. The list
    includes imported rules, which hooks leave out for a client that reads their file itself.

    \b
    Examples:
      anymo recall "add a column" --file db/0002.sql --command "make migrate"
      anymo recall "add a column" --why migrations
    """
    files = tuple(_as_meant(file, workspace) for file in files)
    recalled = workspace.recall(" ".join(words), files=files, commands=commands, error=error)
    reasons = []
    if key is not None:
        recalled = [each for each in recalled if each.key == key]
        if all(each.at == "start" and "; " not in each.why for each in recalled):
            reasons = _why_not(workspace, key)
    if as_json:
        print_json({"results": [each.to_dict() for each in recalled], "why_not": reasons})
        return
    _print_by_moment(recalled)
    if reasons:
        later = "Nothing in the task brings it" if recalled else "It would not be given"
        click.echo(styled(later, bold=True))
        click.echo("\n".join(f"  {one_line(reason)}" for reason in reasons))
        report_queue(workspace)
    elif not recalled:
        note("This task would be given no memory.")


def _as_meant(file: str, workspace: Workspace) -> str:
    """A path is from the project's root, unless it names a file only from the current folder."""
    is_from_here = os.path.exists(file) and not os.path.exists(workspace.root / file)
    return os.path.abspath(file) if is_from_here else file


def _why_not(workspace: Workspace, key: str) -> list[str]:
    items = [item for item in workspace.memory.list() if item.key == key]
    if not items:
        raise NotFoundError(f"Nothing is approved for {key!r}. See `anymo memory list`.")
    return why_not(items[0])


def _print_by_moment(recalled: list[Recalled]) -> None:
    for at, heading in _HEADINGS.items():
        at_this_moment = [each for each in recalled if each.at == at]
        if not at_this_moment:
            continue
        click.echo(styled(heading, bold=True))
        for each in at_this_moment:
            if each.why not in (ALL_FITS, HAS_ROOM):
                click.echo(f"  {shortened(each.key, 80)}: {shortened(each.text, 200)}")
                click.echo(styled(f"    because {one_line(each.why)}", dim=True))
        for why in (ALL_FITS, HAS_ROOM):
            _print_keys([each.key for each in at_this_moment if each.why == why], why)
        for each in at_this_moment:
            if each.missing:
                mark = f"  ! {shortened(each.key, 80)} is {one_line(stale_mark(each.missing))}"
                click.echo(styled(mark, fg="yellow"))


def _print_keys(keys: list[str], why: str) -> None:
    """These would come with any task, so their keys are enough."""
    if keys:
        text = f"{counted(len(keys), 'item')} with any task, because {why}: {', '.join(keys)}"
        click.echo(styled(f"  {shortened(text, 200)}", dim=True))
