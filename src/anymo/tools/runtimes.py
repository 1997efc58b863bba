"""The external commands that .anymo/runtimes.toml describes."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec

from anymo.config import Section, load_toml
from anymo.errors import RefusedError
from anymo.safety.trust import Subject, Trust
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import STATE_FOLDER, StateFolder
from anymo.tools.entries import checked_entries

FILE = f"{STATE_FOLDER}/runtimes.toml"
EXAMPLE = "runtimes.example.toml"
_PLACEHOLDER = r"\{(task|prompt|context_file|mcp_config|anymo|workspace)\}"
_Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,63}\Z")]


class Command(Section, frozen=True):
    """An external program, with placeholders such as {task} among its arguments."""

    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()  # Providers' keys are withheld unless they are named here.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 1800

    def __post_init__(self) -> None:
        for place, argument in enumerate(self.command):
            if re.search(r"\{(task|prompt)\}", argument) and self._could_be_code(place):
                raise ValueError(
                    "{task} and {prompt} must each be a whole argument, and not a script. "
                    'In a script, use "$ANYMO_TASK"'
                )

    def _could_be_code(self, place: int) -> bool:
        """Whether a placeholder here is the program, a shell's script, or part of a longer text."""
        is_whole_argument = re.fullmatch(r"(--[\w-]+=)?\{\w+\}", self.command[place])
        if place == 0 or not is_whole_argument:
            return True
        program = self.command[0]
        if sys.platform == "win32":
            program = PureWindowsPath(program).stem.lower()
            # Only options that take no script may come before it.
            options = " ".join(self.command[1:place]).lower()
            runs_a_file = re.match(r"(?:-no\w+ |-executionpolicy \w+ )*-file ", options)
            if program == "cmd" or (program in ("powershell", "pwsh") and not runs_a_file):
                return True  # They join all their arguments into one script.
        is_shell = re.search(r"(^|/)(ba|z|da|k|fi)?sh$", program)
        follows_script_flag = re.fullmatch(r"-\w*c", self.command[place - 1])
        return bool(is_shell and follows_script_flag)

    def filled(self, values: Mapping[str, str]) -> list[str]:
        """Return the arguments with each placeholder replaced by its value."""
        return [re.sub(_PLACEHOLDER, lambda found: values[found[1]], part) for part in self.command]

    def describe(self) -> str:
        """Write the command as a shell line, for the person who decides whether to trust it."""
        assignments = [f"{name}={value}" for name, value in self.env.items()]
        line = shlex.join([*assignments, *self.command])
        if self.pass_env:
            line += f" (given {', '.join(self.pass_env)})"
        return line


class _File(Section, frozen=True):
    runtimes: dict[str, Any] = {}
    test: Command | None = None


class Runtimes(msgspec.Struct, frozen=True):
    """The content of runtimes.toml: external agents by name, and the project's test command."""

    runtimes: dict[str, Command]
    test: Command | None


def load_runtimes(home: Path) -> Runtimes:
    """Read runtimes.toml, trusted or not. To start a command, use `trusted_runtimes`."""
    file = load_toml(home / FILE, FILE, _File)
    commands = checked_entries(FILE, "runtimes", file.runtimes, dict[_Name, Command])
    return Runtimes(commands, file.test)


def subjects_of(settings: Runtimes) -> list[Subject]:
    """Return the whole file as one thing to trust, or nothing if it holds no command."""
    does = [f"starts {name}: {command.describe()}" for name, command in settings.runtimes.items()]
    if settings.test:
        does.append(f"tests with: {settings.test.describe()}")
    if not does:
        return []
    return [Subject(FILE, msgspec.json.encode(settings), tuple(does))]


def trusted_runtimes(trust: Trust) -> Runtimes:
    """Read runtimes.toml, or raise RefusedError if it is not trusted as it is now."""
    settings = load_runtimes(trust.home)
    if not all(map(trust.accepts, subjects_of(settings))):
        raise RefusedError(
            f"{FILE} is new or has changed, so nothing was started. Run `anymo trust`."
        )
    return settings


def write_example(state: StateFolder) -> None:
    """Put the example of a runtimes.toml in the state folder, unless it is there."""
    example = Path(__file__).with_name(EXAMPLE).read_bytes()
    target = state.ensure() / EXAMPLE
    if not target.exists():
        write_atomically(target, example, sync=False)
