import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KEY, stored_bytes, write

from anymo import AnymoError, ConflictError, Workspace
from anymo.errors import DamagedLogError, InputError, NotFoundError


def nested(levels):
    return reduce(lambda inner, _: [inner], range(levels), "core")


def test_a_run_replays_to_its_state(ws):
    run = ws.runs.start("fix login")
    run.append_batch(
        [
            ("plan.created", {"steps": ["read", "edit"]}),
            ("agent.started", {"agent": "worker"}),
            ("provider.requested", {"model": "m"}),
            ("provider.responded", {"input_tokens": 7, "output_tokens": 3, "extra": True}),
            ("tool.called", {"call_id": "1", "tool": "write"}),
            ("approval.requested", {"approval_id": "a", "action": "write x.py"}),
            ("my.own_type", {"anything": [1]}),
        ]
    )
    waiting = ws.runs.replay(run.id)
    assert (waiting.status, waiting.pending_approvals) == ("waiting", {"a": "write x.py"})
    assert (waiting.plan, waiting.agents) == (["read", "edit"], ["worker"])
    assert (waiting.requests, waiting.input_tokens, waiting.open_calls) == (1, 7, {"1": "write"})
    run.append("approval.granted", {"approval_id": "a"})
    run.append("tool.returned", {"call_id": "1"})
    run.complete("done")
    done = ws.runs.replay(run.id[:6].upper())
    assert (done.status, done.outcome, done.open_calls) == ("completed", "done", {})
    assert ws.runs.replay(run.id, upto=7) == waiting
    assert ws.runs.events(run.id)[7].payload == {"anything": [1]}
    assert [(r.task, r.status, r.events) for r in ws.runs.list()] == [
        ("fix login", "completed", 11)
    ]


def test_corrections_change_the_state_and_keep_history(ws):
    run = ws.runs.start("typo")
    failure = run.fail("wrongly failed")
    run.correct(0, {"task": "right"})
    withdrawal = run.correct(failure.seq, reason="it had not failed")
    assert [(r.task, r.status) for r in ws.runs.list()] == [("right", "running")]
    run.correct(withdrawal.seq)
    assert ws.runs.replay(run.id).status == "failed"
    assert ws.runs.events(run.id)[0].payload == {"task": "typo"}
    with pytest.raises(NotFoundError):
        run.correct(99)


def test_expected_sequence(ws):
    run = ws.runs.start("t")
    assert run.append("note", expected_seq=1).seq == 1
    with pytest.raises(ConflictError):
        ws.runs.get(run.id).append("note", expected_seq=1)


def cycle():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("type", "payload"),
    [
        *(("note", {"v": v}) for v in (float("nan"), float("inf"), b"x", {1}, object(), {1: 2})),
        ("note", lambda: nested(101)),
        ("note", lambda: nested(100_000)),
        ("note", cycle),
        ("note", lambda: "x" * (17 << 20)),
        ("note", lambda: "é" * (9 << 20)),
        ("note", lambda: 10**5000),
        ("message", {"text": 5}),
        ("artifact.created", {"sha256": "../events.db"}),
        *((type, {}) for type in ("", "two words", "x" * 65, "content.erased", KEY, None)),
    ],
)
def test_a_bad_event_is_refused_with_its_whole_batch(ws, type, payload):
    run = ws.runs.start("t")
    with pytest.raises(InputError):
        run.append_batch([("note", {}), (type, payload() if callable(payload) else payload)])
    assert len(ws.runs.events(run.id)) == 1


def test_any_json_comes_back_and_can_be_searched(ws):
    run = ws.runs.start("t")
    texts = st.text('a \0\n"\\é🦊\ud800')
    leaves = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts

    @given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner)))
    def check(payload):
        event = run.append("note", payload)
        assert event.payload == payload
        assert ws.runs.events(run.id, start=event.seq) == [event]

    check()
    assert run.append("note", nested(100)).payload == nested(100)
    run.append("message", {"text": "walrus\0\udc80", "\udc80": 1})
    assert ws.runs.start("\udc80").id == ws.runs.list(1)[0].id
    assert len(ws.query("walrus")) == 1
    assert ws.verify().ok


def test_payloads_are_redacted_before_they_are_stored(ws, root, home):
    run = ws.runs.start(f"use {KEY}")
    event = run.append(
        "note",
        {
            "deep": [{"log": f"a\n{KEY} in {home}/x"}],
            KEY: 1,
            KEY + "2": 2,
            "headers": {"Authorization": "Basic dXNlcjpzd29yZGZpc2g="},
            "db_password": "swordfish",
            "input_tokens": 12,
            "key": "city",
        },
    )
    assert event.payload == {
        "deep": [{"log": "a\n[REDACTED] in ~/x"}],
        "[REDACTED]": 1,
        "[REDACTED]#2": 2,
        "headers": {"Authorization": "[REDACTED]"},
        "db_password": "[REDACTED]",
        "input_tokens": 12,
        "key": "city",
    }
    assert KEY[-12:].encode() not in stored_bytes(root)


def test_events_and_artifacts_are_found_by_the_next_query(ws, root, home):
    write(root, {"a.md": "a walrus in a file"})
    run = ws.runs.start("t")
    assert ws.query("walrus", sources=["events"]) == []
    run.append("note", {"text": "first line\nwalrus"})
    run.append("memory.proposed", {"revision": "r", "value": "an unreviewed walrus"})
    run.add_artifact("census.csv", "walrus,4", path=f"{home}/out/census.csv")
    hits = {hit.source: hit for hit in ws.query("walrus")}
    assert len(ws.query("walrus")) == len(hits) == 3
    assert (hits["events"].run_id, hits["events"].seq, hits["events"].lines) == (run.id, 1, None)
    assert (hits["artifacts"].seq, hits["artifacts"].path) == (3, "~/out/census.csv")
    assert [hit.title for hit in ws.query("text/csv", sources=["artifacts"])] == ["census.csv"]
    assert f"run {run.id[:12]}, seq 1" in ws.context_pack("walrus").text
    before = ws.query("walrus")
    shutil.rmtree(root / ".anymo/query")
    assert ws.query("walrus") == before


def test_artifacts_are_stored_once_by_content_and_text_is_redacted(ws, root):
    run, image = ws.runs.start("t"), b"\x89PNG\r\n\x1a\n\0\1"
    first, second = run.add_artifact("a.png", image), run.add_artifact("b", image)
    assert first.sha256 == second.sha256 == hashlib.sha256(image).hexdigest()
    assert (first.mime_type, second.mime_type) == ("image/png", "application/octet-stream")
    for content in (f"é {KEY}\r\n", f"é {KEY}\r\n".encode("utf-16")):
        text = run.add_artifact("log.txt", content)
        assert ws.runs.read_artifact(text.sha256) == "é [REDACTED]\r\n".encode()
    assert len(list((root / ".anymo/artifacts").iterdir())) == 2
    (root / ".anymo/artifacts" / first.sha256).write_bytes(b"changed")
    with pytest.raises(DamagedLogError):
        ws.runs.read_artifact(first.sha256)
    assert not ws.verify().ok


def test_reading_creates_no_log(ws, root):
    assert (ws.runs.list(), ws.query("x"), ws.verify().ok) == ([], [], True)
    assert not (root / ".anymo/events.db").exists()


def test_an_unknown_or_ambiguous_id_is_an_error(ws):
    ids = [ws.runs.start("t").id for _ in range(17)]
    shared = next(id[0] for id in ids if sum(other[0] == id[0] for other in ids) > 1)
    for bad, said in {shared: "more of the id", "": "No run", "%": "No run"}.items():
        with pytest.raises(AnymoError, match=said):
            ws.runs.events(bad)


def test_threads_share_one_workspace(ws):
    run = ws.runs.start("t")

    def work(n):
        run.append("note", {"text": f"walrus{n}x"})
        return ws.query(f"walrus{n}x")[0].snippet

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(40))) == [f"walrus{n}x" for n in range(40)]
    assert ws.verify().events == 41


def test_a_backup_made_while_others_write_is_a_whole_workspace(ws, tmp_path):
    run, stop = ws.runs.start("t"), threading.Event()
    artifact = run.add_artifact("a.txt", "walrus")

    def keep_writing():
        with Workspace.open(ws.root) as other:
            while not stop.is_set():
                other.runs.get(run.id).append_batch([("a", {}), ("b", {})])

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        made = [ws.backup(tmp_path / f"copy{n}") for n in range(3)]
        stop.set()
        writer.result()
    for n, result in enumerate(made):
        with Workspace.open(tmp_path / f"copy{n}") as copy:
            assert copy.verify() == result
            assert result.events % 2 == 0
            assert copy.runs.read_artifact(artifact.sha256) == b"walrus"
        assert ws.verify(result.checkpoint).ok
    with pytest.raises(AnymoError, match="already a workspace"):
        ws.backup(ws.root)


SECRET = "Zq8vK2mXp4Lw9RtY7bNc"


@pytest.mark.parametrize(
    "payload",
    [
        {"password": 12345678},
        {"password": {"value": SECRET}},
        {"secrets": {"db": SECRET}},
        {"api_key": f"{SECRET}.{KEY}"},
        {"argv": ["mysql", "--password", SECRET]},
        {"headers": [["X-Api-Key", SECRET]], "Authorization": SECRET, "cookie": f"id={SECRET}"},
        {"name": "DB_PASSWORD", "value": SECRET},
        ["-----BEGIN PRIVATE" + " KEY-----", SECRET * 3, "-----END PRIVATE" + " KEY-----"],
    ],
)
def test_a_secret_is_known_by_its_place_in_the_payload(ws, payload):
    stored = repr(ws.runs.start("t").append("note", payload).payload)
    assert SECRET not in stored
    assert "12345678" not in stored


def test_coloured_output_is_redacted_as_an_artifact(ws):
    made = ws.runs.start("t").add_artifact("log", b"\x1b[31mred\x1b[0m\b\b " * 9 + KEY.encode())
    assert ws.runs.read_artifact(made.sha256).endswith(b"\b [REDACTED]")


def test_nested_keys_are_found_and_corrected_proposals_are_not(ws):
    run = ws.runs.start("t")
    run.append("note", {"files": {"src/quokka.py": {"n": 1}}})
    run.correct(run.append("memory.proposed").seq, {"text": "unreviewed giraffe"})
    assert (len(ws.query("quokka")), ws.query("giraffe")) == (1, [])


def test_an_open_workspace_follows_a_restored_backup(ws, root, tmp_path):
    run = ws.runs.start("t")
    ws.backup(tmp_path / "copy")
    run.append("note", "lost with the restore")
    shutil.rmtree(root / ".anymo")
    shutil.move(tmp_path / "copy/.anymo", root)
    with Workspace.open(root) as other:
        assert other.runs.get(run.id).append("note").seq == 1
        assert run.append("note").seq == 2
        assert len(other.runs.events(run.id)) == 3
    assert ws.query("lost") == []


def test_no_backup_is_made_without_an_artifact(ws, root, tmp_path):
    (root / ".anymo/artifacts" / ws.runs.start("t").add_artifact("a", "x").sha256).unlink()
    with pytest.raises(AnymoError, match="artifact"):
        ws.backup(tmp_path / "copy")


def test_text_as_a_known_types_payload_is_refused_even_if_it_is_not_unicode(ws):
    with pytest.raises(InputError, match="Bad payload for message"):
        ws.runs.start("A task").append("message", "\ud800")
