"""The external commands that .anymo/runtimes.toml describes."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from anymo.config import Section, load_toml
from anymo.errors import RefusedError
from anymo.safety.trust import Subject, Trust
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import STATE_FOLDER, StateFolder
from anymo.tools.entries import checked_entries

FILE, EXAMPLE = f"{STATE_FOLDER}/runtimes.toml", "runtimes.example.toml"
_PLACEHOLDER = r"\{(task|prompt|context_file|mcp_config|anymo|workspace)\}"
_Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,63}\Z")]


class Command(Section, frozen=True):
    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()  # Providers' keys are withheld unless they are named here.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 1800

    def __post_init__(self) -> None:
        # Inside a script, or as one, a task would be code.
        for before, argument in zip([None, *self.command], self.command, strict=False):
            if re.search(r"\{(task|prompt)\}", argument) and (
                not re.fullmatch(r"(--[\w-]+=)?\{\w+\}", argument)
                or before is None
                or (
                    re.search(r"(^|/)(ba|z|da|k|fi)?sh$", self.command[0])
                    and re.fullmatch(r"-\w*c", before)
                )
            ):
                raise ValueError(
                    "{task} and {prompt} must each be a whole argument, and not a script. "
                    'In a script, use "$ANYMO_TASK"'
                )

    def filled(self, values: Mapping[str, str]) -> list[str]:
        return [re.sub(_PLACEHOLDER, lambda found: values[found[1]], part) for part in self.command]

    def describe(self) -> str:
        line = shlex.join([*(f"{name}={value}" for name, value in self.env.items()), *self.command])
        return line + f" (given {', '.join(self.pass_env)})" * bool(self.pass_env)


class _File(Section, frozen=True):
    runtimes: dict[str, Any] = {}
    test: Command | None = None


class Runtimes(msgspec.Struct, frozen=True):
    runtimes: dict[str, Command]
    test: Command | None


def load_runtimes(root: Path) -> Runtimes:
    file = load_toml(root / FILE, FILE, _File)
    commands = checked_entries(FILE, "runtimes", file.runtimes, dict[_Name, Command])
    return Runtimes(commands, file.test)


def subjects_of(settings: Runtimes) -> list[Subject]:
    does = [f"starts {name}: {command.describe()}" for name, command in settings.runtimes.items()]
    does += [f"tests with: {settings.test.describe()}"] if settings.test else []
    return [Subject(FILE, msgspec.json.encode(settings), tuple(does))] * bool(does)


def trusted_runtimes(root: Path, trust: Trust) -> Runtimes:
    settings = load_runtimes(root)
    if not all(map(trust.accepts, subjects_of(settings))):
        raise RefusedError(
            f"{FILE} is new or has changed, so nothing was started. Run `anymo trust`."
        )
    return settings


def write_example(state: StateFolder) -> None:
    example, target = Path(__file__).with_name(EXAMPLE).read_bytes(), state.ensure() / EXAMPLE
    if not target.exists():
        write_atomically(target, example, sync=False)
