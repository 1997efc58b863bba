"""`anymo doctor` on a workspace in each state. Every call also checks that no file changed."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import apsw
import pytest
from doctor_support import apply_cure, doctor, doctor_command, finding_with, git, send
from support import bound_by_permissions, run, write

from anymo import Workspace
from anymo.storage.layout import personal_root


@pytest.fixture
def used(root):
    git(root, "init")
    write(root, {"src/pool.py": "size = 4\n"})
    git(root, "add", ".")
    git(root, "commit", "-m", "Start")
    with Workspace.open(root, personal=True) as ws:
        ws.memory.save("pool", "The pool is set up in `src/pool.py`.")
        ws.query("pool")
    with Workspace.open(personal_root_made()) as personal:
        personal.memory.save("tabs", "I indent with tabs.")
    return root


def personal_root_made():
    personal_root().mkdir(parents=True, exist_ok=True)
    return personal_root()


def faults(report):
    """All but the advice to connect a client, which these tests do not follow."""
    return [each for each in report.findings if each.level != "ok" and each.check != "clients"]


@contextmanager
def locked_by_another_process(path):
    code = (
        "import apsw, sys; db = apsw.Connection(sys.argv[1]); db.execute('BEGIN IMMEDIATE');"
        "print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as holder:
        holder.stdout.readline()
        yield


def test_a_sound_workspace_has_no_fault(used):
    report = doctor(used)
    assert faults(report) == []
    assert finding_with(report, "2 approved").check == "memory"
    assert report.sizes["log"] > 0 < report.sizes["index"]
    assert report.summary() == "Nothing is broken, but no client is connected."


def test_a_folder_without_a_workspace_gets_none(root, home):
    done = doctor_command(root)
    assert done.returncode == 0
    assert "has no .anymo/ folder" in done.stdout
    assert "Run `anymo connect`." in done.stdout
    assert run("doctor", cwd=home).returncode == 0
    assert doctor_command(root, "--personal").returncode == 0
    assert "has no workspace" in doctor_command(root, "--agent", "nobody").stderr


def test_what_waits_is_advice_and_is_not_quoted(used):
    with Workspace.open(used) as ws:
        ws.memory.propose("walrus", "Nobody approved the walrus.")
    write(used, {".anymo/memory/user/narwhal.md": "Nobody approved the narwhal.\n"})
    (used / "src/pool.py").unlink()
    done = doctor_command(used)
    assert done.returncode == 0
    assert "2 proposals waiting" in done.stdout
    assert "has gone: pool." in done.stdout
    assert "walrus" not in done.stdout
    assert "narwhal" not in done.stdout


def cut_short(path):
    path.write_bytes(path.read_bytes()[:3000])


def garble(path):
    path.write_bytes(b"garbage" * 1000)


def make_newer(path):
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("user_version", 99)


@pytest.mark.parametrize("damage", [garble, cut_short, os.unlink])
def test_a_damaged_view_is_no_problem(used, damage):
    views = [*used.glob(".anymo/query/*.db"), used / ".anymo/memory.db", used / ".anymo/anchors.db"]
    views.append(used / ".git/anymo/memory-events.db")
    for view in views:
        damage(view)
    report = doctor(used)
    assert report.problems == []
    assert finding_with(report, "2 approved")
    assert len(faults(report)) == (0 if damage is os.unlink else len(views))
    for view in views:
        view.unlink(missing_ok=True)
    assert faults(doctor(used)) == []


@pytest.mark.parametrize("name", ["events.db", "memory.db", "query/files.db"])
def test_a_newer_format_asks_for_an_upgrade(used, name):
    make_newer(used / ".anymo" / name)
    (problem,) = doctor(used).problems
    assert f"{used}/.anymo/{name} has format 99" in problem.text
    assert "Upgrade Anymo" in problem.cure


@pytest.mark.parametrize("damage", [garble, cut_short])
def test_a_damaged_log_hides_no_other_fault_and_is_cured_by_a_backup(used, tmp_path, damage):
    assert run("backup", tmp_path / "backup", cwd=used).returncode == 0
    damage(used / ".anymo/events.db")
    write(used, {"anymo.project.toml": "[index"})
    report = doctor(used)
    assert [problem.check for problem in report.problems] == ["settings", "log"]
    assert finding_with(report, "its log verifies").check == "personal"
    (used / "anymo.project.toml").unlink()
    apply_cure(report.problems[1], used, "--yes", DIR=tmp_path / "backup")
    assert doctor(used).problems == []


def test_a_changed_event_is_found_and_gits_copy_brings_memory_back(used):
    log = used / ".anymo/events.db"
    log.write_bytes(log.read_bytes().replace(b"The pool is", b"The tool is"))
    assert "events.db*" in finding_with(doctor(used), "does not verify").cure
    log.unlink()
    report = doctor(used)
    assert report.problems == []
    assert finding_with(report, "2 approved")
    apply_cure(finding_with(report, "had gone"), used, "--yes")
    assert faults(doctor(used)) == []


def test_a_damaged_personal_store_leaves_the_project_checked(used):
    log = personal_root() / ".anymo/events.db"
    garble(log)
    report = doctor(used)
    (problem,) = report.problems
    assert problem.text.startswith(f"{log} is damaged")
    assert finding_with(report, "1 approved").check == "memory"
    log.unlink()
    (lost,) = doctor(used).problems
    apply_cure(lost, used, "--yes")
    assert doctor(used).problems == []


def test_a_read_only_workspace_is_a_problem(used):
    subprocess.run(["chmod", "-R", "a-w", used / ".anymo"], check=True)
    done = doctor_command(used, "--json", before=bound_by_permissions())
    (problem,) = (
        each for each in json.loads(done.stdout)["findings"] if each["level"] == "problem"
    )
    assert done.returncode == 1
    assert "2 approved" in done.stdout
    subprocess.run(problem["cure"].split("`")[1], shell=True, check=True)
    assert doctor_command(used, before=bound_by_permissions()).returncode == 0


def test_a_locked_log_and_its_backlog_are_told_and_left(used, monkeypatch):
    monkeypatch.setattr("anymo.doctor.files._SECONDS_LOCKED", 0.05)
    with locked_by_another_process(used / ".anymo/events.db"):
        send(used, "Stop", last_assistant_message="Done.")
        (problem,) = doctor(used).problems
        assert "events.db locked" in problem.text
    (backlog,) = faults(doctor(used))
    apply_cure(backlog, used)
    assert faults(doctor(used)) == []


def test_a_clone_needs_trust_and_its_text_stays_text(used, tmp_path):
    write(used, {".anymo/hook-failure.txt": "\x1b]0;title\x07\nok forged"})
    git(used, "add", "--force", ".anymo")
    git(used, "commit", "-m", "Share")
    clone = tmp_path / "clone"
    git(tmp_path, "clone", used, clone)
    done = doctor_command(clone)
    assert done.returncode == 1
    assert "\x1b" not in done.stdout
    assert "\nok forged" not in done.stdout
    assert "pool" not in done.stdout
    (clone / ".anymo/hook-failure.txt").unlink()
    (problem,) = doctor(clone).problems
    apply_cure(problem, clone, "--yes")
    assert faults(doctor(clone)) == []


def test_shared_memory_is_seen_from_a_clone_and_its_worktree(used, tmp_path):
    assert run("memory", "share", "pool", cwd=used).returncode == 0
    git(used, "add", ".")
    git(used, "commit", "-m", "Share")
    clone = tmp_path / "clone"
    git(tmp_path, "clone", used, clone)
    apply_cure(finding_with(doctor(clone), "The shared memory"), clone, "--yes")
    git(clone, "worktree", "add", tmp_path / "worktree")
    for folder in (clone, tmp_path / "worktree"):
        report = doctor(folder)
        assert faults(report) == []
        assert finding_with(report, "2 approved")


def test_what_was_trusted_follows_a_move(used):
    write(used, {".anymo/runtimes.toml": '[runtimes.idle]\ncommand = ["true"]\n'})
    (waiting,) = faults(doctor(used))
    apply_cure(waiting, used, "--yes")
    assert faults(doctor(shutil.move(used, used.with_name("moved")))) == []


def test_links_in_a_workspace_lead_no_write_out_of_the_copy(used, tmp_path):
    for name in ("memory.db", "memory"):
        (used / ".anymo" / name).rename(tmp_path / name)
        (used / ".anymo" / name).symlink_to(tmp_path / name)
    assert any("is a link" in problem.text for problem in doctor(used).problems)


def test_a_folder_that_has_gone_is_not_called_empty(used):
    shutil.rmtree(used / ".anymo")
    (recovered,) = faults(doctor(used))
    assert ".anymo/ had gone" in recovered.text
    write(used, {".anymo": "A file"})
    (problem,) = doctor(used).problems
    assert "is a link or a file" in problem.text


def test_an_unfinished_clean_up_is_told_and_left(used):
    write(used, {".anymo/cleanup-pending": ""})
    (unfinished,) = faults(doctor(used))
    apply_cure(unfinished, used)
    assert faults(doctor(used)) == []


def test_a_broken_link_to_a_sync_store_is_a_problem(used):
    write(used, {".anymo/sync.json": "garbage"})
    (problem,) = doctor(used).problems
    assert ".anymo/sync.json" in problem.text


def test_each_settings_file_that_does_not_parse_is_told_once(used):
    names = ["anymo.project.toml", ".anymo/config.toml"]
    write(used, dict.fromkeys(names, "[broken"))
    assert [problem.text.partition(":")[0] for problem in doctor(used).problems] == names


def test_pinned_memory_that_overflows_is_a_problem(used):
    with Workspace.open(used) as ws:
        for number in range(3):
            ws.memory.save(f"long-{number}", f"Rule {number} is long. " * 220, always=True)
    (problem,) = doctor(used).problems
    apply_cure(problem, used, KEY="long-0")
    assert doctor(used).problems == []


def test_a_teams_log_is_read_and_never_written(root, database, monkeypatch):
    with Workspace.open(root) as ws:
        ws.memory.save("db", "We use Postgres.")
        events = ws.verify().events
    write(root, {".anymo/memory/user/new.md": "This would be proposed.\n"})
    report = doctor(root)
    assert report.problems == []
    assert finding_with(report, "Verified").level == "ok"
    assert finding_with(doctor(root), "Verified").text.startswith(f"Verified {events} event")
    apply_cure(finding_with(report, "Not checked"), root)
    assert finding_with(doctor(root), "1 proposal")
    monkeypatch.setenv("ANYMO_LOG_URL", f"postgresql:///none?host={root}")
    (problem,) = doctor(root).problems
    assert "Cannot reach the log" in problem.text
