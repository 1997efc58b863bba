import os
import subprocess

import pytest
from support import KEY, bound_by_permissions, needs, paths, run_json, stored_bytes, write

from anymo import AnymoError, Workspace


def found(ws, text="walrus"):
    return sorted(paths(ws.query(text, max_results=100)))


def distinct(names):
    return {name: f"walrus {n}" for n, name in enumerate(names)}


def test_excludes_and_nested_ignore_files_are_honoured(ws, root):
    kept = [".github/ci.yml", "a.md", "sub/keep.log"]
    left = ["node_modules/x.js", "target/x", ".venv/x.py", "a.log", "sub/own.txt", "private/x.md"]
    write(root, distinct(kept + left))
    write(
        root,
        {
            ".gitignore": b"\xef\xbb\xbf*.log\r\n!node_modules\r\n",
            "sub/.gitignore": "!keep.log\nown.txt\n",
            "anymo.project.toml": b'\xef\xbb\xbf[index]\r\nexclude = ["private/"]\r\n',
        },
    )
    assert found(ws) == kept


def test_a_folder_inside_a_repository_follows_the_rules_above_it(root):
    needs("git")
    subprocess.run(["git", "init", "-q", root], check=True)
    write(root, distinct(["sub/a.md", "sub/b.log", "sub/c.tmp"]) | {".gitignore": "*.log"})
    with Workspace.open(root / "sub") as ws:
        assert found(ws) == ["a.md", "c.tmp"]
        write(root, {".git/info/exclude": "*.tmp"})
        assert found(ws) == ["a.md"]


def test_status_says_what_was_skipped_and_why(ws, root):
    write(root, distinct(["a.md", ".env", ".env.example", "id_rsa", "Default/Login Data"]))
    write(root, {"big.txt": "walrus " * 80_000, "blob": b"walrus\0\1\2\3"})
    (root / "link").symlink_to("a.md")
    os.mkfifo(root / "pipe")
    assert found(ws) == [".env.example", "a.md"]
    assert ws.status()["index"]["skipped"] == {
        "binary": ["blob"],
        "credential file": [".env", "Default/Login Data", "id_rsa"],
        "link": ["link"],
        "not a regular file": ["pipe"],
        "over 512 KB": ["big.txt"],
    }


def test_an_unreadable_file_or_folder_stops_nothing(root):
    write(root, distinct(["a.md", "b.md", "locked/c.md"]))
    for name in ("b.md", "locked"):
        (root / name).chmod(0)
    status = run_json("status", "--workspace", root, before=bound_by_permissions())
    (root / "locked").chmod(0o700)
    assert status["index"]["documents"] == {"files": 1}
    assert status["index"]["skipped"] == {"unreadable": ["b.md", "locked"]}


def test_similar_and_unusual_names_are_distinct_real_paths(ws, root):
    names = ["a b.md", "a_b.md", "a-b.md", "🦊.md", "new\nline.md"]
    names += map(os.fsdecode, [b"caf\xe9.md", b"d\xff/x.md"])
    write(root, distinct(names))
    assert found(ws) == sorted(names)
    assert found(ws, "🦊") == ["🦊.md"]


def test_an_ignored_file_with_an_undecodable_name_is_not_read(ws, root):
    write(root, distinct(["a.md", os.fsdecode(b"\xe9.log")]) | {".gitignore": "*.log"})
    assert found(ws) == ["a.md"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(ws, root, encoding, newline):
    text = "---\n# note\nv: 1.10\ncountry: no\ntitle: Plan: two\n---\n\nLe café de Zürich"
    saved = text.replace("\n", newline).encode(encoding)
    write(root, {"note.md": saved})
    (hit,) = ws.query("cafe")
    assert (hit.snippet, hit.lines) == (text, (1, 8))
    assert (root / "note.md").read_bytes() == saved


@pytest.mark.parametrize("text", ["BMW walrus", "ID3 walrus", "\x1b[31m walrus \x1b[0m"])
def test_text_that_starts_like_a_binary_format_is_text(ws, root, text):
    write(root, {"a.md": text})
    assert found(ws) == ["a.md"]


def test_more_encodings_can_be_set(ws, root):
    write(root, {"ru.txt": "Мы решили перенести базу данных на новый сервер".encode("cp1251")})
    assert found(ws, "сервер") == []
    write(root, {"anymo.project.toml": '[index]\nencodings = ["cp1251"]'})
    assert found(ws, "сервер") == ["ru.txt"]


def test_no_secret_or_home_path_is_stored(ws, root, home):
    write(root, {"a.py": f"one\nkey = '{KEY}'\nwalrus in {home}/x", f"{KEY}/{KEY}": "walrus"})
    write(root, {f"{KEY}.png": b"\0"})
    hits = {hit.path: hit for hit in ws.query("walrus")}
    assert hits["a.py"].snippet == "one\nkey = '[REDACTED]'\nwalrus in ~/x"
    assert "[REDACTED]/[REDACTED]" in hits
    stored = stored_bytes(root).lower()
    for piece in (KEY[13:25], KEY[-10:], str(home)):
        assert piece.lower().encode() not in stored


def test_files_with_secrets_can_be_skipped_whole(ws, root):
    write(root, {"a.py": f"walrus {KEY}", "b.py": "walrus"})
    assert found(ws) == ["a.py", "b.py"]
    write(root, {"anymo.project.toml": '[index]\non_secret = "skip"'})
    assert found(ws) == ["b.py"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("[index]\nexclude = 3", "index.exclude"),
        ("[index]\nexcludes = []", "excludes"),
        ('[index]\nexclude = ["{a"]', "index.exclude"),
        ('[index]\nexclude = ["!a"]', "exclude"),
        ('[index]\non_secret = "keep"', "index.on_secret"),
        ('[index]\nencodings = ["klingon"]', "encodings"),
        ('[index]\nencodings = ["rot13"]', "encodings"),
        ("[search.synonyms]\na = 1", "search.synonyms"),
        ("[index\n", "line 1"),
        ("[index]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_setting_names_its_file_and_key(ws, root, settings, said):
    write(root, {"anymo.project.toml": settings})
    with pytest.raises(AnymoError, match=rf"anymo\.project\.toml.*{said}"):
        ws.query("x")
