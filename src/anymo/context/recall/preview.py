"""Plays a task through recall without recording it, so that an owner can see what would come."""

from collections.abc import Sequence

from msgspec.structs import replace

from anymo.context.recall import start, wording
from anymo.context.recall.chooser import Chooser
from anymo.context.recall.given import Given, delivery_of
from anymo.context.recall.moments import Moment
from anymo.context.recall.records import Recalled
from anymo.errors import InputError
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item

LIMIT = wording.Limit().without(wording.tagged(""))  # What Claude Code takes.

ALSO = "; also, "  # Before the reason for which a task matches an item of the start.


def moments_of(
    text: str, files: Sequence[str], commands: Sequence[str], error: str
) -> list[Moment]:
    """Return the moments of a task in their usual order, or raise InputError."""
    files = [files] if isinstance(files, str) else list(map(str, files))
    commands = [commands] if isinstance(commands, str) else list(commands)
    if not all(isinstance(given, str) for given in (text, error, *commands)):
        raise InputError("The task, its commands and its error are text.")
    moments = [Moment(prompt=text)]
    moments += [Moment(files=(file,)) for file in files]
    moments += [Moment(commands=(command,)) for command in commands]
    return [*moments, Moment(error=error)]


def preview(memory: ApprovedMemory, chooser: Chooser, moments: list[Moment]) -> list[Recalled]:
    """Return what a new conversation would be given, each thing once, in the order of coming."""
    beginning = start.for_a_conversation(memory, LIMIT)
    given = Given()
    given.add(beginning.delivery())
    results = {each.id: each for each in beginning.given + beginning.listed}
    for moment in moments:
        matches = chooser.in_memory(moment, given) + chooser.in_history(moment, "")
        for recalled in chooser.fitting(matches, given, LIMIT):
            given.add(delivery_of([recalled]))
            if results.pop(recalled.id, None):
                recalled = replace(recalled, why=f"{recalled.why}; it is in the start too")
            results[recalled.id] = recalled
        for match in chooser.in_memory(moment, Given()):
            known = results.get(match.id)
            if known and known.at == "start" and match.why not in known.why:
                results[match.id] = replace(known, why=f"{known.why}{ALSO}{match.why}")
    return list(results.values())


def why_not(item: Item) -> list[str]:
    """Return the reasons for which nothing in a task brought an item."""
    reasons = []
    if item.paths:
        reasons.append(f"No file of the task matches {', '.join(item.paths)}.")
    if item.commands:
        reasons.append(f"No command of the task starts with {', '.join(item.commands)}.")
    if item.when:
        reasons.append(f"The task is not enough like {', '.join(map(repr, item.when))}.")
    if not item.triggers:
        reasons.append("It has no trigger. Give it one with --always, --path, --command or --when.")
    return [*reasons, "Its text is not among the best matches for the task's words."]
