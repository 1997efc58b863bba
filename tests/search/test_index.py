import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest
from support import ANYMO, bound_by_permissions, large_tree, paths, run, run_json, write

from anymo import AnymoError, Workspace
from anymo.search.sources import files
from anymo.search.sources.walk import walk

INDEX = ".anymo/query/files.db"


def settle(ws):
    """Let the files age, so that the next query trusts their stamps instead of walking."""
    time.sleep(0.05)
    ws.status()


def test_every_kind_of_change_shows_in_the_next_answer(ws, root):
    write(root, {"a/b/one.md": "walrus", "a/.gitignore": ".gitignore\n"})
    before = (root / "a/b/one.md").stat()

    def edit_and_hide_it():
        write(root, {"a/b/one.md": "badger"})
        os.utime(root / "a/b/one.md", ns=(before.st_atime_ns, before.st_mtime_ns))

    for change, expected in [
        (edit_and_hide_it, ["a/b/one.md"]),
        (lambda: (root / "a/b/one.md").rename(root / "a/b/two.md"), ["a/b/two.md"]),
        (lambda: (root / "a/b").rename(root / "a/c"), ["a/c/two.md"]),
        (lambda: write(root, {"a/.gitignore": ".gitignore\nc/"}), []),
        (lambda: write(root, {"a/new.md": "a badger"}), ["a/new.md"]),
        (lambda: shutil.rmtree(root / ".anymo"), ["a/new.md"]),
        (lambda: (root / "a/new.md").unlink(), []),
    ]:
        settle(ws)
        change()
        assert paths(ws.query("badger")) == expected


def test_edits_faster_than_the_file_clock_are_seen(ws, root):
    for n in range(100, 160):
        write(root, {"a.md": f"walrus {n}"})
        assert ws.query("walrus")[0].snippet == f"walrus {n}"


@pytest.mark.parametrize("added", [{}, {"late.md": "badger"}])
def test_a_first_walk_counts_unless_the_root_changed_meanwhile(ws, root, monkeypatch, added):
    write(root, {"a.md": "walrus"})
    settle(ws)
    walks = []

    def slow_walk(*arguments):
        walks.append(walk(*arguments))
        if len(walks) == 1:
            write(root, added)
            time.sleep(0.05)
        return walks[-1]

    monkeypatch.setattr(files, "walk", slow_walk)
    shutil.rmtree(root / ".anymo")
    assert paths(ws.query("walrus")) == ["a.md"]
    assert paths(ws.query("badger")) == list(added)
    assert len(walks) == 1 + len(added)


def test_a_current_index_is_not_written(ws, root):
    write(root, {"a.md": "walrus"})
    ws.status()
    settle(ws)
    before = (root / INDEX).stat().st_mtime_ns
    assert paths(ws.query("walrus")) == ["a.md"]
    assert (root / INDEX).stat().st_mtime_ns == before


@pytest.mark.parametrize("seed", range(3))
def test_an_updated_index_ranks_as_a_rebuilt_one(ws, root, seed):
    chance = random.Random(seed)
    words = "walrus badger get_user parseFile 数据库 def class cache".split()
    for _ in range(12):
        for _ in range(25):
            path = (
                root / f"{chance.choice(words)}{chance.randrange(15)}.{chance.choice(['py', 'md'])}"
            )
            if path.exists() and chance.random() < 0.4:
                path.unlink()
            else:
                lines = (" ".join(chance.choices(words, k=9)) for _ in range(chance.randrange(300)))
                path.write_text("\n".join(lines))
        ws.status()
    queries = [*words, "walrus cache", "get user and parse file"]
    updated = [ws.query(text, mode="deep") for text in queries]
    ws.index()
    assert all(updated)
    assert [ws.query(text, mode="deep") for text in queries] == updated


def test_the_workspace_can_move(ws, root):
    write(root, {"a.md": "walrus"})
    hits = ws.query("walrus")
    with Workspace.open(root.rename(root.with_name("moved"))) as moved:
        assert moved.query("walrus") == hits


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data.replace(b'"files"', b'"files '),
        lambda data: data[:60] + bytes(4) + data[64:],  # An older format version.
    ],
)
def test_a_corrupt_or_outdated_index_is_rebuilt(ws, root, damage):
    write(root, {"a.md": "walrus"})
    hits = ws.query("walrus")
    for use in (lambda: None, ws.index):
        (root / INDEX).write_bytes(damage((root / INDEX).read_bytes()))
        use()
        assert ws.query("walrus") == hits


@pytest.mark.parametrize("pragma", ["application_id = 7", "user_version = 999"])
def test_a_foreign_or_newer_database_is_refused_untouched(ws, root, pragma):
    ws.status()
    with closing(apsw.Connection(str(root / INDEX))) as db:
        db.execute(f"PRAGMA {pragma}")
    before = (root / INDEX).read_bytes()
    for use in (ws.index, ws.status):
        with pytest.raises(AnymoError, match="left as it is"):
            use()
    assert (root / INDEX).read_bytes() == before


def test_queries_are_answered_during_a_rebuild(ws, root):
    write(root, {"a.md": "walrus", "b.md": "badger"})
    settle(ws)
    answers = []
    with Workspace.open(
        root, progress=lambda *_: answers.append(paths(ws.query("walrus")))
    ) as other:
        other.index()
    assert answers[:2] == [["a.md"], ["a.md"]]


def test_processes_and_threads_index_and_query_at_once(ws, root):
    large_tree(root)
    commands = [["index"], ["query", "topic7"], ["query", "topic7"], ["index"]]
    with ThreadPoolExecutor(8) as pool:
        processes = [pool.submit(run_json, *command, cwd=root) for command in commands]
        threads = [pool.submit(ws.query, "topic7") for _ in range(4)]
    assert [p.result()["results"][0]["path"] for p in processes[1:3]] == ["pkg/module7.py"] * 2
    assert [p.result()["index"]["documents"] for p in processes[::3]] == [{"code": 80}] * 2
    assert {t.result()[0].path for t in threads} == {"pkg/module7.py"}


def test_workers_import_nothing_from_the_workspace(root):
    large_tree(root)
    write(root, {"chardet.py": "open('ran', 'w')", "anymo/__init__.py": "open('ran', 'w')"})
    script = shutil.which("anymo", path=os.path.dirname(ANYMO[0]))
    done = subprocess.run([script, "status", "--json"], cwd=root, capture_output=True, check=True)
    assert json.loads(done.stdout)["index"]["documents"] == {"code": 82}
    assert not (root / "ran").exists()


def assert_one_line(done, said):
    assert done.returncode == 1
    assert len(done.stderr.strip().splitlines()) == 1
    assert said in done.stderr


def indexed_documents(root):
    with closing(apsw.Connection(str(root / INDEX))) as db:
        assert db.execute("PRAGMA integrity_check").get == "ok"
        return db.execute("SELECT count(*) FROM documents").get


@pytest.mark.parametrize("command", ["index", "status"])
def test_a_full_disk_gives_one_line_and_keeps_the_index(ws, root, command):
    write(root, {"a.md": "walrus"})
    ws.status()
    large_tree(root, 20)
    done = run(
        command,
        cwd=root,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert_one_line(done, "space")
    assert indexed_documents(root) == 1


def test_a_read_only_folder_answers_while_current_and_else_gives_one_line(ws, root):
    def query():
        return run("query", "walrus", cwd=root, before=bound_by_permissions())

    write(root, {"a.md": "walrus"})
    root.chmod(0o500)
    assert_one_line(query(), "Cannot write")
    root.chmod(0o700)
    ws.status()
    settle(ws)
    (root / INDEX).chmod(0o400)
    assert "a.md:1" in query().stdout
    write(root, {"b.md": "new"})
    assert_one_line(query(), "read-only")
    assert indexed_documents(root) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_update_keeps_the_last_good_index(ws, root, number):
    write(root, {"a.md": "walrus"})
    ws.status()
    large_tree(root, 160)
    child = subprocess.Popen(
        [*ANYMO, "status"], cwd=root, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while not (root / f"{INDEX}-journal").exists():
        assert child.poll() is None
        time.sleep(0.005)
    os.killpg(child.pid, number)
    _, child.stderr = child.communicate()
    if number == signal.SIGINT:
        assert_one_line(child, "Interrupted")
    assert indexed_documents(root) == 1
    assert ws.query("topic7")[0].path == "pkg/module7.py"
