"""Stores and transfer files as a newer Anymo might write them."""

import json

import msgspec
import pytest

from anymo import Workspace
from anymo.errors import NewerFormatError, SyncError
from anymo.sync.audit import audit
from anymo.sync.engine import Engine
from anymo.sync.format import blobs, heads
from anymo.sync.format.heads import ACTIVITY_SLOT, USER_SLOT
from anymo.sync.format.keys import Operator
from anymo.sync.remote import Remote
from anymo.sync.stores.opening import open_store
from anymo.sync.transfer.handover import Transfer
from anymo.sync.watching import watch

OPERATOR = Operator(bytes(range(32)))


class NewerWriter:
    """Edits a store's records as plain JSON, with the right keys and signature."""

    def __init__(self, folder):
        self.folder = folder
        self.url = str(folder)
        head = heads.verified((folder / "head").read_bytes(), OPERATOR.public.signing)
        self.remote = Remote(open_store(self.url, None, None), head, head.agent, OPERATOR)
        self.head = json.loads(msgspec.json.encode(head))
        self.head["sequence"] += 1
        self.manifests = json.loads(msgspec.json.encode(self.remote.manifests))

    def manifest(self, slot):
        return self.manifests[str(slot)]

    def blob(self, slot, label, data):
        ref = self.remote.slots.draft(slot, label, self.head["sequence"], data)
        return msgspec.to_builtins(ref)

    def first_part(self, slot):
        place = self.remote.manifests[slot].places(slot)[0]
        return place[1], self.remote.slots.read(*place)

    def put_part(self, slot, label, data):
        self.manifest(slot)["parts"][label] = ["another digest", self.blob(slot, label, data)]

    def edit_memory(self, edit):
        label, data = self.first_part(USER_SLOT)
        part = json.loads(data)
        edit(part)
        self.put_part(USER_SLOT, label, json.dumps(part).encode())

    def commit(self):
        for slot in (USER_SLOT, ACTIVITY_SLOT):
            data = json.dumps(self.manifest(slot)).encode()
            if self.head["slots"]:
                self.head["slots"][slot] = self.blob(slot, "manifest", data)
        for name, blob in self.remote.slots.drafted.items():
            (self.folder / "blobs" / name).write_bytes(blob)
        (self.folder / "head").write_bytes(heads.signed(self.head, OPERATOR))


@pytest.fixture
def newer(ws, tmp_path):
    ws.memory.save("db", "Postgres")
    ws.runs.start("a task").append("tool.called", {"call_id": "1", "tool": "shell"})
    Engine(ws, OPERATOR).sync(str(tmp_path / "store"))
    return NewerWriter(tmp_path / "store")


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "empty").mkdir()
    with Workspace.open(tmp_path / "empty") as workspace:
        yield workspace


def on_disk(workspace, store):
    files = [*store.rglob("*"), workspace.root / ".anymo/sync.json"]
    contents = {path: path.read_bytes() for path in files if path.is_file()}
    return contents, workspace.verify().events


def assert_writes_are_refused(workspace, newer):
    before = on_disk(workspace, newer.folder)
    for reupload in (False, True):
        with pytest.raises(NewerFormatError, match="Upgrade Anymo"):
            Engine(workspace, OPERATOR).sync(newer.url, reupload=reupload)
    assert on_disk(workspace, newer.folder) == before


def add_unknown_fields(part):
    for record in (part, *part["revisions"], *part["steps"]):
        record["novel"] = {"any": "shape"}


def test_unknown_fields_and_event_types_are_passed_over(newer, ws, empty):
    newer.head["novel"] = 1
    newer.manifest(USER_SLOT)["novel"] = 1
    newer.manifest(ACTIVITY_SLOT)["novel"] = 1
    newer.edit_memory(add_unknown_fields)
    label, text = newer.first_part(ACTIVITY_SLOT)
    line = b'{"ts":1,"kind":"novel.event","data":{},"novel":1}\n'
    newer.put_part(ACTIVITY_SLOT, label, text + line)
    newer.commit()
    Engine(empty, OPERATOR).restore(newer.url)
    assert empty.memory.get("db").value == "Postgres"
    assert [call["tool"] for call in audit(ws, None, OPERATOR).tool_calls] == ["shell"]
    empty.memory.save("cache", "Redis")
    Engine(empty, OPERATOR).sync()
    assert Engine(ws, OPERATOR).sync().received == 1


def unknown_verdict(part):
    part["steps"][0]["verdict"] = "expired"


UNREADABLE = {
    "head": lambda newer: newer.head.update(format=2, slots={}),
    "manifest": lambda newer: newer.manifest(USER_SLOT).update(format=2, parts=[]),
    "activity": lambda newer: newer.manifest(ACTIVITY_SLOT).update(format=3),
    "verdict": lambda newer: newer.edit_memory(unknown_verdict),
}


@pytest.mark.parametrize("change", UNREADABLE)
def test_a_higher_version_or_unknown_value_says_to_upgrade(newer, ws, empty, change):
    UNREADABLE[change](newer)
    newer.commit()
    ws.memory.save("cache", "Redis")
    assert_writes_are_refused(ws, newer)
    assert_writes_are_refused(empty, newer)
    with pytest.raises(NewerFormatError):
        Engine(empty, OPERATOR).restore(newer.url)
    assert empty.verify().events == 0
    if change in ("head", "activity"):
        with pytest.raises(NewerFormatError):
            audit(ws, None, OPERATOR)


ADDITIONS = {
    "slot": lambda newer: newer.head["slots"].append(newer.blob(USER_SLOT, "novel", b"\xff")),
    "memory part": lambda newer: newer.put_part(USER_SLOT, "vectors", b"\xff"),
    "activity part": lambda newer: newer.put_part(ACTIVITY_SLOT, "index", b"\xff"),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_store_with_an_unknown_slot_or_part_is_only_read(newer, ws, empty, addition):
    ADDITIONS[addition](newer)
    newer.commit()
    ws.memory.save("cache", "Redis")
    assert_writes_are_refused(ws, newer)
    assert_writes_are_refused(empty, newer)
    Engine(empty, OPERATOR).restore(newer.url)
    assert empty.memory.get("db").value == "Postgres"
    assert audit(ws, None, OPERATOR).matches_local_log


def test_a_newer_store_ends_a_watch(newer, ws):
    newer.head["format"] = 2
    newer.commit()
    with pytest.raises(NewerFormatError):
        next(watch(Engine(ws, OPERATOR).sync, None, ws.internals.log, 0.1, tell=pytest.fail))


def test_an_unsigned_version_is_damage(newer, ws):
    head = newer.folder / "head"
    head.write_bytes(head.read_bytes().replace(b'"format":1', b'"format":3'))
    with pytest.raises(SyncError, match="damaged"):
        Engine(ws, OPERATOR).sync()


def test_a_wrong_shape_is_damage(newer, ws):
    newer.edit_memory(lambda part: part["steps"][0].update(verdict=7))
    newer.commit()
    with pytest.raises(SyncError, match="malformed"):
        Engine(ws, OPERATOR).sync()


def transfer_file(first_line):
    sender = Operator.new()
    offer = {
        "agent": "0" * 32,
        "sender": str(sender.public),
        "recipient": str(OPERATOR.public),
        "token": None,
        "items": [{"key": "k", "value": "v", "type": "agent-learned", "novel": 1}],
        "novel": 1,
    }
    body = blobs.deflate(json.dumps(offer).encode(), "It")
    signed = sender.sign(first_line + body) + body
    return first_line + OPERATOR.public.seal(signed, "anymo/1 transfer")


def test_unknown_fields_of_a_transfer_file_are_passed_over(ws):
    assert Transfer(ws, OPERATOR).accept(transfer_file(b"anymo transfer 1\n")).added == ["k"]


@pytest.mark.parametrize("version", [3, 10])
def test_a_newer_transfer_file_says_to_upgrade(ws, version):
    with pytest.raises(NewerFormatError, match="transfer file"):
        Transfer(ws, OPERATOR).accept(transfer_file(b"anymo transfer %d\n" % version))
    assert ws.verify().events == 0
    assert not (ws.root / ".anymo/sync.json").exists()
