import pytest
from support import write

from anymo.config import IndexSettings, SearchSettings
from anymo.search.engine import Engine
from anymo.search.files import FileSource
from anymo.search.seams import Seams


class Animals:
    def embed(self, texts):
        return [[float(any(word in text for word in ("walrus", "mammal")))] for text in texts]


class Vectors(dict):
    add = dict.update

    def remove(self, keys):
        for key in keys:
            del self[key]

    def nearest(self, vector, limit):
        return {key: 0.5 * vector[0] * stored[0] for key, stored in self.items()}


class PrefersShort:
    def rerank(self, query, texts):
        return [2.0 * (len(text) < 10) for text in texts]


def search(root, seams, text):
    folder = root / ".anymo"
    folder.mkdir(exist_ok=True)
    source = FileSource(root, IndexSettings)
    engine = Engine([source], lambda: folder, SearchSettings, lambda *_: None, seams)
    return engine.search(text, None, "balanced", 10)


def test_a_vector_store_finds_what_words_miss_and_follows_edits(root):
    write(root, {"a.md": "a walrus", "b.md": "a trout"})
    seams = Seams(Animals(), Vectors())
    (hit,) = search(root, seams, "mammal")
    assert (hit.path, hit.score_parts["semantic"], hit.score_parts["lexical"]) == ("a.md", 0.5, 0)
    write(root, {"a.md": "a herring"})
    assert search(root, seams, "mammal") == []


def test_a_reranker_adds_to_the_sum(root):
    write(root, {"a.md": "walrus walrus walrus", "b.md": "a walrus"})
    hits = search(root, Seams(reranker=PrefersShort()), "walrus")
    assert [hit.path for hit in hits] == ["b.md", "a.md"]
    assert hits[0].score == pytest.approx(sum(hits[0].score_parts.values()))
