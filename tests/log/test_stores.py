"""The contract that every store keeps."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from in_memory_store import InMemoryStore as MemoryStore

from anymo import ConflictError
from anymo.log.events import Log
from anymo.log.records import ERASURE
from anymo.log.stores.membership import Membership
from anymo.log.stores.postgres import PostgresStore
from anymo.log.stores.sqlite import SqliteStore
from anymo.log.verify import verify
from anymo.log.views import Follower
from anymo.safety.trust import Trust
from anymo.storage.layout import StateFolder


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def new_log(request, tmp_path_factory):
    stores = []

    def make():
        folder = tmp_path_factory.mktemp("log")
        if request.param == "postgres":
            member = Membership(StateFolder(folder, create=True), Trust(folder))
            url = request.getfixturevalue("postgres").url()
            stores.append(PostgresStore(url, folder.name, member))
        else:
            stores.append(SqliteStore(folder) if request.param == "sqlite" else MemoryStore())
        return Log(stores[-1])

    yield make
    for store in stores:
        store.close()


@pytest.fixture
def log(new_log):
    return new_log()


def test_an_empty_store(log):
    store = log.store
    assert (list(store.read()), store.last(), store.at(1), store.streams("a")) == (
        [],
        None,
        None,
        [],
    )
    assert log.append("a", []) == []
    assert verify(store, verify(store).checkpoint).ok


def test_streams_count_from_zero_and_the_log_from_one(log):
    log.append("a1", [("x", 0), ("y", 1)])
    log.append("b", [("y", 2)])
    log.append("a2", [("x", 3)])
    log.append("a1", [("x", 4)])
    assert [(e.position, e.seq) for e in log.read()] == [(1, 0), (2, 1), (3, 0), (4, 0), (5, 2)]
    assert [e.payload for e in log.read("a1", 1)] == [1, 4]
    assert [e.payload for e in log.read(start=3, types=["x"])] == [3, 4]
    assert log.store.last("b") == log.store.at(3)
    assert (log.store.streams("x"), log.store.streams("x", "a1")) == (["a2", "a1"], ["a1"])


@pytest.mark.parametrize("expected", [0, 2])
def test_a_conflict_writes_nothing(log, expected):
    log.append("a", [("x", 0)], expected_seq=0)
    with pytest.raises(ConflictError, match="number 1"):
        log.append("a", [("x", 1), ("x", 2)], expected_seq=expected)
    assert [e.payload for e in log.read()] == [0]


def test_of_racing_writers_one_wins_each_number(log):
    def attempt(seq):
        try:
            return log.append("a", [("x", seq)], expected_seq=seq)[0].seq
        except ConflictError:
            return None

    with ThreadPoolExecutor(6) as pool:
        for seq in range(10):
            assert [won for won in pool.map(attempt, [seq] * 6) if won is not None] == [seq]


def test_a_long_read_crosses_pages(log):
    log.append("a", [("x", "y" * (900_000 if n < 9 else 1)) for n in range(1200)])
    assert [e.seq for e in log.read("a")] == [e.seq for e in log.read()] == list(range(1200))


def test_an_erasure_keeps_envelopes_and_cannot_itself_be_erased(log):
    log.append("a", [("x", n) for n in range(3)])
    log.append("b", [("x", "kept")])
    before = [record.hash for record in log.store.read()]
    log.erase("a", [[0, 1]])
    log.erase("a", [[1, 9]])
    log.store.scrub()
    assert [record.hash for record in log.store.read()][:4] == before
    assert [(e.erased, e.payload) for e in log.read()] == [
        *[(True, None)] * 3,
        *[(False, p) for p in ("kept", {"seqs": [[0, 1]]}, {"seqs": [[1, 9]]})],
    ]
    assert (verify(log.store).ok, verify(log.store).erased) == (True, 3)


def test_a_log_is_loaded_as_it_is_and_only_own_events_are_served(log):
    source = Log(MemoryStore())
    source.store.operator = lambda: "another"
    source.append("a", [("x", 0), ("x", "é\x00"), ("x", 2)])
    source.erase("a", [[0, 0]])
    log.store.load(lambda start: source.store.read(None, start))
    source.erase("a", [[2, 2]])
    log.store.load(lambda start: source.store.read(None, start))
    assert list(log.store.read())[1:] == list(source.store.read())[1:]
    log.append("b", [("x", "mine")])
    assert verify(log.store, verify(source.store).checkpoint).erased == 2
    assert ([e.payload for e in log.read()], log.store.streams("x")) == (["mine"], ["b"])
    view, follower = Payloads(), Follower(log)
    assert follower.is_current(follower.catch_up(b"", view)) and view == {("b", 0): "mine"}


class Payloads(dict):
    def apply(self, event):
        if event.type == ERASURE:
            for first, last in event.payload["seqs"]:
                for seq in range(first, last + 1):
                    self.pop((event.stream, seq), None)
        elif not event.erased:
            self[event.stream, event.seq] = event.payload


def test_a_view_starts_again_on_another_log(new_log):
    view, cursor = Payloads(), b""
    for payloads in ([1, 2], [3, 4, 5], [6], []):
        log = new_log()
        log.append("a", [("x", payload) for payload in payloads])
        assert not Follower(log).is_current(cursor)
        cursor = Follower(log).catch_up(cursor, view)
        assert list(view.values()) == payloads


def test_the_log_and_its_views_agree_with_a_dictionary(new_log):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.log, self.model, self.next = new_log(), {}, {"a": 0, "b": 0}
            self.views = {None: (Payloads(), b""), "a": (Payloads(), b"")}

        @rule(stream=st.sampled_from("ab"), payloads=st.lists(st.integers(), max_size=3))
        def append(self, stream, payloads):
            self.log.append(stream, [("x", p) for p in payloads], self.next[stream])
            self.model |= {(stream, self.next[stream] + n): p for n, p in enumerate(payloads)}
            self.next[stream] += len(payloads)

        @rule(stream=st.sampled_from("ab"), seq=st.integers(0, 6))
        def erase(self, stream, seq):
            self.log.erase(stream, [[seq, seq]])
            self.model.pop((stream, seq), None)
            self.next[stream] += 1

        @rule(stream=st.sampled_from([None, "a"]))
        def catch_up(self, stream):
            (view, cursor), follower = self.views[stream], Follower(self.log, stream)
            self.views[stream] = view, follower.catch_up(cursor, view)
            assert follower.is_current(self.views[stream][1])
            assert view == {k: v for k, v in self.model.items() if stream in (None, k[0])}

        @invariant()
        def verifies(self):
            assert verify(self.log.store).events == sum(self.next.values())

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=25))
