"""What git's history does to questions about code, and to a query's time."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

import releases
from projects import check_out, git
from ranking import CODE_KINDS, ndcg
from speed import ANYMO, run, seconds
from targets import Row

from anymo import Workspace

# The commits of those labelled releases whose files lie as they do in their repository.
RELEASED_AT = {
    "httpx": ("encode/httpx", "26d48e06"),
    "click": ("pallets/click", "1d038f27"),
    "flask": ("pallets/flask", "22d92470"),
}
LONG_HISTORY = ("git/git", "1a3e64c6c4")  # 60,751 commits besides merges.


def with_and_without_history(repository: str, commit: str, scratch: Path) -> list[Path]:
    folders = [check_out(repository, commit, scratch / name) for name in ("with", "without")]
    git(folders[1], "checkout", "-q", "--orphan", "empty")
    return folders


def questions(data: Path) -> Iterator[Row]:
    code, others = defaultdict(list), defaultdict(list)
    for release in releases.labelled(data):
        if release["name"] not in RELEASED_AT:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for folder in with_and_without_history(*RELEASED_AT[release["name"]], Path(scratch)):
                with Workspace.open(folder) as workspace:
                    for query in release["queries"]:
                        relevant = set(query["relevant"])
                        paths = [str(hit.path) for hit in workspace.query(query["text"])]
                        if query["kind"] in CODE_KINDS:
                            code[folder.name].append(ndcg(paths, relevant))
                        else:
                            others[folder.name].append(not relevant.isdisjoint(paths[:3]))
    for what, found in (("Questions, nDCG@10", code), ("Docs and tests in the top 3", others)):
        floor = round(mean(found["without"]), 3)
        detail = f"{len(found['with'])} queries; the target is without history"
        yield Row(f"{what}, with history", mean(found["with"]), at_least=floor, detail=detail)


def times() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = with_and_without_history(*LONG_HISTORY, Path(scratch))
        texts = git(folders[0], "log", "--no-merges", "--format=%s", "-60").splitlines()
        cold = [run(ANYMO, "index", "--workspace", folder)[0] for folder in folders]
        os.sync()
        yield Row("Cold index, s more for history", cold[0] - cold[1], detail=f"{cold[1]:.1f} s")
        query = partial(run, ANYMO, "query", "--workspace")
        new = [[query(folder, "--", text)[0] for folder in folders] for text in texts]
        with Workspace.open(folders[0]) as long, Workspace.open(folders[1]) as none:
            warm = [[seconds(partial(each.query, t)) for each in (long, none)] for t in texts * 3]
    for how, pairs in (("as a new process", new), ("warm", warm)):
        detail = " / ".join(f"{median(each) * 1e3:.1f} ms" for each in zip(*pairs, strict=True))
        ratio = median(long / none for long, none in pairs)
        yield Row(f"Query {how}, long history / none", ratio, at_most=1.2, detail=detail)


def measure(data: Path) -> Iterator[Row]:
    yield from questions(data)
    yield from times()
