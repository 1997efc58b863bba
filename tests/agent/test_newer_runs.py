"""A run that a newer Anymo wrote to goes on if it safely can, or else is left as it is."""

import json

import pytest
from agent_support import Owner, runner
from scripted import call

from anymo.agent.owner import Options
from anymo.agent.paused_runs import answer
from anymo.agent.swarm import Swarm
from anymo.agent.tool_calls.plugin_hooks import PluginHooks
from anymo.errors import NewerFormatError
from anymo.log import records
from anymo.log.runs.status_view import requests_in
from anymo.skills.from_runs import skill_from


def append_as_newer(ws, run_id, event):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "EVENT_VERSION", records.EVENT_VERSION + 1)
        ws.internals.log.append(run_id, [event])


def logged(ws, run_id):
    return list(ws.internals.log.read(run_id))


@pytest.fixture
def paused(ws, model):
    model.script = [call("write_file", path="a.txt", content="new"), "Done."]
    return runner(ws).run_task("hi").run_id


def test_unknown_types_and_fields_are_passed_over(ws, paused):
    ws.internals.log.append(paused, [("mood.changed", {"to": "calm"})])
    ws.internals.log.append(paused, [("plan.created", {"steps": [], "colour": "blue"})])
    assert runner(ws, answer=True).resume(paused).answer == "Done."


def test_a_higher_version_stops_a_run_before_anything_changes(ws, paused):
    (request,) = requests_in(logged(ws, paused))
    append_as_newer(ws, paused, ("tool.started", {"call": "named another way"}))
    before = logged(ws, paused)
    with pytest.raises(NewerFormatError, match="Upgrade"):
        runner(ws, answer=True).resume(paused)
    with pytest.raises(NewerFormatError):
        answer(ws, paused, request.digest, granted=True)
    assert logged(ws, paused) == before
    assert not (ws.root / "a.txt").exists()


def test_an_unknown_role_is_not_driven_as_a_skill(ws):
    run = ws.runs.start("hi")
    run.append("agent.started", {"agent": "anymo", "role": "debate"})
    with pytest.raises(NewerFormatError):
        runner(ws).resume(run.id)
    assert logged(ws, run.id)[-1].type == "agent.started"


@pytest.mark.parametrize("error", [None, "It failed before."])
def test_a_swarm_leaves_a_newer_worker_as_it_is(ws, model, error):
    staging = ws.internals.open_staging("Swarm")
    run = runner(ws).add_worker("hi", staging.run.id, "w")
    staging.start_worker("w", "hi", run.id)
    if error:
        staging.finish_worker("w", error)
    append_as_newer(ws, run.id, ("message", {"speaker": "user", "text": "hi"}))
    before = logged(ws, staging.run.id)
    with pytest.raises(NewerFormatError):
        Swarm(ws, Options(), print, parallel=1).resume(staging)
    assert logged(ws, staging.run.id) == before


def test_a_guard_that_a_newer_anymo_remembered_still_guards(ws):
    (ws.root / "plugins/guard").mkdir(parents=True)
    hooks = [
        {"event": "model.before", "command": ["true"]},
        {"event": "tool.before", "command": ["true"], "priority": 1},
    ]
    file = ws.internals.trust.private_folder() / "guards.json"
    file.write_text(json.dumps({"plugins/guard": hooks}))
    refusal = PluginHooks(ws, "run", Owner()).fire("tool.before", "shell")
    assert refusal.startswith("plugins/guard refused the call")


def test_no_skill_is_made_from_a_newer_run(ws, paused):
    runner(ws, answer=True).resume(paused)
    append_as_newer(ws, paused, ("tool.called", {"call_id": "x", "tool": "shell"}))
    with pytest.raises(NewerFormatError):
        skill_from(logged(ws, paused), None, {})


def test_a_newer_record_of_a_skills_test_asks_for_an_upgrade(ws):
    append_as_newer(ws, "skills", ("skill.tested", {"results": []}))
    with pytest.raises(NewerFormatError):
        ws.internals.skills.tested()


def test_compactions_that_a_newer_anymo_recorded_are_passed_over(ws):
    run = ws.runs.start("hi")
    stream = f"{run.id}.compactions"
    append_as_newer(ws, stream, ("compaction.created", {"range": [0, 0]}))
    ws.internals.log.append(stream, [("compaction.rated", {"stars": 5})])
    pack = ws.internals.compactions.compact(run.id, budget=500)
    assert ws.internals.compactions.stored(run.id) == [pack]
