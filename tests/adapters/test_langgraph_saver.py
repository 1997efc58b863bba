import asyncio
import operator
import shutil
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support import KEY

from anymo import AnymoError, Workspace
from anymo.integrations.langgraph import AnymoSaver
from anymo.integrations.langgraph.deltas import Value, joined, pieces_of
from anymo.integrations.langgraph.messages import MessageLists

THREAD = {"configurable": {"thread_id": "t"}}
KILLED = """
import operator, os, sys
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph
from anymo import Workspace
from anymo.integrations.langgraph import AnymoSaver

class State(TypedDict):
    done: Annotated[list, operator.add]

def step(state):
    if len(state["done"]) == 3 and sys.argv[2] == "first":
        os.kill(os.getpid(), 9)
    return {"done": [sys.argv[2]]}

graph = StateGraph(State).add_node(step).add_edge(START, "step")
graph.add_conditional_edges("step", lambda state: "step" if len(state["done"]) < 5 else "__end__")
graph = graph.compile(checkpointer=AnymoSaver(Workspace.open(sys.argv[1])))
given = {"done": []} if sys.argv[2] == "first" else None
print(*graph.invoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")["done"])
"""


def graph_of(saver, node, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(saver)


def echo(state):
    return {"messages": [AIMessage(f"Reply {len(state['messages'])}. " + "words " * 50)]}


def log_size(ws):
    return sum(len(record.body or b"") for record in ws.internals.log.store.read())


@pytest.mark.parametrize("on_postgres", [False, True])
def test_the_published_conformance_suite_passes(root, request, on_postgres):
    if on_postgres:
        request.getfixturevalue("database")
    with Workspace.open(root) as ws:

        @checkpointer_test(name="AnymoSaver")
        async def saver():
            yield AnymoSaver(ws)

        report = asyncio.run(validate(saver))
        assert report.passed_all_base(), [result.failures for result in report.results.values()]
        assert sum(result.tests_passed for result in report.results.values()) >= 58
        assert ws.verify().ok


def test_a_killed_graph_resumes(root):
    first, second = (
        subprocess.run([sys.executable, "-c", KILLED, root, name], capture_output=True, text=True)
        for name in ("first", "second")
    )
    assert (first.returncode, second.stdout) == (-9, "first first first second second\n")


class Whole(TypedDict):
    messages: list
    text: Annotated[str, operator.add]
    numbers: dict


def grow_whole(state):
    numbers = {"seen": [*state.get("numbers", {}).get("seen", ()), *range(200)]}
    reply = echo(state)["messages"]
    return {"messages": [*state["messages"], *reply], "text": "word " * 200, "numbers": numbers}


@pytest.mark.parametrize("shape", ["reducer", "whole", "subgraph", "subagent", "new savers"])
def test_a_growing_conversation_takes_linear_space(ws, shape):
    inner = graph_of(None, echo)

    def subagent(state):
        return {"messages": inner.invoke({"messages": ["A task. " * 30]})["messages"][-1:]}

    node = {"subgraph": inner, "subagent": subagent, "whole": grow_whole}.get(shape, echo)
    saver, sizes, state = AnymoSaver(ws), [], {"messages": []}
    for turn in range(61):
        saver = AnymoSaver(ws) if shape == "new savers" else saver
        graph = graph_of(saver, node, Whole if shape == "whole" else MessagesState)
        earlier = state["messages"] if shape == "whole" else []
        state = graph.invoke({"messages": [*earlier, HumanMessage(f"Question {turn}")]}, THREAD)
        sizes += [log_size(ws)] * (turn % 20 == 0)
    assert sizes[3] - sizes[2] < 1.1 * (sizes[2] - sizes[1])
    assert graph.copy({"checkpointer": AnymoSaver(ws)}).get_state(THREAD).values == state


def test_interrupts_forks_and_history_agree_with_langgraphs_own_saver(ws):
    def ask(state):
        return {"messages": [AIMessage(interrupt("ok?"))]}

    def story(new_saver):
        graph_of(new_saver(), ask).invoke({"messages": ["one"]}, THREAD)
        graph_of(new_saver(), ask).invoke(Command(resume="yes"), THREAD)
        graph = graph_of(new_saver(), ask)
        start = list(graph.get_state_history(THREAD))[-2]
        graph.invoke(None, graph.update_state(start.config, {"messages": ["fork"]}))
        graph.invoke(Command(resume="no"), THREAD)
        history = graph_of(new_saver(), ask).get_state_history(THREAD)
        return [([m.content for m in s.values["messages"]], s.next, s.metadata) for s in history]

    theirs = InMemorySaver()
    assert story(lambda: AnymoSaver(ws)) == story(lambda: theirs)


class Fields(TypedDict):
    value: object
    password: str


@pytest.mark.parametrize(
    "state",
    [
        {"value": HumanMessage(f"my key is {KEY}")},
        {"value": [*["filler " * 20] * 20, {"api_key": "Zq7Lm2Xv9Rt4Kp1W"}]},
        {"value": {"filler": "x" * 2000, "password": "Zq7Lm2Xv9Rt4Kp1W"}},
        {"value": ["mysql", "--password", "Zq7Lm2Xv9Rt4Kp1W", "pad " * 300]},
        {"value": {"name": "DB_PASSWORD", "value": "Zq7Lm2Xv9Rt4Kp1W", "doc": "pad " * 300}},
        {"value": {"secrets": {"db": "Zq7Lm2Xv9Rt4Kp1W", "doc": {"text": "pad " * 300}}}},
        {"value": KEY.encode()},
        {"value": f"{'long ' * 300} {KEY}"},
        {"password": "Zq7Lm2Xv9Rt4Kp1W"},
    ],
)
def test_a_secret_comes_back_exactly_and_stays_out_of_the_log(ws, state):
    for _ in range(2):
        graph_of(AnymoSaver(ws), lambda given: given, Fields).invoke(state, THREAD)
    assert graph_of(AnymoSaver(ws), echo, Fields).get_state(THREAD).values == state
    events = ws.runs.events(ws.runs.list()[0].id)
    pieces = [
        p for event in events for _, pieces in event.payload.get("values", ()) for p in pieces
    ]
    assert not [p for p in pieces if isinstance(p, str) and b"Zq7" in joined((0, 0), lambda _: [p])]  # noqa: B023
    shutil.copytree(ws.root / ".anymo/pending", kept := ws.root.parent / "kept")
    AnymoSaver(ws).delete_thread("t")
    assert [*kept.glob("*/*")] and not [*ws.root.glob(".anymo/pending/*/*")]


def test_state_whose_exact_bytes_are_elsewhere_is_refused_not_changed(ws):
    graph_of(AnymoSaver(ws), echo).invoke({"messages": [KEY]}, THREAD)
    shutil.rmtree(ws.root / ".anymo/pending")
    with pytest.raises(AnymoError, match="not on this machine"):
        AnymoSaver(ws).get_tuple(THREAD)


def test_a_forgotten_thread_is_gone_from_a_live_saver_and_can_start_again(ws):
    graph = graph_of(AnymoSaver(ws), echo)
    graph.invoke({"messages": ["zebrabase"]}, THREAD)
    assert [hit.title for hit in ws.query("zebrabase langgraph")] == ["run.created"]
    ws.runs.forget(ws.runs.list()[0].id)
    assert graph.get_state(THREAD).values == {}
    assert len(graph.invoke({"messages": ["again"]}, THREAD)["messages"]) == 2


def test_the_event_loop_is_never_the_one_that_writes(ws, monkeypatch):
    threads, store = set(), ws.internals.log.store
    for name in ("append", "last"):
        real = getattr(store, name)
        monkeypatch.setattr(
            store, name, lambda *a, real=real: threads.add(threading.current_thread()) or real(*a)
        )
    asyncio.run(graph_of(AnymoSaver(ws), echo).ainvoke({"messages": ["hi"]}, THREAD))
    assert threads and threading.main_thread() not in threads


LEAVES = st.integers(0, 9) | st.sampled_from(["a" * 40, "b" * 1500, "b" * 1900, b"\x91" * 1200])
TREES = st.recursive(LEAVES, lambda t: st.lists(t) | st.dictionaries(st.sampled_from("xyz"), t))


@given(st.lists(TREES, min_size=1, max_size=5))
def test_pieces_always_join_to_the_same_bytes(trees):
    values, stored = [], {}
    for n in range(2 * len(trees)):
        data = JsonPlusSerializer().dumps_typed(trees[: n // 2 + 1] if n % 2 else trees[n // 2])[1]
        stored[n, 0], _ = pieces_of(value := Value((n, 0), data, "v"), values)
        values.insert(0, value)
        assert joined((n, 0), stored.__getitem__) == data


def test_a_list_of_messages_serializes_the_same_whatever_happened_to_it():
    serde, lists, messages = JsonPlusSerializer(), MessageLists(), []
    changes = [
        lambda: messages.extend(AIMessage(str(n), additional_kwargs={"n": 1}) for n in range(20)),
        lambda: messages.append(HumanMessage("one more")),
        lambda: None,
        lambda: messages[3].additional_kwargs.update(n=True),
        lambda: setattr(messages[4], "an_extra", 1),
        lambda: messages.__setitem__(5, HumanMessage("5", additional_kwargs={"n": 1})),
        lambda: messages[6].additional_kwargs.update(n=b"1"),
        lambda: messages[6].additional_kwargs.update(n=bytearray(b"1")),
        lambda: messages.pop(0),
        lambda: messages.pop(),
        lambda: messages.append(AIMessage("", additional_kwargs={"n": HumanMessage("inner")})),
    ]
    for change in changes * 2:
        change()
        assert lists.dump(serde, "messages", messages) == serde.dumps_typed(messages)
