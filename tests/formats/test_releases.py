"""What each release stored still opens. write_release.py says what a release-* folder holds."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from formats import contents
from formats.write_release import FORGOTTEN_KEY, FORGOTTEN_VALUE
from support import run_json, write

import anymo
from anymo import Workspace

RELEASES = sorted(Path(__file__).parent.glob("release-*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request):
    return request.param


@pytest.fixture
def expected(saved):
    return json.loads((saved / "expected.json").read_bytes())


@pytest.fixture
def store(saved, expected, home, monkeypatch):
    """The release's store, where its workspace expects it, and the key that opens it."""
    monkeypatch.setenv("ANYMO_OPERATOR_KEY", expected["throwaway_operator_key"])
    return shutil.copytree(saved / "store", home / "store")


@pytest.fixture
def old(saved, root):
    """The release's workspace."""
    shutil.copytree(saved / "state", root / ".anymo")
    with Workspace.open(root) as workspace:
        yield workspace


def assert_holds(found, expected):
    assert contents.cut_to(expected, found) == expected


def assert_is_whole(ws, expected):
    run_id = expected["run_id"]
    assert ws.verify(expected["checkpoint"]).ok
    assert_holds(contents.of_memory(ws, expected["keys"]), expected["memory"])
    assert_holds(contents.of_runs(ws), expected["runs"])
    assert_holds(contents.of_search(ws), expected["search"])
    assert_holds(run_json("skill", "show", "tidy", cwd=ws.root), expected["skill"])
    assert_holds([*map(contents.of_record, ws.compactions(run_id))], expected["compactions"])
    assert ws.prefix(run_id) == expected["prefix"]
    assert "Prices are in euros." in ws.turn_context(run_id)
    assert ws.memory.status()["problems"] == {}


def assert_takes_writes(ws, expected):
    ws.memory.save("new", "A quokka moved in.")
    assert ws.query("quokka", sources=["memory"])[0].ref == "new"
    waiting = ws.memory.pending()
    ws.memory.decide([proposal.item.id for proposal in waiting], approve=True)
    for proposal in waiting:
        item = proposal.item
        assert ws.memory.get(item.key, namespace=item.namespace).value == item.value
    assert ws.memory.pending() == []
    assert ws.memory.undo("currency") is None
    assert ws.memory.forget("rota", namespace="team_reserved").complete
    assert ws.verify().ok


@pytest.mark.parametrize("part", ["state", "backup"])
def test_a_workspace_and_its_backup_open_whole_and_take_writes(saved, expected, root, part):
    shutil.copytree(saved / part, root / ".anymo")
    with Workspace.open(root) as ws:
        assert_is_whole(ws, expected)
        assert_takes_writes(ws, expected)
        event = ws.runs.get(expected["run_id"]).append("message", {"text": "An axolotl swam by."})
        assert ws.query("axolotl", sources=["events"])[0].seq == event.seq
        assert ws.verify(expected["checkpoint"]).ok


def test_views_that_are_rebuilt_say_what_the_stored_ones_said(saved, expected, root):
    views = shutil.ignore_patterns("memory.db", "query")
    shutil.copytree(saved / "state", root / ".anymo", ignore=views)
    with Workspace.open(root) as ws:
        assert_is_whole(ws, expected)


def test_a_file_whose_edit_waits_is_left_as_it_was_written(saved, old):
    (edit,) = (p.item for p in old.memory.pending() if p.item.origin == "file")
    written = (saved / "state/memory" / edit.path).read_bytes()
    assert (old.root / ".anymo/memory" / edit.path).read_bytes() == written


def test_a_forgotten_key_is_not_brought_back_by_an_import(old, tmp_path):
    write(tmp_path, {f"notes/{FORGOTTEN_KEY}.md": FORGOTTEN_VALUE})
    assert old.memory.import_folder(tmp_path / "notes", approve=True).added == 0
    assert old.memory.get(FORGOTTEN_KEY) is None


def test_a_hook_goes_on_with_a_recorded_conversation(old):
    runs = old.runs.list()
    event = {"hook_event_name": "SessionStart", "session_id": "session-1", "source": "resume"}
    reply = run_json("hook", "--client", "claude-code", cwd=old.root, input=json.dumps(event))
    assert "Never use sudo." in reply["hookSpecificOutput"]["additionalContext"]
    assert [run.id for run in old.runs.list()] == [run.id for run in runs]


def test_a_store_restores_whole_and_takes_writes(store, expected, ws):
    run_json("restore", "--from", store, "--workspace", ws.root)
    assert_holds(contents.of_memory(ws, expected["keys"]), expected["restored"])
    assert_holds(run_json("audit", cwd=ws.root)["tool_calls"], expected["tool_calls"])
    assert_takes_writes(ws, expected)
    assert run_json("sync", cwd=ws.root)["uploaded_blobs"] > 0
    assert run_json("audit", cwd=ws.root)["ok"]


def test_a_workspace_goes_on_syncing_with_its_store(store, expected, old, tmp_path):
    assert run_json("sync", cwd=old.root)["received"] == 0
    assert_holds(contents.of_memory(old, expected["keys"]), expected["memory"])
    old.memory.save("new", "A quokka moved in.")
    run_json("sync", cwd=old.root)
    assert run_json("audit", cwd=old.root)["matches_local_log"]
    (tmp_path / "laptop").mkdir()
    with Workspace.open(tmp_path / "laptop") as laptop:
        run_json("restore", "--from", store, "--workspace", laptop.root)
        assert [item.id for item in laptop.memory.list()] == [item.id for item in old.memory.list()]


@pytest.mark.parametrize("name", ["Hit", "Item", "Event", "Pack"])
def test_a_pickled_result_loads(saved, expected, name):
    record = pickle.loads((saved / f"pickles/{name}.pickle").read_bytes())
    assert isinstance(record, getattr(anymo, name))
    assert_holds(contents.of_record(record), expected["pickles"][name])


def test_the_comparison_tolerates_a_new_field_and_nothing_else():
    expected = {"items": [{"key": "db", "source": None, "payload": {"n": 1}}]}
    (item,) = expected["items"]
    assert_holds({"items": [{**item, "new": 1}], "more": True}, expected)
    for items in (
        [],
        [item, item],
        [{**item, "key": "other"}],
        [{"key": "db", "payload": {"n": 1}}],
        [{**item, "payload": {"n": 1, "new": 1}}],
    ):
        assert contents.cut_to(expected, {"items": items}) != expected
