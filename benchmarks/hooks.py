"""What hooks cost, and whether what they propose and inject is wanted."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import releases
from memory import imported, paragraphs, write_notes
from speed import ANYMO, run, seconds
from targets import Row

from anymo import Workspace
from anymo.context.recall.given import Given
from anymo.context.recall.moments import Moment
from anymo.learning.extraction import rule_based
from anymo.safety.threats import find_threat

LABELLED = json.loads(Path(__file__).with_name("prompts.json").read_bytes())


def share(what: str, found: set[Any], wanted: set[Any]) -> Row:
    detail = f"{len(found & wanted)} of {len(found)}; missed {len(wanted - found)} of {len(wanted)}"
    return Row(what, len(found & wanted) / len(found), at_least=0.8, detail=detail)


def injected(workspace: Workspace) -> set[tuple[int, str]]:
    memory = workspace.internals.memory.approved
    found = set()
    for n, prompt in enumerate(LABELLED["prompts"]):
        matches = workspace.internals.chooser.in_memory(Moment(prompt=prompt["text"]), Given())
        found |= {(n, item.key) for item in memory.current(match.id for match in matches)}
    return found


def quality(scratch: Path, texts: list[str]) -> Iterator[Row]:
    prompts = list(enumerate(LABELLED["prompts"]))
    proposed = {n for n, prompt in prompts if rule_based(prompt["text"])}
    yield share("Proposals that are wanted", proposed, {n for n, p in prompts if p["remember"]})
    memories = list(LABELLED["memories"].items())
    for count, others in ((2, 0), (len(memories), 0), (len(memories), 10_000)):
        root = Path(tempfile.mkdtemp(dir=scratch))
        if others:
            imported(write_notes(scratch / "others", texts, others), root)
        with Workspace.open(root) as workspace:
            keys = {workspace.memory.save(key, value).key for key, value in memories[:count]}
            workspace.status()
            wanted = {
                (n, key) for n, prompt in prompts for key in keys.intersection(prompt["wanted"])
            }
            yield share(
                f"Wanted of what is injected, {count + others:,} memories",
                injected(workspace),
                wanted,
            )


def cost(root: Path, texts: list[str]) -> Iterator[Row]:
    said = cycle(texts)
    with (root / "past.jsonl").open("w") as file:
        for n in range(100_000):
            speaker = ("user", "assistant")[n % 2]
            message = {
                "conversation": f"c{n // 200}",
                "id": n,
                "speaker": speaker,
                "text": next(said),
            }
            print(json.dumps(message), file=file)
    run(ANYMO, "import", root / "past.jsonl", "--workspace", root)
    with Workspace.open(root) as workspace:
        for key, value in LABELLED["memories"].items():
            workspace.memory.save(key, value)

    def timed(*command: object, **event: Any) -> float:
        sent = json.dumps({"session_id": "now", **event}).encode()
        options = {"input": sent, "stdout": subprocess.DEVNULL, "check": True}
        return seconds(lambda: subprocess.run(list(map(str, command)), **options))

    hook = (ANYMO, "hook", "--workspace", root)
    tool = {"tool_name": "Read", "tool_input": {"file_path": "a.py"}}
    rounds = [
        (
            timed(sys.executable, "-c", "pass"),
            timed(*hook, hook_event_name="PostToolUse", tool_response=next(said), **tool),
            timed(*hook, hook_event_name="UserPromptSubmit", prompt=prompt["text"]),
        )
        for prompt in LABELLED["prompts"][::3]
    ]
    python, *hooks = map(median, zip(*rounds, strict=True))
    for what, took, most in zip(("Recording", "Recalling"), hooks, (8, 15), strict=True):
        detail = f"{took * 1e3:.0f} ms / {python * 1e3:.1f} ms"
        yield Row(f"{what} hook / python -c pass", took / python, at_most=most, detail=detail)


def measure(data: Path) -> Iterator[Row]:
    every = paragraphs([releases.unpacked(releases.DJANGO)])
    texts = [text for text in every if len(text) > 100 and not find_threat(text)]
    with tempfile.TemporaryDirectory() as scratch:
        yield from quality(Path(scratch), texts)
        yield from cost(Path(tempfile.mkdtemp(dir=scratch)), texts)
