"""The outline that lets a page of a run be read without the rest."""

import random

from anymo.log.runs.outline import Outlines


def summary(outline):
    results = [outline.result_of(seq) for seq in outline.entries]
    return outline.entries, results, outline.failed, outline.corrected, outline.tokens(outline.last)


def test_an_outline_that_has_followed_a_run_equals_one_read_afresh(ws):
    chance = random.Random(0)
    run = ws.runs.start("task")
    following = Outlines(ws.internals.log)
    for step in range(120):
        id = str(chance.randrange(4))
        choices = [
            ("tool.called", {"call_id": id, "tool": "shell"}),
            ("tool.returned", {"call_id": id, "error": chance.choice([None, "broke"])}),
            ("provider.responded", {"input_tokens": step}),
            ("message", {"text": "hello"}),
        ]
        event = run.append(*chance.choice(choices))
        if step % 17 == 5:
            run.correct(event.seq, chance.choice([None, event.payload]))
        if step % 40 == 9:
            ws.internals.log.erase(run.id, [[event.seq - 2, event.seq]])
        assert summary(following.of(run.id)) == summary(Outlines(ws.internals.log).of(run.id))
    assert following.of(run.id).failed


def test_a_result_keeps_its_call_when_either_is_erased(ws):
    run = ws.runs.start("task")
    for id in "abc":
        run.append("tool.called", {"call_id": id})
    for id in "acb":
        run.append("tool.returned", {"call_id": id, "error": "broke"})
    ws.internals.log.erase(run.id, [[2, 2], [4, 4]])  # The call b, and the result of a.
    outline = Outlines(ws.internals.log).of(run.id)
    assert [outline.result_of(call) for call in (1, 2, 3)] == [4, 6, 5]
    assert outline.entries == [0, 1, 2, 3] and outline.failed == [2, 3]
