"""Each page of the console in a large workspace, against the same page in a small one."""

import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import releases
from memory import paragraphs, write_notes
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.log.runs.conversations import message, tool_call, tool_result

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from console_support import console_for, live_in

_RUN = 100  # Events.
_LONG_RUN = 100_000


def fill(root: Path, memories: int, events: int, texts: list[str]) -> dict[str, str]:
    root.mkdir()
    chance = random.Random(0)
    with Workspace.open(root) as workspace:
        notes = write_notes(root.with_name(f"{root.name}-notes"), texts, memories)
        workspace.memory.import_folder(notes, approve=True)
        for number in range(events // _RUN):
            run = workspace.runs.start(f"Task {number}")
            said = [("note", {"text": text[:200]}) for text in chance.sample(texts, _RUN - 2)]
            run.append_batch([*said, ("run.completed", {})])
        run, swarm, item = live_in(workspace)
        workspace.status()
    return {
        "Review": "/",
        "Memory": "/memory",
        "Memory, filtered": "/memory?type=feedback",
        "Memory, by a rare key": "/memory?key=deploys",
        "Memory, by a rare word": "/memory?q=tuesdays",
        "Memory, by a common word": "/memory?q=the",
        "Memory, never given": "/memory?given=never",
        "Memory, as of a date": "/memory?as_of=2999-01-01",
        "One memory": f"/memory/{item.id}",
        "Prefix": "/prefix",
        "Runs": "/runs",
        "Runs, filtered": "/runs?status=waiting",
        "Conversation": f"/runs/{run.id}",
        "Replay": f"/runs/{run.id}/events",
        "Swarm": f"/runs/{swarm.id}",
        "Search, empty": "/search",
        "Search": "/search?q=session+cookie",
        "Health": "/health",
    }


def converse(workspace: Workspace, events: int, texts: list[str]) -> str:
    """Record a conversation in which a prompt and its answer frame four calls, and some fail."""
    chance = random.Random(0)
    entries = []
    for turn in range(events // 10):
        entries += message("user", chance.choice(texts))
        for step in range(4):
            id = f"{turn}.{step}"
            has_failed = step == 0 and turn % 3 == 0
            entries.append(tool_call(id, "Bash", {"command": f"make step{step}"}))
            entries.append(tool_result(id, chance.choice(texts), failed=has_failed, is_own=False))
        entries += message("assistant", chance.choice(texts))
    conversations = workspace.internals.conversations
    run_id, _ = conversations.open(f"of {events} events", "Claude Code")
    conversations.append(run_id, entries)
    return run_id


def ratio(name: str, few: Callable[[], object], many: Callable[[], object]) -> Row:
    rounds = [(seconds(few), seconds(many)) for _ in range(21)]
    short, long = map(median, zip(*rounds, strict=True))
    return Row(name, long / short, None, 3, f"{long * 1e3:.1f} / {short * 1e3:.1f} ms")


def long_run(root: Path, texts: list[str]) -> Iterator[Row]:
    """Each page of a long run against the same page of a short one."""
    root.mkdir()
    with Workspace.open(root) as workspace:
        short = f"/runs/{converse(workspace, _RUN, texts)}"
        long = f"/runs/{converse(workspace, _LONG_RUN, texts)}"
    with console_for(root) as console:
        yield Row("Long run, first opening, seconds", seconds(partial(console.get, long)))
        for name, few, many in (
            ("first page", "", ""),
            ("last page", "?page=last", "?page=last"),
            ("at an event", f"?seq={_RUN // 2}", f"?seq={_LONG_RUN // 2}"),
            ("replay", "/events", "/events"),
            ("replay at an event", f"/events?at={_RUN // 2}", f"/events?at={_LONG_RUN // 2}"),
        ):
            pages = partial(console.get, short + few), partial(console.get, long + many)
            yield ratio(f"Long run, {name}", *pages)
        finding = partial(console.get, f"{long}?find=session+cookie")
        yield Row("Long run, finding words, seconds", seconds(finding))


def measure(_: Path) -> Iterator[Row]:
    texts = [text for text in paragraphs([releases.unpacked(releases.DJANGO)]) if len(text) > 40]
    with tempfile.TemporaryDirectory() as scratch:
        yield from long_run(Path(scratch, "long"), texts)
        roots = Path(scratch, "small"), Path(scratch, "large")
        pages = fill(roots[0], 100, 3000, texts), fill(roots[1], 10_000, 1_000_000, texts)
        started = time.perf_counter()
        with console_for(roots[1]) as large:
            yield Row("Start in the large workspace, seconds", time.perf_counter() - started)
            with console_for(roots[0]) as small:
                while "Checking…" in small.get("/health") + large.get("/health"):
                    time.sleep(1)
                for name, path in pages[0].items():
                    yield ratio(name, partial(small.get, path), partial(large.get, pages[1][name]))
