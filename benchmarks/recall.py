"""How many of the rules that a task needs reach the agent through the hook, and at what cost."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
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
Project = dict[str, Any]
Hook = Callable[[Path, dict[str, Any]], str]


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


def crowd(workspace: Workspace, others: list[Project], filler: list[str]) -> None:
    for number, other in enumerate(others):
        save_rules(workspace, other, prefix=f"{number}-")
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


def play(project: Project, root: Path, hook: Hook) -> tuple[list[bool], list[int]]:
    """Whether each needed rule arrived whole, and each task's tokens after the start."""
    values = {rule["key"]: rule["value"] for rule in project["memories"]}
    arrived = []
    tokens = []
    for number, task in enumerate(project["prompts"]):
        session = {"session_id": f"task-{number}", "cwd": str(root)}
        replies = [hook(root, event | session) for event in events_of(task, root)]
        arrived += [any(values[key] in reply for reply in replies) for key in task["needed"]]
        tokens.append(sum(map(count_tokens, replies[1:])))
    return arrived, tokens


def quality(
    projects: dict[str, Project], names: list[str], filler: list[str] | None, hook: Hook
) -> tuple[list[bool], list[int]]:
    """With `filler`, each project's rules are the oldest in a crowd."""
    arrived = []
    tokens = []
    for name in names:
        with tempfile.TemporaryDirectory() as root:
            with Workspace.open(root) as workspace:
                save_rules(workspace, projects[name])
                if filler:
                    crowd(workspace, [p for n, p in projects.items() if n != name], filler)
            arrived_here, tokens_here = play(projects[name], Path(root), hook)
        arrived += arrived_here
        tokens += tokens_here
    return arrived, tokens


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
    parts = {
        "tuned on": [name for name in projects if name in TUNED_ON],
        "kept aside": [name for name in projects if name not in TUNED_ON],
    }
    for part, names in parts.items():
        for case, filler, target in (("own", None, 0.99), ("crowded", texts[::40], 0.75)):
            if names:
                arrived, tokens = quality(projects, names, filler, real_hook)
                detail = f"{sum(arrived)} of {len(arrived)}"
                yield Row(
                    f"Needed rules given, {case}, {part}", mean(arrived), target, None, detail
                )
                yield Row(f"Tokens after the start, {case}, {part}", mean(tokens), at_most=300)
    yield from cost(texts)
