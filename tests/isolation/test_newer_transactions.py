"""What a newer Anymo, or another process, did to a transaction is not taken for damage."""

import inspect

import msgspec
import pytest
from support import tree, write

from anymo.errors import DamagedLogError, NewerFormatError
from anymo.isolation.findings import Findings
from anymo.isolation.overlay import Overlay
from anymo.isolation.patches import Patch
from anymo.isolation.transaction import Transaction
from anymo.log import records


def append_as_newer(ws, run_id, event):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "EVENT_VERSION", records.EVENT_VERSION + 1)
        ws.internals.log.append(run_id, [event])


def stage(ws, tx, data, **fields):
    name = ws.internals.pending.keep(tx.id, data)
    event = {"worker": "w", "action": "create", "path": "a.txt", "pending": name, **fields}
    ws.internals.log.append(tx.id, [("patch.staged", event)])


def test_unknown_fields_of_a_patch_and_its_event_are_passed_over(ws, root):
    tx = ws.transaction()
    fields = msgspec.msgpack.decode(Patch("a.txt", b"new", None).encode())
    stage(ws, tx, msgspec.msgpack.encode([*fields, "added later"]), colour="blue")
    assert tx.merge().merged == ["a.txt"]
    assert (root / "a.txt").read_text() == "new"


def test_an_unknown_field_of_a_snapshot_is_passed_over(ws, root):
    write(root, {"a.txt": "old"})
    tx = ws.transaction()
    listings = msgspec.msgpack.decode(ws.internals.staging(tx.id).snapshot().encoded)
    longer = {folder: [*fields, "added later"] for folder, fields in listings.items()}
    name = ws.internals.pending.keep(tx.id, msgspec.msgpack.encode(longer))
    ws.internals.log.append(tx.id, [("transaction.opened", {"pending": name})])
    assert ws.internals.staging(tx.id).workers.snapshot == name
    assert ws.transaction(tx.id).overlay("w").read("a.txt") == "old"


def test_an_unknown_event_type_makes_no_worker(ws):
    tx = ws.transaction()
    ws.internals.log.append(tx.id, [("worker.praised", {"worker": "nobody"})])
    assert tx.status().workers == []


@pytest.mark.parametrize("what", ["action", "version"])
def test_what_cannot_be_passed_over_asks_for_an_upgrade_and_changes_nothing(ws, root, what):
    tx = ws.transaction()
    tx.overlay("w").write("b.txt", "harmless")
    if what == "action":
        stage(ws, tx, Patch("a.txt", b"target", None).encode(), action="link")
    else:
        append_as_newer(ws, tx.id, ("worker.finished", {"worker": "w"}))

    def on_disk():
        staged = sorted((root / ".anymo/pending" / tx.id).iterdir())
        return tree(root), staged, list(ws.internals.log.read(tx.id))

    before = on_disk()
    for call in (tx.status, tx.merge, lambda: tx.approve("w"), lambda: tx.discard("w")):
        with pytest.raises(NewerFormatError, match="Upgrade"):
            call()
    assert on_disk() == before


def test_a_patch_that_another_process_has_just_merged_is_not_missing(ws):
    tx = ws.transaction()
    tx.overlay("w").write("a.txt", "new")
    other = ws.internals.staging(tx.id)  # It has read the events, and not yet the patch.
    tx.merge()
    (worker,) = Findings(other).report([]).workers
    assert (worker.status, worker.error) == ("merged", None)


def test_a_patch_that_is_really_gone_is_still_damage(ws):
    tx = ws.transaction()
    tx.overlay("w").write("a.txt", "new")
    ws.internals.pending.clear(tx.id)
    with pytest.raises(DamagedLogError, match="is gone"):
        ws.transaction(tx.id).review("w")


@pytest.mark.parametrize("public", [Transaction, Overlay])
def test_help_explains_every_argument(public):
    for name, method in inspect.getmembers(public, inspect.isfunction):
        if not name.startswith("_"):
            for argument in list(inspect.signature(method).parameters)[1:]:
                assert f"{argument}: " in method.__doc__, (name, argument)
