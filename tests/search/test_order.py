import random

import pytest
from ordering import WORDS, assert_more_hits_keep_the_order, crowd, small_tiers
from support import write

from anymo.search.engine import MAX_RESULTS

SCAN = {"anymo.project.toml": '[search]\nengine = "scan"\n'}


@pytest.mark.parametrize("settings", [{}, SCAN], ids=["fts5", "scan"])
def test_more_hits_keep_the_order(ws, root, monkeypatch, settings):
    small_tiers(monkeypatch)
    chance = random.Random(21)
    write(root, crowd(chance, 70) | settings)
    run = ws.runs.start("A talk")
    for _ in range(25):
        run.append("message", {"speaker": "Ann", "text": " ".join(chance.sample(WORDS, 4))})
    ws.memory.save("note", " ".join(WORDS[:5]))
    assert_more_hits_keep_the_order(ws, chance, queries=9)


def test_pages_neither_repeat_nor_skip_at_the_real_sizes(ws, root):
    chance = random.Random(7)
    files = {
        f"{n}.py": " ".join(["river", *chance.choices(WORDS, k=9), str(n)]) for n in range(420)
    }
    write(root, files)
    every = ws.query("river stone", max_results=MAX_RESULTS)
    assert sorted(hit.path for hit in every) == sorted(files)
    for count in (20, 31, 60):
        assert ws.query("river stone", max_results=count) == every[:count]
