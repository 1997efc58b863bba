"""Compares two ways of running a command."""

import re

from anymo.memory.triggers.commands import Words, commands_in, is_a_wrapper, program_of

_LONGEST = 200
_SHELL_PREFIX = r"^(?:\S*/)?(?:ba|z)?sh -l?c "  # Codex gives a command as such a list.
_OUTPUT_HANDLING = r"\s*(?:\d?>&\d|\d?> ?/dev/null|\| *(?:tail|head|grep|cat|tee|less)\b.*)"
_VERBOSITY = frozenset("-v -vv -vvv -q --verbose --quiet --silent --debug --no-color".split())
# They look around or prepare, so they are not what a line is run for.
_INCIDENTAL = frozenset(
    """> . [ awk cat cd command curl diff echo env export fd file find grep head jq less ls ps pwd
    rg sed set sleep source stat tail test tree type wc whereis which""".split()
)
_LOOKING = frozenset("--version --help status log diff show list".split())
# What these cure stays cured, or was stopped for a reason.
_ONE_TIME_CURES = frozenset(
    """chmod chown cp kill mkdir mv pkill rm sudo touch --force --no-verify
    --break-system-packages""".split()
)
# These hide a failure, or mend the files once.
_SILENCING = (
    r"--(?:ignore|exclude|skip|deselect|disable|fix|write|exit-zero|no-check|pass-?[Ww]ith)"
)
_ONE_OFF = r"\S+ -h$|(?:python[\d.]*|node|ruby|perl) -[ce] "  # Help, or code on the line.
_AIM_OF_WORD = {
    word: aim
    for aim, words in {
        "test": "tests pytest unittest jest vitest mocha rspec tox nox nextest ctest phpunit",
        "install": "add sync ci",
        "lint": "eslint ruff flake8 pylint clippy biome",
        "format": "fmt prettier black",
        "build": "compile",
        "typecheck": "tsc mypy pyright",
        "start": "dev serve",
    }.items()
    for word in words.split()
}


class Form:
    """One line of shell. A script, or a line that only looks around, has no `task`.

    Attributes:
        text: The line, without what only trims its output.
        words: Its words, without those that only change how much is printed.
        task: The words of the program that it is run for.
    """

    def __init__(self, line: str) -> None:
        line = re.sub(_SHELL_PREFIX, "", line.strip())
        self._commands = list(commands_in(line))
        is_plain = len(line) <= _LONGEST and not re.search(r"[\n`]|\[REDACTED\]", line)
        self.text = re.sub(_OUTPUT_HANDLING, "", line) if is_plain else ""
        self.words = [word for word in self.text.split() if word not in _VERBOSITY]
        self._tasks = list(filter(_is_a_task, self._commands)) if is_plain else []
        self.task = [word for task in self._tasks[-1:] for word in task if word not in _VERBOSITY]

    @property
    def changes_files(self) -> bool:
        """Whether it edits a file, as `sed -i` or a redirection does."""
        return any(
            (words[0] == "sed" and "-i" in words) or (words[0] == ">" and words[1] != "/dev/null")
            for words in self._commands
        )

    @property
    def program(self) -> str:
        """The name of the task's program."""
        return program_of(self.task)

    @property
    def operands(self) -> list[str]:
        """The task's arguments up to its first option, which may take a value."""
        arguments = self.task[1:]
        options = [n for n, word in enumerate(arguments) if word.startswith("-")]
        return arguments[: options[0]] if options else arguments

    @property
    def trigger(self) -> str:
        """The leading words by which the same attempt is known, such as `npm run build`."""
        is_run_as_a_module = self.words[1:2] == ["-m"]
        names = self.operands[: 2 if self.operands[:1] == ["run"] else 1]
        subcommands = [name for name in names if re.fullmatch(r"[a-z][a-z:-]*", name)]
        prefix = self.words[:2] if is_run_as_a_module else []
        return " ".join([*prefix, self.task[0].rpartition("/")[2], *subcommands])

    def is_another_way_than(self, failed: "Form") -> bool:
        """Tell whether it differs by more than a slip of the keys or a one-time cure."""
        added = set(self.words) - set(failed.words)
        removed = set(failed.words) - set(self.words)
        is_a_slip = sorted("".join(added)) == sorted("".join(removed))
        installs_first = any("install" in task for task in self._tasks[:-1])
        silences = any(re.match(_SILENCING, word) for word in added)
        return not (is_a_slip or installs_first or silences or added & _ONE_TIME_CURES)

    def changes_how_it_runs(self, failed: "Form") -> bool:
        """Tell whether it does the same with other options or in another setting.

        Another value alone, such as a port or a name, belongs to the moment.
        """
        options = {word for word in self.task if word.startswith(("-", "+"))}
        has_new_options = bool(options - set(failed.task))
        has_new_operands = bool(set(self.operands) - options - set(failed.operands))
        keeps_the_rest = set(failed.task) < set(self.task)
        only_adds_options = has_new_options and keeps_the_rest and not has_new_operands
        has_the_same_shape = _shape_of(self.words) == _shape_of(failed.words)
        return only_adds_options or (self.operands == failed.operands and not has_the_same_shape)

    def is_elsewhere_than(self, failed: "Form") -> bool:
        """Tell whether each changes into a folder of its own."""
        return self.words[0] == failed.words[0] == "cd" and self.words[1] != failed.words[1]

    def names_more_than(self, failed: "Form") -> bool:
        """Tell whether the same program is given a further name, as of one file or package."""
        added = set(self.task[1:]) - set(failed.task)
        return self.program == failed.program and any(word[:1] != "-" for word in added)

    def has_the_aim_of(self, failed: "Form") -> bool:
        """Tell whether both are for one job, as `pytest` and `make test` are."""
        is_the_same_task = (self.program, self.operands) == (failed.program, failed.operands)
        return is_the_same_task or not self._aims().isdisjoint(failed._aims())

    def _aims(self) -> set[str]:
        names = [re.split(r"[:_-]|\.sh$", word.rpartition("/")[2])[0] for word in self.operands[:2]]
        if self.program in _AIM_OF_WORD or "." in self.program:
            names.append(self.program.partition(".")[0])
        return {_AIM_OF_WORD.get(name, name) for name in names} - {"", "run", "exec"}


def _is_a_task(words: Words) -> bool:
    is_incidental = program_of(words) in _INCIDENTAL or not _LOOKING.isdisjoint(words[1:2])
    is_a_one_off = re.match(_ONE_OFF, " ".join([program_of(words), *words[1:3]]))
    return not (is_incidental or is_a_one_off or is_a_wrapper(words))


def _shape_of(words: list[str]) -> list[str]:
    """The first word and the options, with a blank for each value."""
    return [*words[:1], *(word if word.startswith("-") else "" for word in words[1:])]
