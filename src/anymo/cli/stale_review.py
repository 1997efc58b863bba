"""The part of `memory review` that offers to keep, edit or remove each stale item."""

from collections import Counter
from collections.abc import Iterator

import click

from anymo.cli.keypress import key_presses
from anymo.cli.output import inert, note, one_line, styled
from anymo.cli.text_editor import edited, showing_if_refused
from anymo.errors import ConflictError, InputError, NotFoundError, ThreatError
from anymo.memory.anchors.report import Stale
from anymo.memory.items import DEFAULT_NAMESPACE, Item
from anymo.memory.triggers.cues import rule_file_of
from anymo.workspace import Workspace

_KEYS = {"k": "kept", "e": "edited", "r": "removed", "s": "skipped", "q": "quit"}
_MOST_SHOWN = 2000  # Characters of a value.


def waiting(workspace: Workspace, namespace: str | None, run_id: str | None) -> list[Stale]:
    """Return the stale items that a review offers. A review of one run offers none."""
    if run_id:
        return []
    stale = workspace.internals.memory.checker().check_served().stale
    return [each for each in stale if namespace in (None, each.item.namespace)]


def offer(
    workspace: Workspace, tally: Counter[str], namespace: str | None, run_id: str | None
) -> bool:
    """Ask about each stale item, count the outcomes, and tell whether there were any."""
    queue = waiting(workspace, namespace, run_id)
    keys = key_presses(("keep", "edit", "remove", "skip", "quit"))
    has_input = True
    for number, stale in enumerate(queue, 1):
        place = styled(f"[stale {number}/{len(queue)}]", dim=True)
        click.echo(f"{place} {describe(stale)}\n\n{_quoted(stale.item)}\n")
        outcome = _ask(workspace, stale, keys) if has_input else ""
        if outcome == "quit":
            break
        has_input = bool(outcome)
        if outcome:
            tally[outcome] += 1
    return bool(queue)


def describe(stale: Stale) -> str:
    """Return an item's name, and a line for each thing that it has lost."""
    item = stale.item
    remarks = [] if item.namespace == DEFAULT_NAMESPACE else [f"in {item.namespace}"]
    if item.store == "shared":
        remarks.append(one_line(item.path))
    if rule_file_of(item):  # The client that loads it is misled until that file is mended too.
        remarks.append(f"from {one_line(rule_file_of(item))}")
    lines = ["  ".join([styled(one_line(item.key), bold=True), *remarks])]
    for name in stale.missing:
        guess = f", and is probably {stale.renames[name]} now" if name in stale.renames else ""
        lines.append(styled(one_line(f"! {name} is gone{guess}"), fg="yellow"))
    return "\n".join(lines)


def _quoted(item: Item) -> str:
    value = item.value or ""
    lines = inert(value[:_MOST_SHOWN]).split("\n")
    if len(value) > _MOST_SHOWN:
        lines.append("...")
    lines += [f"path: {one_line(glob)}" for glob in item.paths]
    lines += [f"command: {one_line(command)}" for command in item.commands]
    return "\n".join(f"    {line}" for line in lines)


def _ask(workspace: Workspace, stale: Stale, keys: Iterator[str]) -> str:
    """What was decided, or "" if stdin has ended."""
    while True:
        click.echo("[k]eep  [e]dit  [r]emove  [s]kip  [q]uit: ", err=True, nl=False)
        try:
            key = next(keys, "")
        except KeyboardInterrupt:
            key = "q"
        outcome = _KEYS.get(key, "")
        click.echo(f"{outcome}\n", err=True)
        try:
            if not key or (outcome and _carry_out(outcome, workspace, stale)):
                return outcome
        except (InputError, ThreatError) as error:
            note(str(error))
        except (ConflictError, NotFoundError) as error:
            note(f"{error}\n")
            return "skipped"


def _carry_out(outcome: str, workspace: Workspace, stale: Stale) -> bool:
    """Returns whether the item has been dealt with."""
    checker = workspace.internals.memory.checker()
    item = stale.item
    if outcome == "kept":
        checker.keep(item)
        if item.store == "shared":
            note(f"That holds for you. For others and for CI, change {one_line(item.path)}.\n")
    elif outcome == "removed":
        checker.remove(item)
        note("`anymo memory undo` brings it back.\n")
    elif outcome == "edited":
        return _edit(workspace, stale)
    return True


def _edit(workspace: Workspace, stale: Stale) -> bool:
    """The value goes to the editor, and then each list of triggers that names what has gone."""
    item = stale.item
    triggers = {}
    value = edited(item.value or "") or item.value or ""
    with showing_if_refused(value):
        for field in ("paths", "commands"):
            lines = "\n".join(getattr(item, field))
            changed = edited(lines) if any(name in lines for name in stale.missing) else None
            if changed is not None:
                triggers[field] = [line for line in changed.splitlines() if line.strip()]
        if value == item.value and not triggers:
            note("Nothing was changed.")
            return False
        workspace.internals.memory.checker().require_served(item)
        saved = workspace.memory.save(
            item.key,
            value,
            namespace=item.namespace,
            paths=triggers.get("paths"),
            commands=triggers.get("commands"),
        )
    if saved.status == "proposed":  # The key is shared, and this is the review that it waits for.
        workspace.memory.approve(saved.id)
    return True
