"""What each coding client's hook costs, beside Claude Code's."""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from hooks import LABELLED
from speed import seconds
from targets import Row

from anymo import Workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from client_support import CLIENTS, connect

ROUNDS = 41


def project(scratch: Path, name: str) -> Path:
    root = scratch / name
    root.mkdir()
    with Workspace.open(root) as workspace:
        for key, value in LABELLED["memories"].items():
            workspace.memory.save(key, value)
    connect(root, name)
    return root


def times_of(scratch: Path) -> dict[tuple[str, str], list[float]]:
    """At each moment the clients go in turn, so that a slow spell of the machine hits them all."""
    roots = {name: project(scratch, name) for name in CLIENTS}
    times = defaultdict(list)
    chance = Random(0)
    for prompt in LABELLED["prompts"][:ROUNDS]:
        moments = {
            "start": (),
            "prompt": (prompt["text"],),
            "edit": ("src/app.py",),
            "fail": ("make", "error: no such table"),
            "answer": ("It is done.",),
        }
        with ExitStack() as stack:
            clients = [stack.enter_context(closing(CLIENTS[name](roots[name]))) for name in roots]
            for moment, arguments in moments.items():
                for client in chance.sample(clients, len(clients)):
                    step = partial(getattr(client, moment), *arguments)
                    times[client.name, moment].append(seconds(step))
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
        pairs = zip(taken, times["claude-code", moment], strict=True)
        ratio = median(ours / theirs for ours, theirs in pairs)
        detail = f"{median(taken) * 1e3:.0f} ms"
        yield Row(f"{name} / claude-code, {moment}", ratio, at_most=1.1, detail=detail)
