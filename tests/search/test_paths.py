import json
from pathlib import Path

import pytest
from support import paths, run, write

from anymo.errors import InputError
from anymo.search.path_globs import PathGlobs

SCAN = {"anymo.project.toml": '[search]\nengine = "scan"\n'}
FILES = [
    "README.md",
    "app/[id]/page.tsx",
    "app/[slug].tsx",
    "docs/Café.md",
    "next.js/LICENSE",
    "src/a.py",
    "src/client/b.py",
    "src/client/c.js",
    "src2/d.py",
    "tests/src/e.py",
    "{a,b}/f.txt",
]
IN_SRC = ["src/a.py", "src/client/b.py", "src/client/c.js"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        *[(glob, IN_SRC) for glob in ("src", "src/", "./src/", "SRC", "src/**", ".\\src\\")],
        *[(glob, IN_SRC) for glob in ("{root}/src", "docs/../src", " src ", "src//**/**")],
        *[(glob, FILES) for glob in (".", "./", "*", "**", "{root}")],
        ("src/*", ["src/a.py"]),
        ("src/*/", ["src/client/b.py", "src/client/c.js"]),
        ("src/**/*.py", ["src/a.py", "src/client/b.py"]),
        ("src\\client\\*.{js,ts}", ["src/client/c.js"]),
        ("*.md", ["README.md", "docs/Café.md"]),
        ("./*.md", ["README.md"]),
        ("{root}/*.md", ["README.md"]),
        ("*.js", ["src/client/c.js"]),
        ("docs/Cafe\u0301.md", ["docs/Café.md"]),
        ("**/src", [*IN_SRC, "tests/src/e.py"]),
        ("src?/[c-e].py", ["src2/d.py"]),
        ("app/[id]", ["app/[id]/page.tsx"]),
        ("app/\\[id\\]/*", ["app/[id]/page.tsx"]),
        ("app/[slug].*", ["app/[slug].tsx"]),
        ("{a,b}", ["{a,b}/f.txt"]),
        ("sr", []),
        ("[z-a", []),
    ],
)
def test_globs_are_taken_as_people_type_them(root, glob, expected):
    globs = PathGlobs([glob.replace("{root}", str(root))], root)
    assert [path for path in FILES if globs.matches(path)] == expected
    assert bool(globs.notices) == (not expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["../x"], "outside the workspace"),
        (["/elsewhere/x"], "outside the workspace"),
        (["Z:\\elsewhere"], "outside the workspace"),
        (["!tests"], "excludes files"),
        ([3], "A path is text"),
        (3, "A path is text"),
        (["a\0"], "no NUL"),
        (["a" * 5000], "4,096 characters"),
        ([f"f{n}" for n in range(1001)], "1,000 paths"),
    ],
)
def test_a_bad_glob_is_refused_with_the_reason(ws, given, message):
    with pytest.raises(InputError, match=message):
        ws.query("x", paths=given)


@pytest.mark.parametrize("settings", [{}, SCAN], ids=["fts5", "scan"])
def test_paths_filter_before_candidates_are_cut(ws, root, settings):
    crowd = {f"big/{n}.py": f"timeout timeout timeout {n}" for n in range(620)}
    write(root, crowd | settings | {"small/a.py": "filler " * 90 + "timeout", "small/empty.py": ""})
    ws.memory.save("timeout", "The timeout is long")
    ws.runs.start("Raise the timeout")
    for given in (["small"], "small", Path("small"), iter(["small/a.py", "small/empty.py"])):
        assert paths(ws.query("timeout", paths=given)) == ["small/a.py"]
    assert paths(ws.context_pack("timeout", paths=["small"]).packets) == ["small/a.py"]
    assert ws.query("timeout", paths=["small"], until="2001-01-01") == []
    assert ws.query("timeout", paths=[]) == ws.query("timeout")


def test_a_glob_that_matches_no_file_is_named(ws, root, caplog):
    write(root, {"a/one.py": "timeout", "b/two.py": "other"})
    assert paths(ws.query("timeout", paths=["a", "b", "nowhere/"])) == ["a/one.py"]
    (warning,) = caplog.messages
    assert "No searched file matches the path 'nowhere/'" in warning


def test_the_commands_take_paths_and_dots_start_in_the_current_folder(ws, root):
    write(root, {"a/one.py": "timeout 1", "a/b/two.py": "timeout 2", "b/three.py": "timeout 3"})
    ws.query("timeout")
    done = run("query", "timeout", "--path", "./b", "--path", "c", "--json", cwd=root / "a")
    assert [hit["path"] for hit in json.loads(done.stdout)["results"]] == ["a/b/two.py"]
    assert "No searched file matches the path 'c'" in done.stderr
    done = run("context-pack", "timeout", "--path", "b", cwd=root / "a")
    assert "timeout 3" in done.stdout and "timeout 2" not in done.stdout
