"""Recall on LoCoMo, through import and query; and the import of a very large transcript."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import cycle
from pathlib import Path
from statistics import mean
from typing import Any

import releases
from memory import paragraphs
from speed import ANYMO, run
from targets import Row

from anymo import Workspace


def messages(conversation: dict[str, Any]) -> Iterator[dict[str, str]]:
    for name, turns in conversation.items():
        if re.fullmatch(r"session_\d+", name):
            time = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in turns:
                text = " ".join(filter(None, (turn["text"], turn.get("blip_caption"))))
                fields = {"id": turn["dia_id"], "speaker": turn["speaker"], "text": text}
                yield {"conversation": name, "timestamp": time.isoformat(), **fields}


def samples(data: Path) -> list[dict[str, Any]]:
    return [s for path in (data / "locomo").glob("*.json") for s in json.loads(path.read_bytes())]


def questions(sample: dict[str, Any]) -> Iterator[tuple[str, set[str]]]:
    ids = {message["id"] for message in messages(sample["conversation"])}
    for question in sample["qa"]:
        if (evidence := ids.intersection(question["evidence"])) and question["category"] <= 4:
            yield question["question"], evidence


@contextmanager
def imported(sample: dict[str, Any]) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as scratch, Workspace.open(scratch) as workspace:
        transcript = Path(scratch, "transcript.jsonl")
        transcript.write_text("\n".join(map(json.dumps, messages(sample["conversation"]))))
        run(ANYMO, "import", transcript, "--workspace", scratch)
        transcript.unlink()
        yield workspace


def recalls(sample: dict[str, Any]) -> Iterator[float]:
    with imported(sample) as workspace:
        for text, evidence in questions(sample):
            hits = workspace.query(text, sources=["events"])
            yield len(evidence.intersection(hit.ref for hit in hits)) / len(evidence)


def recall_at_ten(data: Path) -> Row:
    found = [recall for sample in samples(data) for recall in recalls(sample)]
    return Row(f"LoCoMo evidence recall@10 ({len(found)} questions)", mean(found), at_least=0.81)


def write_transcript(path: Path, size: int, session: str = "s") -> None:
    """A Claude Code transcript whose tool results, as in real ones, are most of its bytes."""
    texts = cycle(paragraphs([releases.unpacked(releases.DJANGO)]))
    with path.open("w") as file:
        for n in range(size):
            call = {
                "type": "tool_use",
                "id": f"t{n}",
                "name": "Read",
                "input": {"file_path": f"{n}.py"},
            }
            output = "\n".join(next(texts) for _ in range(150))
            for kind, content in (
                ("user", next(texts)),
                ("assistant", [{"type": "text", "text": next(texts)}, call]),
                ("user", [{"type": "tool_result", "tool_use_id": f"t{n}", "content": output}]),
            ):
                line = {"type": kind, "sessionId": f"{session}{n // 500}", "uuid": f"{kind}{n}"}
                print(json.dumps({**line, "message": {"content": content}}), file=file)
            if file.tell() >= size:
                break


def large_import(size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        write_transcript(Path(scratch, "large.jsonl"), size)
        return run(ANYMO, "import", Path(scratch, "large.jsonl"), "--workspace", scratch)


def measure(data: Path) -> Iterator[Row]:
    yield recall_at_ten(data)
    (tenth, _), (whole, memory) = large_import(10**8), large_import(10**9)
    yield Row("Import 1 GB, MB of memory", memory, at_most=300, detail=f"{whole:.0f} s")
    yield Row("Import 1 GB / 100 MB, time", whole / tenth, at_most=12)
