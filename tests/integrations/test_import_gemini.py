"""Gemini CLI's chats."""

import hashlib
import json

import pytest
from support import stored_bytes, write
from transcript_support import events_of, imported, record, said, texts

from anymo.errors import InputError
from anymo.integrations.coding_agents.past_conversations import transcripts_of
from anymo.log.runs.conversations import Entry, message, tool_call, tool_result

HEADER = {"sessionId": "g", "projectHash": "h", "startTime": "2026-03-01T10:00:00Z"}
GIVEN = "<hook_context>&lt;anymo-context&gt;\nzqx\n&lt;/anymo-context&gt;</hook_context>"
FAILED = "Output: sh: 1: jest: not found\nExit Code: 127\nProcess Group PGID: 7"
ATTACHED = [{"text": "\n--- Content from referenced files ---"}, {"text": "zqx"}]


def line(type, id, content, minute=0, **more):
    time = f"2026-03-01T10:{minute:02}:00Z"
    return {"id": id, "timestamp": time, "type": type, "content": content, **more}


def call(id, name, args, status="success", **response):
    result = [{"functionResponse": {"id": id, "name": name, "response": response}}]
    return {"id": id, "name": name, "args": args, "status": status, "result": result}


def shell(id, command, output):
    wrapped = f"<untrusted_context>\n{output}\n</untrusted_context>\n\n{GIVEN}"
    return call(id, "run_shell_command", {"command": command, "dir_path": "."}, output=wrapped)


CALLS = [
    shell("c1", "npm test", FAILED),
    call("c2", "mcp_anymo_anymo_query", {"query": "zqx"}, output="zqx"),
    call("c3", "read_file", {"file_path": "a.py"}, "error", error="No such file"),
    shell("c4", "pnpm test", "Output: 3 passed"),
]
MESSAGES = [
    line("user", "m0", [{"text": "<session_context>\nzqx\n</session_context>"}]),
    line("user", "m1", [{"text": GIVEN}]),
    line("user", "m2", [{"text": "Test @a.py"}, *ATTACHED, {"text": GIVEN}], 1),
    line("gemini", "m3", "I will run them.", 2, thoughts=[{"subject": "zqx"}], toolCalls=CALLS),
    line("user", "m4", [*CALLS[1]["result"], {"text": "zqx"}], 3),
    line("info", "m5", "zqx", 3),
    line("gemini", "m6", [{"text": "zqx", "thought": True}, {"text": "They pass."}], 4),
]
CHAT = [HEADER, *MESSAGES[:3], line("gemini", "m3", "I will run them.", 2), *MESSAGES[3:]]
SAID = [("user", "Test @a.py"), ("assistant", "I will run them."), ("assistant", "They pass.")]
OLDER = json.dumps({**HEADER, "messages": MESSAGES}, indent=2)


@pytest.mark.parametrize(
    ("name", "chat"),
    [("s.jsonl", CHAT), ("s.json", OLDER), ("s.JSON", "\ufeff\r\n" + OLDER.replace("\n", "\r\n"))],
    ids=["lines", "older", "resaved"],
)
def test_a_chat_is_read_whole_and_once(ws, root, name, chat):
    assert imported(ws, chat, name).added == 11
    assert said(ws, "g") == SAID
    assert ws.runs.list()[0].task == "Gemini CLI conversation g"
    assert events_of(ws, "g")[0].time.isoformat() == "2026-03-01T10:01:00+00:00"
    assert [event.payload for event in events_of(ws, "g", "tool.returned")] == [
        {"call_id": "c1", "error": FAILED},
        {"call_id": "c2", "output": ""},
        {"call_id": "c3", "error": "No such file"},
        {"call_id": "c4", "output": "Output: 3 passed"},
    ]
    assert b"zqx" not in stored_bytes(root)
    assert imported(ws, CHAT).added == 0


def test_an_object_that_was_cut_or_is_no_chat_is_named(ws):
    with pytest.raises(InputError, match=r"s\.json starts as one JSON object, but is not JSON"):
        imported(ws, OLDER[:-9], "s.json")
    with pytest.raises(InputError, match="is not a chat of Gemini CLI"):
        imported(ws, '{\n"type": "module"}', "package.json")


def test_what_was_rewound_is_left_out_and_counted(ws):
    wrong = [line("user", "a", "Always use npm.", 5), line("gemini", "b", "I will.", 6)]
    lines = [*CHAT, *wrong, {"$rewindTo": "a"}, {"$rewindTo": "?"}, line("user", "c", "No", 7)]
    assert imported(ws, lines, learn=True).passed_over["rewound"] == 2
    assert said(ws, "g") == [*SAID, ("user", "No")] and ws.memory.pending() == []


def test_a_compression_loses_and_doubles_nothing(ws, root):
    summary = line("user", "n1", [{"text": "<state_snapshot>zqx</state_snapshot>"}], 9)
    thanks = line("gemini", "n2", [{"text": "Got it. Thanks for the additional context!"}], 9)
    copy = line("gemini", "n3", [{"text": "They pass."}], 9)
    new = line("user", "n4", [{"text": "Only in the list"}], 9)
    lines = [*CHAT, {"$set": {"messages": [summary, thanks, copy, new]}}]
    imported(ws, [*lines, line("gemini", "n5", "They pass.", 10)])
    assert said(ws, "g") == [*SAID, ("user", "Only in the list"), ("assistant", "They pass.")]
    assert b"zqx" not in stored_bytes(root)


def test_masking_writes_every_message_again_and_doubles_none(ws):
    now = "2026-03-01T10:09:00Z"
    copies = [line(each["type"], f"{each['id']}b", each["content"], 9) for each in MESSAGES]
    again = line("user", "z", "Test @a.py", 10)
    imported(ws, [*CHAT, *copies, {"$set": {"messages": copies, "lastUpdated": now}}, again])
    assert said(ws, "g") == [*SAID, ("user", "Test @a.py")]


def test_what_hooks_recorded_is_not_added_again(ws):
    entries = message("user", f"{GIVEN}\n\nTest @a.py" + "".join(p["text"] for p in ATTACHED))
    for number, each in enumerate(CALLS[:3]):
        arguments = dict(reversed(each["args"].items()))
        entries.append(tool_call(f"hook-{number}", each["name"], arguments))
        entries.append(tool_result(f"hook-{number}", "", failed=False, is_own=False))
    entries += message("assistant", "I will run them.\n\nThey pass.")
    record(ws, "g", entries, "Gemini CLI")
    repeat = line("gemini", "m7", "", 5, toolCalls=[shell("c5", "npm test", FAILED)])
    assert [imported(ws, [*CHAT, repeat]).added for _ in range(2)] == [4, 0]
    calls = [event.payload["call_id"] for event in events_of(ws, "g", "tool.called")]
    assert calls == ["hook-0", "hook-1", "hook-2", "c4", "c5"]


def test_what_the_first_release_took_for_a_codex_conversation_is_completed(ws):
    text = "Test @a.py\n\n--- Content from referenced files ---\nthe file"
    record(ws, "session-1", [Entry("message", {"speaker": "user", "text": text, "id": "m2"})])
    assert [imported(ws, CHAT, "session-1.jsonl").added for _ in range(2)] == [10, 0]
    assert texts(ws, "session-1")[1:] == ["I will run them.", "They pass."]
    assert len(ws.runs.list()) == 1


def test_only_what_was_typed_is_the_persons(ws):
    steering = "User steering update:\n<user_input>\nuse tabs\n</user_input>\nClassify it."
    lines = [
        HEADER,
        line("user", "a", "Always review well.", displayContent=[{"text": "/review a.py"}]),
        line("user", "b", "I ran the following shell command:\n```sh\nls\n```"),
        line("user", "c", [{"text": steering}, *CALLS[0]["result"]]),
        {**HEADER, "sessionId": "sub", "kind": "subagent"},
        line("user", "a", "Always search first."),
    ]
    imported(ws, lines, learn=True)
    assert said(ws, "g") == [("user", "/review a.py"), ("user", "use tabs")]
    assert said(ws, "sub") == [("agent", "Always search first.")] and ws.memory.pending() == []


def test_a_projects_chats_are_found_under_a_moved_home(root, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "moved"))
    hashed = hashlib.sha256(str(root).encode()).hexdigest()
    files = {
        "project/.project_root": f"{root}\n",
        "project/chats/session-a.jsonl": "{}",
        "project/chats/session-a.json": "{}",
        "project/chats/session-a.jsonl.tmp-1": "{}",
        f"{hashed}/chats/session-b.json": "{}",
        "project-1/.project_root": f"{root}-other",
        "project-1/chats/session-c.jsonl": "{}",
        "unmarked/chats/session-d.jsonl": "{}",
    }
    write(tmp_path / "moved/.gemini/tmp", files)
    found = {path.name for path in transcripts_of("gemini", root)}
    assert found == {"session-a.jsonl", "session-b.json"}
