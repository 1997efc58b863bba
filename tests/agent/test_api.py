"""`anymo.Agent`, as a Python program uses it."""

import asyncio
import datetime
import subprocess
import sys
import threading

import pytest
from scripted import Say, call
from support import KEY, write

from anymo import Agent
from anymo.errors import InputError, StorageError

TOUCH = call("shell", command="touch made")


def add(a: int, b: int = 1, /) -> int:
    """Add two numbers.

    Args:
        a: The first.
    """
    return a + b


def test_typed_functions_are_tools_and_their_errors_go_to_the_model(ws, model):
    async def weekday(day: datetime.date) -> dict:
        return {"day": day.strftime("%a"), "key": KEY}

    def broken() -> None:
        raise StorageError(f"mine, in {threading.current_thread().name}")

    calls = [("add", {"a": 2}), ("add", {"a": "x"}), ("weekday", {"day": "2026-03-02"})]
    model.script = [Say(calls=[*calls, ("broken", {})]), "Done."]
    outcome = Agent(ws, tools=[add, weekday, broken], instructions="Be brief.").run("hi")
    assert (outcome.answer, outcome.tool_calls) == ("Done.", 4)
    good, bad, awaited, failed = model.results()
    assert good == "3" and "a: Input should be a valid integer" in bad
    assert awaited == '{"day":"Mon","key":"[REDACTED]"}'
    assert f"StorageError: mine, in {threading.current_thread().name}" in failed
    offered = {tool["function"]["name"]: tool["function"] for tool in model.request()["tools"]}
    assert offered["add"]["description"] == "Add two numbers." and "shell" in offered
    assert offered["add"]["parameters"]["properties"]["a"]["description"] == "The first."
    assert model.request()["messages"][0]["content"].endswith("Be brief.\n")


def test_a_misplaced_argument_is_refused_before_any_run(ws):
    with pytest.raises(TypeError, match="tools="):
        Agent(ws, [add])
    with pytest.raises(TypeError, match="allow="):
        Agent(ws, approve=True)


def test_what_cannot_be_a_tool_is_refused(ws):
    def shell(command: str) -> None: ...

    def opaque(thing: threading.Thread) -> None: ...

    for tools in ([lambda: 1], [shell], [add, add], [opaque], ["add"]):
        with pytest.raises(InputError):
            Agent(ws, tools=tools)


def test_the_callback_approves_denies_with_a_reason_or_pauses(ws, model):
    answers = [True, "use docs/ instead", None]
    asked = []

    def approve(call):
        asked.append((call.tool, dict(call.arguments)))
        call.arguments.clear()
        return answers.pop(0)

    calls = [*TOUCH.calls, ("write_file", {"path": "a", "content": ""}), ("add", {"a": 1})]
    model.script = [Say(calls=calls), "Done."]
    paused = Agent(ws, tools=[add], approve=approve).run("hi")
    assert asked == calls and "Call add" in paused.waiting_for and (ws.root / "made").exists()
    unasking = Agent(ws, tools=[add])
    assert unasking.resume(paused.run_id).status == "waiting"
    assert unasking.resume(paused.run_id, approve=True).answer == "Done."
    assert "use docs/ instead" in model.results()[1] and model.results()[2] == "2"


@pytest.mark.parametrize("error", [ValueError("mine"), InputError("mine"), None], ids=repr)
def test_an_error_in_the_callback_pauses_the_run_and_reaches_the_caller(ws, model, error):
    def approve(call):
        if error:
            raise error
        return object()

    model.script = [TOUCH, "Done."]
    with pytest.raises(type(error) if error else TypeError) as raised:
        Agent(ws, approve=approve).run("hi")
    (run,) = ws.runs.list()
    assert error in (None, raised.value) and run.status == "waiting"
    assert not (ws.root / "made").exists()
    assert Agent(ws, approve=lambda call: True).resume(run.id).answer == "Done."


def test_an_interrupted_function_is_not_repeated_on_a_callbacks_word(ws, model):
    sent = []

    def send() -> None:
        sent.append(1)
        raise KeyboardInterrupt

    model.script = [call("send"), "Done."]
    agent = Agent(ws, tools=[send], approve=lambda call: True)
    with pytest.raises(KeyboardInterrupt):
        agent.run("hi")
    id = ws.runs.list()[0].id
    assert "may or may not" in agent.resume(id).waiting_for
    assert agent.resume(id, approve=False).answer == "Done." and sent == [1]


def test_resuming_without_a_tool_that_the_run_used_says_so(ws, model):
    model.script = [call("add", a=1), "Two."]
    id = Agent(ws, tools=[add]).run("hi").run_id
    before = ws.runs.events(id)
    with pytest.raises(InputError, match="has used the tool add"):
        Agent(ws).resume(id, "more")
    assert ws.runs.events(id) == before and Agent(ws).resume(id).answer == "Two."


def test_a_caller_follows_events_and_text_as_they_happen(ws, model):
    seen, pieces, when_asked = [], [], []

    def answer(_):
        when_asked.extend(event.type for event in seen)
        return "It is a long answer."

    model.script = [call("list_files"), answer, "More."]
    agent = Agent(ws, on_event=seen.append, on_text=pieces.append)
    id = agent.run("hi").run_id
    assert "tool.returned" in when_asked and "run.completed" not in when_asked
    assert len(pieces) > 1 and "".join(pieces) == "It is a long answer."
    agent.resume(id, "more")
    assert seen == ws.runs.events(id)


@pytest.mark.parametrize("name", ["on_event", "on_text"])
def test_an_error_of_a_follower_reaches_the_caller_and_the_run_resumes(ws, model, name):
    def follow(_):
        raise InputError("mine")

    model.script = ["Done."] * 2
    with pytest.raises(InputError, match="mine"):
        Agent(ws, **{name: follow}).run("hi")
    (run,) = ws.runs.list()
    assert run.status == "failed" and Agent(ws).resume(run.id).answer == "Done."


def test_a_swarm_stages_its_work_and_its_workers_get_instructions_but_no_functions(ws, model):
    write(ws.root, {"AGENTS.md": "Use tabs."})
    model.script = [call("write_file", path="Makefile", content="all:\n"), "Done."]
    agent = Agent(ws, tools=[add])
    report = agent.swarm(["Write a Makefile"])
    assert agent.resume_swarm(report.id).needs_approval and not (ws.root / "Makefile").exists()
    assert "Use tabs." in model.bodies[0] and "Add two numbers" not in model.bodies[0]
    with pytest.raises(InputError):
        agent.swarm(["a"], parallel=0)


def test_async_code_is_told_to_use_a_thread(ws, model):
    async def main():
        with pytest.raises(InputError, match="to_thread"):
            Agent(ws).run("hi")
        return await asyncio.to_thread(Agent(ws).run, "hi")

    model.script = ["Done."]
    assert asyncio.run(main()).answer == "Done." and len(ws.runs.list()) == 1


def test_importing_anymo_loads_no_agent_and_importing_the_agent_no_provider_library():
    program = (
        "import sys, anymo; assert 'anymo.agent' not in sys.modules;"
        "from anymo import Agent; assert 'pydantic_ai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
