import signal

from agent_support import (
    Owner,
    add_provider,
    add_server,
    is_running,
    pid_in,
    runner,
    start,
    wait_until,
)
from scripted import call
from support import run, run_json


def offered(model, number=-1):
    return [tool["function"]["name"] for tool in model.request(number)["tools"]]


def test_a_server_starts_only_once_trusted_and_until_it_changes(ws, model):
    add_server(ws.root)
    model.script = ["No tools."]
    owner = Owner()
    runner(ws, owner).run_task("hi")
    assert (
        "anymo trust" in owner.notices[0]
        and "anymo trust" in run("tool-search", "x", cwd=ws.root).stderr
    )
    assert not (ws.root / "server.pid").exists()
    assert "threat pattern" in run("trust", "--yes", cwd=ws.root).stderr
    assert ws.tool_search("capitals")[0].ref == ws.query("capitals")[0].ref == "notes__shout"
    add_server(ws.root, "other")
    assert ws.tool_search("capitals") == ws.query("capitals") == []


def test_a_server_s_tools_wait_for_approval_and_get_no_key(ws, model, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a plain key")
    add_provider(ws, model, key_env="MY_KEY")
    add_server(ws.root, allow=["environment"])
    add_server(ws.root, "broken", command="no-such-program")
    ws.trust()
    model.script = [
        call("notes__shout", text="hi"),
        call("notes__shout", text=""),
        call("notes__environment"),
        "Done.",
    ]
    owner = Owner(True, True)
    assert runner(ws, owner).run_task("hi").answer == "Done."
    shouted, failed, environment = model.results()
    assert shouted == "HI" and "nothing to shout" in failed and len(owner.asked) == 2
    assert "'ANYMO_ACTOR': 'agent'" in environment and "MY_KEY" not in environment
    assert any("broken" in notice for notice in owner.notices)
    assert "notes__poisoned" not in offered(model)
    assert not is_running(pid_in(ws.root / "server.pid"))


def test_a_hung_server_leaves_a_resumable_run_and_no_process(ws, model):
    add_server(ws.root, timeout=8)
    ws.trust()
    model.script = [call("notes__hang"), "Done."]
    outcome = runner(ws, yes=True).run_task("hi")
    assert "no answer in 8 s" in outcome.error and not is_running(pid_in(ws.root / "server.pid"))
    assert runner(ws, Owner(False)).resume(outcome.run_id).answer == "Done."


def test_a_server_that_never_starts_is_named_and_ended(ws, model):
    add_server(ws.root, "mute", "silent", timeout=1)
    ws.trust()
    model.script = ["Done."]
    owner = Owner()
    assert runner(ws, owner).run_task("hi").answer == "Done." and "mute" in owner.notices[0]
    assert not is_running(pid_in(ws.root / "server.pid"))


def test_ctrl_c_ends_a_server_that_is_starting(ws, model):
    add_server(ws.root, "mute", "silent")
    ws.trust()
    child = start("run", "hi", cwd=ws.root)
    server = pid_in(ws.root / "server.pid")
    child.send_signal(signal.SIGINT)
    assert "anymo resume" in child.communicate()[1] and not is_running(server)


def test_a_kill_ends_a_hung_server_too(ws, model):
    add_server(ws.root, "mute", "silent")
    ws.trust()
    with start("run", "hi", cwd=ws.root) as child:
        server = pid_in(ws.root / "server.pid")
        child.kill()
    wait_until(lambda: not is_running(server))


def test_of_many_tools_the_relevant_ones_are_offered_with_a_way_to_more(ws, model):
    add_server(ws.root, "big", "many")
    ws.trust()
    model.script = [call("find_tools", query="invoices"), call("big__get_invoices"), "Done."]
    assert run_json("run", "What is the weather?", "--yes", cwd=ws.root)["answer"] == "Done."
    first = offered(model, 0)
    assert {"big__get_weather", "find_tools"} < set(first) and len(first) <= 16
    assert "big__get_invoices" in set(offered(model)) - set(first)
    assert model.results()[-1] == "looked up"


def test_all_of_a_result_reaches_the_model_and_only_a_dead_server_ends_the_run(ws, model):
    add_server(ws.root, "notes", "rich")
    ws.trust()
    model.script = [call(f"notes__{tool}") for tool in ("report", "count", "busy", "die")]
    outcome = runner(ws, yes=True).run_task("hi")
    report, count, busy = model.results()
    assert report.splitlines() == [
        "Two tickets.",
        "[resource file:///notes.md]",
        "Ship on Friday.",
        "[resource file:///scan.pdf: binary content left out]",
        "[link tracker://7] Ticket 7: Login fails",
        "[image left out]",
        '{"open": [7, "é"]}',
    ]
    assert count.count("open") == 1 and "The tracker is busy." in busy
    assert "The MCP server notes failed" in outcome.error and outcome.can_resume
