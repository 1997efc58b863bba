"""Runs in semble's environment: reads [folder, queries] pairs and prints each query's paths."""

import json
import sys
from pathlib import Path

import numpy
from semble import ContentType, SembleIndex
from semble.index import index
from semble.index.dense import load_model


class NoModel:
    """semble will not index without a model. At alpha 0 these vectors count for nothing."""

    dim = 1

    def encode(self, texts: list[str], **_: object) -> numpy.ndarray:
        return numpy.ones((len(texts), 1), numpy.float32)


try:
    load_model()
    mode, alpha = "hybrid", None
except OSError:  # Its model cannot be downloaded.
    index.load_model = lambda _: (NoModel(), "none")
    mode, alpha = "lexical", 0.0

jobs, answers = json.load(sys.stdin), {}
for name, content in (("code only", [ContentType.CODE]), ("all files", list(ContentType))):
    found = answers[f"semble, {mode}, {name}"] = []
    for folder, texts in jobs:
        search = SembleIndex.from_path(Path(folder), content=content).search
        # Its hits are passages, so ten files take more than ten of them.
        found += [[hit.chunk.file_path for hit in search(text, 50, alpha)] for text in texts]
print(json.dumps(answers))
