import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import KEY, stored_bytes, tree, write

from anymo import AnymoError, ConflictError, Workspace

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


def test_a_worker_sees_the_snapshot_and_its_own_changes_and_nobody_else_does(ws, root):
    write(root, {"a.txt": "one\n", "old/b.txt": "two\n"})
    before, tx = tree(root), ws.transaction()
    own, other = tx.overlay("w1"), tx.overlay("w2")
    own.edit("a.txt", "one", "1")
    own.write("new/c.txt", "three")
    own.delete("old/b.txt")
    assert (own.read("a.txt"), own.read("./new/c.txt")) == ("1\n", "three")
    assert (own.names_in(), own.names_in("old")) == (["a.txt", "new/", "old/"], [])
    assert (other.read("a.txt"), other.names_in()) == ("one\n", ["a.txt", "old/"])
    for overlay, path in ((own, "old/b.txt"), (other, "new/c.txt")):
        with pytest.raises(AnymoError, match="no file"):
            overlay.read(path)
    assert tree(root) == before and b"two" not in (root / ".anymo/events.db").read_bytes()


def test_every_call_takes_a_path_object(ws, root):
    write(root, {"a.txt": "one", "d/b.txt": "two"})
    overlay = ws.transaction().overlay("w")
    overlay.write(Path("d/c.txt"), "three")
    overlay.edit(Path("d/b.txt"), "two", "2")
    overlay.delete(Path("a.txt"))
    assert overlay.read(Path("d/b.txt")) == "2"
    assert overlay.names_in(Path()) == ["d/"]
    assert overlay.names_in(Path("d")) == ["b.txt", "c.txt"]


def test_opening_copies_no_content(ws, root):
    write(root, {"a.txt": "zebrabase"})
    ws.transaction()
    assert b"zebrabase" not in stored_bytes(root)


def test_a_later_change_gives_the_old_content_or_a_conflict(ws, root):
    for attempt in range(20):  # Most of these fall within one tick of the file system's clock.
        write(root, dict.fromkeys(("read", "edited", "deleted", "d/moved"), "old"))
        write(root, {"e/moved": "new"})
        overlay, times = ws.transaction().overlay("w"), (root / "edited").stat()
        assert overlay.read("read") == "old"
        write(root, dict.fromkeys(("read", "edited", f"added{attempt}"), "new"))
        os.utime(root / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
        (root / "deleted").unlink()
        shutil.rmtree(root / "d")
        (root / "e").rename(root / "d")
        assert overlay.read("read") == "old" and f"added{attempt}" not in overlay.names_in()
        for path in ("edited", "deleted", "d/moved"):
            with pytest.raises(ConflictError, match=path):
                overlay.read(path)
        with pytest.raises(AnymoError, match="no file"):
            overlay.read(f"added{attempt}")


def test_staged_work_keeps_its_exact_bytes_through_a_restart_and_a_move(root):
    exact, name = f"key = '{KEY}'\r\n\ufeffend".encode(), os.fsdecode(b"caf\xe9.txt")
    with Workspace.open(root) as ws:
        (tx := ws.transaction()).overlay("w").write(name, exact)
    with Workspace.open(shutil.move(root, root.with_name("moved"))) as ws:
        again = ws.transaction(tx.id[:8])
        assert again.overlay("w").read_bytes(name) == exact
        assert again.merge().merged == [name] and (ws.root / name).read_bytes() == exact
        assert KEY.encode() not in stored_bytes(ws.root) and ws.verify().ok
        assert ws.runs.summary(tx.id).status == "completed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_merge_keeps_mode_encoding_and_line_endings(ws, root, encoding):
    write(root, {"run": "café one\r\nthé two\r\n".encode(encoding)})
    (root / "run").chmod(0o751)
    (tx := ws.transaction()).overlay("w").write("run", "café 1\nthé 2\n")
    assert tx.merge().needs_approval == tx.approve("w").merged == ["run"]
    assert tree(root) == {"run": ("café 1\r\nthé 2\r\n".encode(encoding), 0o751)}


def test_binary_output_becomes_an_artifact(ws, root):
    overlay = (tx := ws.transaction()).overlay("w")
    overlay.write("chart.png", PNG)
    overlay.write("report.md", "See the chart.")
    assert overlay.read_bytes("chart.png") == PNG
    report = tx.merge()
    assert (report.merged, report.artifacts, [*tree(root)]) == (
        ["report.md"],
        ["chart.png"],
        ["report.md"],
    )
    (made,) = (e.payload for e in ws.runs.events(tx.id) if e.type == "artifact.created")
    assert ws.runs.read_artifact(made["sha256"]) == PNG


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "/tmp/x",
        "out/x",
        "in/config",
        ".anymo/x",
        ".GIT/x",
        "a/.git/x",
        "",
        "x\0",
        "n" * 300,
    ],
)
def test_an_escape_raises_at_once(ws, root, path):
    (root / "out").symlink_to(root.parent)
    (root / "in").symlink_to(".git")
    overlay = (tx := ws.transaction()).overlay("w")
    for attempt in (lambda: overlay.write(path, "x"), lambda: overlay.delete(path)):
        with pytest.raises(AnymoError):
            attempt()
    assert tx.merge().workers == []


@pytest.mark.parametrize("target", ["..", ".git", "elsewhere"])
def test_a_link_that_appears_later_is_caught_at_the_merge(ws, root, target):
    write(root, {".git/HEAD": "", "elsewhere/y": ""})
    tx = ws.transaction()
    tx.overlay("w").write("d/x", "x")
    tx.overlay("fine").write("ok", "x")
    (root / "d").symlink_to(target)
    report = tx.merge()
    assert (report.conflicts, report.merged) == (["d/x"], ["ok"])
    with pytest.raises(ConflictError, match=r"link|closed"):
        tx.approve("w", force=True)
    assert not (root / target / "x").exists()


def test_deleting_a_link_does_not_delete_its_target(ws, root):
    write(root, {"a": "x"})
    (root / "link").symlink_to("a")
    with pytest.raises(AnymoError, match="is a link"):
        ws.transaction().overlay("w").delete("link")


def test_work_that_cancels_out_leaves_nothing(ws, root):
    write(root, {"a": "same"})
    overlay = (tx := ws.transaction()).overlay("w")
    overlay.write("a", "other")
    overlay.write("a", "same")
    overlay.write("b", "passing")
    overlay.delete("b")
    report = tx.merge()
    assert (report.merged, report.needs_approval, report.workers[0].status) == ([], [], "unchanged")
    assert not any((root / ".anymo/pending").iterdir())


def test_a_transaction_can_be_used_again_after_its_merge(ws):
    tx = ws.transaction()
    for name in "ab":
        tx.overlay(name).write(name, "x")
        assert ws.transaction(tx.id).overlay(name).read(name) == "x"
        assert tx.merge().merged == [name] and tx.merge().merged == []


def test_threads_share_a_transaction(ws):
    tx = ws.transaction()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: tx.overlay(f"w{n % 8}").write(f"f{n}", "x"), range(80)))
    assert len(tx.merge().merged) == 80


def test_forgetting_a_transaction_erases_its_staged_bytes(ws, root):
    (tx := ws.transaction()).overlay("w").write("a", "zebrabase")
    ws.runs.forget(tx.id)
    assert b"zebrabase" not in stored_bytes(root)
    with pytest.raises(AnymoError, match="forgotten"):
        tx.merge()


def test_a_worker_whose_bytes_were_changed_merges_nothing(ws, root):
    tx = ws.transaction()
    for worker, path in (("hurt", "a"), ("hurt", "b"), ("fine", "c")):
        tx.overlay(worker).write(path, f"text of {path}")
    for file in (root / ".anymo/pending" / tx.id).iterdir():
        file.write_bytes(file.read_bytes().replace(b"text of a", b"text of x"))
    tx = ws.transaction(tx.id)
    assert tx.merge().merged == ["c"]
    with pytest.raises(AnymoError, match="is gone"):
        tx.approve("hurt", force=True)
    tx.discard("hurt")
    assert ws.runs.summary(tx.id).status == "completed"


def test_a_file_that_became_a_link_is_a_conflict(ws, root):
    write(root, {"a": "old", "b": "other"})
    overlay = ws.transaction().overlay("w")
    (root / "a").unlink()
    (root / "a").symlink_to("b")
    with pytest.raises(ConflictError, match="changed"):
        overlay.read("a")
    with pytest.raises(AnymoError, match="names a folder"):
        overlay.write("d/", "x")


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le"])
def test_an_edit_keeps_the_byte_order(ws, root, encoding):
    write(root, {"a": "\ufeffone two".encode(encoding)})
    overlay = ws.transaction().overlay("w")
    overlay.edit("a", "two", "2")
    assert overlay.read_bytes("a") == "\ufeffone 2".encode(encoding)
