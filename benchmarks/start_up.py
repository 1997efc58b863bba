"""What a hook, a query and a cold index cost as new processes of an installed copy."""

import json
import math
import os
import shutil
import subprocess
import tempfile
import textwrap
import venv
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import recall
import releases
from memory import paragraphs
from speed import floor, seconds
from targets import Row

from anymo import Workspace
from anymo.safety.threats import find_threat

MEMORIES = 300
EVENTS = 100_000
TOP = Path(__file__).parents[1]
Pair = tuple[float, float]  # The seconds of a command, and of its floor just before.


class Installed:
    """A base install in an environment of its own, made by `python -m venv` and pip."""

    def __init__(self, folder: Path) -> None:
        venv.create(folder, with_pip=True)
        self._python = folder / "bin/python"
        self._anymo = folder / "bin/anymo"
        pip = [self._python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "-c", TOP / "constraints.txt", TOP], check=True, capture_output=True)

    def run(self, *words: object, sent: bytes = b"") -> bytes:
        command = [self._anymo, *map(str, words)]
        done = subprocess.run(command, input=sent, capture_output=True, check=True)
        if words[0] == "hook" and done.stderr:
            raise SystemExit(done.stderr.decode())
        return done.stdout

    def paired(self, *words: object, sent: bytes = b"") -> tuple[Pair, bytes]:
        """Time a command beside an interpreter that does nothing, and return what it printed."""
        nothing = [self._python, "-c", "pass"]
        least = seconds(lambda: subprocess.run(nothing, input=b"", capture_output=True))
        printed = []
        took = seconds(lambda: printed.append(self.run(*words, sent=sent)))
        return (took, least), printed[0]


def ratio(what: str, pairs: list[Pair], at_most: float | None) -> Row:
    took, least = map(median, zip(*pairs, strict=True))
    detail = f"{took * 1e3:.0f} ms / {least * 1e3:.1f} ms, {len(pairs)} pairs"
    return Row(what, median(a / b for a, b in pairs), at_most=at_most, detail=detail)


def events_of(task: dict[str, Any], root: Path, outputs: Iterator[str]) -> Iterator[dict[str, Any]]:
    """A task as `recall` plays it, but with results, and with each command's end too."""
    for event in recall.events_of(task, root):
        if event["hook_event_name"] == "PostToolUse":
            yield event | {"tool_response": {"type": "text", "file": {"content": next(outputs)}}}
            continue
        yield event
        if event["hook_event_name"] == "PreToolUse":
            result = {"stdout": next(outputs)[:300], "stderr": ""}
            yield event | {"hook_event_name": "PostToolUse", "tool_response": result}


def hooks(anymo: Installed, root: Path, tasks: list[dict[str, Any]], case: str) -> Iterator[Row]:
    outputs = (path.read_text("utf-8")[:5000] for path in cycle(sorted(root.glob("django/*/*.py"))))
    prompts: list[Pair] = []
    silent: list[Pair] = []
    giving: list[Pair] = []
    for number, task in enumerate(tasks):
        for call, event in enumerate(events_of(task, root, outputs)):
            event |= {"session_id": f"{case} {number}", "cwd": str(root), "tool_use_id": f"t{call}"}
            words = ("hook", "--client", "claude-code", "--workspace", root)
            pair, reply = anymo.paired(*words, sent=json.dumps(event).encode())
            if "prompt" in event:
                prompts.append(pair)
            elif "tool_name" in event:
                (giving if reply else silent).append(pair)
    yield ratio(f"Tool hook, {case}", silent + giving, 4)
    yield ratio("  those that give nothing", silent, None)
    yield ratio("  those that give memory", giving, None)
    yield ratio(f"Prompt hook, {case}", prompts, 6.5)


def queries(anymo: Installed, root: Path, texts: list[str], case: str) -> Row:
    pairs = [anymo.paired("query", text, "--workspace", root)[0] for text in texts]
    return ratio(f"Query on Django, {case}", pairs, 9)


def cold_index(anymo: Installed, root: Path, more: list[str], case: str) -> Row:
    pairs = []
    for _ in range(5):
        shutil.rmtree(root / ".anymo/query", ignore_errors=True)
        least = seconds(lambda: floor(root, root.parent / "floor.db", more))
        pairs.append((seconds(lambda: anymo.run("index", "--workspace", root)), least))
    return ratio(f"Cold index of Django / floor, {case}", pairs, 3)


def save_memories(root: Path, projects: list[dict[str, Any]], texts: list[str]) -> list[str]:
    """The rules of all projects with their triggers, and short notes for the rest."""
    with Workspace.open(root) as workspace:
        recall.save_rules(workspace, projects[0])
        recall.add_other_projects(workspace, projects[1:])
        for number in range(MEMORIES - len(workspace.memory.list())):
            note = textwrap.shorten(texts[number * 40], recall.RULE_LENGTH, placeholder="")
            workspace.memory.save(f"note-{number}", note)
        return [item.value or "" for item in workspace.memory.list()]


def import_messages(anymo: Installed, root: Path, texts: list[str]) -> None:
    transcript = root.parent / "past.jsonl"
    with transcript.open("w") as file:
        for n, text in enumerate(texts):
            speaker = ("user", "assistant")[n % 2]
            message = {"conversation": f"c{n // 200}", "id": n, "speaker": speaker, "text": text}
            print(json.dumps(message), file=file)
    anymo.run("import", transcript, "--workspace", root)


def measure(data: Path) -> Iterator[Row]:
    projects = [json.loads(file.read_bytes()) for file in sorted((data / "rules").glob("*.json"))]
    tasks = [task for project in projects for task in project["prompts"]][::2]
    asked = [query["text"] for release in releases.labelled(data) for query in release["queries"]]
    asked = asked[:: math.ceil(len(asked) / 40)]
    django = releases.unpacked(releases.DJANGO)
    texts = [text for text in paragraphs([django]) if len(text) > 100 and not find_threat(text)]
    with tempfile.TemporaryDirectory() as scratch:
        anymo = Installed(Path(scratch, "venv"))
        root = Path(shutil.copytree(django, Path(scratch, "django")))
        stored = save_memories(root, projects, texts)
        for case, count in ((f"{MEMORIES} memories", 0), (f"{EVENTS:,} events", EVENTS)):
            messages = list(islice(cycle(texts), count))
            if messages:
                import_messages(anymo, root, messages)
            os.sync()
            yield cold_index(anymo, root, stored + messages, case)
            yield queries(anymo, root, asked, case)
            yield from hooks(anymo, root, tasks, case)
