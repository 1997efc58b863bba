import base64
import random

import pytest
from agent_support import add_provider, events, runner
from scripted import Fail, Provider, Say, call
from support import run_json, stored_bytes

from anymo.agent.models import failover
from anymo.agent.models.providers import Providers
from anymo.agent.models.reasoning import Reasoning, Thought, for_the_log, from_the_log
from anymo.config import Provider as Profile
from anymo.log.payloads import is_kept_as_it_is
from anymo.safety.redact import redact

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
SIGNATURE = f"EjQKMg+{TOKEN}/x=="  # As it stands, redaction would take part of it for a secret.
LOOK = [("list_files", {})]
THINKS = Say("Looking.", LOOK, thought="The zebra is in a file.")
SIGNS = Say(calls=LOOK * 2, signature=SIGNATURE)
DOES_BOTH = Say("Looking.", LOOK, thought="The zebra is in a file.", signature=SIGNATURE)


def turns(server):
    return [m for m in server.request()["messages"] if m["role"] == "assistant"]


@pytest.mark.parametrize(
    ("kind", "insists", "say"),
    [
        ("openai", "deepseek", THINKS),
        ("openai", "gemini", SIGNS),
        ("anthropic", "anthropic_always_thinking", DOES_BOTH),
        ("anthropic", "anthropic_always_thinking", SIGNS),
    ],
)
def test_reasoning_goes_back_from_the_log_and_is_not_searchable(ws, kind, insists, say):
    assert redact(SIGNATURE) != SIGNATURE
    with Provider(kind, insists) as server:
        add_provider(ws, server)
        server.script = [say, say, "Done."]
        stopped = runner(ws, max_steps=2).run_task("hi")
        if insists == "gemini":  # Once is enough, since a new process takes seconds.
            answer = run_json("resume", stopped.run_id, cwd=ws.root)["answer"]
        else:
            answer = runner(ws).resume(stopped.run_id).answer
    assert (answer, server.refusals, len(server.results())) == ("Done.", [], 2 * len(say.calls))
    assert all(server.bodies[-1].count(text) == 2 for text in {say.thought, say.signature} - {""})
    assert ws.query("zebra") == ws.query("signature origin") == []


@pytest.mark.parametrize(
    ("kind", "insists", "sent"), [("openai", "deepseek", 1), ("anthropic", "anthropic", 0)]
)
def test_a_secret_in_a_thought_is_not_stored(ws, kind, insists, sent):
    with Provider(kind, insists) as server:
        add_provider(ws, server)
        signature = "c2lnbmVk" if kind == "anthropic" else ""
        server.script = [Say(calls=LOOK, thought=f"Use {TOKEN}.", signature=signature), "Done."]
        assert runner(ws).run_task("hi").answer == "Done."
    assert server.refusals == [] and server.bodies[-1].count("Use [REDACTED].") == sent
    assert TOKEN.encode() not in stored_bytes(ws.root)


def test_a_key_that_comes_back_as_a_signature_is_not_stored(ws, model, monkeypatch):
    monkeypatch.setenv("MY_KEY", "plainhorsebattery")
    add_provider(ws, model, key_env="MY_KEY")
    model.script = [Say(calls=LOOK, signature="AAplainhorsebattery=="), "Done."]
    assert events(ws, runner(ws).run_task("hi"), "provider.reasoned") == []


def test_redaction_leaves_any_signature_whole():
    chance = random.Random(0)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        signature = encode(chance.randbytes(100_000)).decode()
        reasoning = Reasoning("o", [Thought("thinking", "Hm.", signature)], [{"google": signature}])
        logged = for_the_log(reasoning)
        assert is_kept_as_it_is(logged) and from_the_log(logged) == reasoning


@pytest.mark.parametrize(("insists", "say"), [("deepseek", THINKS), ("gemini", SIGNS)])
def test_a_fallback_gets_no_reasoning_of_another_and_still_goes_on(
    ws, model, monkeypatch, insists, say
):
    monkeypatch.setattr(failover, "ATTEMPTS", 1)
    with Provider("openai", insists) as second:
        add_provider(ws, second, "second")
        model.script = [Say(calls=LOOK, thought="Private.", signature="b3RoZXI="), Fail(500)]
        second.script = [say, "Done."]
        assert runner(ws).run_task("hi").answer == "Done."
    assert len(second.refusals) == 1 and (say.thought or say.signature) in second.bodies[-1]
    assert not any("Private." in body or "b3RoZXI=" in body for body in second.bodies)


@pytest.mark.parametrize(
    ("kind", "insists", "say"),
    [
        ("openai", "takes_no_reasoning", THINKS),
        ("openai", "gemini", SIGNS),
        ("anthropic", "anthropic", DOES_BOTH),
    ],
)
def test_a_provider_that_refuses_its_own_reasoning_gets_none(ws, kind, insists, say):
    with Provider(kind, insists) as server:
        add_provider(ws, server)
        server.script = [say, "Done."]
        stopped = runner(ws, max_steps=1).run_task("hi")
        server.said.clear()  # It no longer knows its signatures.
        assert runner(ws).resume(stopped.run_id).answer == "Done."
    assert server.refusals and "zebra" not in server.bodies[-1] and TOKEN not in server.bodies[-1]


def test_a_refusal_that_nothing_mends_is_reported(ws, model):
    model.script = [THINKS, *[Fail(400, "Bad reasoning_content and thought_signature")] * 9]
    assert "Bad reasoning_content" in runner(ws).run_task("hi").error and len(model.bodies) == 5


def test_a_model_that_binds_thoughts_to_the_past_is_told_to_pass_over_stale_ones(ws):
    with Provider("anthropic") as server:
        Providers(ws).add("p", Profile("anthropic", server.url, "claude-opus-5-5"))
        server.script = [DOES_BOTH, "Done."]
        assert runner(ws).run_task("hi").answer == "Done."
    assert "thinking" not in server.request(0)
    assert server.request()["thinking"]["block_binding"] == {
        "prefix_mismatch_behavior": "drop_block"
    }
    assert [block["type"] for block in turns(server)[0]["content"]] == [
        "thinking",
        "text",
        "tool_use",
    ]


def test_forgetting_any_event_erases_the_run_s_reasoning(ws):
    with Provider("openai", "deepseek") as server:
        add_provider(ws, server)
        server.script = [THINKS, call("list_files"), "Done."]
        stopped = runner(ws, max_steps=1).run_task("hi")
        said = next(e.seq for e in ws.runs.events(stopped.run_id) if e.type == "message")
        ws.runs.forget(stopped.run_id, [said])
        assert b"zebra" not in stored_bytes(ws.root)
        assert runner(ws).resume(stopped.run_id).answer == "Done."
