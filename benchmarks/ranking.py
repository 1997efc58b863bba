"""Ranking quality on the labelled releases: file-level nDCG@10, and docs and tests in the top 3."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import releases
from targets import Row

from anymo import Workspace

CODE_KINDS = ("symbol", "semantic", "architecture")


def ndcg(paths: list[str], relevant: set[str]) -> float:
    gained = sum(1 / math.log2(place + 2) for place, path in enumerate(paths) if path in relevant)
    return gained / sum(1 / math.log2(place + 2) for place in range(min(len(relevant), 10)))


@contextmanager
def copied(folder: Path) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"), symlinks=True)
        with Workspace.open(copy) as workspace:
            yield workspace


def measure(data: Path) -> list[Row]:
    in_source, in_release, top_three = [], [], []
    for release in releases.labelled(data):
        top, root = releases.unpacked(release), release["root"]
        with copied(top) as whole, copied(top / root) as source:
            for query in release["queries"]:
                relevant = set(query["relevant"])
                paths = [str(hit.path) for hit in whole.query(query["text"])]
                if query["kind"] not in CODE_KINDS:
                    top_three.append(not relevant.isdisjoint(paths[:3]))
                    continue
                in_release.append(ndcg(paths, relevant))
                paths = [f"{root}/{hit.path}" for hit in source.query(query["text"])]
                in_source.append(ndcg(paths, relevant))
    return [
        Row(f"nDCG@10, source folder ({len(in_source)} queries)", mean(in_source), at_least=0.84),
        Row("nDCG@10, whole release", mean(in_release), at_least=0.78),
        Row(f"Docs and tests in the top 3 ({len(top_three)})", mean(top_three), at_least=0.8),
    ]
