import shutil

import pytest
from support import import_lines, run_json

TALKS = {
    "2024-03-05": [
        ("Ada", "Which database did you pick for billing?"),
        ("Ben", "Postgres, since the team knows it best."),
        ("Ada", "I adopted a puppy."),
        ("Ben", "I adopted a kitten."),
    ],
    "2024-09-20": [("Ada", "We hiked along the coast."), ("Ben", "Lovely weather for that.")],
    "2025-01-10": [("Ada", "We hiked along the river."), ("Ben", "Cold, though.")],
}


@pytest.fixture
def talks(ws):
    lines = [
        {
            "conversation": day,
            "id": f"{day}/{n}",
            "speaker": who,
            "text": text,
            "timestamp": day + "T12:00",
        }
        for day, turns in TALKS.items()
        for n, (who, text) in enumerate(turns)
    ]
    import_lines(ws, lines)
    return ws


@pytest.mark.parametrize(
    ("query", "ref"),
    [
        ("Which database is used for billing?", "2024-03-05/1"),
        ("billing database", "2024-03-05/0"),
        ("What did Ada adopt?", "2024-03-05/2"),
        ("What did Ben adopt?", "2024-03-05/3"),
        ("Where did they hike in September 2024?", "2024-09-20/0"),
        ("Where did they hike on 10 Jan 2025?", "2025-01-10/0"),
        ("What did Ben say on 2024-09-20?", "2024-09-20/1"),
    ],
)
def test_neighbours_speakers_and_dates_count(talks, query, ref):
    assert talks.query(query)[0].ref == ref


def test_since_until_and_run(talks):
    def refs(*options):
        hits = run_json("query", "hiked", *options, cwd=talks.root)["results"]
        return [hit["ref"][:4] for hit in hits]

    assert refs("--since", "2025-01-10") == refs("--run", talks.runs.list()[0].id[:8]) == ["2025"]
    assert refs("--until", "2025-01-09") == ["2024"]


def test_tool_output_does_not_drown_what_people_said(ws):
    run = ws.runs.start("t")
    run.append_batch(("tool.returned", {"output": f"retry timeout {n}\n" * 200}) for n in range(60))
    run.append(
        "message", {"speaker": "user", "text": "I think the retry timeout is far too short for us."}
    )
    assert ws.query("retry timeout")[0].seq == 61


def test_an_updated_index_ranks_as_a_rebuilt_one_after_an_erasure(talks):
    talks.runs.forget(talks.runs.list()[-1].id, [2])
    question = "Which database is used for billing?"
    updated = talks.query(question)
    shutil.rmtree(talks.root / ".anymo/query")
    assert talks.query(question) == updated
