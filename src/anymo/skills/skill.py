"""What a skill is, and when one is valid."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from anymo.errors import InputError
from anymo.log.runs.payload_text import payload_text
from anymo.safety.risks import find_risks
from anymo.safety.threats import find_threat
from anymo.skills.templates import INPUT_NAME, each_text, filled, filled_command
from anymo.tools.builtin import BUILT_IN, checked_arguments, permissions_of

MAX_STEPS = 1000
MAX_DESCRIPTION = 1024
STEP_FIELDS = ("permissions", "inputs", "steps")  # What a program needs to run a skill.


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Step(_Part, frozen=True):
    """One call of a tool. Its texts are templates, which may hold `{{ name }}`."""

    tool: str
    arguments: dict[str, Any] = {}
    expect: str = ""  # Text that the output must hold.

    def with_inputs(self, inputs: Mapping[str, str]) -> "Step":
        """Return the step with each placeholder filled in. A shell gets them as variables."""
        arguments = each_text(self.arguments, lambda text: filled(text, inputs))
        command = self.arguments.get("command")
        if self.tool == "shell" and isinstance(command, str):
            arguments["command"] = filled_command(command, inputs)
        return Step(self.tool, arguments, filled(self.expect, inputs))


class Skill(_Part, frozen=True):
    """A saved way to do a task: steps that Anymo runs, instructions for a model, or both."""

    name: str
    description: Annotated[str, Meta(min_length=1, max_length=MAX_DESCRIPTION)]
    permissions: list[str] = []
    inputs: dict[str, str | int | None] = {}  # Each one's default. None if it must be given.
    steps: Annotated[list[Step], Meta(max_length=MAX_STEPS)] = []
    instructions: str = ""
    files: dict[str, str] = {}
    license: str = ""
    source_run: str = ""
    allowed_threat: str = ""  # The pattern despite which the owner imported it.

    @property
    def text(self) -> str:
        """All that a model could be shown, apart from its files."""
        parts = (self.description, self.instructions, payload_text(self.step_fields))
        return "\n\n".join(part for part in parts if part)

    @property
    def whole_text(self) -> str:
        """The same with its files and their names."""
        return "\n".join([self.text, *self.files, *self.files.values()])

    @property
    def risks(self) -> list[str]:
        """Short reasons for a reviewer to look closely."""
        return find_risks(self.whole_text)

    @property
    def step_fields(self) -> dict[str, Any]:
        """Its permissions, inputs and steps as plain values, without those that are empty."""
        fields = msgspec.to_builtins(self)
        return {name: fields[name] for name in STEP_FIELDS if name in fields}

    @property
    def needed_permissions(self) -> list[str]:
        """What the tools of its steps need, which `permissions` must cover."""
        return sorted({name for step in self.steps for name in permissions_of(step.tool)})

    def steps_with(self, given: Mapping[str, str]) -> list[Step]:
        """Return the steps ready to run. An unknown or a missing input raises InputError."""
        unknown = given.keys() - self.inputs.keys()
        if unknown:
            known = ", ".join(self.inputs) or "none"
            raise InputError(f"{self.name} has no input {min(unknown)!r}. Its inputs: {known}.")
        inputs = {}
        for name, value in {**self.inputs, **given}.items():
            if value is None:
                raise InputError(f"{self.name} needs --input {name}=VALUE.")
            inputs[name] = str(value)
        return [step.with_inputs(inputs) for step in self.steps]


def checked_name(name: str) -> str:
    """Return the name if a skill may have it, or raise InputError."""
    # The rule of Agent Skills, so that every skill can be exported.
    if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(?:-[a-z0-9]+)*", name):
        raise InputError(
            f"{name[:80]!r} is not a skill's name. "
            "Use up to 64 small letters, digits and single hyphens."
        )
    return name


def checked_skill(fields: Any, *, allow_threat: bool = False) -> Skill:
    """Make a skill from plain values, or raise an InputError that gives the first fault.

    The message is a clause, for the caller to put after the name of the file or run.
    """
    try:
        # Through JSON, which is what a tool gets: YAML's dates become text.
        skill = msgspec.json.decode(msgspec.json.encode(fields), type=Skill)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        hint = ". Put a default in quotes" if "$.inputs[" in str(error) else ""
        raise InputError(f"{error}{hint}".replace("`$.", "`")) from None
    checked_name(skill.name)
    if not (skill.steps or skill.instructions):
        raise InputError("it has neither `steps` nor `instructions`")
    for name in skill.inputs:
        if not re.fullmatch(INPUT_NAME, name):
            raise InputError(f"{name!r} is not an input's name. Use letters, digits and '_'")
    for number, step in enumerate(skill.steps, 1):
        try:
            _check_step(step, skill)
        except InputError as error:
            raise InputError(f"step {number}: {error}") from None
    for path in skill.files:
        has_odd_part = any(part in ("", ".", "..") for part in path.split("/"))
        if has_odd_part or re.search(r"[\\:\0]", path):
            raise InputError(f"{path!r} is not a path inside the skill")
    pattern = find_threat(skill.whole_text)
    if pattern and allow_threat:
        return msgspec.structs.replace(skill, allowed_threat=pattern)
    if pattern and pattern != skill.allowed_threat:
        raise InputError(f"it matches the threat pattern {pattern}")
    return skill


def _check_step(step: Step, skill: Skill) -> None:
    missing = set(permissions_of(step.tool)).difference(skill.permissions)
    if missing:
        raise InputError(f"{step.tool} needs {min(missing)} among the `permissions`")
    sample = step.with_inputs(dict.fromkeys(skill.inputs, "1"))
    if step.tool in BUILT_IN:
        checked_arguments(step.tool, sample.arguments)
