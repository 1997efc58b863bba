"""What each coding client's hook costs, beside Claude Code's."""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from hooks import LABELLED
from speed import seconds
from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from client_support import CLIENTS, connect

ROUNDS = 31


def project(scratch: Path, name: str) -> Path:
    root = scratch / name
    root.mkdir()
    with Workspace.open(root) as workspace:
        for key, value in LABELLED["memories"].items():
            workspace.memory.save(key, value)
    connect(root, name)
    return root


def times_of(scratch: Path) -> dict[tuple[str, str], list[float]]:
    """The clients take turns, so that a slow spell of the machine hits them all."""
    roots = {name: project(scratch, name) for name in CLIENTS}
    times = defaultdict(list)
    for prompt in LABELLED["prompts"][:ROUNDS]:
        for name, root in roots.items():
            with closing(CLIENTS[name](root)) as client:
                moments = {
                    "start": client.start,
                    "prompt": partial(client.prompt, prompt["text"]),
                    "edit": partial(client.edit, "src/app.py"),
                    "failed command": partial(client.fail, "make", "error: no such table"),
                    "answer": partial(client.answer, "It is done."),
                }
                for moment, step in moments.items():
                    times[name, moment].append(seconds(step))
    return times


def measure(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        home = os.environ["HOME"]
        os.environ["HOME"] = scratch
        try:
            times = times_of(Path(scratch))
        finally:
            os.environ["HOME"] = home
    for (name, moment), taken in times.items():
        ours = median(taken)
        ratio = ours / median(times["claude-code", moment])
        yield Row(
            f"{name} / claude-code, {moment}", ratio, at_most=1.1, detail=f"{ours * 1e3:.0f} ms"
        )
