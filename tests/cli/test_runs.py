import json
import subprocess

from support import ANYMO, run, run_json

from anymo import Workspace


def test_runs_and_show(ws, root):
    started = ws.runs.start("fix \x1b[2Jlogin")
    started.append("note", {"text": "line one\nline two \x07"})
    started.complete("done")
    ws.close()
    moved = root.rename(root.with_name("moved"))
    (listed,) = run_json("runs", cwd=moved)["runs"]
    assert (listed["id"], listed["status"], listed["events"]) == (started.id, "completed", 3)
    assert "fix \\x1b[2Jlogin" in run("runs", cwd=moved).stdout
    assert "line one; line two \\x07" in run("show", started.id[:4], cwd=moved).stdout
    shown = run_json("show", started.id, cwd=moved)
    exported = run("show", started.id, "--jsonl", cwd=moved).stdout.splitlines()
    assert list(map(json.loads, exported)) == shown["events"]
    assert [event["seq"] for event in shown["events"]] == [0, 1, 2]
    assert shown["state"]["outcome"] == "done"
    assert run("show", "nothing", cwd=moved).returncode == 1


def test_follow_prints_events_as_they_come_and_ends_with_the_run(ws, root):
    started = ws.runs.start("t")
    command = [*ANYMO, "show", started.id, "--follow", "--json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as follower:
        for act, type in ((dict, "run.created"), (lambda: started.append("note"), "note")):
            act()
            assert json.loads(follower.stdout.readline())["type"] == type
        started.fail("gave up")
        assert json.loads(follower.stdout.read())["type"] == "run.failed"
    assert follower.returncode == 0


def test_verify_names_the_bad_event(root):
    with Workspace.open(root) as ws:
        started = ws.runs.start("t")
        started.append("note", "walrus")
    checkpoint = run_json("verify", cwd=root)["checkpoint"]
    assert checkpoint in run("verify", "--checkpoint", checkpoint, cwd=root).stdout
    log = root / ".anymo/events.db"
    log.write_bytes(log.read_bytes().replace(b"walrus", b"walrux"))
    done = run("verify", "--json", cwd=root)
    assert (done.returncode, json.loads(done.stdout)["problem"]["seq"]) == (1, 1)
    assert f"Event 2 ({started.id}, seq 1)" in done.stderr
    shown = run("show", started.id, cwd=root)
    assert (shown.returncode, "(DAMAGED)" in shown.stdout) == (1, True)
    assert "No backup was made" in run("backup", root / "copy", cwd=root).stderr
    assert not list((root / "copy").iterdir())


def test_forget_asks_first(ws, root):
    started = ws.runs.start("t")
    started.append("note", "walrus")
    for answer, status in (("", 1), ("n\n", 1), ("y\n", 0)):
        assert run("forget", started.id, "--seq", 1, cwd=root, input=answer).returncode == status
        assert [e.erased for e in ws.runs.events(started.id)[:2]] == [False, status == 0]


def test_a_backup_opens_as_a_workspace(ws, root, tmp_path):
    ws.runs.start("t")
    made = run_json("backup", tmp_path / "copy", cwd=root)
    assert run_json("verify", cwd=tmp_path / "copy")["checkpoint"] == made["checkpoint"]
    assert run_json("runs", cwd=tmp_path / "copy") == run_json("runs", cwd=root)
