"""What a skill is, and when one is valid."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from anymo.errors import InputError
from anymo.log.runs.payload_text import payload_text
from anymo.safety.threats import find_threat
from anymo.skills.templates import INPUT_NAME, each_text, filled, filled_command
from anymo.tools.builtin import BUILT_IN, checked_arguments, permissions_of

MAX_STEPS = 1000


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Step(_Part, frozen=True):
    tool: str
    arguments: dict[str, Any] = {}
    expect: str = ""  # Text that the output must hold.

    def with_inputs(self, inputs: Mapping[str, str]) -> "Step":
        arguments = each_text(self.arguments, lambda text: filled(text, inputs))
        if self.tool == "shell" and isinstance(command := self.arguments.get("command"), str):
            arguments["command"] = filled_command(command, inputs)
        return Step(self.tool, arguments, filled(self.expect, inputs))


class Skill(_Part, frozen=True):
    name: str
    description: Annotated[str, Meta(min_length=1, max_length=1024)]
    permissions: list[str] = []
    inputs: dict[str, str | int | None] = {}  # Each one's default. None if it must be given.
    steps: Annotated[list[Step], Meta(max_length=MAX_STEPS)] = []
    instructions: str = ""
    files: dict[str, str] = {}
    license: str = ""
    source_run: str = ""

    @property
    def text(self) -> str:
        """All that a model could be shown, apart from its files."""
        fields = msgspec.to_builtins(self)
        shown = ("permissions", "inputs", "steps")
        details = payload_text({name: fields[name] for name in shown if name in fields})
        return "\n\n".join(filter(None, (self.description, self.instructions, details)))

    @property
    def needed_permissions(self) -> list[str]:
        return sorted({name for step in self.steps for name in permissions_of(step.tool)})

    def steps_with(self, given: Mapping[str, str]) -> list[Step]:
        if unknown := given.keys() - self.inputs.keys():
            known = ", ".join(self.inputs) or "none"
            raise InputError(f"{self.name} has no input {min(unknown)!r}. Its inputs: {known}.")
        inputs = {**self.inputs, **given}
        if missing := [name for name, value in inputs.items() if value is None]:
            raise InputError(f"{self.name} needs --input {missing[0]}=VALUE.")
        return [step.with_inputs({n: str(v) for n, v in inputs.items()}) for step in self.steps]


def checked_name(name: str) -> str:
    # The rule of Agent Skills, so that every skill can be exported.
    if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(?:-[a-z0-9]+)*", name):
        raise InputError(
            f"{name[:80]!r} is not a skill's name. "
            "Use up to 64 small letters, digits and single hyphens."
        )
    return name


def checked_skill(fields: Any) -> Skill:
    try:
        # Through JSON, which is what a tool gets: YAML's dates become text.
        skill = msgspec.json.decode(msgspec.json.encode(fields), type=Skill)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        hint = ". Put a default in quotes" * ("$.inputs[" in str(error))
        raise InputError(f"{error}{hint}".replace("`$.", "`")) from None
    checked_name(skill.name)
    if not (skill.steps or skill.instructions):
        raise InputError("it has neither `steps` nor `instructions`")
    if bad := [name for name in skill.inputs if not re.fullmatch(INPUT_NAME, name)]:
        raise InputError(f"{bad[0]!r} is not an input's name. Use letters, digits and '_'")
    for number, step in enumerate(skill.steps, 1):
        try:
            _check_step(step, skill)
        except InputError as error:
            raise InputError(f"step {number}: {error}") from None
    for path in skill.files:
        if {"", ".", ".."} & set(path.split("/")) or re.search(r"[\\:\0]", path):
            raise InputError(f"{path!r} is not a path inside the skill")
    if pattern := find_threat("\n".join([skill.text, *skill.files, *skill.files.values()])):
        raise InputError(f"it matches the threat pattern {pattern}")
    return skill


def _check_step(step: Step, skill: Skill) -> None:
    if missing := set(permissions_of(step.tool)).difference(skill.permissions):
        raise InputError(f"{step.tool} needs {min(missing)} among the `permissions`")
    sample = step.with_inputs(dict.fromkeys(skill.inputs, "1"))
    if step.tool in BUILT_IN:
        checked_arguments(step.tool, sample.arguments)
