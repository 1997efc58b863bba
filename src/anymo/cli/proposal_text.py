"""A proposal as `memory review` prints it."""

import difflib
from collections.abc import Iterator

from anymo.cli.memory_options import DEFAULT_TYPE
from anymo.cli.output import local_time, one_line, shortened, styled
from anymo.memory.items import DEFAULT_NAMESPACE, Item
from anymo.memory.review import Proposal, origin_in_words, reviewed
from anymo.memory.triggers.unmatched import notices_for
from anymo.workspace import Workspace


def describe(proposal: Proposal, project: Workspace | None) -> str:
    """Say what is proposed, by whom and why, with warnings and a diff.

    `project` is None for the memory of an application's user.
    """
    item = proposal.item
    current = proposal.current
    source = _source(item, speaker="you" if project else "they")
    lines = [
        f"{styled(one_line(item.key), bold=True)}  {_what_it_is(proposal)}",
        styled(f"{one_line(source)}, {local_time(item.created)}, id {item.id[:12]}", dim=True),
    ]
    if item.reason:
        lines.append(f"Reason: {one_line(item.reason)}")
    for each in proposal.evidence:
        if each.quote != item.value:
            lines.append(f"Event {each.seq}: {shortened(each.quote, 300)}")
    lines += (styled(f"! {text}", fg="yellow") for text in _warnings(proposal, project))
    return "\n".join([*lines, "", *_diff(reviewed(current, item), reviewed(item, current))])


def _what_it_is(proposal: Proposal) -> str:
    """The default namespace and type are left out, since they would tell a reviewer nothing."""
    item = proposal.item
    if item.value is None:
        words = "a removal"
    elif proposal.current:
        words = "a change"
    else:
        words = "a new memory"
    if item.namespace != DEFAULT_NAMESPACE:
        words += f", in the namespace {item.namespace}"
    if item.type != DEFAULT_TYPE:
        words += f", of the type {item.type}"
    return words


def _warnings(proposal: Proposal, project: Workspace | None) -> list[str]:
    item = proposal.item
    warnings = list(map(one_line, proposal.warnings()))
    if project and item.store != "personal":
        warnings += map(one_line, notices_for(item.paths, project.root))
        is_new = proposal.current is None
        if is_new and project.internals.memory.store_of(item.slot) == "personal":
            warnings.append("In this project it takes the place of your personal item of that key.")
    rival = proposal.rival
    if rival:
        verb = "It replaces" if item.replaces else "It may contradict"
        warnings.append(f"{verb} {one_line(rival.key)}: {shortened(str(rival.value), 200)}")
    other = proposal.near_duplicate
    if other and not (rival and rival.id == other.id):
        said = shortened(str(other.value), 70)
        warnings.append(f"Near-duplicate of {one_line(other.key)} ({other.status}): {said}")
    return warnings


def _source(item: Item, speaker: str) -> str:
    source = origin_in_words(item)
    if item.source:
        source += f" {item.source}"
    if item.run_id:
        source += f" in run {item.run_id[:12]}"
    if item.seq and len(item.evidence) <= 1:
        source += f", from what {speaker} said at its event {item.seq}"
    return source


def _diff(old: list[str], new: list[str]) -> Iterator[str]:
    colours = {"+": "green", "-": "red"}
    lines = list(difflib.unified_diff(old, new, lineterm=""))
    for line in lines[3:]:  # The first three name the files and the first line's number.
        text = "  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}"
        yield "  " + (styled(text, fg=colours[line[0]]) if line[0] in colours else text)
