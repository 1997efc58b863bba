"""How many of the rules that a task needs reach the agent through the hook, and at what cost.

The rival is a rule file that holds every rule and is read whole in each conversation.
"""

import json
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import releases
from memory import paragraphs
from speed import ANYMO, seconds
from targets import Row

from anymo import Workspace
from anymo.context.tokens import count_tokens
from anymo.safety.threats import find_threat

TUNED_ON = ("github-mcp-server", "mise")
CROWD = 330
RULE_LENGTH = 90  # Characters, about the mean of the projects' rules.
Project = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """What a workspace holds besides a project's own rules, and the share of rules to give."""

    name: str
    other_projects: bool
    filler: list[str]
    at_least: float


@dataclass(frozen=True)
class Outcome:
    """What one task got from Anymo, and what it would get from a rule file."""

    rules_kept: int
    arrived: list[bool]  # For each needed rule, whether its whole text came.
    start_tokens: int
    later_tokens: int
    in_file: list[bool]
    file_tokens: int


def real_hook(root: Path, event: dict[str, Any]) -> str:
    command = [str(ANYMO), "hook", "--client", "claude-code", "--workspace", str(root)]
    done = subprocess.run(command, input=json.dumps(event).encode(), capture_output=True)
    if done.stderr:
        raise SystemExit(done.stderr.decode())
    reply = json.loads(done.stdout or "{}")
    return reply.get("hookSpecificOutput", {}).get("additionalContext", "")


def save_rules(workspace: Workspace, project: Project, *, prefix: str = "") -> None:
    """Another project's rules get a prefix, and are not pinned."""
    for rule in project["memories"]:
        workspace.memory.save(
            prefix + rule["key"],
            rule["value"],
            type=rule["type"],
            always=rule["always"] and not prefix,
            paths=rule["paths"],
            when=rule["cues"],
        )


def add_other_projects(workspace: Workspace, others: list[Project]) -> None:
    for number, other in enumerate(others):
        save_rules(workspace, other, prefix=f"{number}-")


def fill_up(workspace: Workspace, filler: list[str]) -> None:
    for number in range(CROWD - len(workspace.memory.list())):
        workspace.memory.save(f"note-{number}", filler[number])


def events_of(task: dict[str, Any], root: Path) -> Iterator[dict[str, Any]]:
    yield {"hook_event_name": "SessionStart", "source": "startup"}
    yield {"hook_event_name": "UserPromptSubmit", "prompt": task["text"]}
    for file in task["files"][:8]:
        arguments = {"file_path": str(root / file)}
        yield {"hook_event_name": "PostToolUse", "tool_name": "Read", "tool_input": arguments}
    for command in task["commands"]:
        arguments = {"command": command}
        yield {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": arguments}


def rule_file(workspace: Workspace) -> str:
    """The rival: every memory's text as a bullet, with no heading, key or trigger."""
    return "".join(f"- {item.value}\n" for item in workspace.memory.list())


def play(project: Project, root: Path) -> Iterator[Outcome]:
    """Sends each of a project's tasks through the hook, as a conversation of its own."""
    values = {rule["key"]: rule["value"] for rule in project["memories"]}
    with Workspace.open(root) as workspace:
        rules_kept = len(workspace.memory.list())
        whole_file = rule_file(workspace)
    for number, task in enumerate(project["prompts"]):
        session = {"session_id": f"task-{number}", "cwd": str(root)}
        replies = [real_hook(root, event | session) for event in events_of(task, root)]
        needed = [values[key] for key in task["needed"]]
        yield Outcome(
            rules_kept=rules_kept,
            arrived=[any(rule in reply for reply in replies) for rule in needed],
            start_tokens=count_tokens(replies[0]),
            later_tokens=sum(map(count_tokens, replies[1:])),
            in_file=[rule in whole_file for rule in needed],
            file_tokens=count_tokens(whole_file),
        )


def outcomes_of(projects: dict[str, Project], name: str, case: Case) -> list[Outcome]:
    """One project's tasks. Its own rules are saved first, so they are the oldest in a crowd."""
    with tempfile.TemporaryDirectory() as root:
        with Workspace.open(root) as workspace:
            save_rules(workspace, projects[name])
            if case.other_projects:
                add_other_projects(workspace, [p for n, p in projects.items() if n != name])
            if case.filler:
                fill_up(workspace, case.filler)
        return list(play(projects[name], Path(root)))


def share(what: str, found: list[bool], at_least: float | None = None) -> Row:
    return Row(what, mean(found), at_least=at_least, detail=f"{sum(found)} of {len(found)}")


def compared(outcomes: list[Outcome], case: Case, part: str) -> Iterator[Row]:
    """Anymo beside the rule file. Tokens are the mean of a task."""
    arrived = [found for task in outcomes for found in task.arrived]
    in_file = [found for task in outcomes for found in task.in_file]
    start = mean(task.start_tokens for task in outcomes)
    later = mean(task.later_tokens for task in outcomes)
    whole_file = mean(task.file_tokens for task in outcomes)
    rules = mean(task.rules_kept for task in outcomes)
    label = f"{case.name}, {part}"
    yield share(f"Needed rules given, {label}", arrived, at_least=case.at_least)
    yield share("  by a rule file", in_file)
    yield Row(f"Tokens with the start, {label}", round(start + later))
    yield Row("  of a rule file", round(whole_file), detail=f"{rules:.0f} rules")
    yield Row(f"Tokens after the start, {label}", later, at_most=300)


def cases(filler: list[str]) -> list[Case]:
    # Whole paragraphs are three times as long as rules, which alone would swell the rule file.
    short = [textwrap.shorten(text, RULE_LENGTH, placeholder="") for text in filler]
    return [
        Case("own", other_projects=False, filler=[], at_least=0.99),
        Case("four projects", other_projects=True, filler=[], at_least=0.75),
        Case("crowded", other_projects=True, filler=short, at_least=0.75),
        Case("long crowd", other_projects=True, filler=filler, at_least=0.75),
    ]


def quality(projects: dict[str, Project], filler: list[str]) -> Iterator[Row]:
    parts = {
        "kept aside": [name for name in projects if name not in TUNED_ON],
        "tuned on": [name for name in projects if name in TUNED_ON],
    }
    for part, names in parts.items():
        for case in cases(filler):
            outcomes = [task for name in names for task in outcomes_of(projects, name, case)]
            if outcomes:
                yield from compared(outcomes, case, part)


def with_triggers(root: Path, texts: list[str], count: int) -> None:
    """Every memory has a glob, a command and a phrase, and shares words with the others."""
    notes = root / "notes"
    notes.mkdir(parents=True)
    for n in range(count):
        head = f'paths: ["src/part{n}/**/*.py"]\ncommands: [make part{n}]\nwhen: [testing part{n}]'
        (notes / f"{n}.md").write_text(f"---\n{head}\n---\n{texts[n]}\n", "utf-8")
    with Workspace.open(root) as workspace:
        workspace.memory.import_folder(notes, approve=True)
    real_hook(root, {"hook_event_name": "SessionStart", "session_id": "s"})


def cost(texts: list[str]) -> Iterator[Row]:
    def events(root: Path, n: int) -> dict[str, dict[str, Any]]:
        file = {"tool_name": "Read", "tool_input": {"file_path": f"{root}/src/part{n}/test_a.py"}}
        command = {"tool_name": "Bash", "tool_input": {"command": f"cd src && make part{n} | tail"}}
        error = "Exit code 1\nOperationalError: could not connect to the database server"
        return {
            "file": {"hook_event_name": "PostToolUse", **file},
            "command": {"hook_event_name": "PreToolUse", **command},
            "failure": {"hook_event_name": "PostToolUseFailure", "error": error, **command},
        }

    def timed(root: Path, kind: str, n: int) -> float:
        event = events(root, n)[kind] | {"session_id": f"{kind}-{n}"}
        return seconds(lambda: real_hook(root, event))

    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        with_triggers(small, texts, 100)
        with_triggers(large, texts, 10_000)
        for kind in events(small, 0):
            rounds = [(timed(large, kind, n), timed(small, kind, n)) for n in range(31)]
            slow, quick = map(median, zip(*rounds, strict=True))
            what = f"Hook for a {kind}, 10,000 memories / 100"
            yield Row(
                what, slow / quick, at_most=1.5, detail=f"{slow * 1e3:.0f} / {quick * 1e3:.0f} ms"
            )


def measure(data: Path) -> Iterator[Row]:
    files = sorted((data / "rules").glob("*.json"))
    projects = {file.stem: json.loads(file.read_bytes()) for file in files}
    every = paragraphs([releases.unpacked(releases.DJANGO)])
    texts = [text for text in every if len(text) > 100 and not find_threat(text)]
    yield from quality(projects, filler=texts[::40])
    yield from cost(texts)
