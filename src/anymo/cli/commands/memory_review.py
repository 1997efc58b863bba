"""`memory review`, `memory approve` and `memory reject`."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from anymo.cli import proposal_text, stale_review
from anymo.cli.keypress import key_presses
from anymo.cli.memory_options import any_namespace_option, report_item, warn_if_base_changed
from anymo.cli.options import Command, confirm, in_workspace, yes_option
from anymo.cli.output import (
    cannot_use,
    counted,
    note,
    note_risks,
    note_waiting,
    one_line,
    print_json,
    shell_word,
    shortened,
    styled,
)
from anymo.cli.text_editor import edited, showing_if_refused
from anymo.errors import ConflictError, InputError, NotFoundError, ThreatError
from anymo.memory.items import Item, risks_of
from anymo.memory.review import Proposal
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.memory.api import Memory
    from anymo.users.memory import UserMemory

_ANSWERS = ("approve", "edit", "reject", "move", "skip", "quit", "x", "keep")
_KEYS = {"a": "approved", "e": "edited", "r": "rejected", "s": "skipped", "q": "quit"}
_MOVE_KEY = {"m": "moved"}
_RIVAL_KEYS = {"x": "replaced", "k": "kept both"}
_run_option = click.option("--run", "run_id", metavar="RUN", help="Only what this run proposed.")


@click.command(short_help="Step through what waits for your decision.")
@any_namespace_option
@_run_option
@in_workspace
def review(workspace: Workspace, as_json: bool, **filters: Any) -> None:
    """Step through the proposals. One key approves, edits, rejects or skips each.

    Another moves it between the project and your personal memory, and one approves it in place
    of the item that it contradicts. Then come the items that are stale, to keep, edit or remove.

    With --json, or with nothing on stdin, it only lists them.

    \b
    Examples:
      anymo review
      anymo review --run 3f9a
    """
    queue = workspace.memory.pending(**filters)
    _note_shared_risks(workspace)
    if as_json:
        problems = workspace.memory.status()["problems"]
        stale = [each.to_dict() for each in stale_review.waiting(workspace, **filters)]
        proposals = [proposal.to_dict() for proposal in queue]
        print_json({"proposals": proposals, "problems": problems, "stale": stale})
        return
    asking = Review(workspace)
    asking.step_through(workspace.memory, queue)
    had_stale = not asking.has_quit and stale_review.offer(workspace, asking.tally, **filters)
    if not (queue or had_stale):
        click.echo("Nothing waits for review.")
    asking.report()
    report_queue(workspace)


def _note_shared_risks(workspace: Workspace) -> None:
    """A merged file stands without a review here, so this is where its risks are seen."""
    for item in workspace.memory.list():
        if item.store == "shared":
            note_risks(f"The shared {item.path}", risks_of(item))


class Review:
    """Asks about proposals one by one. Once stdin ends, the rest is only listed.

    Attributes:
        tally: How often each outcome was chosen.
        has_quit: Whether the reviewer wants to see no more.
    """

    def __init__(self, project: Workspace | None) -> None:
        """`project` is None for users' memories, which have no files and no personal store."""
        self.tally = Counter[str]()
        self.has_quit = False
        self._project = project
        self._has_input = True
        self._keys = key_presses(_ANSWERS)

    def step_through(self, memory: "Memory | UserMemory", queue: list[Proposal]) -> None:
        """Show the proposals of one memory, and store each decision as it is made."""
        just_approved: dict[tuple[str, str], Item] = {}
        retired = set()
        for number, proposal in enumerate(queue, 1):
            if proposal.item.slot in just_approved:
                proposal = proposal.against(just_approved[proposal.item.slot])
            if proposal.rival and proposal.rival.slot in retired:
                proposal = replace(proposal, rival=None)
            place = styled(f"[{number}/{len(queue)}]", dim=True)
            click.echo(f"{place} {proposal_text.describe(proposal, self._project)}\n")
            if not self._has_input:
                continue
            outcome, item = self._ask(memory, proposal)
            if outcome == "quit":
                self.has_quit = True
                break
            if outcome:
                self.tally[outcome] += 1
            else:
                self._has_input = False
            if outcome == "replaced" and proposal.rival:
                retired.add(proposal.rival.slot)
            if item and item.status == "approved":
                just_approved[item.slot] = item
                if self._project:  # The remark names a command that acts on the project.
                    warn_if_base_changed(item)

    def report(self) -> None:
        """Print how many proposals had each outcome, if any was decided."""
        if self.tally:
            click.echo(", ".join(f"{count} {what}" for what, count in self.tally.items()) + ".")

    def _ask(self, memory: "Memory | UserMemory", proposal: Proposal) -> tuple[str, Item | None]:
        """Return the outcome, which is "" if stdin has ended, and the item if it was decided."""
        item = proposal.item
        rival = proposal.rival
        while True:
            other = "project" if item.store == "personal" else "personal"
            outcomes = dict(_KEYS)
            if rival:
                outcomes |= _RIVAL_KEYS
            if self._project:
                outcomes |= _MOVE_KEY
            click.echo(_choices(item, rival, other if self._project else ""), err=True, nl=False)
            try:
                key = next(self._keys, "")
            except KeyboardInterrupt:
                key = "q"  # Each decision so far is already stored.
            outcome = outcomes.get(key, "")
            click.echo("\n" if outcome == "moved" else f"{outcome}\n", err=True)
            try:
                if not key or outcome in ("skipped", "quit"):
                    return outcome, None
                if outcome in ("approved", "rejected"):
                    return outcome, memory.decide([item.id], approve=outcome == "approved")[0]
                if rival and key in _RIVAL_KEYS:
                    replaces = rival.key if outcome == "replaced" else ""
                    return outcome, memory.approve(item.id, replaces=replaces)
                if outcome == "moved" and self._project:
                    item = self._project.memory.move(item.id)
                    rival = None
                    click.echo(f"It now waits in {other} memory.", err=True)
                value = edited(item.value or "") if outcome == "edited" else None
                if value:
                    with showing_if_refused(value):
                        return outcome, memory.approve(item.id, value=value)
            except (InputError, ThreatError) as error:
                note(str(error))
            except (ConflictError, NotFoundError) as error:
                note(f"{error}\n")
                return "skipped", None


def _choices(item: Item, rival: Item | None, other_store: str) -> str:
    extra = ""
    if rival:
        extra = "[k]eep both  " if item.replaces else f"[x] replace {shortened(rival.key, 30)}  "
    move = f"[m]ove to {other_store}  " if other_store else ""
    return f"[a]pprove  {extra}[e]dit  [r]eject  {move}[s]kip  [q]uit: "


def report_queue(workspace: Workspace) -> None:
    """Remark on the files that cannot be read, and on how many proposals wait."""
    status = workspace.memory.status()
    for path, problem in status["problems"].items():
        note(cannot_use(path, problem))
    note_waiting(status["pending"])


def _deciding(function: Command) -> Command:
    """Add the arguments that `approve` and `reject` share."""
    every = click.option("--all", "everything", is_flag=True, help="Everything that waits.")
    ids = click.argument("ids", metavar="[ID]...", nargs=-1)
    for decorate in (in_workspace, yes_option, every, _run_option, any_namespace_option, ids):
        function = decorate(function)
    return function


@click.command(short_help="Approve proposals.")
@click.option("--replaces", metavar="KEY", help="Remove this item in the same step.")
@_deciding
def approve(workspace: Workspace, replaces: str | None, **options: Any) -> None:
    """Approve proposals by id, or all those of a run or a namespace.

    One with risks is approved only by its id, or in review.

    \b
    Examples:
      anymo memory approve 7c1e
      anymo memory approve 7c1e --replaces installer
      anymo memory approve --run 3f9a --yes
    """
    if replaces is None:
        _decide(workspace, approve=True, **options)
        return
    if len(options["ids"]) != 1 or any(map(options.get, ("everything", "run_id", "namespace"))):
        raise click.UsageError("--replaces goes with one id.")
    item = workspace.memory.approve(options["ids"][0], replaces=replaces)
    report_item(item, options["as_json"])
    _note_removal(item, replaces)


def _note_removal(item: Item, replaced_key: str) -> None:
    if replaced_key:
        undo = f"anymo memory undo {shell_word(item.key)}"
        note(one_line(f"{item.key} replaces {replaced_key}. `{undo}` brings that back."))


@click.command(short_help="Reject proposals.")
@_deciding
def reject(workspace: Workspace, **options: Any) -> None:
    """Reject proposals by id, or all those of a run or a namespace.

    \b
    Examples:
      anymo memory reject 7c1e
      anymo memory reject --namespace user
    """
    _decide(workspace, approve=False, **options)


def _decide(
    workspace: Workspace,
    *,
    approve: bool,
    ids: tuple[str, ...],
    everything: bool,
    yes: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    if bool(ids) == (everything or any(filters.values())):
        raise click.UsageError("Give either ids, or --run, --namespace or --all.")
    verb = "Approve" if approve else "Reject"
    is_bulk = not ids
    risky: set[str] = set()
    if is_bulk:
        queue = workspace.memory.pending(**filters)
        risky = _left_for_review(queue) if approve else set()
        waiting = [proposal.item for proposal in queue if proposal.item.id not in risky]
        ids = tuple(item.id for item in waiting)
        keys = shortened(", ".join(item.key for item in waiting), 200)
        confirm(f"{verb} {counted(len(ids), 'proposal')} ({keys})?", yes or not ids)
    items = workspace.memory.decide(ids, approve=approve)
    for item in items if approve else ():
        _note_removal(item, item.replaces)
    if len(ids) == 1 and not is_bulk:
        report_item(items[0], as_json)
        return
    if as_json:
        print_json({"items": [item.to_dict() for item in items], "left_for_review": sorted(risky)})
    else:
        click.echo(f"{'Approved' if approve else 'Rejected'} {counted(len(items), 'proposal')}.")
    for item in items:
        warn_if_base_changed(item)
        if approve and not is_bulk:
            note_risks(item.key, risks_of(item))


def _left_for_review(queue: list[Proposal]) -> set[str]:
    """Name the proposals that have risks, and return their ids."""
    ids = set()
    for proposal in queue:
        risks = proposal.risks
        if risks:
            note_risks(f"{proposal.item.key} ({proposal.item.id[:12]})", risks)
            ids.add(proposal.item.id)
    if ids:
        note(f"Left {counted(len(ids), 'proposal')} with risks for `anymo review`.")
    return ids


COMMANDS = (review, approve, reject)
