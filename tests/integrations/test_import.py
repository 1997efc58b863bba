import json
import sys

import pytest
from support import hook, import_lines, run, stored_bytes, write

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def claude(type, uuid, content, **more):
    time = f"2025-03-01T10:00:{len(uuid):02}Z"
    line = {"type": type, "sessionId": "s1", "uuid": uuid, "timestamp": time}
    return {**line, "message": {"content": content}, "unknown": 1, **more}


CALL = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "make"}}
OWN_CALL = {"type": "tool_use", "id": "t2", "name": "mcp__anymo__anymo_memory", "input": {}}
CLAUDE = [
    {"type": "summary", "summary": "zqx"},
    claude("user", "a", "Never push to main <system-reminder>zqx</system-reminder>"),
    claude("user", "bb", "<command-name>/zqx</command-name>"),
    claude("user", "ccc", "zqx", isCompactSummary=True),
    claude("assistant", "dddd", [{"type": "thinking", "thinking": "zqx"}, CALL, OWN_CALL]),
    claude("user", "eeeee", [{"type": "tool_result", "tool_use_id": "t2", "content": "zqx"}]),
    claude(
        "user",
        "ffffff",
        [{"type": "tool_result", "tool_use_id": "t1", "is_error": True, "content": "no rule"}],
    ),
    claude("assistant", "ggggggg", [{"type": "text", "text": "The walrus target is missing."}]),
]


def codex(kind, **payload):
    return {"timestamp": "2025-03-01T10:00:00Z", "type": kind, "payload": payload}


def said(role, text):
    return codex("response_item", type="message", role=role, content=[{"text": text}])


CODEX = [
    codex("session_meta", id="s1"),
    said("user", "<environment_context>zqx</environment_context>"),
    said("developer", "zqx"),
    *[said("user", "again"), codex("event_msg", type="user_message", message="again")] * 2,
    codex(
        "response_item", type="function_call", name="shell", call_id="c", arguments='{"cmd": "ls"}'
    ),
    codex("response_item", type="function_call_output", call_id="c", output="Exit code: 2\nboom"),
    codex(
        "event_msg",
        type="item_completed",
        item={"type": "AgentMessage", "content": [{"text": "ok"}]},
    ),
    said("assistant", "ok"),
    codex("compacted", message="zqx"),
]


def neutral(count):
    fields = {"speaker": "Zoë", "text": "the same words", "timestamp": "2025-03-01T12:00:00+02:00"}
    return [{"conversation": n % 2, "id": n, **fields} for n in range(count)]


def story(ws):
    events = ws.runs.events(ws.runs.list()[0].id)
    fields = ("text", "arguments", "error")
    return [e.payload[name] for e in events for name in fields if e.payload.get(name)]


def test_a_claude_code_transcript(ws, root):
    report = import_lines(ws, CLAUDE)
    assert story(ws) == [
        "Never push to main",
        {"command": "make"},
        "no rule",
        "The walrus target is missing.",
    ]
    assert (report["added"], report["passed_over"]) == (6, {"summary": 1, "user": 2})
    (hit,) = ws.query("walrus")
    assert (hit.ref, hit.title) == ("ggggggg", "assistant, 2025-03-01 10:00 UTC")
    assert ws.runs.list()[0].started.isoformat() == "2025-03-01T10:00:01+00:00"
    assert b"zqx" not in stored_bytes(root)
    assert ws.memory.pending() == []


def test_learning_from_an_import_is_asked_for(ws):
    import_lines(ws, CLAUDE, "--learn")
    assert [p.item.value for p in ws.memory.pending()] == ["Never push to main"]


def test_a_compressed_codex_rollout(ws, root):
    import_lines(ws, zstd.compress("\n".join(map(json.dumps, CODEX)).encode()), name="r.jsonl.zst")
    assert story(ws) == ["again", "again", {"cmd": "ls"}, "Exit code: 2\nboom", "ok"]
    assert b"zqx" not in stored_bytes(root)


@pytest.mark.parametrize("lines", [CLAUDE, CODEX, neutral(6)], ids=["claude", "codex", "neutral"])
def test_importing_again_adds_only_what_is_new(ws, lines):
    first, rest = import_lines(ws, lines[:5]), import_lines(ws, lines)
    events = ws.verify().events
    again = import_lines(ws, lines)
    assert (rest["known"], again["known"]) == (first["added"], first["added"] + rest["added"])
    assert (again["added"], ws.verify().events) == (0, events)


def test_what_hooks_recorded_is_not_added_again(ws):
    hook(ws, "UserPromptSubmit", "s1", prompt="Never push to main")
    hook(ws, "PostToolUseFailure", "s1", tool_use_id="t1", tool_name="Bash", error="no rule")
    assert [import_lines(ws, CLAUDE)["added"] for _ in range(2)] == [3, 0]
    assert len(ws.runs.list()) == 1


def test_what_was_forgotten_does_not_come_back(ws, root):
    import_lines(ws, CLAUDE)
    (hit,) = ws.query("walrus")
    ws.runs.forget(hit.run_id, [hit.seq])
    assert import_lines(ws, [*CLAUDE, claude("user", "h" * 9, "later")])["added"] == 1
    assert b"walrus" not in stored_bytes(root)


def test_bad_lines_lose_only_themselves(ws):
    one, two, three = (json.dumps(line, ensure_ascii=False).encode() for line in neutral(3))
    lines = [
        b"\xef\xbb\xbf" + one,
        b"",
        b"[1]",
        two.replace("ë".encode(), b"\xeb"),
        three,
        one[:30],
    ]
    report = import_lines(ws, b"\r\n".join(lines))
    assert (report["added"], report["passed_over"]) == (2, {"not JSON": 2, "not UTF-8": 1})


def test_a_file_of_another_kind_is_named_and_the_others_are_read(ws, root):
    write(root, {"a.jsonl": json.dumps(neutral(1)[0]), "b.jsonl": "{}\n".encode("utf-16")})
    done = run("import", "missing.jsonl", "b.jsonl", "a.jsonl", cwd=root)
    assert (done.returncode, len(ws.runs.list())) == (1, 1)
    assert "missing.jsonl" in done.stderr
    assert "UTF-8" in done.stderr


def test_without_times_a_new_message_still_follows_a_forgotten_one(ws):
    lines = [{"conversation": "c", "id": n, "speaker": "a", "text": f"w{n}"} for n in range(3)]
    import_lines(ws, lines[:2])
    ws.runs.forget(ws.runs.list()[0].id, [1])
    assert [import_lines(ws, lines)["added"] for _ in range(2)] == [1, 0]
    assert [
        e.payload["text"]
        for e in ws.runs.events(ws.runs.list()[0].id)
        if e.payload and "text" in e.payload
    ] == ["w1", "w2"]
