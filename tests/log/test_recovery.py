"""A log that has gone, or was put back."""

import shutil

import pytest
from git_support import Person, bytes_under, git, repository
from support import bound_by_permissions, write

from anymo import Workspace


@pytest.fixture
def me(root):
    me = Person(repository(root))
    me.save("db", "MySQL")
    me.save("db", "Postgres", "--always")
    me.save("idea", "An idea", "--propose")
    return me


@pytest.mark.parametrize("loss", ["clean", "folder", "file"])
def test_memory_is_back_with_the_next_command_which_says_what_is_not(me, loss):
    before = me.json("memory", "history", "db")
    if loss == "clean":
        git(me.root, "clean", "-xfdq")
    elif loss == "folder":
        shutil.rmtree(me.root / ".anymo")
    else:
        (me.root / ".anymo/events.db").unlink()
    done = me.run("memory", "get", "db")
    assert done.stdout == "Postgres\n" and "could not be recovered" in done.stderr
    assert me.run("memory", "get", "db").stderr == ""
    assert me.json("memory", "history", "db") == before and me.waiting() == {"idea": "An idea"}
    assert me.json("verify")["ok"]
    me.save("later", "Saved since")
    git(me.root, "clean", "-xfdq")
    assert list(me.values()) == ["db", "later"]


def test_a_hook_recovers_and_the_owner_is_told_afterwards(me):
    git(me.root, "clean", "-xfdq")
    assert "Postgres" in me.hook() and "recovered" in me.run("memory", "list").stderr


def test_a_process_that_outlives_the_log_does_not_start_an_empty_one(me):
    with Workspace.open(me.root) as ws:
        ws.runs.start("task")
        git(me.root, "clean", "-xfdq")
        ws.runs.start("another")
        assert ws.memory.get("db").value == "Postgres"


def test_forgetting_reaches_the_copy_and_lasts_through_a_recovery(me, tmp_path):
    me.save("zqxkey", "zqxfact")
    assert b"zqxfact" in bytes_under(me.root / ".git")
    assert me.json("memory", "forget", "zqxkey", "--yes")["complete"]
    assert b"zqx" not in bytes_under(me.root)
    git(me.root, "clean", "-xfdq")
    write(tmp_path / "notes", {"zqxkey.md": "zqxfact"})
    assert me.json("memory", "import", tmp_path / "notes")["added"] == 0
    assert list(me.values()) == ["db"] and me.json("verify")["ok"]


def test_a_copy_that_cannot_be_written_stops_no_save_but_leaves_forgetting_unfinished(me):
    (me.root / ".git/anymo/memory-events.db").chmod(0o400)
    bound = {"before": bound_by_permissions()}
    assert me.run("memory", "save", "k", "v", **bound).returncode == 0
    assert "may still be on disk" in me.run("memory", "forget", "db", "--yes", **bound).stderr


def test_deleting_both_folders_deletes_a_workspace_for_good(me):
    for folder in (".anymo", ".git/anymo"):
        shutil.rmtree(me.root / folder)
    assert me.values() == {} and me.json("status")["notices"] == []


def test_outside_git_a_lost_log_fails_verification_until_it_is_back_or_accepted(root, tmp_path):
    me = Person(root)
    me.save("db", "Postgres")
    log = root / ".anymo/events.db"
    log.rename(tmp_path / "events.db")
    for _ in range(2):
        done = me.run("verify")
        assert done.returncode == 1 and "had gone" in done.stderr
    (tmp_path / "events.db").replace(log)
    assert me.json("verify")["notice"] is None and me.values() == {"db": "Postgres"}
    log.unlink()
    me.json("log", "accept", "--yes")
    assert me.json("verify")["ok"] and me.waiting() == {"db": "Postgres"}


@pytest.mark.parametrize("in_git", [False, True])
def test_an_older_copy_put_back_verifies_with_a_notice(root, tmp_path, in_git):
    me = Person(repository(root) if in_git else root)
    me.save("a", "First")
    me.json("backup", tmp_path / "old")
    me.save("b", "Second")
    shutil.copy(tmp_path / "old/.anymo/events.db", root / ".anymo/events.db")
    done = me.run("verify")
    assert done.returncode == 0 and "an older copy" in done.stderr
    assert "an older copy" in me.json("verify")["notice"]


def test_an_empty_log_that_took_the_lost_ones_place_gets_the_memory(me, tmp_path):
    git(me.root, "clean", "-xfdq")
    (tmp_path / "other").mkdir()
    with Workspace.open(tmp_path / "other") as other:
        other.runs.start("Recorded by an older Anymo")
    shutil.copytree(tmp_path / "other/.anymo", me.root / ".anymo")
    assert me.values() == {"db": "Postgres"} and len(me.json("runs")["runs"]) == 1


def test_memory_that_an_older_log_lacks_is_set_aside_until_something_is_forgotten(me, tmp_path):
    me.json("backup", tmp_path / "old")
    me.save("new", "zqxfact")
    shutil.copy(tmp_path / "old/.anymo/events.db", me.root / ".anymo/events.db")
    assert list(me.values()) == ["db"]
    assert b"zqxfact" in (me.root / ".git/anymo/earlier-memory-events.db").read_bytes()
    me.json("memory", "forget", "db", "--yes")
    assert b"Postgres" not in bytes_under(me.root / ".git")


def test_a_renamed_workspace_in_a_subfolder_leaves_no_copy_behind(root):
    (repository(root) / "api").mkdir()
    Person(root).save("k", "zqxfact", "--workspace", "api")
    Person((root / "api").rename(root / "service")).json("memory", "forget", "k", "--yes")
    assert b"zqx" not in bytes_under(root)
