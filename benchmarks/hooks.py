"""Whether what hooks propose and inject is wanted."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import releases
from memory import imported, paragraphs, write_notes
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


def measure(data: Path) -> Iterator[Row]:
    every = paragraphs([releases.unpacked(releases.DJANGO)])
    texts = [text for text in every if len(text) > 100 and not find_threat(text)]
    with tempfile.TemporaryDirectory() as scratch:
        yield from quality(Path(scratch), texts)
