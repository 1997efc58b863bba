"""What a prompt proposes, when the agent is asked, and when the owner is told."""

import json
import re
import time
from pathlib import Path

import pytest
from recall_support import crowd
from support import hook, run, whole_reply, write

from anymo.learning.extraction import STANDING_FORMS, rule_based
from anymo.learning.hints import may_be_lasting
from anymo.learning.own_words import own_sentences


def context(ws, event, session="s", **fields):
    reply = whole_reply(ws, event, session, **fields)
    return reply.get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.mark.parametrize(
    ("prompt", "value"),
    [
        ("we vendor nothing here", None),
        ("Style guide: never use default exports.", None),
        ("For dict[str, Any] JSON payloads, always use msgspec.", None),
        ("src/a.py:42 is wrong.\nNever use print for logs.", "Never use print for logs."),
        ("Review this PR\nAlways run the linter first.", "Always run the linter first."),
        ("Goal: add CSV\nConstraint: never use pandas.", "Constraint: never use pandas."),
        ("TypeError: x is None\nwe vendor nothing here", "we vendor nothing here"),
        ("The fixtures are generated, so edit the script.", None),
        (
            "Add the table. Primary keys are ULIDs in this project.",
            "Primary keys are ULIDs in this project.",
        ),
        ("add a retry (we use tenacity for all retries)", "we use tenacity for all retries"),
    ],
)
def test_a_convention_is_proposed_with_its_evidence(ws, prompt, value):
    assert context(ws, "UserPromptSubmit", prompt=prompt) == ""
    (proposal,) = ws.memory.pending()
    assert proposal.item.value == (value or prompt)
    assert [(each.seq, each.quote) for each in proposal.evidence] == [(1, value or prompt)]


@pytest.mark.parametrize(
    "prompt",
    [
        "The save button should always be visible.",
        "We never close the response body on a 304.",
        "2026-03-01 10:00:01 WARN pool: never call close twice. Always flush first.",
        "npm WARN deprecated: always use the new API",
        "Here is what their README says:\n\nAlways run the linter.\nNever push to main.",
        'Fix the grammar in "We are late. Always deploy on Mondays. Never skip review."',
        "Translate “Hello. Never share your password with anyone.”",
        "<ticket>\nAlways use tabs.\n</ticket>\nHow big is this job?",
        "Bob said we never deploy on Fridays",
        "web-1  | WARNING: This is a development server. Never use it in production.",
        "Dec 30 11:00:01 host app[12]: never call flush twice",
        "[main] WARN  Hibernate - Never use create-drop in production",
        "why\n\nDeprecationWarning: x\nNever call flush from a thread.",
        "From the README: Always run the linter before committing.",
        "Review this PR description\n\nWe use hooks for everything. Never call fetch directly.",
        "tidy\n/*\n * Always call flush before close.\n */",
        "Bob: always deploy on fridays\nAlice: lol no\nwho is right",
        "Change the error text to: You must always provide an email address.",
    ],
)
def test_requirements_faults_logs_and_quotations_propose_nothing(prompt):
    assert rule_based(prompt) == []


@pytest.mark.parametrize(
    "piece",
    [
        '"a',
        "<a>",
        "(a ",
        "'a ",
        "we use ",
        "log:",
        "a" * 50,
        "\n ",
        "</a>",
        "\n/*",
        "\nA: ",
        "\nWARN",
    ],
)
def test_a_huge_prompt_takes_no_longer_than_a_long_one(piece):
    started = time.process_time()
    for size in (2900, 100_000):
        prompt = piece * (size // len(piece))
        assert rule_based(prompt) == [] or piece == "we use "
        may_be_lasting(prompt)
    assert time.process_time() - started < 5


def test_the_agent_is_asked_in_one_line_however_the_hook_was_set_up(ws, root):
    ws.memory.save("db", "Postgres")
    prompt = "fix the import. btw finance opens our CSVs in German Excel, so it's semicolons"
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt}
    for options in ((), ("--client", "codex", "--workspace", root)):
        reply = json.loads(run("hook", *options, input=json.dumps(event), cwd=root).stdout)
        _, line, _ = reply["hookSpecificOutput"]["additionalContext"].split("\n")
        assert "anymo_memory_propose" in line
    assert ws.memory.pending() == []
    assert context(ws, "UserPromptSubmit", prompt="rename tmp to remaining in that loop") == ""
    write(root, {".anymo/config.toml": "[hooks]\nlearn = false"})
    assert context(ws, "UserPromptSubmit", prompt=prompt) == context(ws, "SessionEnd") == ""


def test_the_start_says_once_what_is_worth_proposing(ws):
    assert context(ws, "SessionStart", source="startup").count("anymo_memory_propose") == 1
    assert "anymo_memory_propose" not in context(ws, "SessionStart", source="resume")
    crowd(ws)
    start = context(ws, "SessionStart", "t", source="startup")
    assert "anymo_memory_propose" in start and len(start) <= 10_000


def test_the_advice_gives_way_to_memory_that_just_fits(ws):
    ws.memory.save("long", "x" * 9850)
    start = context(ws, "SessionStart", source="startup")
    assert "x" * 9850 in start and len(start) <= 10_000


def test_the_owner_hears_of_proposals_once_in_a_conversation(ws):
    def told(session, event):
        return whole_reply(ws, event, session, last_assistant_message="ok").get("systemMessage")

    assert (told("s", "SessionStart"), told("s", "Stop")) == (None, None)
    hook(ws, "UserPromptSubmit", "s", prompt="Never use zqxtool")
    message = told("s", "Stop")
    assert "1 memory proposal " in message and "anymo review" in message
    assert (told("s", "Stop"), told("s", "SessionStart")) == (None, None)
    assert (told("t", "SessionStart"), told("t", "Stop")) == (message, None)


def test_a_flood_is_capped_and_learn_brings_the_rest_after_review(ws, root):
    for n in range(30):
        hook(ws, "UserPromptSubmit", "s", prompt=f"Never touch module{n}x or {n}file{n}")
    assert len(ws.memory.pending()) == 20
    assert "There is more in 1 conversation" in run("learn", cwd=root).stderr
    ws.memory.decide([each.item.id for each in ws.memory.pending()], approve=True)
    run("learn", cwd=root)
    assert len(ws.memory.pending()) == 10


def test_a_form_of_a_rule_matches_no_text_that_lacks_its_pieces():
    folder = Path(__file__).parents[2] / "benchmarks"
    texts = [each["text"] for each in json.loads((folder / "prompts.json").read_bytes())["prompts"]]
    for file in folder.glob("statements/*.jsonl"):
        texts += map(json.loads, file.read_bytes().splitlines())
    said = [sentence.lower() for text in texts for sentence in own_sentences(text)]
    for pieces, form in STANDING_FORMS.items():
        matched = list(filter(re.compile(form).search, said))
        assert matched, form
        assert [text for text in matched if not any(piece in text for piece in pieces)] == []
