"""What a conversation or a subagent starts with."""

import json

import pytest
from recall_support import Conversation, crowd
from support import run, run_json


def test_all_memory_comes_whole_while_it_fits_and_then_no_more(ws):
    values = [f"Rule {n}: " + "keep the walrus dry, " * 8 for n in range(40)]
    for n, value in enumerate(values):
        ws.memory.save(f"k{n}", value, paths=["db/**"], commands=["git push"][: n % 2])
    agent = Conversation(ws)
    start = agent.start()
    assert [start.count(value) for value in values] == [1] * 40 and "left out" not in start
    assert agent.prompt("keep the walrus dry") + agent.read("db/a") + agent.before("git push") == ""


def test_past_the_limit_pinned_items_come_first_and_then_rules_and_short_lines(ws):
    ws.memory.save("scoped", "Migrations can be undone", type="feedback", paths=["db/**"])
    ws.memory.save("push", "Rebase before pushing", commands=["git push"])
    ws.memory.save("order", "Never deploy on Fridays")
    ws.memory.save("tone", "Answer in a few words, please, whatever is asked", type="feedback")
    ws.memory.save("pinned", "We ship from main\nand only from there", always=True)
    crowd(ws)
    ws.memory.save("long", "A long note. " * 50)
    start = Conversation(ws).start()
    keys = [line[2:].split(":")[0] for line in start.split("\n") if line.startswith("- ")]
    assert keys[:4] == ["pinned", "order", "tone", "push (for git push)"]
    assert "We ship from main\n  and only from there" in start and "Migrations" not in start
    assert keys[-1] == "long" and "[...]" in start
    assert f"({406 - len(keys)} more left out. anymo_query" in start and 9700 < len(start) <= 10_000


@pytest.mark.parametrize(
    ("client", "encoding", "unit"), [("claude-code", "utf-16", 2), ("codex", "utf-8", 1)]
)
def test_each_client_gets_what_it_takes(ws, root, client, encoding, unit):
    for n in range(100):
        ws.memory.save(f"k{n}", f"{n} " + "海象😀</anymo-context>" * 5)
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    reply = json.loads(run("hook", "--client", client, cwd=root, input=event).stdout)
    context = reply["hookSpecificOutput"]["additionalContext"]
    assert 9500 < len(context.encode(encoding)) // unit <= 10_001
    assert context.count("</anymo-context>") == 1


def test_pinned_items_that_do_not_fit_are_named_by_status_and_follow_with_a_prompt(ws, root):
    values = [f"{n} " + "word " * 800 for n in range(3)]
    for n, value in enumerate(values[:2]):
        ws.memory.save(f"k{n}", value, always=True)
    assert ws.status()["problems"] == []
    ws.memory.save("longest", values[2] + "end", always=True)
    assert "lacks 1 of the items: longest" in run("status", cwd=root).stdout
    agent = Conversation(ws)
    assert [value in agent.start() for value in values] == [True, True, False]
    assert values[2] in agent.prompt("hello") and agent.prompt("hello") == ""


def test_a_compaction_brings_memory_again_and_its_packet_pushes_no_pinned_item_out(ws):
    pinned = ws.memory.save("pinned", "word " * 1600, always=True).value
    ws.memory.save("undo", "Migrations can be undone", paths=["db/**"])
    crowd(ws)
    agent = Conversation(ws)
    agent.start()
    agent.prompt("Fix the build. " + " ".join(f"Do not touch part {n} now." for n in range(300)))
    assert "undone" in agent.read("db/a")
    again = agent.start("compact")
    assert pinned in again and "Quoted from earlier" in again and len(again) <= 10_000
    assert "undone" in agent.read("db/a")


def test_a_resumed_conversation_gets_only_what_is_new(ws):
    ws.memory.save("old", "We use Postgres")
    agent = Conversation(ws)
    agent.start()
    ws.memory.save("new", "We use Redis")
    resumed = agent.start("resume")
    assert "Redis" in resumed and "Postgres" not in resumed


def test_a_subagent_gets_the_rules_and_a_recall_of_its_own(ws):
    ws.memory.save("pinned", "We ship from main", always=True)
    ws.memory.save("tone", "Short answers", type="feedback")
    ws.memory.save("undo", "Migrations can be undone", paths=["db/**"])
    crowd(ws)
    main, first, second = (Conversation(ws, agent_id=id) for id in ("", "a1", "a2"))
    main.start()
    start = first.send("SubagentStart")
    assert "We ship from main" in start and "Short answers" in start and "bucket" not in start
    assert ["undone" in agent.read("db/a") for agent in (first, first, main, second)] == [
        1,
        0,
        1,
        1,
    ]
    main.start("compact")
    assert first.read("db/a") == ""


def test_pinned_items_are_whole_in_the_frozen_prefix(ws):
    value = ws.memory.save("pinned", "We ship from main. " * 20, always=True).value
    crowd(ws)
    run_id = ws.runs.start("t").id
    assert value.strip() in ws.prefix(run_id)
    ws.memory.forget("pinned")
    assert "We ship" not in ws.prefix(run_id)


def test_only_ids_are_recorded_and_the_list_says_when_each_was_last_given(ws, root):
    item = ws.memory.save("undo", "Migrations can be undone", paths=["db/**"])
    ws.memory.save("other", "Never given", paths=["src/**"])
    Conversation(ws).read("db/a")
    (given,) = [e for e in ws.runs.events(ws.runs.list()[0].id) if e.type == "memory.given"]
    assert given.payload == {"ids": [item.id], "at": "file"}
    ws.memory.save("undo", "Migrations can be taken back")
    listed = run_json("memory", "list", cwd=root)["items"]
    assert [each["last_given"] for each in listed] == [None, given.time.isoformat()]
    assert run("memory", "list", cwd=root).stdout.count("not given yet") == 1
