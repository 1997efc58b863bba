import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from git_support import bytes_under, repository
from support import bound_by_permissions, run, run_json, write

from anymo import Workspace
from anymo.sync.format.keys import Operator


@pytest.fixture
def backup(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root)
    with Workspace.open(root) as ws:
        ws.memory.save("db", "We use Postgres")
        ws.memory.save("doomed", "zqxmemory")
        ws.runs.start("kept").add_artifact("a.txt", "an artifact")
        ws.runs.start("zqxrun").add_artifact("b.txt", "zqxartifact")
        ws.backup(tmp_path / "backup")
    return tmp_path / "backup"


def values():
    return {item["key"]: item["value"] for item in listed()}


def listed(*options, **more):
    found = run_json("memory", "list", *options, **more)
    return found["items"] if isinstance(found, dict) else found


def forget_the_doomed(root):
    with Workspace.open(root) as ws:
        ws.memory.forget("doomed")
        ws.runs.forget(ws.runs.list()[0].id)
        ws.memory.save("later", "zqxlater")
        ws.memory.save("brief", "zqxbrief")
        ws.memory.forget("brief")


@pytest.mark.parametrize("option", ["--backup", "--from"])
def test_a_restore_erases_again_and_keeps_what_it_replaces(root, backup, option):
    forget_the_doomed(root)
    assert "Not confirmed" in run("restore", option, backup, input="").stderr
    assert "later" in values()

    restored = run_json("restore", option, backup, "--yes")
    assert restored["erased_again"] == 3
    assert values() == {"db": "We use Postgres"}
    assert run_json("verify")["ok"] and not run_json("status")["notices"]
    assert run_json("status")["memory"]["pending"] == 0
    for gone in (b"zqxmemory", b"zqxrun", b"zqxartifact"):
        assert gone not in bytes_under(root)
    kept = ["--workspace", restored["replaced"]]
    assert "later" in [item["key"] for item in listed(*kept)]
    assert run_json("verify", *kept)["ok"]

    assert run_json("restore", option, backup, "--yes")["erased_again"] == 3
    run_json("memory", "forget", "db", "--yes")
    assert b"We use Postgres" not in bytes_under(root)
    assert not Path(restored["replaced"]).exists()


def test_a_ruined_log_is_restored_and_gits_copy_tells_what_memory_was_forgotten(root, backup):
    repository(root, {"a.md": "a"})
    forget_the_doomed(root)
    write(root, {".anymo/events.db": "junk" * 999})
    done = run("restore", "--backup", backup, "--yes")
    assert done.returncode == 0 and "may be back" in done.stderr
    assert values() == {"db": "We use Postgres"}
    assert b"zqxmemory" not in bytes_under(root)


def test_what_was_forgotten_stays_gone_through_an_older_backup_and_a_newer(root, backup, tmp_path):
    with Workspace.open(root) as ws:
        ws.memory.save("tuesday", "zqxtuesday")
        started = ws.runs.start("zqxtuesday")
        ws.backup(tmp_path / "newer")
        ws.memory.forget("tuesday")
        ws.runs.forget(started.id)
    write(root, {".anymo/config.toml": "[hooks]\nrecall = false"})
    run_json("restore", "--backup", backup, "--yes")
    assert not (root / ".anymo/config.toml").exists()
    assert run("backup", root, "--workspace", backup).returncode == 1
    assert run_json("restore", "--backup", tmp_path / "newer", "--yes")["erased_again"] == 2
    assert b"zqxtuesday" not in bytes_under(root) and run_json("verify")["ok"]


def test_after_a_loss_the_nightly_job_spares_the_backup_and_a_restore_warns(root, backup):
    repository(root, {"a.md": "a"})
    run_json("memory", "save", "later", "new")
    shutil.rmtree(root / ".anymo")
    assert "later" in values()
    assert "events that this log lacks" in run("backup", backup).stderr
    assert "may be back" in run("restore", "--backup", backup, "--yes").stderr
    assert len(run_json("runs")["runs"]) == 2


def test_public_files_are_backed_up_and_outlast_the_restore_of_a_backup_without_them(
    root, backup, tmp_path
):
    public = root / ".anymo/memory/public"
    write(public, {"profile.md": "first", "deep/.card": "card"})
    run_json("backup", tmp_path / "newer")
    run_json("backup", tmp_path / "newer")  # It still passes for a backup, and is replaced.
    write(public, {"profile.md": "second", "later.md": "later"})

    assert not (backup / ".anymo/memory").exists()  # As in every backup of release 0.1.0.
    run_json("restore", "--backup", backup, "--yes")
    assert (public / "profile.md").read_text() == "second"

    restored = run_json("restore", "--backup", tmp_path / "newer", "--yes")
    assert (public / "profile.md").read_text() == "first"
    assert (public / "later.md").read_text() == "later"
    assert Path(restored["replaced"], ".anymo/memory/public/profile.md").read_text() == "second"

    shutil.rmtree(root / ".anymo")
    run_json("restore", "--backup", tmp_path / "newer", "--yes", "--workspace", root)
    assert (public / "deep/.card").read_text() == "card"
    for folder in (root, tmp_path / "newer"):
        assert len(listed("--workspace", folder)) == 2
        assert run_json("status", "--workspace", folder)["memory"]["pending"] == 0


def test_a_damaged_backup_or_none_changes_nothing(root, backup, tmp_path):
    run_json("memory", "save", "later", "new")
    next((backup / ".anymo/artifacts").iterdir()).write_text("changed")
    assert "Nothing was restored" in run("restore", "--backup", backup, "--yes").stderr
    assert "is no backup" in run("restore", "--backup", tmp_path / "none", "--yes").stderr
    assert "is no backup" in run("restore", "--backup", "~nobody-here/x", "--yes").stderr
    assert "is this workspace" in run("restore", "--backup", root, "--yes").stderr
    agent = run("restore", "--backup", backup, "--yes", env={"ANYMO_ACTOR": "agent"})
    assert agent.returncode == 1 and "later" in values()


CRASH = """import os, sys, anymo
ws = anymo.Workspace.open(sys.argv[1])
run = ws.runs.start("cut short")
for n in range(30):
    run.append("note", {"text": "x" * 3000})
os._exit(0)"""


def test_a_backup_that_is_copied_back_after_a_crash_ignores_the_old_wal(root, backup):
    before = run_json("verify", "--workspace", backup)["checkpoint"]
    subprocess.run([sys.executable, "-c", CRASH, root], check=True)
    assert (root / ".anymo/events.db-wal").stat().st_size
    shutil.copytree(backup / ".anymo", root / ".anymo", dirs_exist_ok=True)
    assert run_json("verify")["checkpoint"] == before

    subprocess.run([sys.executable, "-c", CRASH, root], check=True)  # Its own WAL counts again.
    assert run_json("runs")["runs"][0]["events"] == 31


def test_a_backup_replaces_its_own_kind_alone(root, backup, tmp_path):
    forget_the_doomed(root)
    assert values() and listed("--workspace", backup)  # Looking at it does not spoil it.
    run_json("backup", backup)
    assert b"zqxmemory" not in bytes_under(backup) and b"zqxlater" in bytes_under(backup)
    assert [path.name for path in backup.iterdir()] == [".anymo"]

    (tmp_path / "other").mkdir()
    run_json("memory", "save", "k", "v", "--workspace", tmp_path / "other")
    assert run("backup", backup, "--workspace", tmp_path / "other").returncode == 1
    run_json("memory", "save", "k", "only here", "--workspace", backup)
    assert run("backup", backup).returncode == 1
    assert run("backup", root).returncode == 1


def test_a_backup_keeps_the_link_and_a_sync_does_not_bring_back_the_forgotten(
    root, backup, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANYMO_OPERATOR_KEY", Operator.new().secret_key)
    run_json("sync", "--to", tmp_path / "store")
    run_json("backup", backup)
    forget_the_doomed(root)
    run_json("sync")
    shutil.rmtree(root / ".anymo")
    run_json("restore", "--backup", backup, "--yes", "--workspace", root)
    run_json("sync")
    assert values() == {"db": "We use Postgres", "later": "zqxlater"}


def make_read_only(folder):
    for path in (folder / ".anymo", *(folder / ".anymo").rglob("*")):
        path.chmod(0o500 if path.is_dir() else 0o400)


@pytest.mark.parametrize("has_shm", [False, True])
@pytest.mark.parametrize("is_copied_over", [False, True])
def test_a_read_only_snapshot_with_a_wal_is_read(root, backup, tmp_path, has_shm, is_copied_over):
    snapshot = tmp_path / "snapshot"
    with Workspace.open(root) as ws:
        ws.memory.save("later", "Only in the WAL")
        subprocess.run(["cp", "-r", root, snapshot], check=True)
    assert (snapshot / ".anymo/events.db-wal").stat().st_size
    if not has_shm:
        (snapshot / ".anymo/events.db-shm").unlink()
    if is_copied_over:
        shutil.copy(backup / ".anymo/events.db", snapshot / ".anymo")
    make_read_only(snapshot)
    before = bytes_under(snapshot)
    bound = {"before": bound_by_permissions(), "cwd": snapshot}
    verified = run_json("verify", **bound)
    assert verified["ok"]
    assert len(listed(**bound)) == (2 if is_copied_over else 3)
    assert run_json("backup", tmp_path / "second", **bound)["events"] == verified["events"]
    assert bytes_under(snapshot) == before


@pytest.mark.parametrize("which", ["workspace", "backup"])
def test_a_read_only_folder_is_read_verified_and_backed_up(root, backup, tmp_path, which):
    folder = root if which == "workspace" else backup
    make_read_only(folder)
    bound = {"before": bound_by_permissions(), "cwd": folder}
    assert run_json("verify", **bound)["ok"]
    assert len(run_json("runs", **bound)["runs"]) == 2
    assert len(listed(**bound)) == 2
    assert run_json("query", "postgres", **bound)["results"]
    assert "Postgres" in run("prefix", **bound).stdout
    assert run_json("status", **bound)["memory"]["items"] == 2
    assert run_json("backup", tmp_path / "second", **bound)["events"]
    refused = run("memory", "save", "k", "v", **bound)
    assert refused.returncode == 1 and len(refused.stderr.splitlines()) == 1
