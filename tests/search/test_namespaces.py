"""Hits on memories that share a key are told apart by their namespace."""

import pickle
from contextlib import closing

import apsw
from support import write

from anymo.config import SearchSettings
from anymo.search.documents import Document, passages_of
from anymo.search.engine import Engine

# A hit as it was pickled before it had a namespace.
OLD_PICKLE = (
    b"cmsgspec._utils\nrebuild\n(canymo.search.hits\nHit\n(dVid\nVk:0\nsVsource\nVmemory\ns"
    b"Vtitle\nVcity\nsVpath\nNsVlines\nNsVsnippet\nVLisbon\nsVscore\nF1.0\nsVscore_parts\n(ds"
    b"Vwhy_matched\nVmatches\nsVverified\nI01\nsVanchors\n(tsVrun_id\nNsVseq\nNsVref\nVcity\nstR."
)


class Cities:
    name = "cities"
    scopes = ("memory",)

    def is_current(self, cursor):
        return True

    def update(self, cursor, writer, progress):
        for namespace in ("project", "user"):
            document = Document(
                key=namespace,
                scope="memory",
                title="city",
                content_hash=namespace,
                modified=0,
                ref="city",
                namespace=namespace,
            )
            writer.put(document, passages_of(document, "Lisbon"))
        return b""


def test_a_hit_has_its_documents_namespace(tmp_path):
    engine = Engine([Cities()], lambda: tmp_path, SearchSettings, lambda done, total: None)
    hits = engine.search("Lisbon", None, "fast", 5)
    assert [hit.location for hit in hits] == ["city", "city (namespace user)"]
    assert [hit.to_dict()["namespace"] for hit in hits] == ["project", "user"]
    assert pickle.loads(pickle.dumps(hits)) == hits


def test_a_hit_pickled_without_a_namespace_loads():
    hit = pickle.loads(OLD_PICKLE)
    assert (hit.namespace, hit.location) == (None, "city")


def test_an_index_from_before_namespaces_is_rebuilt(ws, root):
    write(root, {"a.md": "walrus"})
    hits = ws.query("walrus")
    assert hits[0].namespace is None
    with closing(apsw.Connection(str(root / ".anymo/query/files.db"))) as db:
        db.execute("PRAGMA user_version = 1; UPDATE passages SET text = 'old walrus'")
    assert ws.query("walrus") == hits
