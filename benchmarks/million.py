"""Query latency at a million passages, against a plain FTS5 query over the same text."""

import random
import re
import tempfile
from pathlib import Path
from statistics import median, quantiles

import apsw
import releases
from speed import seconds
from targets import Row

from anymo import Workspace
from anymo.search.text.passages import cut
from anymo.search.text.vocabulary import STOP_WORDS

PASSAGES = 1_000_000
FILE_CHARACTERS = 400_000


def write_corpus(root: Path, plain: apsw.Connection, sources: list[Path]) -> None:
    """Files made of random stretches of real text, so that word frequencies are real."""
    files = (
        path.read_bytes() for top in sources for path in sorted(top.rglob("*.*")) if path.is_file()
    )
    lines = (
        b"".join(data for data in files if b"\0" not in data).decode(errors="replace").split("\n")
    )
    chance, passages = random.Random(0), 0
    plain.execute("CREATE VIRTUAL TABLE t USING fts5(body, tokenize='porter unicode61'); BEGIN")
    while passages < PASSAGES:
        text = ""
        while len(text) < FILE_CHARACTERS:
            start = chance.randrange(len(lines))
            text += "\n".join(lines[start : start + 60])[:5000] + "\n"
        (root / f"{passages}.py").write_text(text, "utf-8")
        pieces = [(body,) for _, _, body in cut(text)]
        plain.executemany("INSERT INTO t VALUES (?)", pieces)
        passages += len(pieces)
    plain.execute("COMMIT")


def plain_query(db: apsw.Connection, text: str) -> object:
    words = [word for word in re.findall(r"\w+", text) if word.lower() not in STOP_WORDS]
    match = " OR ".join(f'"{word}"' for word in words)
    return db.execute("SELECT rowid FROM t(?) ORDER BY bm25(t) LIMIT 10", (match,)).fetchall()


def compare(workspace: Workspace, plain: apsw.Connection, texts: list[str]) -> Row:
    ours, theirs = [], []
    for text in texts * 2:
        ours.append(seconds(lambda text=text: workspace.query(text)) * 1e3)
        theirs.append(seconds(lambda text=text: plain_query(plain, text)) * 1e3)
    ours_p95, plain_p95 = quantiles(ours, n=20)[-1], quantiles(theirs, n=20)[-1]
    detail = (
        f"p50 / p95: {median(ours):.0f} / {ours_p95:.0f} ms, "
        f"plain {median(theirs):.0f} / {plain_p95:.0f} ms"
    )
    return Row("p95 at a million passages / plain FTS5", ours_p95 / plain_p95, None, 1, detail)


def measure(data: Path) -> list[Row]:
    labelled = releases.labelled(data)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "corpus")
        root.mkdir()
        plain = apsw.Connection(str(Path(scratch, "plain.db")))
        write_corpus(root, plain, [releases.unpacked(r) for r in [releases.DJANGO, *labelled]])
        with Workspace.open(root) as workspace:
            workspace.index()
            return [compare(workspace, plain, [q["text"] for r in labelled for q in r["queries"]])]
