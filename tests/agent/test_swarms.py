import json
import signal
import threading
import time

import pytest
from agent_support import add_server, start, wait_until
from scripted import Fail, Say, call
from support import run, run_json, stored_bytes, tree, write


def play(model, scripts):
    """Each task has its own script, whichever worker asks first."""

    def reply(body):
        task = json.loads(body)["messages"][1]["content"].partition("\n")[0]
        step = scripts[task].pop(0) if scripts[task] else "Done."
        return step(body) if callable(step) else step

    model.script = [reply] * 500
    return list(scripts)


def writes(path, content="text\n"):
    return [call("write_file", path=path, content=content)]


def test_a_swarm_of_eight_merges_creates_and_holds_the_rest(root, model):
    write(root, {"README.md": "old\n"})
    scripts = {f"note {n}": writes(f"notes/{n}.md") for n in range(5)}
    scripts |= {
        "readme": writes("README.md"),
        "x": writes("same.md", "x"),
        "y": writes("same.md", "y"),
    }
    report = run_json("swarm", "run", *play(model, scripts), cwd=root)
    assert report["merged"] == [f"notes/{n}.md" for n in range(5)]
    assert (report["needs_approval"], report["conflicts"]) == (["README.md"], ["same.md"])
    id, story = report["id"][:6], run("show", report["id"], cwd=root).stdout
    for line in (
        "README.md overwrites a file",
        "same.md is also changed by worker-8",
        "notes/4.md",
    ):
        assert line in story
    assert "-old\n+text" in run("swarm", "diff", id, "worker-6", cwd=root).stdout
    assert run("swarm", "approve", id, "--yes", cwd=root).returncode == 2
    assert run("swarm", "approve", id, "worker-6", cwd=root, input="n\n").returncode == 1
    assert (root / "README.md").read_text() == "old\n"
    assert run("swarm", "approve", id, "worker-6", cwd=root, input="y\n").returncode == 0
    both = run("swarm", "approve", id, "--all", "--yes", cwd=root)
    assert both.returncode == 1 and "worker-8 is not as it was last shown" in both.stderr
    run_json("swarm", "discard", id, "--yes", cwd=root)
    assert [(root / name).read_text() for name in ("README.md", "same.md")] == ["text\n", "x"]
    assert run_json("show", id, cwd=root)["status"] == "completed"


def test_parallelism_is_bounded_and_tasks_come_from_a_file(root, model):
    busy, most, lock = [], [0], threading.Lock()

    def slowly(_):
        with lock:
            busy.append(1)
            most.append(len(busy))
        time.sleep(0.4)
        busy.pop()
        return "Done."

    tasks = play(model, {f"tâche {n}": [slowly] for n in range(6)})
    write(root, {"tasks.txt": "\r\n\r\n".join(tasks).encode("utf-16")})
    report = run_json("swarm", "run", "--tasks", "tasks.txt", "--parallel", "2", cwd=root)
    assert max(most) == 2 and [worker["task"] for worker in report["workers"]] == tasks


def test_a_worker_gets_a_handoff_and_no_tool_that_writes_round_its_overlay(ws, root, model):
    write(root, {"docs/shop.md": "Refunds take five days.\n"})
    ws.memory.save("refunds", "Refunds go through zebrabase")
    add_server(root)
    ws.trust()
    steps = [call("shell", command="touch x"), call("notes__add"), *writes("../x"), *writes("a.md")]
    steps += [call("read_file", path="a.md"), call("list_files")]
    report = run_json("swarm", "run", *play(model, {"refunds": steps}), cwd=root)
    first = model.request(0)
    assert (
        "five days" in first["messages"][1]["content"]
        and "zebrabase" in first["messages"][1]["content"]
    )
    assert not [
        t
        for t in first["tools"]
        if "shell" in t["function"]["name"] or "__" in t["function"]["name"]
    ]
    results = model.results()
    assert all("no tool" in result for result in results[:2]) and "refused" in results[2]
    assert results[4:] == ["text\n", "a.md\ndocs/"] and report["merged"] == ["a.md"]
    ws.memory.forget("refunds")
    assert b"zebrabase" not in stored_bytes(root)


def test_a_failed_worker_stops_nobody_merges_nothing_and_can_be_resumed(root, model):
    scripts = {
        "bad": [*writes("half.md"), Fail(401), *writes("rest.md")],
        "good": writes("good.md"),
    }
    done = run("swarm", "run", *play(model, scripts), "--json", cwd=root)
    report = json.loads(done.stdout)
    assert done.returncode == 1 and "401" in report["workers"][0]["error"]
    assert [*tree(root)] == report["merged"] == ["good.md"]
    assert "--force" in run("swarm", "approve", report["id"], "--yes", cwd=root).stderr
    alone = run("resume", report["workers"][0]["run_id"], "--yes", cwd=root)
    assert alone.returncode == 1 and "swarm resume" in alone.stderr
    assert run_json("swarm", "resume", report["id"], cwd=root)["merged"] == ["half.md", "rest.md"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_swarm_leaves_the_workspace_alone_and_goes_on_later(ws, root, model, number):
    scripts = {"slow": [*writes("a.md"), Say("Hm", cut="hang")], "later": writes("b.md")}
    child = start("swarm", "run", *play(model, scripts), "--parallel", "1", cwd=root)
    wait_until(lambda: len(model.bodies) == 2)
    id = child.stderr.readline().split()[1]
    assert "Another process" in run("swarm", "resume", id, cwd=root).stderr
    child.send_signal(number)
    assert "Traceback" not in child.communicate(timeout=20)[1]
    assert ws.transaction(id).merge().merged == [] and tree(root) == {}
    assert run_json("swarm", "resume", id, cwd=root)["merged"] == ["a.md", "b.md"]


def test_a_swarm_without_a_provider_or_with_an_empty_task_starts_nothing(ws, root):
    assert "no provider" in run("swarm", "run", "a", cwd=root).stderr
    assert "empty" in run("swarm", "run", "a", " ", cwd=root).stderr
    assert ws.runs.list() == []
