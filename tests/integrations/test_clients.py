"""One contract for all seven clients, through the commands that `connect` writes."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from client_support import CLIENTS, connect
from git_support import git, repository
from support import needs, reply_to, run, write

from anymo import Workspace
from anymo.integrations.coding_agents import claims
from anymo.integrations.coding_agents import connect as connecting
from anymo.integrations.coding_agents.clients import NAMES, adapter_for, caller_of
from anymo.integrations.coding_agents.launching import Launch
from anymo.log.runs.conversations import is_our_own

ERROR = "error: relation walrus_ledger does not exist"
REPOSITORY = Path(__file__).parents[2]
every_client = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def root(tmp_path):
    needs("node")
    folder = tmp_path / """it's "a" $HOME ${HOME} %PATH% проект"""
    write(folder, {"db/0001.sql": "x"})
    return folder


def said_in(ws):
    (conversation,) = ws.runs.list()
    events = ws.runs.events(conversation.id)
    return conversation, [event for event in events if event.type.startswith(("message", "tool."))]


def talk(ws, name):
    """Hold one conversation, in which each memory is saved after the start, and so comes later."""
    ws.memory.save("tone", "Answer in few words", always=True)
    with closing(CLIENTS[name](ws.root)) as client:
        assert client.start().count("Answer in few words") == 1
        ws.memory.save("money", "Invoices are kept in cents")
        ws.memory.save("down", "Migrations can be undone", paths=["db/**"])
        ws.memory.save("backup", "Take a dump first", commands=["make migrate"])
        ws.memory.save("ledger", "When relation walrus_ledger does not exist, run the seed")
        assert (
            client.prompt("Why are invoices in cents? Never push to main.").count("in cents") == 1
        )
        assert client.read("db/0001.sql").count("Migrations can be undone") == 1
        failure = client.fail("make migrate", ERROR)
        assert (failure.count("Take a dump first"), failure.count("run the seed")) == (1, 1)
        assert "undone" not in failure
        client.answer("It needs the seed.")
    conversation, (prompt, read, result, command, failure, answer) = said_in(ws)
    assert conversation.task == f"{client.title} conversation {client.session}"
    assert (prompt.payload["speaker"], answer.payload["speaker"]) == ("user", "assistant")
    assert answer.payload["text"] == "It needs the seed."
    assert "0001.sql" in str(read.payload["arguments"]) and "error" not in result.payload
    assert command.payload["call_id"] == failure.payload["call_id"] != result.payload["call_id"]
    assert ERROR in failure.payload["error"]
    assert [each.item.value for each in ws.memory.pending()] == ["Never push to main."]


@every_client
def test_a_conversation_is_recorded_and_given_each_memory_at_its_moment(ws, name):
    connect(ws.root, name)
    talk(ws, name)


@pytest.mark.parametrize("name", ["cursor", "vscode", "copilot"])
def test_a_client_that_runs_the_hooks_of_others_too_is_served_once(ws, name):
    connect(ws.root, *NAMES)
    talk(ws, name)


@pytest.mark.parametrize("name", ["cursor", "vscode", "copilot"])
def test_claude_codes_hooks_alone_answer_in_the_callers_form(ws, name):
    connect(ws.root, "claude-code")
    ws.memory.save("down", "Migrations can be undone", paths=["db/**"])
    client = CLIENTS[name](ws.root)
    assert "undone" in client.read("db/0001.sql")
    assert said_in(ws)[0].task.startswith(client.title)


@every_client
def test_a_subagent_and_a_compacted_agent_get_the_rules_within_the_limit(ws, name):
    connect(ws.root, name)
    for n in range(12):
        ws.memory.save(f"rule{n}", f"Правило {n}: " + f"слово{n} " * 130, always=True)
    size = (lambda text: len(text.encode())) if name in ("codex", "copilot") else len
    with closing(CLIENTS[name](ws.root)) as client:
        assert 8000 < size(client.start()) <= 10_000
        if client.has_subagents:
            assert 8000 < size(client.subagent()) <= 10_000
        assert 8000 < size(client.compact() + client.read("db/0001.sql")) <= 10_000
    assert not any(event.type == "message" for event in said_in(ws)[1])


@every_client
def test_a_missing_anymo_blocks_nothing(root, name, monkeypatch):
    monkeypatch.setattr(connecting, "own_command", lambda: [str(root / "gone/anymo")])
    connect(root, *{name, "claude-code"})
    with closing(CLIENTS[name](root)) as client:
        steps = [client.start(), client.prompt("Hello"), client.read("db/0001.sql")]
        assert {*steps, client.fail("make", ERROR), client.answer("Done")} == {""}


def test_the_owner_is_told_at_the_start_that_anymo_is_gone(root):
    line = Launch(program=["/gone/anymo"], client="codex").hook_line(is_a_start=True)
    done = CLIENTS["codex"](root).run(line, {})
    assert "anymo connect" in json.loads(done.stdout)["systemMessage"]


def test_an_event_that_one_hook_gets_twice_happened_twice(ws, monkeypatch):
    sent = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "yes"}
    event = caller_of(sent, "").event()
    state = ws.internals.state
    taken = []
    for hook, second in zip("abbaaabab", (0, 1, 2, 3, 4, 5, 6, 65.5, 66), strict=True):
        monkeypatch.setattr(claims, "time", SimpleNamespace(time=partial(float, second)))
        taken.append(claims.is_first_to_get(event, sender="c", hook=hook, state=state))
    assert taken == [True, False, True, False, True, True, False, True, False]


def test_subagents_that_start_together_are_claimed_apart(ws):
    sent = {"hook_event_name": "SubagentStart", "session_id": "s"}
    taken = []
    for hook, agent in ("a1", "b2", "b1", "a2"):
        event = caller_of(sent | {"agent_id": agent}, "").event()
        taken.append(claims.is_first_to_get(event, sender="c", hook=hook, state=ws.internals.state))
    assert taken == [True, True, False, False]


@pytest.mark.parametrize(
    ("fields", "env", "sender"),
    [
        ({"source": "new", "transcript_path": "t"}, {}, "vscode"),
        ({"source": "new"}, {"COPILOT_CLI": "1"}, "copilot"),
        ({"tool_result": {}}, {}, "copilot"),
        ({"tool_use_id": "1"}, {"COPILOT_CLI": "1"}, "vscode"),
        ({"source": "startup"}, {"CLAUDE_CODE_SESSION_ID": "s"}, "claude-code"),
    ],
)
def test_the_sender_of_an_event_with_a_timestamp(monkeypatch, fields, env, sender):
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    sent = {"hook_event_name": "E", "session_id": "s", "timestamp": "now", **fields}
    assert caller_of(sent, "claude-code").name == sender


def test_a_users_hook_serves_a_worktree_that_the_projects_hooks_do_not_reach(root, tmp_path):
    repository(root)
    git(root, "worktree", "add", tmp_path / "other")
    run("memory", "save", "tone", "Answer in few words", cwd=root)
    connect(root, "gemini")
    sent = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    done = run("hook", "--client", "gemini", cwd=tmp_path / "other", input=sent)
    assert "few words" in done.stdout


def test_a_script_of_codex_that_calls_our_tools_is_our_own():
    assert is_our_own("exec", 'text(await tools.mcp__anymo__anymo_memory({key: "k"}))')
    assert is_our_own("grep_search", {"query": "x", "includePattern": ".anymo/memory/**"})


def test_copilot_is_told_of_a_failed_tool_by_status_two(ws):
    ws.memory.save("down", "Migrations can be undone: перевод", paths=["db/**"])
    call = {"toolName": "edit", "toolArgs": '{"path": "db/0001.sql"}', "error": "No match"}
    sent = json.dumps({"sessionId": "s", "timestamp": 1, "cwd": str(ws.root), **call})
    done = run("hook", "--client", "copilot", input=sent, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "перевод" in done.stdout, done.stderr) == (2, True, done.stdout)


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        ("codex", "apply_patch", {"command": "*** Begin Patch\n*** Update File: db/a.sql\n"}),
        ("vscode", "apply_patch", {"input": "*** Begin Patch\n*** Add File: db/a.sql\n"}),
        ("vscode", "multi_replace_string_in_file", {"replacements": [{"filePath": "db/a.sql"}]}),
        ("vscode", "editFiles", {"files": ["db/a.sql"]}),
        ("copilot", "apply_patch", "*** Begin Patch\n*** Delete File: db/a.sql\n"),
        ("opencode", "apply_patch", {"patchText": "*** Begin Patch\n*** Add File: db/a.sql\n"}),
    ],
)
def test_every_way_to_edit_a_file_brings_its_rule(ws, name, tool, arguments):
    ws.memory.save("down", "Migrations can be undone", paths=["db/**"])
    sent = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": str(ws.root)}
    assert "undone" in str(reply_to(ws, sent | {"tool_name": tool, "tool_input": arguments}, name))


def test_a_command_of_codex_without_a_transcript_has_an_unknown_outcome(ws):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": "boom"}
    sent = {"hook_event_name": "PostToolUse", "session_id": "s", "transcript_path": None}
    reply_to(ws, sent | call | {"tool_use_id": "1"}, "codex")
    assert said_in(ws)[1][1].payload == {"call_id": "1", "output": "boom", "outcome": "unknown"}


def test_gemini_keeps_a_rule_for_a_result_that_can_carry_it(ws):
    ws.memory.save("down", "Migrations can be undone", paths=["db/**"])
    sent = {"hook_event_name": "AfterTool", "session_id": "s", "tool_input": {"file_path": "db/a"}}
    failed = {"tool_response": {"llmContent": "No such file", "error": {"message": "No such file"}}}
    assert reply_to(ws, sent | failed, "gemini") == {}
    assert "undone" in str(reply_to(ws, sent | {"tool_response": {"llmContent": "x"}}, "gemini"))


def test_opencode_records_a_tool_that_throws_and_marks_its_shell(ws):
    connect(ws.root, "opencode")
    ws.memory.save("down", "Migrations can be undone", paths=["db/**"])
    with closing(CLIENTS["opencode"](ws.root)) as client:
        assert client.fire("shell.env", {"env": {}}) == {"env": {"ANYMO_ACTOR": "agent"}}
        call = {"tool": "edit", "callID": "c", "sessionID": client.session}
        client.fire("tool.execute.before", {"args": {}}, **call)
        state = {"status": "error", "input": {"filePath": "db/a"}, "error": "No such file"}
        for _ in range(2):
            client.tell("message.part.updated", part={"type": "tool", "state": state, **call})
        result = {"content": [{"type": "text", "text": "pong"}]}
        _, added = client.fire("tool.execute.after", result, tool="srv_ping", args={})["content"]
    assert "undone" in added["text"]
    results = [event.payload for event in said_in(ws)[1][1::2]]
    assert [each.get("error") or each["output"] for each in results] == ["No such file", "pong"]


def test_a_users_hook_finds_cursors_project_from_the_home_folder(ws, home):
    ws.memory.save("tone", "Answer in few words")
    sent = {"hook_event_name": "sessionStart", "conversation_id": "s", "cursor_version": "3"}
    text = "\ufeff" + json.dumps(sent | {"workspace_roots": [str(ws.root)]})
    done = run("hook", "--client", "cursor", cwd=home, input=text)
    assert "few words" in json.loads(done.stdout)["additional_context"]


@every_client
def test_unknown_events_and_odd_fields_are_passed_over(name):
    assert caller_of({"hook_event_name": "Novel", "session_id": "s"}, name).event() is None
    fields = "prompt cwd origin agent_id tool_name tool_input tool_response tool_output".split()
    fields += "toolArgs toolResult workspace_roots transcript_path tool_use_id text".split()
    for event in adapter_for(name).kinds:
        for odd in (None, 1, [[]], {"a": {}}):
            sent = dict.fromkeys(fields, odd) | {"hook_event_name": event, "session_id": "s"}
            caller = adapter_for(name)(sent | {"trigger": "manual", "agentId": None})
            assert (caller.event().conversation, caller.reply().status) == ("s", 0)


@pytest.mark.parametrize(
    ("name", "file"), [("claude-code", "hooks/hooks.json"), ("codex", "hooks/codex.json")]
)
def test_the_plugin_has_the_hooks_that_connect_writes(name, file):
    launch = Launch(program=["anymo"], client=name)
    (hooks,) = (each.hooks for each in adapter_for(name).files(launch) if each.hooks)
    text = (REPOSITORY / "plugin" / file).read_text()
    assert text.count(" --plugin") == len(hooks)
    written = json.loads(text.replace(" --plugin", ""))
    assert written == {"hooks": {event: [group] for event, group in hooks.items()}}
    (server,) = json.loads((REPOSITORY / "plugin/.mcp.json").read_bytes())["mcpServers"].values()
    assert [server["command"], *server["args"]] == launch.server()


def test_the_plugin_beside_a_users_own_hook_records_once(tmp_path):
    sent = json.dumps({"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "x"})
    with Workspace.open(tmp_path) as ws:
        ws.status()
        for options in (["--plugin"], []):
            run("hook", "--client", "claude-code", *options, cwd=tmp_path, input=sent)
        assert len(said_in(ws)[1]) == 1
