"""Which workspace a folder has: worktrees, submodules, parents and moves."""

import json

import platformdirs
import pytest
from git_support import Person, commit, git, repository
from support import write

from anymo.storage.layout import data_folder


@pytest.fixture
def main(root):
    main = Person(repository(root, {"walrus.py": "walrus = 1", "db/a.sql": ""}))
    main.save("undo", "Migrations can be undone", "--path", "db/**")
    return main


def worktree(main, path):
    git(main.root, "worktree", "add", "-q", "--detach", path)
    return Person(main.root / path)


def found(person, text):
    return [hit["path"] for hit in person.json("query", text, "--source", "files")["results"]]


@pytest.mark.parametrize("path", ["../feature", ".claude/worktrees/a", "trees/[b]"])
def test_a_worktree_shares_memory_and_searches_its_own_files(main, path):
    tree = worktree(main, path)
    write(tree.root, {"new.py": "narwhal = 1"})
    tree.save("new", "Saved in the worktree")
    assert list(tree.values()) == ["new", "undo"] and not (tree.root / ".anymo").exists()
    assert (found(tree, "narwhal"), found(main, "narwhal")) == (["new.py"], [])
    assert found(main, "walrus") == found(tree, "walrus") == ["walrus.py"]
    assert "shares the memory" in tree.run("status").stdout
    git(main.root, "worktree", "remove", "--force", path)
    assert list(main.values()) == ["new", "undo"]


def test_a_worktree_shares_settings_and_trust(main):
    write(main.root, {".anymo/runtimes.toml": '[runtimes.a]\ncommand = ["true"]'})
    tree = worktree(main, "../feature")
    assert tree.json("status")["untrusted"] == [".anymo/runtimes.toml"]
    main.json("trust", "--yes")
    assert tree.json("status")["untrusted"] == []


def test_a_hook_follows_the_agent_into_a_worktree(main):
    tree = worktree(main, ".claude/worktrees/a")
    read = {"tool_name": "Read", "tool_input": {"file_path": str(tree.root / "db/a.sql")}}
    event = {"hook_event_name": "PostToolUse", "cwd": str(tree.root), **read}
    assert "undone" in main.hook("--workspace", main.root, **event)
    assert "undone" in main.hook(env={"CLAUDE_PROJECT_DIR": str(main.root)}, **event)
    assert len(main.json("runs")["runs"]) == 2


def test_connect_in_a_worktree_writes_where_clients_read(main):
    worktree(main, "../feature").json("connect", "codex", "--yes")
    assert (main.root / ".codex/hooks.json").exists()


def test_a_worktree_keeps_a_workspace_of_its_own_but_not_a_mere_index(main, tmp_path):
    tree = worktree(main, "../feature")
    write(tree.root, {".anymo/query/files.db": ""})
    assert list(tree.values()) == ["undo"]
    (tmp_path / "own").mkdir()
    Person(tmp_path / "own").save("own", "Its own")
    (tmp_path / "own/.anymo/events.db").rename(tree.root / ".anymo/events.db")
    assert list(tree.values()) == ["own"]


def test_the_worktrees_of_a_bare_repository_share_one_workspace(main, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", main.root, "bare.git")
    first, second = (worktree(Person(tmp_path / "bare.git"), f"../{name}") for name in "ab")
    first.save("k", "v")
    assert second.values() == {"k": "v"} and found(second, "walrus") == ["walrus.py"]


def test_a_folder_cannot_claim_to_be_a_worktree(main, tmp_path):
    tree = worktree(main, "../feature")
    write(tmp_path / "archive", {".git": (tree.root / ".git").read_text()})
    archive = Person(tmp_path / "archive")
    assert archive.values() == {} and "git worktree repair" in archive.run("status").stdout


def test_a_worktree_notices_the_common_exclude_file(main):
    tree = worktree(main, "../feature")
    write(tree.root, {"scratch.py": "narwhal"})
    assert found(tree, "narwhal") == found(tree, "narwhal") == ["scratch.py"]
    write(main.root, {".git/info/exclude": "scratch.py"})
    assert found(tree, "narwhal") == []


def test_a_tracked_file_is_found_although_it_matches_gitignore(main):
    files = dict.fromkeys(["out/a.py", "out/b.py", "node_modules/c.js"], "narwhal")
    write(main.root, {**files, ".gitignore": "out/\nnode_modules/"})
    assert found(main, "narwhal") == []
    git(main.root, "add", "-f", "out/a.py", "node_modules/c.js")
    assert found(main, "narwhal") == ["out/a.py"]


def test_a_repository_passes_over_a_parent_that_holds_only_an_index(tmp_path):
    parent = Person(tmp_path)
    first, second = (Person(repository(tmp_path / name)) for name in "ab")
    parent.json("query", "shop")
    first.save("k", "Of the first")
    assert second.values() == {} and (first.root / ".anymo").is_dir()


def test_a_parent_that_holds_memory_is_shared_and_status_says_so(tmp_path):
    inner = Person(repository(tmp_path / "deep/a"))
    Person(tmp_path).save("k", "Of the parent")
    assert inner.values() == {"k": "Of the parent"}
    assert "shared by the repositories in it (deep/a)" in inner.run("status").stdout


def test_a_submodule_belongs_to_its_parent(tmp_path):
    parent = repository(tmp_path / "parent")
    git(parent, "submodule", "add", "-q", repository(tmp_path / "library"), "lib")
    commit(parent)
    Person(parent / "lib").save("k", "v")
    assert Person(parent).values() == {"k": "v"}


def test_a_moved_project_keeps_memory_trust_and_hooks_and_says_what_to_run(main, tmp_path):
    write(main.root, {".anymo/runtimes.toml": '[runtimes.a]\ncommand = ["true"]'})
    main.json("trust", "--yes")
    main.json("connect", "claude-code", "--yes")
    moved = Person(main.root.rename(tmp_path / "renamed"))
    assert "undone" in moved.hook("--client", "claude-code", "--workspace", main.root)
    status = moved.json("status")
    assert status["untrusted"] == [] and "anymo connect claude-code" in json.dumps(
        status["notices"]
    )
    moved.json("connect", "claude-code", "--yes")
    assert moved.json("status")["notices"] == []


def test_tracked_memory_is_not_served_when_git_refuses_the_checkout(main):
    git(main.root, "add", "-f", ".anymo")
    main.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    assert "anymo trust" in main.run("memory", "list").stderr and main.hook() == ""


@pytest.mark.parametrize("variables", [{}, {"XDG_DATA_HOME": "/data"}, {"HOME": "/home/a/"}])
def test_the_data_folder_is_the_one_that_the_system_names(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert data_folder() == platformdirs.user_data_path("anymo")
