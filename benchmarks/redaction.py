"""How many made-up secrets redaction misses, and how much harmless text it changes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import redaction_corpus
import releases
from targets import Row

from anymo.safety.redact import mask_secrets

SEEDS = range(100, 110)  # The rules were tuned with other seeds.
CHANGED_LINES = 810  # What release 0.1.0 changes.


def measure(data: Path) -> Iterator[Row]:
    cases = [case for seed in SEEDS for case in redaction_corpus.cases(seed)]
    secrets = [case for case in cases if case.secrets]
    yield stored("Secrets stored, tuning part, %", [c for c in secrets if not c.is_kept_aside])
    yield stored("Secrets stored, part kept aside, %", [c for c in secrets if c.is_kept_aside])

    harmless = [case.text for case in cases if not case.secrets and case.is_kept_aside]
    masked = sum(mask_secrets(text) != text for text in harmless)
    detail = f"{masked} of {len(harmless)}"
    yield Row("Look-alikes masked, part kept aside, %", 100 * masked / len(harmless), detail=detail)

    folders = [
        releases.unpacked(release) for release in [*releases.labelled(data), releases.DJANGO]
    ]
    changed = sum(changed_lines(text) for folder in folders for text in texts(folder))
    yield Row("Lines changed in the releases", changed, at_most=CHANGED_LINES)


def stored(what: str, cases: list[redaction_corpus.Case]) -> Row:
    missed = Counter(case.kind for case in cases if case.is_stored_in(mask_secrets(case.text)))
    detail = f"{missed.total()} of {len(cases)}: {dict(missed)}"
    return Row(what, 100 * missed.total() / len(cases), at_most=5, detail=detail)


def texts(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        data = path.read_bytes() if path.is_file() else b""
        if data and b"\0" not in data:
            yield data.decode(errors="replace")


def changed_lines(text: str) -> int:
    pairs = zip(text.split("\n"), mask_secrets(text).split("\n"), strict=True)
    return sum(before != after for before, after in pairs)
