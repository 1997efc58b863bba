"""Sync: what one change uploads among 10,000 notes, and how well the activity log compresses."""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import releases
from conversations import messages
from memory import paragraphs
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.log.runs import conversations
from anymo.sync import activity
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sync_support import anchored, anvil

NOTES = 10_000


def uploads(scratch: Path, kind: str, texts: list[str]) -> Iterator[Row]:
    for folder in ("notes", "first", "second"):
        (scratch / folder).mkdir()
    for number in range(NOTES):
        (scratch / "notes" / f"{number}.md").write_text(texts[number % len(texts)])
    operator, store = Operator.new(), str(scratch / "store")
    with anvil() as chain, Workspace.open(scratch / "first") as workspace:
        workspace.memory.import_folder(scratch / "notes", approve=True)
        anchored(workspace, operator, chain)
        engine = Engine(workspace, operator)
        first, block = engine.sync(store), chain.eth.block_number
        idle = engine.sync()
        sent = idle.uploaded_bytes + chain.eth.block_number - block
        detail = f"{seconds(engine.sync):.2f} s"
        yield Row(f"{kind}: bytes and transactions with no change", sent, None, 0, detail)
        workspace.memory.save("7", "Changed")
        one = engine.sync().uploaded_bytes
        detail = f"{one:,} / {first.uploaded_bytes:,} bytes"
        yield Row(
            f"{kind}: one change / first sync", one / first.uploaded_bytes, None, 0.05, detail
        )
        detail = f"{chain.eth.get_block('latest')['gasUsed']:,} gas"
        yield Row(f"{kind}: its transactions", chain.eth.block_number - block, None, 1, detail)
        with Workspace.open(scratch / "second") as empty:
            taken = seconds(lambda: Engine(empty, operator).restore(store))
            yield Row(f"{kind}: restore, seconds", taken, detail=f"{len(empty.memory.list()):,}")


def compression(scratch: Path, data: Path, *, with_tools: bool) -> float:
    sample = json.loads(sorted(data.glob("locomo/*.json"))[0].read_bytes())[0]
    source = releases.unpacked(releases.DJANGO)
    files = (path for path in sorted(source.glob("django/**/*.py")) if path.stat().st_size)
    with Workspace.open(scratch) as workspace:
        record = workspace.internals.conversations
        for said, file in zip(messages(sample["conversation"]), files, strict=False):
            entries = conversations.message(said["speaker"], said["text"])
            if with_tools:
                arguments = {"path": str(file.relative_to(source))}
                entries.append(conversations.tool_call(said["id"], "read_file", arguments))
                output = file.read_text("utf-8")
                entries.append(
                    conversations.tool_result(said["id"], output, failed=False, is_own=False)
                )
            record.append(record.open(said["conversation"], "chat")[0], entries)
        parts = [part.content() for part in activity.parts_of(record.log, "machine").values()]
    return sum(map(len, parts)) / sum(len(gzip.compress(part)) for part in parts)


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:

        def fresh() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        yield from uploads(
            fresh(), "Paragraphs", list(paragraphs([releases.unpacked(releases.DJANGO)]))
        )
        yield from uploads(fresh(), "Two words", [f"Note {n}" for n in range(NOTES)])
        yield Row("Activity: compression of messages", compression(fresh(), data, with_tools=False))
        yield Row("Activity: with a file read each", compression(fresh(), data, with_tools=True))
