"""Whatever a parser is given, it answers or raises our own error. `make soak` tries more."""

import gzip
import json
import os
import random
from contextlib import suppress

import msgspec
import pytest
from support import KEY, hook, write

from anymo import AnymoError, Workspace
from anymo.integrations.coding_agents.clients import NAMES, adapter_for
from anymo.integrations.coding_agents.hooks import handle
from anymo.integrations.coding_agents.transcript_import import import_file
from anymo.memory import replication as exchange
from anymo.memory.markdown import imported_notes, notes
from anymo.safety.redact import redact
from anymo.storage import jsonc_edits as jsonc
from anymo.sync.format import blobs, heads
from anymo.sync.format.keys import Operator

ROUNDS = 20_000 if os.environ.get("SOAK") else 300
pytestmark = pytest.mark.timeout(900)
PIECES = [
    *"\"'`()[]{}<>*^$#+-_/\\|&=:;,.?!%@~ \t\n\r\0\x1b\x85\u2028\u202e\u0301\ufeff\ud83dßİǅ½²٣中😀",
    *"AND|NOT|NEAR(|when did|in |may|31 feb|2026-13-45|0000|1e999|C++|camelCase|a_b".split("|"),
    *"password|api_key| = |: |Bearer |://|curl -u |mysql -p|Zq7Lm2Xv9Rt4|[REDACTED]|eyJ".split("|"),
    *("-----BEGIN KEY-----\n", "-----END KEY-----", "Qk9P" * 12, KEY, "x" * 300, "9" * 30),
    *("---\n", "<private>", "</private>", "&a ", "*a", "!!binary ", "<<: ", "name", "type", "key"),
]
ODD = [None, True, -1, 0, 10**30, 1.5, float("nan"), "", [], {}, [[]], [None], "9999-12-31T23:59"]
CLAUDE = {"sessionId": "s", "uuid": "u", "timestamp": "2026-03-01T10:00:00Z"}
CALL = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls", "n": [1]}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "a"}]}
LINES = [
    {
        "conversation": "c",
        "id": "1",
        "speaker": "user",
        "text": "Always test.",
        "timestamp": "2026",
    },
    CLAUDE | {"type": "assistant", "message": {"content": [{"type": "text", "text": "a"}, CALL]}},
    CLAUDE | {"type": "user", "message": {"content": [RESULT]}, "origin": {"kind": "k"}},
    {"type": "session_meta", "payload": {"id": "r"}},
    {"type": "event_msg", "payload": {"type": "user_message", "message": "Never push."}},
    {"type": "response_item", "payload": {"type": "function_call", "arguments": '{"a": 1}'}},
    {"type": "response_item", "payload": {"type": "function_call_output", "output": {"a": "b"}}},
]


@pytest.fixture
def chance():
    return random.Random(0)


def noise(chance, most=12):
    return "".join(chance.choices(PIECES, k=chance.randrange(most)))


def spliced(chance, text):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + noise(chance, 3) + text[at + chance.randrange(4) :]
    return text


def mutated(chance, value, rate=0.08):
    if chance.random() < rate:
        return chance.choice([chance.choice(ODD), noise(chance), {noise(chance): value}, [value]])
    if isinstance(value, dict):
        return {k: mutated(chance, v, rate) for k, v in value.items() if chance.random() > rate / 2}
    return [mutated(chance, item, rate) for item in value] if isinstance(value, list) else value


def test_queries(ws, chance):
    write(ws.root, {f"{n}.py": noise(chance, 200).encode(errors="replace") for n in range(9)})
    hook(ws, "UserPromptSubmit", "s", prompt="When did we pick camelCase? In May.")
    for _ in range(ROUNDS // 2):
        text, mode = noise(chance), chance.choice(["fast", "balanced", "deep"])
        for hit in ws.query(text, mode=mode):
            assert hit.score == pytest.approx(sum(hit.score_parts.values()))
        assert ws.context_pack(text, budget=(budget := chance.randrange(300))).tokens <= budget
        assert all(hit.ref for hit in ws.tool_search(text))
        with suppress(AnymoError):
            ws.query("a", sources=["memory"], since=spliced(chance, "2026-03-01T10:00+01:00"))


def test_redaction(chance):
    for _ in range(ROUNDS * 10):
        clean = redact(text := f" {KEY} ".join(noise(chance).replace(KEY, "") for _ in "ab"))
        assert KEY not in clean and clean.count("\n") == text.count("\n"), ascii(text)


def test_transcripts_and_hook_events(ws, chance):
    path, fields = ws.root.parent / "t.jsonl", {"prompt": "Always test.", "source": "resume"}
    fields |= {"tool_name": "Bash", "tool_input": CALL["input"], "tool_response": RESULT}
    fields |= {"tool_output": json.dumps(RESULT), "toolResult": RESULT, "workspace_roots": ["/"]}
    for n in range(ROUNDS // 20):
        lines = [json.dumps(mutated(chance, line)) for line in LINES * 3]
        text = "\n".join([*lines, spliced(chance, lines[1])]).replace('"s"', f'"s{n}"')
        path.write_bytes(text.encode(errors="surrogatepass"))
        import_file(ws, path, lambda *_: None, learn=True)
        client = adapter_for(NAMES[n % len(NAMES)])
        for name in client.kinds:
            sent = {field: mutated(chance, value, 0.3) for field, value in fields.items()}
            caller = client(sent | {"hook_event_name": name, "session_id": noise(chance, 3)})
            if event := caller.event():
                handle(ws.internals, event, caller)
    assert ws.verify().ok and ws.query("always test, in May 2026?")
    assert all(ws.compact(run.id).tokens >= 0 and run.to_dict() for run in ws.runs.list(200))


def test_blobs_and_heads(ws, tmp_path, chance):
    for value in ("one", "two"):
        ws.memory.save("k", value, description="d")
    ws.memory.undo("k")
    bundle = msgspec.to_builtins(ws.internals.memory.replica().export())
    bundle, operator, taken = json.loads(json.dumps(bundle)), Operator.new(), 0
    head = heads.signed(heads.Head(1, "a" * 32, "b" * 32, 1, [None] * 6, None), operator)
    for n in range(ROUNDS):
        packed = bytearray(gzip.compress(json.dumps(mutated(chance, bundle, 0.02)).encode()))
        packed[chance.randrange(len(packed))] ^= chance.random() < 0.2
        if (changed := spliced(chance, head.decode()).encode(errors="replace")) != head:
            with pytest.raises(AnymoError):
                heads.verified(changed, operator.public.signing)
        try:
            arrived = blobs.parsed(blobs.inflate(bytes(packed), "It"), exchange.Bundle, "It")
        except AnymoError:
            continue
        if n % 10 < 2 or n < 100:
            (folder := tmp_path / str(n)).mkdir()
            with Workspace.open(folder) as other:
                with suppress(AnymoError):
                    other.internals.memory.replica().merge(arrived)
                taken += len(other.memory.list())  # Whatever it took, it can still be read.
                assert other.memory.status()["problems"] == {}
    assert taken


def test_notes_and_settings(chance):
    note = "---\nname: a\ndescription: 'b'\nmetadata:\n  type: user\ntags: [x, y]\n---\n\nBody\n"
    settings = '{\n  // a comment\n  "a": {"b": [1, "c",]}, /* d */ "e": null\n}\n'
    for _ in range(ROUNDS):
        with suppress(AnymoError):
            parsed, _ = imported_notes.read(spliced(chance, note).encode(errors="replace"))
            assert notes.as_new(parsed, "user/a.md").value
        try:
            before = jsonc.load(text := spliced(chance, settings))
            added = jsonc.insert(text, ["new", "entry"], 1)
        except ValueError:
            continue
        assert jsonc.load(added) == {"new": {"entry": 1}, **before}
        assert jsonc.load(jsonc.remove(added, ["new", "entry"])) == before
