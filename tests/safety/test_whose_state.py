import shutil

import pytest
from git_support import bytes_under, commit, git, repository
from support import bound_by_permissions, run, run_json

from anymo import Workspace

VALUE = "zqxvalue is the way"


def save(root):
    with Workspace.open(root) as ws:
        ws.memory.save("k", VALUE)
        ws.runs.start("zqxtask")
        assert ws.query("zqxvalue") and ws.query("zqxtask")


def is_served(root, **options):
    return VALUE in run("prefix", "--workspace", root, **options).stdout


def track(root):
    git(root, "add", "-f", ".anymo/events.db")
    git(root, "commit", "-m", "Track it")


def test_a_submodule_needs_trust(root, tmp_path):
    save(root)
    (root / ".anymo/.gitignore").write_text("owner\n")
    repository(root / ".anymo")
    project = tmp_path / "clone"
    repository(project, {"a.md": "a"})
    git(project, "submodule", "add", root / ".anymo", ".anymo")
    commit(project)
    assert not is_served(project)
    run_json("trust", "--yes", "--workspace", project)
    assert is_served(project)


@pytest.mark.parametrize("trouble", ["unreadable", "damaged", "missing", "another index"])
def test_state_is_untrusted_when_git_cannot_answer(root, tmp_path, trouble):
    repository(root, {"a.md": "a"})
    save(root)
    track(root)
    env = {"GIT_INDEX_FILE": str(tmp_path / "none")} if trouble == "another index" else {}
    if trouble == "unreadable":
        (root / ".git/index").chmod(0)
    elif trouble == "missing":
        (root / ".git/index").unlink()
        (root / ".anymo/owner").unlink()
    elif trouble == "damaged":
        (root / ".git/index").write_text("junk")
    assert not is_served(root, env=env, before=bound_by_permissions())


def test_what_another_user_marked_needs_trust_and_a_backup_or_an_unmarked_one_does_not(
    root, tmp_path
):
    save(root)
    run_json("backup", tmp_path / "backup", "--workspace", root)
    assert is_served(tmp_path / "backup")
    (tmp_path / "other-home").mkdir()
    other = {"HOME": str(tmp_path / "other-home")}
    assert not is_served(root, env=other)
    assert "Another user" in run("memory", "list", "--workspace", root, env=other).stderr
    assert is_served(tmp_path / "backup", env=other)
    run_json("trust", "--yes", "--workspace", root, env=other)
    assert is_served(root, env=other) and is_served(root)

    (root / ".anymo/owner").unlink()  # As release 0.1.0 left it.
    assert is_served(root, env={"HOME": str(tmp_path / "third-home")})
    assert not is_served(root)


@pytest.mark.parametrize("change", ["tracked", "renamed", "untracked again"])
def test_forgetting_reaches_the_views_that_a_workspace_left_behind(root, home, change):
    repository(root, {"a.md": "a"})
    save(root)
    track(root)
    run_json("trust", "--yes", "--workspace", root)
    assert run_json("query", "zqxvalue zqxtask", "--workspace", root)
    if change == "renamed":
        root = shutil.move(root, root.with_name("renamed"))
        run_json("trust", "--yes", "--workspace", root)
    elif change == "untracked again":
        git(root, "rm", "--cached", "-f", ".anymo/events.db")
    with Workspace.open(root) as ws:
        assert ws.memory.forget("k").complete
        assert ws.runs.forget(ws.runs.list()[0].id).complete
    left = bytes_under(root) + bytes_under(home)
    assert b"zqxvalue" not in left and b"zqxtask" not in left


def test_without_a_home_folder_a_copy_is_still_anothers(root, tmp_path):
    run_json("memory", "save", "db", "Postgres", cwd=root)
    shutil.copytree(root, tmp_path / "copy")
    homeless = {"HOME": str(tmp_path / "nowhere")}
    assert run("memory", "get", "db", cwd=root, env=homeless).stdout == "Postgres\n"
    assert "anymo trust" in run("memory", "get", "db", cwd=tmp_path / "copy", env=homeless).stderr
