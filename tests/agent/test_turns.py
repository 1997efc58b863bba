"""A run takes further messages, from any process, and needs nothing but its log for that."""

import pytest
from agent_support import Owner, add_provider, events, runner
from recall_support import crowd
from scripted import Fail, Provider, Say, call
from support import run, run_json, write

from anymo import Agent, Workspace
from anymo.errors import InputError
from anymo.learning.reader import Reader

TOUCH = call("shell", command="touch made")


def said(model, number=-1):
    return [message["content"] for message in model.request(number)["messages"][1:]]


def test_a_question_is_answered_from_another_process_and_a_denial_says_why(ws, model):
    model.script = ["The docs too?", TOUCH, "Done."]
    asked = run_json("run", "-", cwd=ws.root, input="Rename it\r\neverywhere\r\n")
    assert asked["answer"] == "The docs too?" and said(model) == ["Rename it\neverywhere"]
    assert Agent(ws).resume(asked["run_id"], "yes, the docs too").status == "waiting"
    assert said(model)[1:] == ["The docs too?", "yes, the docs too"]
    steering = ("--deny", "--reason", "use docs/ instead")
    done = run_json("resume", asked["run_id"][:6], "and be", "brief", *steering, cwd=ws.root)
    assert (done["answer"], done["output"], done["requests"]) == ("Done.", "Done.\n", 3)
    denial, message = said(model)[-2:]
    assert "use docs/ instead" in denial and "another way" not in denial
    assert message == "and be brief" and not (ws.root / "made").exists()
    assert Agent(ws).resume(asked["run_id"]).to_dict() == done


def test_a_denial_does_not_contradict_the_message_that_comes_with_it(ws, model):
    model.script = [TOUCH, TOUCH, "Done."]
    id = Agent(ws).run("hi").run_id
    Agent(ws).resume(id, "use docs/ instead", approve=False)
    Agent(ws).resume(id, approve=False)
    assert ["another way" in result for result in model.results()] == [False, True]


@pytest.mark.parametrize(
    "words", [["run"], ["resume", "3f", " "], ["resume", "3f", "--reason", "no"]], ids=str
)
def test_bad_usage_exits_2(root, words):
    assert run(*words, cwd=root, input="").returncode == 2 and not any(root.iterdir())


def test_each_turn_starts_with_the_last_whether_or_not_the_run_is_read_anew(ws, model):
    write(ws.root, {"AGENTS.md": "Use tabs."})
    ws.memory.save("cents", "Prices are integer cents")
    crowd(ws)
    model.script = ["One.", call("list_files"), "Two.", "Three."]
    id = Agent(ws).run("hi").run_id
    write(ws.root, {"AGENTS.md": "Use spaces."})
    Agent(ws).resume(id, "show prices in cents")
    with Workspace.open(ws.root) as anew:
        Agent(anew).resume(id, "prices in cents once more")
    requests = [model.request(number)["messages"] for number in range(4)]
    for number in range(3):
        assert requests[number + 1][: len(requests[number])] == requests[number]
    assert [("integer cents" in (text or "")) for text in said(model)].count(True) == 1
    assert "integer cents" in said(model, 1)[-1]


def test_what_is_forgotten_between_turns_is_not_sent_again(root, model):
    model.script = ["One.", "Two.", "Three.", "Four."]
    with Workspace.open(root, personal=True) as ws:
        ws.memory.save("pet", "I keep a walrus", always=True, personal=True)
        id = Agent(ws).run("hi").run_id
        Agent(ws).resume(id, "the code is zebrabase")
        ws.memory.forget("pet")
        Agent(ws).resume(id, "more")
        seq = next(e.seq for e in ws.runs.events(id) if "zebrabase" in str(e.payload))
        ws.runs.forget(id, [seq])
        assert Agent(ws).resume(id, "more").answer == "Four."
    assert ["walrus" in body for body in model.bodies] == [True, True, False, False]
    assert ["zebrabase" in body for body in model.bodies] == [False, True, True, False]


def test_a_turn_reads_only_the_events_that_are_new(ws, model, monkeypatch):
    model.script = ["Yes."] * 6
    id = Agent(ws).run("hi").run_id
    read = ws.internals.log.read
    counts = []

    def counting(*arguments, **options):
        for event in read(*arguments, **options):
            counts[-1] += 1
            yield event

    monkeypatch.setattr(ws.internals.log, "read", counting)
    for _ in range(5):
        counts.append(0)
        Agent(ws).resume(id, "more")
    assert 0 < counts[-1] <= counts[0]


def test_a_message_that_cannot_be_taken_changes_nothing(ws, model):
    model.script = [TOUCH, "Done."]
    id = Agent(ws).run("hi").run_id
    before = ws.runs.events(id)
    with pytest.raises(InputError, match=f"resume {id[:12]} --approve.*touch made"):
        Agent(ws).resume(id, "never mind")
    with pytest.raises(InputError, match="empty"):
        Agent(ws).resume(id, " \n", approve=True)
    assert ws.runs.events(id) == before
    assert Agent(ws).resume(id, approve=True).answer == "Done."
    with pytest.raises(InputError, match="none can be denied"):
        Agent(ws).resume(id, approve=False, reason="no")


def test_a_message_is_kept_when_its_turn_fails(ws, model):
    model.script = ["One.", Fail(400), "Two."]
    id = Agent(ws).run("hi").run_id
    assert Agent(ws).resume(id, "and an index").can_resume
    assert Agent(ws).resume(id).answer == "Two." and said(model) == ["hi", "One.", "and an index"]


def test_a_message_after_ctrl_c_drops_the_calls_that_were_left(ws, model):
    def slow() -> None:
        raise KeyboardInterrupt

    model.script = [Say(calls=[("slow", {}), *TOUCH.calls]), "Fine."]
    agent = Agent(ws, tools=[slow], allow="*")
    with pytest.raises(KeyboardInterrupt):
        agent.run("hi")
    assert agent.resume(ws.runs.list()[0].id, "stop that").answer == "Fine."
    first, second = model.results()
    assert "unknown" in first and "Not run" in second and not (ws.root / "made").exists()


def test_the_message_in_hand_outlasts_a_compaction(ws):
    write(ws.root, {"big.txt": "many words " * 400})
    message = f"{'Look closely. ' * 30}The walrus is the point. {'Look again. ' * 30}"
    with Provider() as model:
        add_provider(ws, model, context_window=6000)
        model.script = ["One.", *[call("read_file", path="big.txt")] * 6, "Done."]
        outcome = Agent(ws).resume(Agent(ws).run("hi").run_id, message)
    assert events(ws, outcome, "compaction.applied") and message in said(model)[0]


def test_each_turn_is_learned_from_as_in_hooks(ws, model):
    failing = call("shell", command="pytst -q")
    working = call("shell", command="PATH=bin pytst -q")
    write(ws.root, {"bin/pytst": "#!/bin/sh\n"})
    (ws.root / "bin/pytst").chmod(0o755)
    model.script = ["One.", failing, working, "Two."]
    id = runner(ws).run_task("From now on, always use tabs in Makefiles.").run_id
    runner(ws, yes=True).resume(id, "Never commit to main directly.")
    values = sorted(proposal.item.value for proposal in ws.memory.pending())
    assert len(values) == 3 and "tabs" in str(values) and "main" in str(values)
    assert "not found" in values[-1] and all(each.evidence for each in ws.memory.pending())


def test_nothing_is_learned_from_an_agents_words_or_a_denied_command(ws, model, monkeypatch):
    denied = call("shell", command="ls --all")
    model.script = [denied, call("shell", command="LC_ALL=C ls --all"), "One.", "Two.", "Three."]
    id = runner(ws, Owner(False, True)).run_task("hi").run_id
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    runner(ws).resume(id, "Never commit to main directly.")
    runner(ws).run_task("From now on, always use tabs in Makefiles.")
    monkeypatch.delenv("ANYMO_ACTOR")
    assert ws.memory.pending() == []


def test_learning_can_be_left_to_the_command(ws, model):
    with (ws.root / ".anymo/config.toml").open("a") as settings:
        settings.write("\n[hooks]\nlearn = false\n")
    model.script = ["One."]
    id = runner(ws).run_task("From now on, always use tabs in Makefiles.").run_id
    assert ws.memory.pending() == []
    Reader(ws.internals.log, ws.internals.memory.proposer).read([id], lambda *_: None)
    assert "tabs" in ws.memory.pending()[0].item.value


def test_a_run_as_the_first_release_recorded_it_takes_a_message(ws, model):
    write(ws.root, {"AGENTS.md": "Use tabs."})
    old = ws.runs.start("hi")
    old.append("agent.started", {"agent": "anymo", "role": "task", "provider": None, "tools": []})
    prefix = ws.prefix(old.id)
    old.append("provider.responded", {"input_tokens": 5, "output_tokens": 1, "cached_tokens": 0})
    old.append("message", {"speaker": "assistant", "text": "Which one?"})
    old.complete()
    model.script = ["Done."]
    assert Agent(ws).resume(old.id, "the first").input_tokens == 105
    assert model.request()["messages"][0]["content"] == prefix
    assert said(model) == ["hi", "Which one?", "the first"]
