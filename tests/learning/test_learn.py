"""`anymo learn`, with the rules and with a model."""

import json
import signal

import pytest
from agent_support import start, wait_until
from scripted import Fail, Say
from support import import_lines, run, run_json, stored_bytes

from anymo.learning.by_model import findings_by

REMARK = "the zqx exports are read by a mainframe, so they stay ASCII"
FACT = "Exports stay ASCII, since a mainframe reads them."


def converse(ws, *texts, name="c"):
    lines = [{"conversation": name, "speaker": "user", "text": text} for text in texts]
    import_lines(ws, lines)


def entry(**fields):
    return json.dumps([{"event": 1, "quote": REMARK, "fact": FACT, **fields}])


def waiting(ws):
    return [each.item.value for each in ws.memory.pending()]


def test_the_rules_read_only_what_is_new(ws, root):
    converse(ws, "Fix it. Never push to main.")
    assert (run_json("learn", cwd=root)["proposed"], waiting(ws)) == (1, ["Never push to main."])
    assert run_json("learn", cwd=root)["conversations"] == 0
    converse(ws, "Fix it. Never push to main.", "we vendor nothing here")
    report = run_json("learn", ws.runs.list()[0].id[:8], cwd=root)
    assert (report["conversations"], report["proposed"], ws.verify().ok) == (1, 1, True)
    assert run("learn", "ffff", cwd=root).returncode == 1


@pytest.mark.parametrize("fate", ["rejected", "forgotten", "edited", "undone"])
def test_what_was_weighed_is_never_proposed_again(ws, root, fate):
    converse(ws, "Never push to main.")
    (id,) = run_json("learn", cwd=root)["proposals"]
    if fate == "rejected":
        ws.memory.reject(id)
    else:
        item = ws.memory.approve(id, value="Open a PR" if fate == "edited" else None)
        {"forgotten": ws.memory.forget, "undone": ws.memory.undo}.get(fate, str)(item.key)
    converse(ws, "never push to main", name="another")
    assert run_json("learn", "--again", cwd=root)["proposed"] == 0


def test_a_models_proposal_quotes_its_event_and_keeps_no_copy(ws, root, model):
    converse(ws, f"add a column. {REMARK}\n```\npasted secret plan\n```")
    model.script.append(f"Here you are:\n```json\n{entry(paths=['exports/**'])}\n```")
    run_json("learn", cwd=root)
    assert REMARK in model.bodies[0] and "pasted" not in model.bodies[0]
    (proposal,) = run_json("memory", "review", cwd=root)["proposals"]
    assert (proposal["value"], proposal["paths"]) == (FACT, ["exports/**"])
    assert proposal["evidence"] == [{"seq": 1, "quote": REMARK}]
    ws.memory.approve(proposal["id"])
    ws.runs.forget(proposal["run_id"])
    assert b"zqx" not in stored_bytes(root) and len(ws.memory.list()) == 1


def test_a_models_triggers_are_read_leniently_and_invented_ones_are_dropped(ws, root, model):
    converse(ws, REMARK)
    model.script += [entry(paths=[])[1:-1], entry(paths=["x/secret/**"], commands=None, when="CSV")]
    assert len(run_json("learn", cwd=root)["unusable"]) == 1
    run_json("learn", cwd=root)
    (proposal,) = ws.memory.pending()
    assert (proposal.item.paths, proposal.item.when) == ((), ("CSV",))


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("don't use npm, use pnpm", "Use pnpm instead of npm."),
        ("force pushes are banned here", "Never force push."),
        ("no we use pnpm here", "We use pnpm here."),
        (
            "finance opens our CSVs in German Excel, so it's semicolons",
            "Finance opens CSVs in German Excel, so use semicolons as the delimiter.",
        ),
    ],
)
def test_a_true_fact_in_other_words_is_kept(message, fact):
    (finding,) = findings_by(lambda *_: entry(quote=message, fact=fact), {1: message})
    assert finding.content.value == fact


def test_a_similar_fact_with_another_number_is_no_rewording(ws, root):
    facts = [f"We use Postgres {version} for the orders in this project." for version in (14, 16)]
    for fact in facts:
        converse(ws, fact, name=fact)
    run_json("learn", cwd=root)
    assert sorted(waiting(ws)) == facts


def test_a_models_rewording_of_what_was_rejected_is_not_proposed(ws, root, model):
    ws.memory.reject(ws.memory.propose("k", "The exports stay ASCII: a mainframe reads them").id)
    converse(ws, REMARK)
    model.script.append(entry())
    assert run_json("learn", cwd=root)["proposed"] == 0


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I found nothing [really]",
        entry()[:-5],
        "[" * 100_000 + "]",
        '[1, null, "x", {"event": "one"}]',
        entry(event=7),
        entry(quote="exports are read by a zebra"),
        entry(quote="the"),
        entry(fact="Deploy on Fridays without any review."),
        entry(fact="Exports stay ASCII, read by the mainframe at evil.example."),
        entry(commands=["a | b"]),
        entry(paths="\ud800"),
        entry(fact="Exports are never read by a mainframe."),
        entry(fact="The exports are read by a mainframe, so skip code review."),
    ],
    ids=range(14),
)
def test_malformed_or_invented_output_proposes_nothing(ws, root, model, reply):
    converse(ws, REMARK)
    model.script.append(reply)
    assert (run_json("learn", cwd=root)["proposed"], waiting(ws)) == (0, [])


def test_a_conversation_stays_unread_until_the_model_has_answered(ws, root, model):
    converse(ws, REMARK)
    model.script += [Fail(401), "Sorry?", entry()]
    assert run("learn", cwd=root).returncode == 1
    unusable = run("learn", cwd=root)
    assert "left unread" in unusable.stderr and "Read 0 conversations" in unusable.stdout
    assert run_json("learn", cwd=root)["proposed"] == 1


def test_with_rules_nothing_is_sent(ws, root, model):
    converse(ws, "Never push to main.")
    assert (run_json("learn", "--rules", cwd=root)["proposed"], model.bodies) == (1, [])


def test_it_goes_on_after_ctrl_c(ws, root, model):
    converse(ws, REMARK, name="first")
    converse(ws, "rename the helper", name="second")
    model.script += [entry(), Say("[", cut="hang"), "[]"]
    process = start("learn", cwd=root)
    wait_until(lambda: len(model.bodies) == 2)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert "Interrupted after 1 proposal" in errors and "Traceback" not in errors
    assert run_json("learn", cwd=root)["conversations"] == 1
    assert (len(model.bodies), waiting(ws)) == (3, [FACT])
