"""What a step of the agent's loop and a turn of a conversation cost, early and late in a run."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from targets import Row

from anymo import Agent, Workspace
from anymo.agent.models.messages import Reply, Request, ToolCall
from anymo.agent.owner import Options
from anymo.agent.runner import Runner

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from agent_support import Owner, add_provider
from scripted import Provider, call

STEPS = 1010
TURNS = 200
CONVERSATIONS = 7


class Instant:
    """A model that takes no time, so that only the loop is measured."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        self.times.append(time.monotonic())
        usage = {"input_tokens": 1, "output_tokens": 1}
        return Reply("", [ToolCall("", "read_file", '{"path": "a.txt"}')], usage)

    def close(self) -> None:
        pass


class Answering:
    """A model that answers each turn at once."""

    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        return Reply(
            "It is added, and the tests pass.", [], {"input_tokens": 1, "output_tokens": 1}
        )

    def close(self) -> None:
        pass


def turn_times(workspace: Workspace, *, reopens: bool) -> list[float]:
    """Time turns 2 and 200. Each turn is resumed from its run's id by a new `Agent`."""
    times = []
    run_id = Agent(workspace).run("Add a table of orders").run_id
    for turn in range(2, TURNS + 1):
        is_timed = turn in (2, TURNS)
        start = time.perf_counter()
        opened = Workspace.open(workspace.root) if reopens and is_timed else nullcontext(workspace)
        with opened as used:
            outcome = Agent(used).resume(run_id, f"And add the column c{turn} with an index")
        if is_timed:
            times.append(time.perf_counter() - start)
        assert outcome.status == "completed", outcome
    return times


def turn_row(label: str, *, is_instant: bool, reopens: bool = False) -> Row:
    connect = staticmethod(lambda _: Answering()) if is_instant else None
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, XDG_DATA_HOME=scratch),
        patch.object(Agent, "_connect", connect),
        Workspace.open(scratch) as workspace,
        Provider() as server,
    ):
        Path(scratch, "AGENTS.md").write_text("Run the tests before each commit.\n")
        for number in range(20):
            workspace.memory.save(f"fact-{number}", f"The service s{number} owns its own queue.")
        add_provider(workspace, server)
        server.script = ["It is added, and the tests pass."] * TURNS * CONVERSATIONS
        runs = [turn_times(workspace, reopens=reopens) for _ in range(CONVERSATIONS)]
    second = median(times[0] for times in runs)
    last = median(times[-1] for times in runs)
    detail = f"{last * 1e3:.1f} / {second * 1e3:.1f} ms"
    return Row(f"Turn 200 / turn 2, {label}", last / second, at_most=2, detail=detail)


def row(label: str, times: list[float]) -> Row:
    steps = [later - earlier for earlier, later in pairwise(times)]
    early, late = median(steps[5:15]), median(steps[995:1005])
    worst = max(median(steps[n : n + 10]) for n in range(10, 1000, 10))
    detail = (
        f"{late * 1e3:.1f} / {early * 1e3:.1f} ms; mean {mean(steps[5:]) * 1e3:.1f}, "
        f"slowest stretch {worst * 1e3:.1f}"
    )
    return Row(f"Step 1,000 / step 10, {label}", late / early, at_most=2, detail=detail)


def measure(data: Path) -> Iterator[Row]:
    for kind in (None, "openai", "anthropic"):
        with (
            tempfile.TemporaryDirectory() as scratch,
            patch.dict(os.environ, XDG_DATA_HOME=scratch),
            Workspace.open(scratch) as workspace,
            Provider(kind or "openai") as server,
        ):
            Path(scratch, "a.txt").write_text("A line of an ordinary file.\n" * 10)
            add_provider(workspace, server)
            server.script = [call("read_file", path="a.txt")] * STEPS
            instant = Instant()
            connect = None if kind else lambda _, instant=instant: instant
            Runner(workspace, Owner(), Options(max_steps=STEPS), connect).run_task("Read it")
            yield row(f"over HTTP, {kind}" if kind else "the loop", server.times or instant.times)
    yield turn_row("the loop", is_instant=True)
    yield turn_row("the workspace opened anew", is_instant=True, reopens=True)
    yield turn_row("over HTTP, openai", is_instant=False)
