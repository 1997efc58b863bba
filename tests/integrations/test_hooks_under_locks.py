import json
from contextlib import closing, contextmanager

import apsw
import pytest
from git_support import bytes_under, git, repository
from support import KEY, bound_by_permissions, run, run_json, stored_bytes

from anymo import Workspace

RULE = "Run the zebra checks before you commit"


def send(root, name, session="s1", **fields):
    event = {"hook_event_name": name, "session_id": session, **fields}
    done = run("hook", "--workspace", root, input=json.dumps(event))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def converse(root):
    assert RULE in send(root, "SessionStart", source="startup")
    send(root, "UserPromptSubmit", prompt=f"Always use tabs. zqxword {KEY}")
    call = {"tool_name": "Bash", "tool_input": {"command": "git commit"}}
    assert RULE in send(root, "PreToolUse", "s2", **call)
    assert RULE in send(root, "UserPromptSubmit", "s3", prompt="what does tests/a.py check?")
    send(root, "Stop", last_assistant_message="Done.")


def messages(root):
    with Workspace.open(root) as ws:
        assert ws.verify().ok
        return [event.payload["text"] for event in ws.internals.log.read(types=["message"])]


SAID = ["Always use tabs. zqxword [REDACTED]", "what does tests/a.py check?", "Done."]


@pytest.fixture
def project(root):
    (root / "tests").mkdir()
    (root / "tests/a.py").touch()
    return root


def prepare(root):
    triggers = ["--command", "git commit", "--path", "tests/**"]
    run_json("memory", "save", "checks", RULE, *triggers, "--workspace", root)
    run_json("query", "zebra", "--workspace", root)


@contextmanager
def holding(path, how="BEGIN EXCLUSIVE"):
    with closing(apsw.Connection(str(path))) as db:
        db.execute(how).fetchall()
        yield


@pytest.mark.parametrize(
    ("file", "how"),
    [
        ("events.db", "BEGIN IMMEDIATE"),
        ("events.db", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"),
        ("query/history.db", "BEGIN EXCLUSIVE"),
        ("query/memories.db", "BEGIN EXCLUSIVE"),
        ("memory.db", "BEGIN EXCLUSIVE"),
        ("memory.lock", "BEGIN IMMEDIATE"),
        ("recall.lock", "BEGIN IMMEDIATE"),
    ],
)
def test_under_a_lock_a_hook_gives_memory_and_loses_no_event(project, file, how):
    prepare(project)
    with holding(project / ".anymo" / file, how):
        converse(project)
    assert messages(project) == SAID


@pytest.mark.parametrize(
    ("mode", "route"), [("EXCLUSIVE", "pooled_database"), ("ACCESS EXCLUSIVE", "database")]
)
def test_the_same_under_a_table_lock_on_postgresql(request, project, postgres, mode, route):
    import psycopg

    database = request.getfixturevalue(route)
    prepare(project)
    with psycopg.connect(postgres.url(database)) as db:
        db.execute(f"LOCK anymo.events IN {mode} MODE")
        converse(project)
    assert messages(project) == SAID


def test_the_same_while_a_pooler_has_no_connection_free(project, pooled_database, pgbouncer):
    prepare(project)
    with pgbouncer.all_taken(pooled_database):
        assert RULE in send(project, "SessionStart", source="startup")
        send(project, "Stop", last_assistant_message="Done.")
    assert messages(project) == ["Done."]


def test_what_waits_is_redacted_given_once_learned_from_and_reached_by_forget(project):
    prepare(project)
    send(project, "SessionStart", source="startup")
    call = {"tool_name": "Bash", "tool_input": {"command": "git commit"}}
    with Workspace.open(project) as ws:
        (conversation,) = ws.runs.list()
        with holding(project / ".anymo/events.db", "BEGIN IMMEDIATE"):
            send(project, "UserPromptSubmit", prompt=f"zqxword {KEY}")
            send(project, "UserPromptSubmit", "s2", prompt="Never push to main.")
            assert RULE in send(project, "PreToolUse", "s2", **call)
            assert send(project, "PreToolUse", "s2", **call) == ""
            waiting = b"".join(f.read_bytes() for f in project.glob(".anymo/backlog/*.json"))
        assert b"zqxword" in waiting and KEY.encode() not in waiting
        assert ws.runs.forget(conversation.id).complete
        assert [each.item.value for each in ws.memory.pending()] == ["Never push to main."]
    assert b"zqxword" not in stored_bytes(project)


def test_a_batch_that_was_appended_just_before_a_kill_is_not_appended_again(project):
    prepare(project)
    with holding(project / ".anymo/events.db", "BEGIN IMMEDIATE"):
        send(project, "Stop", last_assistant_message="Done.")
    (file,) = project.glob(".anymo/backlog/*.json")
    content = file.read_bytes()
    assert messages(project) == ["Done."]
    file.write_bytes(content)
    assert messages(project) == ["Done."]
    assert not file.exists()


def leave_waiting(project, text):
    with holding(project / ".anymo/events.db", "BEGIN IMMEDIATE"):
        send(project, "Stop", last_assistant_message=text)


@pytest.mark.parametrize("change", ["tracked", "tracked whole", "renamed", "no longer tracked"])
def test_what_waits_outlasts_a_change_of_the_views_folder(project, change):
    repository(project)
    prepare(project)
    if change in ("renamed", "no longer tracked"):
        git(project, "add", "-f", ".anymo/.gitignore")
    leave_waiting(project, "Done.")
    if change == "renamed":
        project = project.rename(project.with_name("renamed"))
    elif change == "no longer tracked":
        git(project, "rm", "--cached", ".anymo/.gitignore")
    else:
        git(project, "add", "-f", ".anymo" if change == "tracked whole" else ".anymo/.gitignore")
    assert messages(project) == ["Done."]


def test_a_batch_that_came_with_a_clone_is_not_appended_but_is_reached_by_forget(project):
    repository(project)
    prepare(project)
    leave_waiting(project, "Done.")
    (file,) = project.glob(".anymo/backlog/*.json")
    file.write_bytes(file.read_bytes().replace(b"Done.", b"zqxforged"))
    git(project, "add", "-f", ".anymo/.gitignore")
    send(project, "Stop", last_assistant_message="Later.")
    assert messages(project) == ["Later."]
    with Workspace.open(project) as ws:
        assert ws.runs.forget(ws.runs.list()[0].id).complete
    assert b"zqxforged" not in bytes_under(project)


def test_a_prompts_words_bring_memory_while_its_index_is_locked(project):
    prepare(project)
    with holding(project / ".anymo/query/memories.db"):
        assert RULE in send(project, "UserPromptSubmit", prompt="which zebra checks are there?")


def test_a_read_only_workspace_gives_its_memory(project):
    prepare(project)
    for path in (project / ".anymo", *(project / ".anymo").rglob("*")):
        path.chmod(0o500 if path.is_dir() else 0o400)
    for event in ({"hook_event_name": "SessionStart"}, {"hook_event_name": "UserPromptSubmit"}):
        data = json.dumps(event | {"session_id": "s", "prompt": "which zebra checks are there?"})
        done = run("hook", cwd=project, input=data, before=bound_by_permissions())
        assert RULE in done.stdout, done.stderr


def test_a_hook_leaves_an_interrupted_clean_up_to_the_next_command(project):
    prepare(project)
    marker = project / ".anymo/cleanup-pending"
    marker.touch()
    assert RULE in send(project, "SessionStart", source="startup")
    assert marker.exists()
    run_json("runs", "--workspace", project)
    assert not marker.exists()
