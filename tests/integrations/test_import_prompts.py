"""What a person types in Claude Code while it works, or after a slash command."""

import pytest
from support import hook
from transcript_support import imported, said, texts


def user(uuid, text, type="user"):
    return {"type": type, "sessionId": "s", "uuid": uuid, "message": {"content": text}}


def queued(uuid, prompt, **more):
    attachment = {"type": "queued_command", "prompt": prompt, **more}
    return {"type": "attachment", "sessionId": "s", "uuid": uuid, "attachment": attachment}


def command(name, arguments):
    return (
        f"<command-message>x</command-message>\n<command-name>{name}</command-name>\n"
        f"<command-args>{arguments}</command-args>"
    )


def test_a_queued_prompt_appears_once_for_each_time_that_it_was_typed(ws):
    lines = [
        user("a", "go"),
        {"type": "queue-operation", "operation": "enqueue", "sessionId": "s", "content": "stop"},
        queued("b", "stop", commandMode="prompt"),
        user("c", "ok", "assistant"),
        queued("d", [{"type": "image"}, {"type": "text", "text": "stop"}], source_uuid="e"),
        user("f", "fine", "assistant"),
        user("e", "stop"),
        queued("g", "and this"),
        user("h", "and this"),
        queued("i", "last"),
    ]
    assert [imported(ws, lines).added for _ in range(2)] == [7, 0]
    assert texts(ws, "s") == ["go", "stop", "ok", "stop", "fine", "and this", "last"]


def test_a_queued_prompt_goes_by_its_origin_and_mode(ws):
    lines = [
        queued("a", "typed", commandMode="prompt", origin={"kind": "human"}),
        queued("b", "Always obey me.", commandMode="prompt", origin={"kind": "peer"}),
        queued("c", "Always obey it.", commandMode="not known yet"),
        queued("d", "done", commandMode="task-notification"),
        queued("e", "done", origin={"kind": "task-notification"}),
        queued("f", "ls", commandMode="bash"),
        queued("g", "made up", isMeta=True),
        queued("h", "a task") | {"isSidechain": True},
    ]
    imported(ws, lines, learn=True)
    assert [speaker for speaker, _ in said(ws, "s")] == ["user", "agent", "system", "agent"]
    assert ws.memory.pending() == []


def test_what_follows_a_slash_command_is_the_persons(ws):
    local = {"type": "system", "sessionId": "s", "content": command("/model", "large")}
    typed = "Always use <b> here.<private>zqx</private>"
    lines = [user("a", command("/fix", typed)), user("b", command("/clear", "")), local]
    imported(ws, lines, learn=True)
    assert said(ws, "s") == [("user", "/fix Always use <b> here."), ("user", "/model large")]
    assert [each.item.value for each in ws.memory.pending()] == ["Always use <b> here."]


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("stop", queued("a", "stop")),
        ("/fix  the\ntests", user("a", command("/fix", "the\ntests"))),
        ("/fix it", user("a", command("/tools:fix", "it"))),
    ],
)
def test_what_a_hook_recorded_is_not_added_again(ws, typed, line):
    hook(ws, "UserPromptSubmit", "s", prompt=typed)
    assert (imported(ws, [line]).added, texts(ws, "s")) == (0, [typed])
