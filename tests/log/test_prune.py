import time

import pytest
from support import run, run_json, stored_bytes

from anymo import status


def old_run(ws, id, days, *texts):
    then = int((time.time() - days * 86_400) * 1e6)
    events = [("run.created", {"task": f"task {id}"})]
    events += [("message", {"speaker": "user", "text": text}) for text in texts]
    ws.internals.log.append(id, events, times=[then] * len(events))


def test_prune_shows_asks_and_keeps_memory_what_it_cites_and_recent_runs(ws, root):
    old_run(ws, "aa", 200, "zqxold " * 9000, "Never push to main.")
    old_run(ws, "bb", 200, "zqxresumed")
    ws.runs.get("bb").append("note", {})
    old_run(ws, "cc", 89, "zqxrecent")
    ws.memory.learn("Never push to main.", "aa", 2)
    assert ws.query("zqxold")
    prune = ["prune", "--older-than", "90d", "--workspace", root]

    declined = run(*prune, input="n\n")
    assert "task aa" in declined.stdout and "3 events of 1 run" in declined.stdout
    assert run_json(*prune, "--dry-run")["erased"] == 0
    assert b"zqxold" in stored_bytes(root)

    done = run_json(*prune, "--yes")
    assert (done["runs"], done["erased"], done["cited"], done["complete"]) == (["aa"], 3, 1, True)
    left = stored_bytes(root)
    assert b"zqxold" not in left and b"zqxresumed" in left and b"zqxrecent" in left
    assert [event.erased for event in ws.runs.events("aa")[:3]] == [True, True, False]
    assert len(ws.memory.pending()) == 1 and ws.verify().ok
    assert run_json(*prune)["runs"] == []


def test_status_shows_sizes_and_suggests_pruning_while_it_would_help(ws, root, monkeypatch):
    monkeypatch.setattr(status, "_BYTES_WORTH_PRUNING", 100_000)
    old_run(ws, "aa", 100, *(f"word{n} " * 2000 for n in range(40)))
    before = ws.status()
    assert "anymo prune --older-than 90d" in before["notices"][0]
    run_json("prune", "--older-than", "12 Weeks", "--yes", "--workspace", root)
    after = ws.status()
    assert after["notices"] == [] and after["sizes"]["log"] < before["sizes"]["log"] / 5
    assert after["sizes"]["index"] < before["sizes"]["index"]


@pytest.mark.parametrize("age", ["90", "-1d", "3m", "soon", "9" * 30 + "d"])
def test_an_age_without_a_clear_unit_is_refused(root, age):
    done = run("prune", "--older-than", age, "--yes", "--workspace", root)
    assert done.returncode == 2 and "such as 36h, 90d or 12w" in done.stderr
