"""LangGraph's own SQLite saver and ours, on a conversation that grows for 1,000 steps."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from log import steps
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.integrations.langgraph import AnymoSaver

STEPS = 1000
CONFIG = {"configurable": {"thread_id": "1"}, "recursion_limit": STEPS + 1}


@contextmanager
def ours(folder: str) -> Iterator[Any]:
    with Workspace.open(folder) as workspace:
        yield AnymoSaver(workspace)


def theirs(folder: str) -> Any:
    return SqliteSaver.from_conn_string(f"{folder}/checkpoints.db")


def converse(open_saver: Any, texts: list[str], in_turns: bool) -> tuple[float, int, float]:
    def reply(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(texts[len(state["messages"]) % len(texts)])]}

    graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    graph.add_conditional_edges(
        "reply", lambda state: END if in_turns or len(state["messages"]) >= STEPS else "reply"
    )
    inputs = [[text] for text in texts[: STEPS // 3]] if in_turns else [[]]
    with tempfile.TemporaryDirectory() as folder:
        with open_saver(folder) as saver:
            compiled = graph.compile(saver)
            took = seconds(lambda: [compiled.invoke({"messages": i}, CONFIG) and 0 for i in inputs])
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        with open_saver(folder) as saver:
            return took, size, seconds(lambda: saver.get_tuple(CONFIG))


def measure(data: Path) -> Iterator[Row]:
    texts = [payload["text"] for payload in steps()]
    for name, in_turns in (("one call", False), ("333 calls", True)):
        rounds = {ours: [], theirs: []}
        for saver in random.Random(0).sample([ours, theirs] * 3, 6):
            rounds[saver].append(converse(saver, texts, in_turns))
        own, base = (sorted(found)[1] for found in rounds.values())
        sizes = f"{own[1] / 1e6:.1f} / {base[1] / 1e6:.0f} MB"
        yield Row(f"Disk / SqliteSaver, {name}", own[1] / base[1], at_most=0.2, detail=sizes)
        detail = (
            f"{own[0]:.1f} / {base[0]:.1f} s; resuming {own[2] * 1e3:.0f} / {base[2] * 1e3:.0f} ms"
        )
        yield Row(f"Time / SqliteSaver, {name}", own[0] / base[0], at_most=1, detail=detail)
