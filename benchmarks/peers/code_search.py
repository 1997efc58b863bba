"""File-level nDCG@10 on the labelled releases, beside semble and qmd."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import releases
from ranking import CODE_KINDS, copied, ndcg
from targets import Row

from anymo.search.text.vocabulary import STOP_WORDS
from peers.commands import Anymo, Qmd
from peers.harness import DRIVERS, expect, isolated, output
from peers.installs import SEMBLE, installed

Job = tuple[str, list[str]]  # A folder and its queries.
Answers = dict[str, list[list[str]]]  # By mode, each query's paths, best first.
NETWORK = ("HF_HUB_", "SSL_CERT_", "HTTPS_PROXY", "NO_PROXY")


def anymo(jobs: list[Job]) -> Answers:
    answers = []
    for folder, texts in jobs:
        with copied(Path(folder)) as workspace:
            answers += [[str(hit.path) for hit in workspace.query(text)] for text in texts]
    return {Anymo.name: answers}


def semble(jobs: list[Job], scratch: Path) -> Answers:
    network = [f"{k}={v}" for k, v in os.environ.items() if k.upper().startswith(NETWORK)]
    python = [*isolated(scratch, *network), installed(SEMBLE) / "bin/python"]
    return json.loads(output(*python, DRIVERS / "rank_semble.py", given=json.dumps(jobs)))


def qmd(jobs: list[Job], scratch: Path) -> Answers:
    # Its keyword search wants every word, so it also gets each query without stop words.
    def keywords(text: str) -> str:
        return " ".join(word for word in text.split() if word.lower() not in STOP_WORDS)

    tool, answers = Qmd(scratch), {}
    for name, asked in (
        (tool.name, jobs),
        (f"{tool.name}, keywords", [(folder, [*map(keywords, texts)]) for folder, texts in jobs]),
    ):
        command = [*tool.node, DRIVERS / "rank_qmd.mjs", tool.package / "dist/index.js"]
        answers[name] = json.loads(output(*command, given=json.dumps(asked)))
    return answers


def measure(data: Path) -> Iterator[Row]:
    jobs, labels = [], []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for release in releases.labelled(data):
            top, root = scratch / release["name"], release["root"]
            shutil.copytree(releases.unpacked(release), top, symlinks=True)
            queries = [query for query in release["queries"] if query["kind"] in CODE_KINDS]
            for scope, start in (("source", f"{root}/"), ("release", "")):
                jobs.append((str(top / start), [query["text"] for query in queries]))
                labels += [(scope, start, set(query["relevant"])) for query in queries]
        answers = anymo(jobs) | semble(jobs, scratch) | qmd(jobs, scratch)
    scores, answered = defaultdict(lambda: defaultdict(list)), defaultdict(int)
    for tool, found in answers.items():
        for paths, (scope, start, relevant) in zip(found, labels, strict=True):
            files = [start + path for path in dict.fromkeys(paths)][:10]
            scores[scope][tool].append(ndcg(files, relevant))
            answered[scope, tool] += bool(paths)
    for scope, by_tool in scores.items():
        best = max(mean(found) for tool, found in by_tool.items() if tool != Anymo.name)
        for tool, found in by_tool.items():
            expect(any(found), f"{tool} found no labelled file.")
            floor = round(best, 4) if tool == Anymo.name else None
            detail = f"answered {answered[scope, tool]} of {len(found)}"
            yield Row(f"nDCG@10, {scope}: {tool}", mean(found), at_least=floor, detail=detail)
