import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from ordering import assert_more_hits_keep_the_order, crowd, small_tiers
from support import KEY, paths, run, run_json, stored_bytes, write
from sync_support import free_ports

from anymo import Workspace
from anymo.config import SemanticSettings
from anymo.search.semantic import backlog as embedding
from anymo.search.semantic import searcher as semantic
from anymo.search.semantic.onnx_models import Embedder, files_of

HUB_CACHE = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
ON = {"anymo.project.toml": '[search]\nsemantic = true\n[index]\nexclude = ["*.toml"]'}
NOTES = {
    "a.md": "The physician prescribed antibiotics for the infection.",
    "b.md": "Quarterly revenue grew by twelve percent.",
    "c.md": "Knead the dough and let it rise overnight.",
}
DOCTOR = "doctor gave medicine"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The default model's files, in a folder."""
    script = f"""from anymo.search.semantic.onnx_models import *
print(*files_of({SemanticSettings().model!r}, Path(), download=True), sep="\\n")"""
    env = os.environ | {"HF_HOME": HUB_CACHE}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    if done.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No model: {done.stderr[-200:]}")
    folder = tmp_path_factory.mktemp("model")
    for file, name in zip(done.stdout.splitlines(), ("model.onnx", "tokenizer.json"), strict=True):
        shutil.copyfile(file, folder / name)
    return folder


@pytest.fixture
def ws(root, model):
    write(root, ON | NOTES | {".anymo/config.toml": f"[semantic]\nmodel = '{model}'\n"})
    with Workspace.open(root) as workspace:
        yield workspace


@pytest.fixture
def embedded(monkeypatch):
    texts, real = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, new: texts.extend(new) or real(self, new))
    return texts


def test_the_default_model_finds_a_memory_that_shares_no_word(root, model):
    run_json("memory", "save", "vehicle", "Owns a blue Toyota", cwd=root)
    assert run_json("query", "what car do I drive", cwd=root)["results"] == []
    write(root, ON | NOTES)
    env = {"HF_HOME": HUB_CACHE, "HF_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}"}
    (hit,) = run_json("query", "what car do I drive", cwd=root, env=env)["results"]
    assert (hit["ref"], hit["why_matched"]) == ("vehicle", "close in meaning")
    assert hit["score_parts"]["lexical"] == 0 < hit["score_parts"]["semantic"]
    assert hit["score"] == pytest.approx(sum(hit["score_parts"].values()))
    assert not [*Path.home().rglob("*onnxruntime*")]  # Where its telemetry would keep an id.


def test_queries_packs_and_tool_search_use_it_within_their_limits(ws):
    assert paths(ws.query(DOCTOR)) == ["a.md"] and "physician" in ws.context_pack(DOCTOR).text
    assert ws.query(DOCTOR, sources=["code"]) == ws.query(DOCTOR, until="2001-01-01") == []
    ws.memory.propose("health", "A physician prescribed pills")
    assert ws.query(DOCTOR, sources=["memory"]) == ws.query("") == []
    tools = [{"name": "forecast", "description": "Rain and temperature"}, {"name": "sendMail"}]
    best = ws.tool_search("do I need an umbrella", tools=tools)[0]
    assert (best.ref, best.score) == ("forecast", pytest.approx(sum(best.score_parts.values())))
    assert best.score_parts["semantic"] > 0


def test_only_new_passages_are_embedded_and_only_after_redaction(ws, embedded):
    pages = "\n\n".join(f"Paragraph {n}. " + "More words. " * 50 for n in range(5))
    write(ws.root, {"long.md": pages})
    ws.query(DOCTOR)
    embedded.clear()
    (ws.root / "a.md").rename(ws.root / "moved.md")
    write(ws.root, {"long.md": f"{pages} The key is {KEY}"})
    updated = ws.query(DOCTOR)
    (new,) = set(embedded) - {DOCTOR}
    assert new.endswith("[REDACTED]") and paths(updated) == ["moved.md"]
    shutil.rmtree(ws.root / ".anymo/query")
    assert ws.query(DOCTOR) == updated


@pytest.mark.parametrize("is_still_on", [True, False])
def test_forgetting_erases_vectors(ws, model, is_still_on):
    ws.memory.save("health", NOTES["a.md"] + " Twice.")
    said = ws.runs.start("Bake sourdough bread")
    embedder = Embedder("m", *files_of(str(model), model, download=False))
    texts = [f"health: {NOTES['a.md']} Twice.", "task: Bake sourdough bread"]
    ws.query(DOCTOR)
    assert all(vector in stored_bytes(ws.root) for vector in embedder.embed(texts))
    write(ws.root, {} if is_still_on else {"anymo.project.toml": ""})
    ws.memory.forget("health")
    ws.runs.forget(said.id)
    assert not any(vector in stored_bytes(ws.root) for vector in embedder.embed(texts))


def test_index_embeds_a_users_backlog_and_forgetting_erases_it(ws, monkeypatch):
    monkeypatch.setattr(semantic, "_MOST_EMBEDDED_ON_A_QUERY", 10)
    ann = ws.user("ann")
    ann.add(NOTES["a.md"])
    assert ann.query(DOCTOR) == []
    ws.index()
    assert [hit.snippet for hit in ann.query(DOCTOR)] == [NOTES["a.md"]]
    assert ann.forget().complete and not [*ws.root.glob(".anymo/user-indexes/*/*")]


def test_a_large_backlog_does_not_hold_up_answers_and_can_be_interrupted(
    ws, embedded, monkeypatch, caplog
):
    monkeypatch.setattr(semantic, "_MOST_EMBEDDED_ON_A_QUERY", 10)
    monkeypatch.setattr(embedding, "_BATCH_CHARACTERS", 10)
    assert paths(ws.query("revenue")) == ["b.md"] and embedded == ["revenue"]
    assert "3 passages have no vector" in caplog.text
    answers = []

    def progress(done, total):
        if len(embedded) == 2:  # Another process changes the index, and answers, meanwhile.
            write(ws.root, {"d.md": "zebrabase"})
            asking = threading.Thread(target=lambda: answers.extend(ws.query("zebrabase")))
            asking.start()
            asking.join(20)
            raise KeyboardInterrupt

    with Workspace.open(ws.root, progress=progress) as other, pytest.raises(KeyboardInterrupt):
        other.index()
    assert paths(answers) == ["d.md"] and ws.status()["semantic"]["waiting"] == 3
    assert ws.index()["semantic"] == {"waiting": 0, "problem": None}
    assert [embedded.count(text) for text in NOTES.values()] == [1, 1, 1]


def test_a_changed_model_is_embedded_again_and_damaged_vectors_too(ws, model, tmp_path, embedded):
    before, changed = ws.query(DOCTOR), shutil.copytree(model, tmp_path / "changed")
    write(ws.root, {".anymo/config.toml": f"[semantic]\nmodel = '{changed}'\n"})
    assert ws.query(DOCTOR) == before and embedded.count(NOTES["a.md"]) == 1
    with open(changed / "tokenizer.json", "a") as file:
        file.write("\n")
    assert ws.query(DOCTOR) == before and embedded.count(NOTES["a.md"]) == 2
    write(ws.root, {".anymo/query/files.vectors.db": b"noise" * 1000})
    assert ws.query(DOCTOR) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("./absent", "not a folder"), ("./bad", "damaged"), ("nobody/absent", "downloaded")],
)
def test_a_missing_model_gives_lexical_results_and_says_so(root, name, cause):
    bad = {"bad/model.onnx": "no", "bad/tokenizer.json": "{}"}
    write(root, ON | NOTES | bad | {".anymo/config.toml": f"[semantic]\nmodel = '{name}'\n"})
    env = {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}",
        "HF_HOME": str(root.parent / "hf"),
    }
    for attempt in range(2):
        done = run("query", "revenue", cwd=root, env=env)
        assert done.returncode == 0 and "b.md" in done.stdout and "by words only" in done.stdout
        assert cause in done.stderr and not (attempt and "Downloading" in done.stderr)
    assert cause in run_json("status", cwd=root, env=env)["semantic"]["problem"]


@pytest.mark.parametrize(
    ("module", "extra", "code"),
    [
        ("onnxruntime", "semantic", "assert ws().query('revenue')"),
        ("psycopg", "postgres", "os.environ['ANYMO_LOG_URL'] = 'postgresql://'; ws()"),
        ("langgraph", "langgraph", "import anymo.integrations.langgraph"),
        ("anthropic", "anthropic", "import anymo.integrations.anthropic"),
    ],
)
def test_a_missing_extra_gives_the_install_line(root, module, extra, code):
    write(root, ON | NOTES)
    start = f"import os, sys, anymo; sys.modules[{module!r}] = None; ws = anymo.Workspace.open; "
    done = subprocess.run([sys.executable, "-c", start + code], cwd=root, capture_output=True)
    assert f"pip install '.[{extra}]'".encode() in done.stderr
    assert done.returncode == (extra != "semantic")


def test_a_reranker_is_one_more_part(ws, model, tmp_path, monkeypatch):
    script = Path(__file__).parents[1] / "reranker.py"
    env = os.environ | {"HF_HOME": HUB_CACHE}
    subprocess.run([sys.executable, script, tmp_path / "reranker"], env=env, check=True)
    write(ws.root, {"1.md": "Berlin has 3,520,031 inhabitants.", "2.md": "Berlin has museums."})

    def parts(reranker):
        settings = f"[semantic]\nmodel = '{model}'\nreranker = '{reranker}'"
        write(ws.root, {".anymo/config.toml": settings})
        hits = ws.query("How many people live in Berlin?")
        assert all(hit.score == pytest.approx(sum(hit.score_parts.values())) for hit in hits)
        return [(hit.path, hit.score_parts.get("rerank")) for hit in hits]

    (first, answers), (_, does_not) = parts(tmp_path / "reranker")
    assert first == "1.md" and answers > 2 * does_not
    assert {score for _, score in parts(model)} == {None}  # An embedder is no reranker.

    parts(tmp_path / "reranker")
    small_tiers(monkeypatch)
    chance = random.Random(3)
    write(ws.root, crowd(chance, 45))
    assert_more_hits_keep_the_order(ws, chance, queries=2)


def test_more_hits_keep_the_order(ws, monkeypatch):
    small_tiers(monkeypatch)
    chance = random.Random(5)
    write(ws.root, crowd(chance, 45))
    assert_more_hits_keep_the_order(ws, chance, queries=3)


def test_paths_filter_the_nearest_passages_and_a_paraphrase_is_not_weak(ws, monkeypatch):
    small_tiers(monkeypatch)
    write(ws.root, {f"near/{n}.md": f"The doctor gave medicine to {n}." for n in range(20)})
    (hit,) = ws.query(DOCTOR, paths=["a.md"], max_results=1)
    assert (hit.path, hit.why_matched, hit.weak) == ("a.md", "close in meaning", False)


def test_a_stray_word_does_not_bury_a_paraphrase(ws):
    write(ws.root, {"own.py": "class Stream:\n    own = True  # Each has its own queue."})
    ws.memory.save("car", "I drive a Toyota")
    assert [hit.source for hit in ws.query("which automobile do I own")] == ["memory", "code"]
