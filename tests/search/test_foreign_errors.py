"""Only a cache's own contents can make it damaged. Any other error reaches the caller as it is."""

from contextlib import closing

import apsw
import pytest
from support import large_tree, paths, stored_bytes, write

from anymo import Workspace
from anymo.config import SearchSettings
from anymo.errors import DamagedError, ModelError, SettingsError
from anymo.search.documents import Document, passages_of
from anymo.search.engine import Engine
from anymo.search.index.source_index import Index
from anymo.search.index_set import IndexSet
from anymo.search.semantic.searcher import Semantic
from anymo.search.semantic.vectors import open_vectors, passage_digest
from anymo.storage.cache import DamagedCacheError

INDEX = ".anymo/query/files.db"
ERRORS = [
    ValueError("mine"),
    KeyError("mine"),
    TypeError("mine"),
    OSError("mine"),
    UnicodeDecodeError("utf-8", b"\xff", 0, 1, "mine"),
    apsw.CorruptError("mine"),
    apsw.SQLError("mine"),
    apsw.BusyError("mine"),
    DamagedError("mine"),
    SettingsError("mine"),
    ModelError("mine"),
]
each_error = pytest.mark.parametrize("error", [*ERRORS, StopIteration("mine")], ids=repr)


class Failing:
    def __init__(self, error):
        self.error = error
        self.calls = 0

    def __call__(self, *arguments, **keywords):
        self.calls += 1
        raise self.error


class Notes:
    """A source with one document, whose text is its cursor."""

    name = "notes"
    scopes = ("memory",)
    text = "walrus"

    def is_current(self, cursor):
        return cursor == self.text.encode()

    def update(self, cursor, writer, progress):
        document = Document("key", "memory", "note", content_hash=self.text, modified=0)
        writer.put(document, passages_of(document, self.text))
        progress(1, 1)
        return self.text.encode()


class FakeSemantic(Semantic):
    """Has a stand-in for a model, so that nothing is downloaded."""

    def __init__(self, folder, embed=lambda texts: [bytes(8) for _ in texts]):
        super().__init__(folder, lambda: folder, settings=None)
        self._model = type("Model", (), {"fingerprint": b"fake", "embed": staticmethod(embed)})

    def embedder(self, **options):
        return self._model

    def reranker(self, **options):
        return None


def quiet(done, total):
    pass


def built(folder, source):
    Index(source, folder, full_text=True).catch_up(quiet)
    return (folder / "notes.db").read_bytes()


def execute(path, sql):
    with closing(apsw.Connection(str(path))) as db:
        db.execute(sql)


@each_error
@pytest.mark.parametrize(
    "use",
    [
        lambda ws: ws.query("walrus"),
        lambda ws: ws.context_pack("walrus"),
        Workspace.index,
        Workspace.status,
    ],
)
def test_an_error_of_the_progress_callback_reaches_the_caller(ws, root, error, use):
    write(root, {"a.md": "walrus"})
    ws.status()
    write(root, {"b.md": "walrus too"})
    before = (root / INDEX).read_bytes()
    progress = Failing(error)
    with Workspace.open(root, progress=progress) as other, pytest.raises(type(error)) as raised:
        use(other)
    assert raised.value is error and progress.calls == 1
    assert (root / INDEX).read_bytes() == before
    assert sorted(paths(ws.query("walrus"))) == ["a.md", "b.md"]


def test_it_does_so_too_while_child_processes_read_the_files(root):
    large_tree(root)
    error = ValueError("mine")
    with Workspace.open(root, progress=Failing(error)) as ws, pytest.raises(ValueError) as raised:
        ws.index()
    assert raised.value is error


@each_error
@pytest.mark.parametrize("use", ["embed", "semantic_report"])
def test_upkeep_does_not_take_the_callbacks_error_for_its_own(tmp_path, error, use):
    source = Notes()
    before = built(tmp_path, source)
    source.text = "badger"
    indexes = IndexSet([source], lambda: tmp_path, SearchSettings, Failing(error))
    with pytest.raises(type(error)) as raised:
        getattr(indexes, use)(FakeSemantic(tmp_path))
    assert raised.value is error
    assert (tmp_path / "notes.db").read_bytes() == before


@each_error
def test_it_does_so_too_while_history_is_indexed(ws, root, error):
    ws.runs.start("walrus hunt")
    with (
        Workspace.open(root, progress=Failing(error)) as other,
        pytest.raises(type(error)) as raised,
    ):
        other.query("walrus", sources=["events"])
    assert raised.value is error
    assert ws.verify().ok and len(ws.query("walrus")) == 1


@pytest.mark.parametrize("error", ERRORS, ids=repr)
def test_a_forget_lets_the_callbacks_error_through_and_is_finished_later(ws, root, error):
    run = ws.runs.start("walrus hunt")
    ws.status()
    with (
        Workspace.open(root, progress=Failing(error)) as other,
        pytest.raises(type(error)) as raised,
    ):
        other.runs.forget(run.id)
    assert raised.value is error
    assert ws.runs.events(run.id)[0].erased
    with pytest.raises(type(error)) as raised:
        Workspace.open(root, progress=Failing(error))  # It takes up the clean-up.
    assert raised.value is error
    with Workspace.open(root) as other:
        assert not other.status()["log"]["cleanup_pending"]
    assert b"walrus" not in stored_bytes(root)


@each_error
def test_an_error_of_the_callers_own_list_of_tools_reaches_the_caller(ws, error):
    class Spec:
        model_dump = Failing(error)

    with pytest.raises(type(error)) as raised:
        ws.tool_search("walrus", tools=[Spec()])
    assert raised.value is error


@each_error
def test_an_error_of_a_source_reaches_the_caller(tmp_path, error):
    source = Notes()
    before = built(tmp_path, source)
    source.is_current = Failing(error)
    with pytest.raises(type(error)) as raised:
        Engine([source], lambda: tmp_path, SearchSettings, quiet).search("walrus", None, "fast", 1)
    assert raised.value is error
    assert (tmp_path / "notes.db").read_bytes() == before


@pytest.mark.parametrize("error", [ValueError("mine"), apsw.CorruptError("mine")])
def test_an_error_of_a_model_reaches_the_caller(tmp_path, error):
    before = built(tmp_path, Notes())
    indexes = IndexSet([Notes()], lambda: tmp_path, SearchSettings, quiet)
    with pytest.raises(type(error)) as raised:
        indexes.embed(FakeSemantic(tmp_path, Failing(error)))
    assert raised.value is error
    assert (tmp_path / "notes.db").read_bytes() == before


def test_a_wrongly_typed_argument_is_not_damage(tmp_path):
    before = built(tmp_path, Notes())
    with pytest.raises(TypeError):
        Engine([Notes()], lambda: tmp_path, SearchSettings, quiet).passages(7)
    assert (tmp_path / "notes.db").read_bytes() == before


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE documents SET record = '[1, 2, 3, 4, 5]'",
        "UPDATE documents SET record = json_set(record, '$[6]', 9)",
        "UPDATE documents SET record = NULL",
        "UPDATE documents SET modified = 'yesterday'",
        "UPDATE passages SET text = CAST(text AS BLOB)",
        "UPDATE passages SET text = CAST(x'ff' AS TEXT)",
        "UPDATE passages SET first_line = NULL",
        "UPDATE state SET characters = 0",
        "UPDATE cursor SET cursor = 'text'",
        "DELETE FROM cursor",
    ],
)
def test_a_stored_value_of_the_wrong_shape_rebuilds_that_index_alone(ws, root, sql):
    write(root, {"a.md": "walrus"})
    ws.runs.start("walrus hunt")
    hits = ws.query("walrus")
    history = (root / ".anymo/query/history.db").stat().st_mtime_ns
    execute(root / INDEX, sql)
    assert ws.query("walrus") == hits
    assert (root / ".anymo/query/history.db").stat().st_mtime_ns == history


@pytest.mark.parametrize("change", ["vectors = x'00'", "passages = x''", "vectors = 'text'"])
def test_vectors_of_the_wrong_shape_are_discarded(tmp_path, change):
    path = tmp_path / "notes.vectors.db"
    digest = passage_digest("walrus")
    with open_vectors(path, b"model") as vectors:
        vectors.add({"hash": [digest]}, {digest: bytes(16)})
    execute(path, f"UPDATE vectors SET {change}")
    with pytest.raises(DamagedCacheError), open_vectors(path, b"model") as vectors:
        list(vectors.rows(16))
    with open_vectors(path, b"model") as vectors:
        assert vectors.content_hashes() == set()
