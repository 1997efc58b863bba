"""Each page of the console in a large workspace, against the same page in a small one."""

import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import releases
from memory import paragraphs, write_notes
from speed import seconds
from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from console_support import console_for, live_in

_RUN = 100  # Events.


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
        "Replay": f"/runs/{run.id}",
        "Swarm": f"/runs/{swarm.id}",
        "Search, empty": "/search",
        "Search": "/search?q=session+cookie",
        "Health": "/health",
    }


def measure(_: Path) -> Iterator[Row]:
    texts = [text for text in paragraphs([releases.unpacked(releases.DJANGO)]) if len(text) > 40]
    with tempfile.TemporaryDirectory() as scratch:
        roots = Path(scratch, "small"), Path(scratch, "large")
        pages = fill(roots[0], 100, 3000, texts), fill(roots[1], 10_000, 1_000_000, texts)
        started = time.perf_counter()
        with console_for(roots[1]) as large:
            yield Row("Start in the large workspace, seconds", time.perf_counter() - started)
            with console_for(roots[0]) as small:
                while "Checking…" in small.get("/health") + large.get("/health"):
                    time.sleep(1)
                for name in pages[0]:
                    both = [*zip((small, large), (own[name] for own in pages), strict=True)]
                    rounds = [
                        [seconds(lambda c=c, p=p: c.get(p)) for c, p in both] for _ in range(21)
                    ]
                    few, many = map(median, zip(*rounds, strict=True))
                    yield Row(name, many / few, None, 3, f"{many * 1e3:.1f} / {few * 1e3:.1f} ms")
