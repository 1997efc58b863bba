"""A finished run as a skill: the calls that succeeded, with what the task named as inputs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.events import Event, refuse_newer
from anymo.log.runs import event_types
from anymo.log.runs.replay import corrected, replay
from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact
from anymo.skills.skill import MAX_DESCRIPTION, Skill, Step, checked_name, checked_skill
from anymo.skills.templates import INPUT_NAME, each_text, escaped
from anymo.tools.builtin import BUILT_IN, UNRECORDED
from anymo.tools.specs import SERVER_SEPARATOR

_REPEATABLE_TOOLS = BUILT_IN.keys() - UNRECORDED - {"update_plan", "find_tools", "read_skill"}


def skill_from(events: Sequence[Event], name: str | None, inputs: Mapping[str, str]) -> Skill:
    """Turn a completed run's events into a skill, or raise InputError.

    `inputs` maps each input's name to the value that it had in the run. If it is empty, the
    inputs are guessed from the task. So is a missing `name`.
    """
    for event in events:
        refuse_newer(event)  # Passing over it could leave out a step.
    state = replay(events)
    run_id = events[0].stream
    if state.status != "completed" or any(event.erased for event in events):
        why = "partly forgotten" if state.status == "completed" else state.status
        raise InputError(f"The run {run_id[:12]} is {why}. A skill needs a whole, completed run.")
    calls = list(_successful_calls(events))
    if not calls:
        raise InputError(f"The run {run_id[:12]} has no successful call of Anymo's tools.")
    task = " ".join((state.task or "").split()) or "A saved run"
    literal = Skill(
        name=checked_name(name or _name_for(task)),
        description=task[:MAX_DESCRIPTION],
        steps=calls,
        source_run=run_id,
    )
    if not inputs:
        with suppress(InputError):  # A guess at the inputs may put one where it would be code.
            return _with_inputs(literal, _named_in(task, calls), required=())
    try:
        masked = {name: redact(value) for name, value in inputs.items()}
        return _with_inputs(literal, masked, required=masked)
    except InputError as error:
        raise InputError(f"The run cannot become a skill: {str(error).rstrip('.')}.") from None


def _with_inputs(literal: Skill, inputs: Mapping[str, str], required: Iterable[str]) -> Skill:
    """Put placeholders where a skill's steps hold the inputs' values, and check the result."""
    steps, defaults = _templated(literal.steps, inputs)
    unused = set(required) - defaults.keys()
    if unused:
        raise InputError(f"no call holds the value given for {min(unused)}")
    skill = msgspec.structs.replace(
        literal, permissions=literal.needed_permissions, inputs=defaults, steps=steps
    )
    return checked_skill(msgspec.to_builtins(skill))


def _successful_calls(events: Sequence[Event]) -> Iterator[Step]:
    called: dict[str, Step] = {}
    for event in corrected(events):
        match event_types.typed(event.type, event.payload):
            case event_types.ToolCalled(id, tool, dict(arguments)):
                if tool in _REPEATABLE_TOOLS or SERVER_SEPARATOR in tool:
                    called[id] = Step(tool, arguments)
            case event_types.ToolReturned(id, _, None) if id in called:
                yield called.pop(id)


def _named_in(task: str, calls: list[Step]) -> dict[str, str]:
    """The arguments that the task spells out. A command is code, and so never an input."""
    found: dict[str, str] = {}
    for call in calls:
        for name, value in call.arguments.items():
            if name == "command" or not isinstance(value, str):
                continue
            text = value.strip()
            is_new = len(text) > 1 and text != MASK and text not in found.values()
            if is_new and text in task and re.search(_as_whole_words(text), task):
                found[_input_name(name, found)] = text
    return found


def _input_name(argument: str, taken: Mapping[str, str]) -> str:
    name = argument if re.fullmatch(INPUT_NAME, argument) else "value"
    return f"{name}_{len(taken) + 1}" if name in taken else name


def _templated(calls: list[Step], inputs: Mapping[str, str]) -> tuple[list[Step], dict[str, Any]]:
    """Return the calls as templates, and the default of each input that they use."""
    names = {value: name for name, value in inputs.items() if value}
    longest_first = sorted(names, key=len, reverse=True)
    alternatives = [re.escape(MASK), *map(_as_whole_words, longest_first)]
    pattern = re.compile(f"({'|'.join(alternatives)})")
    defaults: dict[str, str | None] = {}

    def placeholder(value: str) -> str:
        if value == MASK:
            # The log masked a secret here, so whoever runs the skill must supply it.
            name = f"secret_{len(defaults) + 1}"
            defaults[name] = None
        else:
            name = names[value]
            defaults[name] = value
        return "{{ " + name + " }}"

    def template(text: str) -> str:
        pieces = []
        for place, piece in enumerate(pattern.split(text)):
            is_match = place % 2 == 1
            pieces.append(placeholder(piece) if is_match else escaped(piece))
        return "".join(pieces)

    steps = [Step(call.tool, each_text(call.arguments, template)) for call in calls]
    return steps, defaults


def _as_whole_words(text: str) -> str:
    """Return a pattern for the text, but not after `{`, where a placeholder would be misread."""
    return rf"(?<![^\W_])(?<!\{{){re.escape(text)}(?![^\W_])"


def _name_for(task: str) -> str:
    words = re.findall(r"[a-z0-9]+", task.lower())
    name = "-".join(words[:5])[:64]
    return name.rstrip("-") or "skill"
