"""Reads the shell examples of the manual, as tests/test_docs.py describes them."""

import re
import shlex
from dataclasses import dataclass, field
from itertools import takewhile

PIECE = re.compile(
    r"^ *<!-- (?P<mark>fails|not run|file|setup):? *(?P<value>.*?) *-->$"
    r"|^(?P<indent> *)```(?P<language>\w*)\n(?P<body>(?s:.*?))^ *```$",
    re.MULTILINE,
)
COMMAND = re.compile(r"(?:echo (?P<input>.+) \| )?(?P<line>(?:[A-Z_]+=\S+ )*anymo\b.*)")
# Ids, hashes, dates, times and scores.
VARYING = re.compile(
    r"\b(?:[0-9a-f]{8,}|(?=[a-z]*\d)[0-9a-z]{8,})\b|\d+(?:[-:.]\d{1,7}(?![0-9a-f]))+"
)


@dataclass
class File:
    path: str
    text: str


@dataclass
class Command:
    words: list[str]
    env: dict[str, str]
    input: str = ""
    fails: bool = False
    is_run: bool = True
    shown: list[str] = field(default_factory=list)


def steps_of(page):
    """The files to write and the commands to run, in the page's order."""
    marks = {}
    for piece in PIECE.finditer(page):
        if piece["mark"] == "setup":
            yield command_in(piece["value"], {})
        elif piece["mark"]:
            marks[piece["mark"]] = piece["value"]
        else:
            body = re.sub(f"(?m)^{piece['indent']}", "", piece["body"])
            if "file" in marks:
                yield File(marks["file"], body)
            elif piece["language"] in ("sh", "console"):
                yield from commands_in(body, piece["language"], marks)
            marks = {}


def commands_in(block, language, marks):
    block = block.replace("\\\n", "")
    if language == "console":
        sessions = [each.splitlines() for each in re.split(r"(?m)^\$ ", block)[1:]]
    else:
        sessions = [[line] for line in block.splitlines()]
    for line, *shown in sessions:
        command = command_in(line, marks)
        if command:
            command.shown = [each for each in shown if each.strip()]
            yield command


def command_in(line, marks):
    found = COMMAND.fullmatch(line)
    if not found:
        return None
    words = shlex.split(found["line"], comments=True)
    words = list(takewhile(lambda word: word not in ("|", ">", "<", "&", "&&"), words))
    start = words.index("anymo")
    return Command(
        words=words[start + 1 :],
        env=dict(word.split("=", 1) for word in words[:start]),
        input=" ".join(shlex.split(found["input"] or "")),
        fails="fails" in marks,
        is_run="not run" not in marks,
    )


def leaves_the_project(step):
    """Whether running it would start a server, or reach a host or a folder that is not ours."""
    if isinstance(step, File) or not step.is_run:
        return False
    values = [*step.words, *step.env.values()]
    is_server = step.words[:1] == ["console"] or bool({"--http", "--watch"} & set(values))
    return is_server or any(re.match(r"(--\S+=)?(\w+://|/|\.\./\.\./)", each) for each in values)


def first_missing(shown, printed):
    """The first line that a page shows and that was not printed in its turn, if there is one."""
    remaining = iter(map(steady, printed.splitlines()))
    for line in shown:
        if line.strip() != "...":
            pattern = ".*".join(re.escape(steady(part)) for part in line.split("..."))
            if not any(re.fullmatch(pattern, each) for each in remaining):
                return line
    return None


def steady(line):
    return " ".join(VARYING.sub("#", line).split())
