import os
import pty
import signal
import subprocess

import pytest
from agent_support import Owner, events, is_running, pid_in, runner, start, wait_until
from scripted import Say, call
from support import KEY, run, run_json, stored_bytes, write

from anymo.errors import ConflictError, InputError, RefusedError

SLOW = "echo ran >> count; sleep 600 & echo $! > child.pid; wait"


def test_a_pause_keeps_the_exact_bytes_out_of_the_log(ws, model):
    content = f"token = {KEY}\n"
    model.script = [call("write_file", path="a.txt", content=content), "Done."]
    done = run("run", "hi", cwd=ws.root, stdin=subprocess.DEVNULL)
    (summary,) = ws.runs.list()
    assert done.returncode == 1 and f"+{content}" in done.stderr and summary.status == "waiting"
    assert f"anymo resume {summary.id[:12]}" in done.stderr and not (ws.root / "a.txt").exists()
    assert KEY not in repr(ws.runs.events(summary.id))
    assert runner(ws).resume(summary.id).status == "waiting"
    assert run_json("resume", summary.id[:6], "--approve", cwd=ws.root)["answer"] == "Done."
    assert (ws.root / "a.txt").read_text() == content and KEY.encode() not in stored_bytes(ws.root)
    assert runner(ws).resume(summary.id).answer == "Done." and len(model.bodies) == 2


def test_a_run_killed_at_its_prompt_is_resumed_at_a_terminal_and_writes_once(ws, model):
    def at_the_prompt(*arguments):
        ours, theirs = pty.openpty()
        child = start(*arguments, cwd=ws.root, stdin=theirs, stderr=theirs)
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        assert b"echo once >> count #\\x1b[2K" in shown
        return child, ours

    model.script = [call("shell", command="echo once >> count #\x1b[2K"), "Done."]
    child, terminal = at_the_prompt("run", "hi")
    child.kill()
    child.communicate()
    os.close(terminal)
    child, terminal = at_the_prompt("resume", ws.runs.list()[0].id)
    os.write(terminal, b"y\n")
    assert child.communicate()[0] == "Done.\n" and (ws.root / "count").read_text() == "once\n"
    os.close(terminal)


def test_an_answer_on_resuming_covers_only_the_call_that_was_shown(ws, model):
    touch = [("shell", {"command": f"touch {name}"}) for name in "abc"]
    model.script = [Say(calls=touch), "Done."]
    id = runner(ws).run_task("hi").run_id
    assert "touch b" in runner(ws, answer=True).resume(id).waiting_for
    assert "touch c" in runner(ws, answer=False).resume(id).waiting_for
    assert runner(ws, Owner(True)).resume(id).answer == "Done."
    assert [name for name in "abc" if (ws.root / name).exists()] == ["a", "c"]
    assert "denied" in model.results()[1]


@pytest.mark.parametrize("at_the_prompt", [False, True])
def test_a_file_that_changed_since_its_diff_is_asked_about_again(ws, model, at_the_prompt):
    def change():
        write(ws.root, {"a.txt": "theirs\n"})
        return True

    write(ws.root, {"a.txt": "old\n"})
    model.script = [call("write_file", path="a.txt", content="new\n"), "Done."]
    outcome = runner(ws, Owner(change if at_the_prompt else None)).run_task("hi")
    if not at_the_prompt:
        outcome = runner(ws, answer=change()).resume(outcome.run_id)
    assert "-theirs" in outcome.waiting_for and (ws.root / "a.txt").read_text() == "theirs\n"
    assert len(ws.runs.replay(outcome.run_id).pending_approvals) == 1
    assert runner(ws, answer=True).resume(outcome.run_id).status == "completed"


def test_pending_bytes_that_were_changed_never_run(ws, model):
    model.script = [call("shell", command="touch good"), "Done."]
    id = runner(ws).run_task("hi").run_id
    for file in (ws.root / ".anymo/pending" / id).iterdir():
        file.write_bytes(file.read_bytes().replace(b"good", b"evil"))
    assert runner(ws, answer=True).resume(id).status == "completed"
    assert [path.name for path in ws.root.iterdir()] == [".anymo"]


def test_forgetting_a_paused_run_takes_its_pending_bytes(ws, model):
    model.script = [call("write_file", path="a", content="zebrabase")]
    id = runner(ws).run_task("hi").run_id
    assert ws.runs.forget(id).complete and b"zebrabase" not in stored_bytes(ws.root)
    with pytest.raises(InputError, match="forgotten"):
        runner(ws).resume(id)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_call_is_put_to_the_user_and_a_finished_one_is_not(ws, model, number):
    model.script = [call("shell", command="echo first >> count"), call("shell", command=SLOW), "."]
    child = start("run", "hi", "--yes", cwd=ws.root)
    sleeper, id = pid_in(ws.root / "child.pid"), ws.runs.list()[0].id
    with pytest.raises(ConflictError, match="Another process"):
        runner(ws).resume(id)
    child.send_signal(number)
    assert "Traceback" not in child.communicate()[1] and child.returncode
    wait_until(lambda: not is_running(sleeper))
    assert "may or may not" in runner(ws, yes=True, answer=True).resume(id).waiting_for
    assert runner(ws, answer=False).resume(id).status == "completed"
    assert (ws.root / "count").read_text() == "first\nran\n" and "unknown" in model.results()[1]


def test_an_interrupted_call_runs_again_when_the_user_says_so(ws, model):
    model.script = [call("shell", command="echo ran >> count; [ -e b ] || kill -9 $PPID"), "."]
    assert run("run", "hi", "--yes", cwd=ws.root).returncode == -signal.SIGKILL
    write(ws.root, {"b": ""})
    owner = Owner(True)
    assert runner(ws, owner).resume(ws.runs.list()[0].id).status == "completed"
    assert (ws.root / "count").read_text() == "ran\nran\n" and len(owner.asked) == 1


@pytest.mark.parametrize("model", ["openai", "anthropic"], indirect=True)
def test_text_is_printed_as_it_arrives_and_ctrl_c_leaves_a_resumable_run(ws, model):
    model.script = [Say("So far", cut="hang"), "Done."]
    child = start("run", "hi", cwd=ws.root)
    assert child.stdout.read(6) == "So far"
    child.send_signal(signal.SIGINT)
    (message,) = child.communicate()[1].splitlines()
    assert child.returncode == 1 and "Interrupted" in message and "anymo resume" in message
    assert runner(ws).resume(ws.runs.list()[0].id).answer == "Done."


def test_an_agent_cannot_approve(ws, model, monkeypatch):
    model.script = [call("shell", command="touch made")]
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    outcome = runner(ws, Owner(True)).run_task("hi")
    assert outcome.status == "waiting" and events(ws, outcome, "approval.granted") == []
    for options in ({"yes": True}, {"answer": True}, {"allow": ("shell",)}):
        with pytest.raises(RefusedError):
            runner(ws, **options)


def test_an_approval_that_came_with_a_clone_counts_for_nothing(ws, model):
    model.script = [call("shell", command="touch made")]
    outcome = runner(ws).run_task("hi")
    (asked,) = events(ws, outcome, "approval.requested")
    ws.runs.get(outcome.run_id).append("approval.granted", {"approval_id": asked["approval_id"]})
    subprocess.run("git init -q && git add -f .anymo", shell=True, cwd=ws.root, check=True)
    assert runner(ws).resume(outcome.run_id).status == "waiting"
    assert not (ws.root / "made").exists()


def test_someone_else_s_run_is_not_resumed(ws, model):
    with pytest.raises(InputError, match="cannot be resumed"):
        runner(ws).resume(ws.runs.start("theirs").id)
