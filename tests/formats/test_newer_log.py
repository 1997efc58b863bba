"""What a newer Anymo wrote in the log is passed over or says to upgrade. It is never damage."""

import asyncio
import json
from contextlib import closing, contextmanager

import apsw
import pytest
from support import run, run_json

from anymo import Workspace
from anymo.errors import DamagedLogError, NewerFormatError, StorageError
from anymo.integrations.coding_agents.transcript_import import import_file
from anymo.integrations.langgraph import AnymoSaver
from anymo.integrations.openai_agents import AnymoSession
from anymo.log import records
from anymo.log.moving import copy_into
from anymo.log.records import ERASURE, Draft
from anymo.log.runs.status_view import RunStatusView

THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
CHECKPOINT = {"v": 4, "id": "1", "channel_values": {"n": 1}, "channel_versions": {"n": 1}}


def append_newer(ws, run_id, type, payload, erases=()):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "EVENT_VERSION", records.EVENT_VERSION + 1)
        ws.internals.log.store.append(run_id, [Draft(type, body, erases)])


@contextmanager
def says_to_upgrade(ws):
    """The block is refused, and leaves the log and the workspace's files as they were."""

    def stored():
        files = {path for path in (ws.root / ".anymo").rglob("*") if path.suffix != ".lock"}
        return ws.internals.log.store.last(), files

    before = stored()
    with pytest.raises(NewerFormatError, match="Upgrade Anymo"):
        yield
    assert stored() == before


def execute(path, sql):
    with closing(apsw.Connection(str(path))) as db:
        db.execute(sql).fetchall()


def test_unknown_types_and_fields_are_passed_over(ws):
    task = ws.runs.start("task")
    task.append("run.paused", {"until": "spring"})
    task.append("message", {"speaker": "user", "text": "walrus", "mood": {"calm": 1}})
    task.append("run.completed", {"summary": "done", "grade": "A"})
    state = ws.runs.replay(task.id)
    assert (state.status, state.outcome, state.messages) == ("completed", "done", 1)
    assert [(each.status, each.events) for each in ws.runs.list()] == [("completed", 4)]
    assert [hit.seq for hit in ws.query("walrus", sources=["events"])] == [2]
    assert run_json("show", task.id, cwd=ws.root)["events"][1]["payload"] == {"until": "spring"}


@pytest.mark.parametrize(
    ("body", "shown"), [(b'{"summary":"walrus"}', {"summary": "walrus"}), (b"\xffx", "\\xffx")]
)
def test_a_newer_event_verifies_and_is_shown_raw_but_means_nothing(ws, body, shown):
    task = ws.runs.start("task")
    append_newer(ws, task.id, "run.completed", body)
    task.append("message", {"text": "a walrus"})
    assert ws.verify().ok
    event = ws.runs.events(task.id)[1]
    assert (event.version, event.payload, event.damaged) == (2, shown, False)
    events = run_json("show", task.id, cwd=ws.root)["events"]
    assert [each.get("version") for each in events] == [None, 2, None]
    assert events[1]["payload"] == shown
    assert run("show", task.id, cwd=ws.root).returncode == 0
    assert [each.status for each in ws.runs.list()] == ["running"]
    assert [hit.seq for hit in ws.query("walrus", sources=["events"])] == [2]


def test_what_depends_on_a_newer_event_says_to_upgrade(ws):
    task = ws.runs.start("task")
    append_newer(ws, task.id, "run.completed", {})
    for use in (
        lambda: ws.runs.replay(task.id),
        lambda: list(ws.runs.stream(task.id, follow=True)),
        lambda: task.correct(1),
        lambda: ws.runs.forget(task.id),
        lambda: ws.runs.forget(task.id, [0]),
    ):
        with says_to_upgrade(ws):
            use()
    assert ws.runs.replay(task.id, upto=0).task == "task"
    assert ws.runs.forget(ws.runs.start("another").id).complete


def test_a_version_that_does_not_match_the_hash_is_damage(ws):
    task = ws.runs.start("task")
    execute(
        ws.root / ".anymo/events.db",
        "DROP TRIGGER events_never_change; UPDATE events SET version = 2",
    )
    assert not ws.verify().ok
    with pytest.raises(DamagedLogError):
        ws.runs.replay(task.id)
    assert ws.runs.forget(task.id).erased == 1


def test_a_request_that_a_newer_event_may_have_answered_is_not_offered(ws):
    task = ws.runs.start("task")
    task.append("approval.requested", {"approval_id": "a", "action": "deploy"})
    view = RunStatusView(ws.internals.log)
    assert len(view.requests()) == 1
    append_newer(ws, task.id, "approval.denied", {"ids": ["a"]})
    assert view.requests() == []


def test_a_newer_erasure_verifies_and_search_does_not_serve_what_it_erased(ws, tmp_path):
    task = ws.runs.start("task")
    task.append("message", {"text": "walrus"})
    assert ws.query("walrus", sources=["events"])
    append_newer(ws, task.id, ERASURE, {"which": "1"}, erases=[[1, 1]])
    result = ws.verify()
    assert (result.ok, result.erased) == (True, 1)
    with pytest.raises(NewerFormatError):
        ws.query("walrus", sources=["events"])
    with pytest.raises(NewerFormatError):
        copy_into(tmp_path, ws.internals.log.store)


def test_the_file_of_a_newer_artifact_is_neither_deleted_nor_left_out(ws, tmp_path):
    old, new = ws.runs.start("old"), ws.runs.start("new")
    sha256 = old.add_artifact("a.txt", "shared").sha256
    append_newer(ws, new.id, "artifact.created", {"parts": [sha256]})
    assert ws.verify().ok
    with pytest.raises(NewerFormatError):
        ws.backup(tmp_path / "backup")
    assert not (tmp_path / "backup/.anymo").exists()
    assert "Upgrade Anymo" in ws.runs.forget(old.id).blocked_by
    assert ws.runs.read_artifact(sha256) == b"shared"


def test_an_import_does_not_repeat_a_newer_message(ws, tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text(json.dumps({"conversation": "c", "speaker": "user", "text": "hi"}))
    run_id, _ = ws.internals.conversations.open("c", "")
    append_newer(ws, run_id, "message", {"parts": ["hi"]})
    with says_to_upgrade(ws):
        import_file(ws, path, lambda *_: None, learn=False)


def test_a_session_passes_over_an_unknown_type_and_refuses_a_newer_version(ws):
    session, item = AnymoSession("s", ws), {"role": "user", "content": "hi"}
    asyncio.run(session.add_items([item]))
    task = ws.runs.get(ws.runs.list()[0].id)
    task.append("anymo.session.draft", {"item": {"role": "user"}})
    task.append("anymo.session.count", {"pending": 3})
    assert asyncio.run(session.get_items()) == [item]
    append_newer(ws, task.id, "anymo.session.item", {"item": "x"})
    for use in (
        lambda: session.add_items([item]),
        session.get_items,
        session.pop_item,
        session.clear_session,
    ):
        with says_to_upgrade(ws):
            asyncio.run(use())


def test_a_thread_passes_over_an_unknown_type_and_refuses_a_newer_version(ws):
    saver = AnymoSaver(ws)
    config = saver.put(THREAD, CHECKPOINT, {}, {"n": 1})
    task = ws.runs.get(ws.runs.list()[0].id)
    task.append("anymo.langgraph.lease", {"pending": 3})
    assert saver.get_tuple(THREAD).checkpoint["channel_values"] == {"n": 1}
    append_newer(ws, task.id, "anymo.langgraph.checkpoint", {"tree": []})
    for use in (
        lambda: saver.put_writes(config, [("n", 2)], "task"),
        lambda: saver.get_tuple(THREAD),
        lambda: list(saver.list(None)),
        lambda: saver.delete_thread("t"),
    ):
        with says_to_upgrade(ws):
            use()


def test_a_newer_sqlite_log_or_backup_says_to_upgrade_and_is_untouched(ws, tmp_path):
    ws.runs.start("task")
    ws.backup(tmp_path / "backup")
    log = tmp_path / "backup/.anymo/events.db"
    execute(log, "PRAGMA user_version = 99")
    before = log.read_bytes()
    with Workspace.open(tmp_path / "backup") as newer:
        for use in (newer.runs.list, newer.verify, lambda: newer.backup(tmp_path / "again")):
            with pytest.raises(StorageError, match="Upgrade Anymo") as raised:
                use()
            assert "damaged" not in str(raised.value)
    assert log.read_bytes() == before


def test_a_log_that_is_migrated_while_it_is_open_says_to_upgrade(ws):
    task = ws.runs.start("task")
    execute(
        ws.root / ".anymo/events.db",
        "ALTER TABLE events ADD COLUMN region TEXT; PRAGMA user_version = 99",
    )
    with says_to_upgrade(ws):
        task.append("note")


def test_a_newer_postgres_schema_says_to_upgrade(root, postgres, database):
    with Workspace.open(root) as ws:
        ws.runs.start("task")
    postgres.sql(database, "INSERT INTO anymo.migrations VALUES (99)")
    with Workspace.open(root) as ws, pytest.raises(NewerFormatError, match="Upgrade Anymo"):
        ws.runs.list()


def test_a_newer_team_db_says_to_upgrade_and_is_untouched(root, database):
    with Workspace.open(root) as ws:
        ws.runs.start("task")
    team = root / ".anymo/team.db"
    execute(team, "PRAGMA user_version = 99")
    before = team.read_bytes()
    with pytest.raises(StorageError, match="Upgrade Anymo"), Workspace.open(root) as ws:
        ws.runs.list()
    assert team.read_bytes() == before
