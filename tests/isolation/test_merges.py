import shutil
import subprocess
import sys
from itertools import count

import pytest
from support import needs, tree, write

from anymo import AnymoError, ConflictError, Workspace

LINES = "".join(f"line {n}\r\n" for n in range(20))


def test_only_a_worker_whose_whole_change_is_harmless_merges_by_itself(ws, root):
    write(root, {"old.txt": "old"})
    tx = ws.transaction()
    tx.overlay("clean").write("notes/plan.md", "plan")
    tx.overlay("mixed").write("half.md", "half")
    tx.overlay("mixed").write("old.txt", "new")
    tx.overlay("one").write("same.md", "1")
    tx.overlay("two").write("same.md", "2")
    report = tx.merge()
    assert (report.merged, report.conflicts) == (["notes/plan.md"], ["same.md"])
    assert report.needs_approval == ["half.md", "old.txt"]
    assert sorted(tree(root)) == ["notes", "notes/plan.md", "old.txt"]
    assert ws.runs.summary(tx.id).status == "waiting"
    tx.discard("two")
    assert tx.merge().merged == ["same.md"] and tx.approve("mixed").merged == ["half.md", "old.txt"]
    assert [(root / name).read_text() for name in ("same.md", "old.txt")] == ["1", "new"]
    state = ws.runs.replay(tx.id)
    assert state.status == "completed" and not state.pending_approvals


@pytest.mark.parametrize(
    ("appears", "why"),
    [("d/a", "has changed"), ("d/a/b", "is a folder"), ("d", "needs a folder"), ("D/x", "in case")],
)
def test_what_appeared_since_the_snapshot_is_a_conflict(ws, root, appears, why):
    (tx := ws.transaction()).overlay("w").write("d/a", "theirs")
    write(root, {appears: "mine"})
    before, report = tree(root), tx.merge()
    assert report.conflicts == ["d/a"] and why in report.workers[0].reasons["d/a"]
    with pytest.raises(ConflictError, match=why):
        tx.approve("w")
    assert tree(root) == before


def test_a_write_over_a_newer_file_is_kept_and_needs_force(ws, root):
    write(root, {"a": "old"})
    tx = ws.transaction()
    write(root, {"a": "newer"})
    tx.overlay("w").write("a", "theirs")
    assert tx.merge().conflicts == ["a"]
    assert "-newer" in tx.review("w").diff and "would be lost" in tx.review("w").warnings[0]
    assert tx.approve("w", force=True).merged == ["a"] and (root / "a").read_text() == "theirs"


def test_edits_to_separate_parts_are_offered_as_a_three_way_merge(ws, root):
    needs("git")
    write(root, {"a": LINES})
    tx = ws.transaction()
    tx.overlay("top").edit("a", "line 0\n", "top\n")
    tx.overlay("end").edit("a", "line 19\n", "end\n")
    write(root, {"a": LINES.replace("line 10", "mine")})
    report = tx.merge()
    assert report.conflicts == ["a"] and "three-way" in report.workers[0].reasons["a"]
    tx.approve("top")
    with pytest.raises(ConflictError, match="last shown"):
        tx.approve("end")
    assert tx.review("end").combined == tx.approve("end").merged == ["a"]
    expected = LINES.replace("line 0", "top").replace("line 10", "mine").replace("line 19", "end")
    assert (root / "a").read_bytes() == expected.encode()


@pytest.mark.parametrize("who", ["worker", "person"])
def test_an_approval_holds_only_for_what_was_shown(ws, root, who):
    write(root, {"a": "old"})
    (tx := ws.transaction()).overlay("w").write("a", "shown")
    shown = tx.review("w")
    tx.overlay("w").write("a", "swapped") if who == "worker" else write(root, {"a": "edited"})
    before, _ = tree(root), tx.merge()
    with pytest.raises(ConflictError, match="last shown"):
        tx.approve("w", force=True)
    tx.review("w")  # Someone else looks.
    with pytest.raises(ConflictError, match="last shown"):
        tx.approve("w", digest=shown.digest, force=True)
    assert tree(root) == before


@pytest.mark.parametrize("path", [".claude/settings.json", "config/settings.json", "rules.md"])
def test_a_link_does_not_hide_what_a_tool_obeys(ws, root, path):
    (root / "config").mkdir()
    (root / ".claude").symlink_to("config")
    (root / "AGENTS.md").symlink_to("rules.md")
    (tx := ws.transaction()).overlay("w").write(path, "{}")
    assert "obeyed" in str(tx.merge().workers[0].reasons)


@pytest.mark.parametrize(
    ("path", "content", "why"),
    [("A", "x", "in case"), ("a/b", "x", "needs a folder"), ("moved", b"\0\1", "an artifact")],
)
def test_a_change_at_odds_with_itself_is_not_simply_approved(ws, root, path, content, why):
    write(root, {"old": b"\0\1"})
    overlay = (tx := ws.transaction()).overlay("w")
    overlay.delete("old")
    overlay.write("a", "x")
    overlay.write(path, content)
    tx.merge()
    with pytest.raises(ConflictError, match=why):
        tx.approve("w")


def test_an_agent_cannot_decide(ws, monkeypatch):
    (tx := ws.transaction()).overlay("w").write("Makefile", "all:")
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    assert tx.merge().needs_approval == ["Makefile"]
    for decide in (tx.approve, tx.discard):
        with pytest.raises(AnymoError, match="agent may not"):
            decide("w")


def merging(root, id, call, before=()):
    code = f"import sys, anymo; anymo.Workspace.open(sys.argv[1]).transaction('{id}').{call}"
    return subprocess.Popen(
        [*before, sys.executable, "-B", "-c", code, root], stderr=subprocess.PIPE, text=True
    )


def test_two_merges_at_once_take_turns(ws, root):
    transactions = [ws.transaction(), ws.transaction()]
    for tx in transactions:
        for n in range(40):
            tx.overlay("w").write(f"f{n}", tx.id)
    children = [merging(root, tx.id, "merge()") for tx in transactions * 2]
    assert [child.communicate()[1] for child in children] == [""] * 4
    assert len({content for content, _ in tree(root).values()}) == 1
    assert sorted(len(tx.status().conflicts) for tx in transactions) == [0, 40]


def stage_a_bit_of_everything(root):
    write(root, {"edit": "old", "sub/gone": "old", "turns": "a file"})
    (root / "sub/gone").chmod(0o700)
    with Workspace.open(root) as ws:
        overlay = (tx := ws.transaction()).overlay("w")
        overlay.delete("sub/gone")
        overlay.delete("turns")
        for path in ("edit", "turns/into/a-folder", "last"):
            overlay.write(path, "new")
        assert not tx.merge().conflicts
        return tx.id


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("calls", ["write", "fsync,fdatasync", "/^rename", "/^(unlink|mkdir)"])
def test_a_fault_at_any_step_leaves_the_tree_as_before_or_as_after(root, fault, calls):
    needs("strace")
    id, before, outcomes = stage_a_bit_of_everything(root), tree(root), []
    with Workspace.open(shutil.copytree(root, root.with_name("whole"))) as ws:
        ws.transaction(id).approve("w")
        after = tree(ws.root)
    for step in count(1):
        copy, trace = shutil.copytree(root, root.with_name(f"{step}")), root.with_name("trace")
        tracer = [
            "strace",
            "-o",
            trace,
            f"-etrace={calls}",
            f"-einject={calls}:{fault}:when={step}",
        ]
        child = merging(copy, id, "approve('w')", tracer)
        errors = child.communicate()[1]
        if "error" in fault:  # It survived, so it must not wait for the next command.
            assert tree(copy) in (before, after) and (not errors or "anymo.errors." in errors)
        with Workspace.open(copy) as ws:
            outcomes.append(is_merged := ws.transaction(id).status().workers[0].status == "merged")
            assert tree(copy) == (after if is_merged else before) and ws.verify().ok
            assert is_merged or (child.returncode and ws.transaction(id).approve("w").merged)
            assert tree(copy) == after
        if child.returncode == 0 and "INJECTED" not in trace.read_text():
            break
    assert False in outcomes and True in outcomes


def test_a_rollback_spares_what_was_edited_after_the_kill(root):
    needs("strace")
    id, before = stage_a_bit_of_everything(root), tree(root)
    kill = ["strace", "-o", "/dev/null", "-einject=renameat,renameat2:signal=KILL:when=3"]
    merging(root, id, "approve('w')", kill).communicate()
    assert (root / "edit").read_text() == "new"
    write(root, {"edit": "mine"})
    with Workspace.open(root) as ws:
        assert ws.runs.events(id)[-1].payload["edited_since"] == ["edit"]
    assert tree(root) == before | {"edit": (b"mine", before["edit"][1])}
