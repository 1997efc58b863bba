import json

from agent_support import add_provider, events, runner
from recall_support import crowd
from scripted import Provider, call
from support import write

UNDO = "Each step has a way back"


def test_the_agent_gets_the_recall_of_hooks_and_its_run_holds_ids_alone(ws, model):
    write(ws.root, {"db/a.sql": "select 1"})
    ws.memory.save("pinned", "We ship from main", always=True)
    ws.memory.save("tone", "Short answers", type="feedback")
    ws.memory.save("cents", "Prices are integer cents")
    ws.memory.save("undo", UNDO, paths=["db/**"])
    ws.memory.save("port", "ECONNREFUSED means the container is down")
    crowd(ws)

    def forget_meanwhile(_):
        ws.memory.forget("undo")
        return call("list_files")

    read = call("read_file", path="db/a.sql")
    fail = call("shell", command="echo Error: ECONNREFUSED; exit 1")
    model.script = [read, read, fail, forget_meanwhile, "Done."]
    outcome = runner(ws, yes=True).run_task("show prices in cents")
    prefix, task = (message["content"] for message in model.request(0)["messages"])
    assert "We ship from main" in prefix and "We ship" not in task
    assert "Short answers" in task and "integer cents" in task
    first, second, failure = model.results(3)
    assert UNDO in first and UNDO not in second and "container is down" in failure
    assert UNDO not in model.bodies[4]
    assert len(events(ws, outcome, "memory.given")) == 4
    assert "Short answers" not in json.dumps([e.payload for e in ws.runs.events(outcome.run_id)])


def test_a_rule_comes_again_once_its_turn_has_been_compacted(ws):
    write(ws.root, {"db/a.sql": "select 1", "big.txt": "many words " * 400})
    ws.memory.save("undo", UNDO, paths=["db/**"])
    read = call("read_file", path="db/a.sql")
    with Provider() as model:
        add_provider(ws, model, context_window=6000)
        model.script = [read, *[call("read_file", path="big.txt")] * 6, read, "Done."]
        outcome = runner(ws).run_task("hi")
    assert events(ws, outcome, "compaction.applied") and UNDO in model.results()[-1]


def test_the_agent_can_propose_triggers(ws, model):
    model.script = [call("propose_memory", key="k", value=UNDO, paths=["db/**"]), "Done."]
    runner(ws).run_task("hi")
    assert ws.memory.pending()[0].item.paths == ("db/**",)
