"""An error in a caller's own code reaches the caller as it is, and is never taken for damage."""

import asyncio
import enum
import json
from contextlib import closing, contextmanager

import apsw
import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from anymo.errors import InputError, NotFoundError
from anymo.integrations.coding_agents.transcript_import import import_file
from anymo.integrations.langgraph import AnymoSaver, AnymoStore
from anymo.integrations.openai_agents import AnymoSession
from anymo.log.stores.sqlite import SqliteStore

ERRORS = [
    UnicodeDecodeError("utf-8", b"\xff", 0, 1, "the caller's"),
    apsw.SQLError("the caller's"),
    EOFError("the caller's"),
]


@pytest.fixture(params=ERRORS, ids=lambda error: type(error).__name__)
def error(request):
    return request.param


@pytest.fixture
def fail(error):
    def raise_it(*_):
        raise error

    return raise_it


@contextmanager
def unchanged(error):
    with pytest.raises(type(error)) as raised:
        yield
    assert raised.value is error


def test_from_a_payload_object(ws, error, fail):
    class Lazy(dict):
        items = fail

    run = ws.runs.start("task")
    with unchanged(error):
        run.append("note", {"inner": Lazy(a=1)})
    with unchanged(error):
        AnymoStore(ws).put(("notes",), "k", Lazy(a=1))
    with unchanged(error):
        asyncio.run(AnymoSession("s", ws).add_items([{"inner": Lazy(a=1)}]))
    assert ws.verify().ok


def test_from_an_iterable(ws, error, fail):
    run = ws.runs.start("task")
    with unchanged(error):
        run.append_batch(map(fail, [1]))
    with unchanged(error):
        ws.runs.forget(run.id, map(fail, [1]))


def test_from_a_serializer(ws, error, fail):
    class Broken(JsonPlusSerializer):
        dumps_typed = fail

    config = {"configurable": {"thread_id": "t", "checkpoint_id": "1"}}
    with unchanged(error):
        AnymoSaver(ws, serde=Broken()).put_writes(config, [("n", 1)], "task")


def test_from_the_progress_of_an_import(ws, tmp_path, error):
    def fail_before_the_end(done, size):
        if done < size:
            raise error

    path = tmp_path / "t.jsonl"
    path.write_text(json.dumps({"conversation": "c", "text": "hi"}))
    with unchanged(error):
        import_file(ws, path, fail_before_the_end, learn=False)


def test_from_the_records_that_a_store_loads(ws, tmp_path, error):
    def records(start):
        yield from ws.internals.log.store.read(None, start)
        raise error

    ws.runs.start("task")
    with closing(SqliteStore(tmp_path)) as copy:
        with unchanged(error):
            copy.load(records)
        assert copy.last() is None


def test_from_the_block_that_moves_a_log(ws, error):
    run = ws.runs.start("task")
    with unchanged(error), ws.internals.log.store.leaving():
        raise error
    assert run.append("note").seq == 1


def test_an_enum_as_the_type_does_not_damage_the_log(ws):
    kind = enum.Enum("Kind", {"NOTE": "note"}, type=str)
    run = ws.runs.start("task")
    run.append(kind.NOTE)
    assert ws.verify().ok
    assert ws.runs.events(run.id)[1].type == "note"


def test_a_fractional_number_forgets_no_event(ws):
    run = ws.runs.start("task")
    run.append("note")
    with pytest.raises(NotFoundError):
        ws.runs.forget(run.id, [0.5])


@pytest.mark.parametrize("name", ["count", "password"])
def test_a_number_too_long_for_json_is_bad_input(ws, name):
    with pytest.raises(InputError, match="not JSON"):
        ws.runs.start("task").append("note", {name: 10**5000})
