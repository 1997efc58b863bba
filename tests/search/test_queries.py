import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import paths, write

from anymo import AnymoError

CASES = json.loads(Path(__file__).with_name("queries.json").read_bytes())
SCAN = {"anymo.project.toml": '[search]\nengine = "scan"\n'}


@pytest.mark.parametrize("settings", [{}, SCAN], ids=["fts5", "scan"])
@pytest.mark.parametrize("mode", ["fast", "balanced", "deep"])
def test_each_case_puts_its_file_first(ws, root, settings, mode):
    write(root, CASES["files"] | settings)
    first = {text: ws.query(text, mode=mode)[0].path for text in CASES["queries"]}
    assert first == CASES["queries"]


@pytest.mark.parametrize(
    "text",
    ["D:\\work\\", '"open', "`", "the", "AND", "=>", "NEAR(a b)", "C#", "*", "🦊", "猫", "a:b^"],
)
def test_a_literal_ranks_first_and_is_never_syntax(ws, root, text):
    write(root, {"one.md": f"It says {text} here.", "two.md": "b d c, work near a window; opened"})
    assert ws.query(text)[0].path == "one.md"


def test_any_text_is_a_valid_query(ws, root):
    write(root, CASES["files"] | {"a.py": "def parse(): pass"})

    @given(st.text(st.characters() | st.sampled_from("\"'*()^:-+_# \0\ud800\n")))
    def check(text):
        for hit in ws.query(text, mode="deep"):
            assert hit.score == pytest.approx(sum(hit.score_parts.values()))

    check()
    assert ws.query("parse \udce9")[0].path == "a.py"
    assert ws.query("") == ws.query("  \n") == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("parseHTTPResponse()", "http response"),
        ("parse_http_response()", "parseHttpResponse"),
        ("MAX_RETRY_COUNT = 3", "retries"),
        ("Straße in Łódź", "strasse lodz"),
        ("Đà Nẵng", "da nang"),
        ("ＦＵＬＬ ｗｉｄｔｈ", "full"),
        ("Привет, МИР", "мир"),
        ("데이터베이스를 옮겼다", "데이터베이스"),
        ("ภาษาไทยไม่มีช่องว่าง", "ไทย"),
        ("यह हिन्दी है", "हिन्दी"),
    ],
)
def test_spellings_meet(ws, root, text, query):
    write(root, {"one.txt": text, "two.txt": "nothing alike"})
    assert paths(ws.query(query)) == ["one.txt"]


def test_a_hit_is_explained_and_citable(ws, root):
    text = "\n".join([*(f"# filler line {n}" for n in range(200)), "def rotate_keys():", "  pass"])
    write(root, {"src/vault.py": text})
    (hit,) = ws.query("rotate_keys")
    assert (hit.source, hit.title, hit.verified, hit.run_id) == ("code", "vault.py", False, None)
    assert hit.snippet.split("\n") == text.split("\n")[hit.lines[0] - 1 : hit.lines[1]]
    assert hit.why_matched == "defines rotate_keys"
    assert hit.score_parts == {
        "lexical": 1,
        "recency": 0.02,
        "authority": 0,
        "verified": 0,
        "project": 0,
    }
    (anchor,) = hit.anchors
    assert (anchor.quote, anchor.path) == ("def rotate_keys():", "src/vault.py")
    assert anchor.content_hash == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", "async def make_widget(size):"),
        ("a.ts", "export const makeWidget = (size) => {}"),
        ("a.go", "func (s *Shop) MakeWidget(size int) {"),
        ("a.rs", "pub(crate) fn make_widget(size: u8) {"),
        ("A.java", "  public static List<Widget> makeWidget(int size) {"),
        ("a.c", "struct widget *\nmake_widget(int size)\n{"),
    ],
)
def test_the_definition_beats_its_uses(ws, root, name, code):
    write(root, {name: code, "use.js": "makeWidget(1);\n" * 20})
    assert paths(ws.query("makeWidget")) == [name, "use.js"]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("retry backoff", "src/net.py"),
        ("tests for retry backoff", "tests/net.py"),
        ("retry backoff guide", "docs/net.md"),
        ("retry backoff example", "examples/net.py"),
    ],
)
def test_source_comes_first_unless_the_query_asks_otherwise(ws, root, query, first):
    names = ["src/net.py", "tests/net.py", "docs/net.md", "examples/net.py", "dist/net.js"]
    write(root, {name: f"retry with backoff {n}" for n, name in enumerate(names)})
    assert ws.query(query)[0].path == first


def test_a_path_finds_its_file_before_the_files_that_mention_it(ws, root):
    write(root, {"src/io/reader.py": "pass", "notes.py": "See io/reader.py, the reader."})
    assert paths(ws.query("io/reader.py")) == ["src/io/reader.py", "notes.py"]


def test_configured_paths_move_up_and_down(ws, root):
    write(root, {f"{name}/x.py": f"walrus {name}" for name in ("aa", "bb", "cc")})
    write(root, {"anymo.project.toml": '[search]\nprefer = ["cc/"]\ndemote = ["a*"]'})
    assert paths(ws.query("walrus")) == ["cc/x.py", "bb/x.py", "aa/x.py"]


def test_scopes(ws, root):
    write(root, {"a.py": "walrus 1", "docs/b.md": "walrus 2", "c.md": "walrus 3"})
    found = {s: sorted(paths(ws.query("walrus", sources=[s]))) for s in ("code", "docs", "files")}
    assert found == {
        "code": ["a.py"],
        "docs": ["docs/b.md"],
        "files": ["a.py", "c.md", "docs/b.md"],
    }
    assert ws.query("walrus", sources=["skills"]) == []


def test_synonyms_apply_from_balanced_on(ws, root):
    write(root, {"a.md": "The database is slow.", "b.md": "See the shopping cart.", "c.md": "db"})
    settings = '[index]\nexclude = ["*.toml"]\n[search.synonyms]\nbasket = ["shopping cart"]'
    write(root, {"anymo.project.toml": settings})
    assert paths(ws.query("db", mode="fast")) == ["c.md"]
    assert paths(ws.query("db")) == ["c.md", "a.md"]
    assert [(h.path, h.why_matched) for h in ws.query("baskets")] == [
        ("b.md", "has a synonym of baskets")
    ]


def test_deep_mode_gives_each_part_of_a_question_its_answer(ws, root):
    write(root, {f"{n}.md": f"signed session cookies expire {n}" for n in range(3)})
    write(root, {"logs.md": "logs", "best.md": "signed session cookies expire, signed cookies"})
    question = "when do signed session cookies expire and where are logs?"
    scores = {m: {h.path: h for h in ws.query(question, mode=m)} for m in ("balanced", "deep")}
    assert scores["deep"]["logs.md"].score_parts["lexical"] >= 0.9
    assert all(scores["deep"][path].score >= hit.score for path, hit in scores["balanced"].items())


def test_copies_give_one_hit_and_hide_nothing(ws, root):
    write(root, {f"copy{n}/a.py": "walrus walrus" for n in range(1600)} | {"b.py": "a walrus here"})
    hits = ws.query("walrus")
    assert len(hits) == 2
    assert hits[1].path == "b.py"


def test_recency_counts_from_the_newest_file_not_the_clock(ws, root):
    write(root, {"old.md": "walrus 1", "new.md": "walrus 2"})
    answers = []
    for newest in (10**9, 2 * 10**9):
        os.utime(root / "new.md", (newest, newest))
        os.utime(root / "old.md", (newest - 30 * 86400,) * 2)
        answers.append(ws.query("walrus"))
    assert answers[0] == answers[1]
    assert [(h.path, h.score_parts["recency"]) for h in answers[0]] == [
        ("new.md", 0.02),
        ("old.md", 0.01),
    ]


def test_a_scan_answers_and_says_so(ws, root):
    write(root, {"a.md": "the zebrafish service"} | SCAN)
    (hit,) = ws.query("zebra")
    assert "scan" in hit.why_matched
    assert ws.status()["index"]["engine"] == "scan"


def test_a_sqlite_without_fts5_takes_over_the_index(ws, root):
    write(root, {"a.md": "the walruses are sleeping"})
    ws.status()
    script = "import apsw; apsw.compile_options = (); import anymo.__main__ as m; m.main()"
    output = subprocess.check_output([sys.executable, "-c", script, "query", "sleeps"], cwd=root)
    assert b"a.md:1" in output
    assert b"without FTS5" in output
    assert "scan" not in ws.query("sleeps")[0].why_matched


def test_one_long_line_and_a_pasted_page(ws, root):
    words = [f"word{n}x" for n in range(45_000)]
    write(root, {"line.txt": " ".join(words), "solid.txt": "a" * 512_000, "other.md": "word1x"})
    (hit,) = ws.query("word44999x")[:1]
    assert (hit.path, hit.lines) == ("line.txt", (1, 1))
    assert "word44999x" in hit.anchors[0].quote
    assert ws.query(" ".join(words[:20_000]), mode="deep")[0].path == "line.txt"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"mode": "slow"}, "balanced"), ({"sources": ["x"]}, "code"), ({"max_results": 0}, "1 to")],
)
def test_a_bad_argument_says_what_is_valid(ws, options, said):
    with pytest.raises(AnymoError, match=said):
        ws.query("x", **options)
