"""Estimated tokens over a real tokenizer's count, by kind of text."""

from pathlib import Path
from statistics import median

import releases
from targets import Row
from tokenizers import Tokenizer

from anymo.context.tokens import count_tokens

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KINDS = {
    "Python": "django/db/**/*.py",
    "English": "docs/topics/**/*.txt",
    "JSON": "tests/**/*.json",
    "Chinese translations": "django/**/zh_Hans/**/*.po",
}


def measure(data: Path) -> list[Row]:
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    django = releases.unpacked(releases.DJANGO)
    rows = []
    for kind, pattern in KINDS.items():
        texts = filter(None, (path.read_text("utf-8") for path in django.glob(pattern)))
        ratios = [count_tokens(text) / len(tokenizer.encode(text).ids) for text in texts]
        rows.append(Row(f"Estimated / real tokens, {kind}", median(ratios)))
    return rows
