"""A Codex fork starts with a copy of its parent's history, under the time of the fork."""

import json
from datetime import UTC, datetime

import pytest
from support import stored_bytes, write
from transcript_support import events_of, imported, record, said, texts

from anymo.integrations.coding_agents.transcripts.files import parents_first
from anymo.log.runs.conversations import Entry

DAY = 86_400
START = 1_772_000_000


def iso(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def line(second, kind, **payload):
    return {"timestamp": iso(second), "type": kind, "payload": payload}


def turn(second, prompt, has_id):
    time = f"{int((START + second) * 1000):012x}"
    id = f"{time[:8]}-{time[8:]}-7000-8000-000000000000" if has_id else "1"
    return [
        line(second, "event_msg", type="task_started", turn_id=id),
        line(second + 0.1, "event_msg", type="user_message", message=prompt),
        line(second + 0.2, "response_item", type="function_call", name="sh", call_id=f"c{second}"),
        line(second + 0.3, "event_msg", type="agent_message", message=f"did {prompt}"),
        line(second + 0.4, "event_msg", type="task_complete"),
    ]


def rollout(id, second, prompts, has_ids, parent=(), pause=30, **header):
    if parent:
        header["forked_from_id"] = parent[0]["payload"]["id"]
    lines = [line(second, "session_meta", id=id, timestamp=iso(second), **header)]
    lines += [each | {"timestamp": iso(second)} for each in parent]
    for number, prompt in enumerate(prompts):
        lines += turn(second + pause + 60 * number, prompt, has_ids)
    return lines


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("order", ["pf", "fp", "f"])
def test_each_message_is_stored_once_in_its_own_conversation(ws, order, has_ids):
    parent = rollout("p", 0, ["one", "again"], has_ids)
    files = {"p": parent, "f": rollout("f", 9 * DAY, ["again"], has_ids, parent)}
    reports = {name: imported(ws, files[name]) for name in order}
    assert texts(ws, "p") == ["one", "did one", "again", "did again"]
    assert texts(ws, "f") == ["again", "did again"]
    assert len(events_of(ws, "p", "tool.called")) == 2
    assert {event.time.date().isoformat() for event in events_of(ws, "p")} == {iso(0)[:10]}
    assert reports["f"].inherited == (0 if order == "pf" else 6)
    assert [imported(ws, files[name]).added for name in order] == [0] * len(order)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_fork_that_starts_at_once_keeps_its_own_turn(ws, has_ids):
    parent = rollout("p", 0, ["one"], has_ids)
    if not has_ids:
        imported(ws, parent)
    source = {"subagent": {"thread_spawn": {}}}
    imported(ws, rollout("f", DAY, ["task"], has_ids, parent, pause=0.01, source=source))
    assert said(ws, "p") == [("user", "one"), ("assistant", "did one")]
    assert said(ws, "f") == [("agent", "task"), ("assistant", "did task")]


def test_ordinals_mark_the_end_of_a_copy(ws):
    parent = rollout("p", 0, ["one"], False)
    fork = rollout("f", DAY, ["two"], False, parent, pause=0, subagent_history_start_ordinal=7)
    imported(ws, [each | {"ordinal": number} for number, each in enumerate(fork)])
    assert (texts(ws, "p"), texts(ws, "f")) == (["one", "did one"], ["two", "did two"])


def test_a_fork_of_a_fork(ws):
    first = rollout("g", 0, ["one"], True)
    second = rollout("p", DAY, ["two"], True, first)
    assert imported(ws, rollout("f", 2 * DAY, ["three"], True, second)).conversations == 3
    assert [texts(ws, id)[::2] for id in "gpf"] == [["one"], ["two"], ["three"]]
    assert imported(ws, second).added == imported(ws, first).added == 0


def test_a_copy_that_the_first_release_imported_is_not_added_again(ws):
    fork = rollout("f", DAY, ["two"], True, rollout("p", 0, ["one"], True))
    copied = Entry("message", {"speaker": "user", "text": "one"}, (START + DAY) * 10**6)
    record(ws, "f", [copied])
    imported(ws, fork)
    assert (texts(ws, "p"), texts(ws, "f")) == ([], ["one", "did one", "two", "did two"])


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("order", ["pf", "fp"])
def test_neither_file_brings_back_what_was_forgotten(ws, root, order, has_ids):
    parent = rollout("p", 0, ["zqx", "two"], has_ids)
    files = {"p": parent, "f": rollout("f", DAY, ["three"], has_ids, parent)}
    imported(ws, files[order[0]])
    secret = events_of(ws, "p")[:2]
    ws.runs.forget(secret[0].stream, [event.seq for event in secret])
    imported(ws, files[order[1]])
    assert b"zqx" not in stored_bytes(root)
    assert (texts(ws, "p"), texts(ws, "f")) == (["two", "did two"], ["three", "did three"])


def test_parents_are_imported_before_their_forks(root):
    parent = rollout("p", 0, [], True)
    fork = rollout("f", DAY, [], True, parent)
    files = {"a": rollout("x", 2 * DAY, [], True, fork), "b": fork, "c": parent}
    write(root, {name: "\n".join(map(json.dumps, lines)) for name, lines in files.items()})
    ordered = parents_first([root / name for name in ("a", "b", "missing", "c")])
    assert [path.name for path in ordered] == ["missing", "c", "b", "a"]
