"""Checks, on a random workspace, that the first hits are the same however many are asked for."""

import pytest

from anymo.search import engine
from anymo.search.index import finder
from anymo.search.planner import MODES
from anymo.search.semantic import searcher

WORDS = "river stone cloud config settings bread doctor engine window garden ticket music".split()


def small_tiers(monkeypatch):
    """Have a few dozen files overflow every pool, as many thousands do in use."""
    monkeypatch.setattr(engine, "_TIERS", ((1, 3), (3, 8), (8, 24), (500, engine.MAX_RESULTS)))
    monkeypatch.setattr(finder, "_POOL", 4)
    monkeypatch.setattr(finder, "_RARE_AT_LEAST", 30)
    monkeypatch.setattr(searcher, "_NEAREST", 4)


def crowd(chance, count):
    """Files of one to three passages, in several folders, with some copies."""
    files = {}
    for number in range(count):
        folder = chance.choice(["src", "src/deep", "tests", "docs"])
        passages = [
            " ".join(chance.choices(WORDS, range(12, 0, -1), k=chance.randint(2, 9))).ljust(400)
            for _ in range(chance.choice([1, 1, 3]))
        ]
        is_a_copy = number % 9 == 8
        text = chance.choice(list(files.values())) if is_a_copy else "\n\n".join(passages)
        files[f"{folder}/{chance.choice(WORDS)}{number}.py"] = text
    return files


def assert_more_hits_keep_the_order(ws, chance, queries):
    lowered = 0
    for number in range(queries):
        text = "{} {} and {}?".format(*chance.sample(WORDS, 3))
        options = {"mode": MODES[number % 3], "paths": chance.choice([None, ["src"]])}
        every = ws.query(text, max_results=engine.MAX_RESULTS, **options)
        assert every == sorted(every, key=lambda hit: (-hit.score, hit.id))
        assert len({hit.anchors[0].content_hash for hit in every}) == len(every)
        assert all(hit.score == pytest.approx(sum(hit.score_parts.values())) for hit in every)
        for count in (1, 4, chance.randint(5, 24), chance.randint(25, 80)):
            assert ws.query(text, max_results=count, **options) == every[:count]
        lowered += sum("depth" in hit.score_parts for hit in every)
    assert lowered, "No deeper tier would have changed the order, so nothing was shown."
