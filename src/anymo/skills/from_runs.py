"""A finished run as a skill: the calls that succeeded, with what the task named as inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.replay import corrected, replay
from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact
from anymo.skills.skill import Skill, Step, checked_name, checked_skill
from anymo.skills.templates import INPUT_NAME, each_text, escaped
from anymo.tools.builtin import BUILT_IN, UNRECORDED
from anymo.tools.specs import SERVER_SEPARATOR

_STEPS = BUILT_IN.keys() - UNRECORDED - {"update_plan", "find_tools", "read_skill"}


def skill_from(events: Sequence[Event], name: str | None, inputs: Mapping[str, str]) -> Skill:
    state, run_id = replay(events), events[0].stream
    if state.status != "completed" or any(event.erased for event in events):
        why = "partly forgotten" if state.status == "completed" else state.status
        raise InputError(f"The run {run_id[:12]} is {why}. A skill needs a whole, completed run.")
    if not (calls := list(_successful_calls(events))):
        raise InputError(f"The run {run_id[:12]} has no successful call of Anymo's tools.")
    task = " ".join((state.task or "").split()) or "A saved run"
    name = checked_name(name or _name_for(task))

    def skill_with(named: Mapping[str, str]) -> Skill:
        steps, used = _templated(calls, named)
        if unused := inputs.keys() - used.keys():
            raise InputError(f"no call holds the value given for {min(unused)}")
        skill = Skill(name, task[:1024], [], used, steps)
        fields = {"permissions": skill.needed_permissions, "source_run": run_id}
        return checked_skill(msgspec.to_builtins(skill) | fields)

    if not inputs:
        with suppress(InputError):  # A guess at the inputs may put one where it would be code.
            return skill_with(_named_in(task, calls))
    try:
        return skill_with({name: redact(value) for name, value in inputs.items()})
    except InputError as error:
        raise InputError(f"The run cannot become a skill: {str(error).rstrip('.')}.") from None


def _successful_calls(events: Sequence[Event]) -> Iterator[Step]:
    called: dict[str, Step] = {}
    for event in corrected(events):
        match event_types.typed(event.type, event.payload):
            case event_types.ToolCalled(id, tool, dict(arguments)):
                if tool in _STEPS or SERVER_SEPARATOR in tool:
                    called[id] = Step(tool, arguments)
            case event_types.ToolReturned(id, _, None) if id in called:
                yield called.pop(id)


def _named_in(task: str, calls: list[Step]) -> dict[str, str]:
    """The arguments that the task spells out. A command is code, and so never an input."""
    found: dict[str, str] = {}
    for name, value in (item for call in calls for item in call.arguments.items()):
        text = value.strip() if isinstance(value, str) and name != "command" else ""
        is_new = len(text) > 1 and text != MASK and text not in found.values()
        if is_new and text in task and re.search(_whole(text), task):
            name = name if re.fullmatch(INPUT_NAME, name) else "value"
            found[f"{name}_{len(found) + 1}" if name in found else name] = text
    return found


def _templated(calls: list[Step], inputs: Mapping[str, str]) -> tuple[list[Step], dict[str, Any]]:
    names = {value: name for name, value in inputs.items() if value}
    values = sorted(names, key=len, reverse=True)
    pattern = re.compile("(" + "|".join([re.escape(MASK), *map(_whole, values)]) + ")")
    used: dict[str, str | None] = {}

    def template(text: str) -> str:
        pieces = pattern.split(text)
        for place, piece in enumerate(pieces):
            if place % 2 == 0:
                pieces[place] = escaped(piece)
                continue
            # The log masked a secret here, so whoever runs the skill must supply it.
            name = f"secret_{len(used) + 1}" if piece == MASK else names[piece]
            used[name] = None if piece == MASK else piece
            pieces[place] = f"{{{{ {name} }}}}"
        return "".join(pieces)

    return [Step(call.tool, each_text(call.arguments, template)) for call in calls], used


def _whole(text: str) -> str:
    # Not after a brace, where a placeholder would read as an escape.
    return rf"(?<![^\W_])(?<!\{{){re.escape(text)}(?![^\W_])"


def _name_for(task: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", task.lower())[:5])[:64].rstrip("-") or "skill"
