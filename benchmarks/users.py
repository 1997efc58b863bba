"""One user among many: what the others cost them in time, and in recall."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, groupby, islice
from pathlib import Path
from statistics import mean, median
from typing import Any

from conversations import messages, questions, recalls, samples
from speed import seconds
from targets import Row

from anymo import User, Workspace

USERS = 10_000
MEASURED = "user-5000"


def add_sample(user: User, sample: dict[str, Any]) -> None:
    """Both speakers count as the user, so that the rules learn from all that is said."""
    for name, turns in groupby(messages(sample["conversation"]), lambda turn: turn["conversation"]):
        said = [{**t, "role": "user", "name": t["speaker"], "content": t["text"]} for t in turns]
        user.add(said, conversation=name)


def recall(data: Path) -> Iterator[Row]:
    apart = mean(recall for sample in samples(data) for recall in recalls(sample))
    with tempfile.TemporaryDirectory() as scratch, Workspace.open(scratch) as workspace:
        users = [(workspace.user(s["sample_id"], approve=True), s) for s in samples(data)]
        for user, sample in users:
            add_sample(user, sample)
        for what, sources in (("messages", ["events"]), ("messages and memory", None)):
            found = [
                len(evidence.intersection(hit.ref for hit in user.query(text, sources=sources)))
                / len(evidence)
                for user, sample in users
                for text, evidence in questions(sample)
            ]
            detail = f"{apart:.3f} in separate workspaces"
            yield Row(f"LoCoMo recall@10 as users, {what}", mean(found), apart - 0.01, None, detail)


def filled(folder: Path, sample: dict[str, Any], others: int) -> Workspace:
    workspace = Workspace.open(folder)
    texts = cycle(message["text"] for message in messages(sample["conversation"]))
    for number in range(others):
        if number == others // 2:
            add_sample(workspace.user(MEASURED, approve=True), sample)
        said = [{"role": "user", "content": text} for text in islice(texts, 10)]
        workspace.user(f"other-{number}").add(said, learn=False)
    if not others:
        add_sample(workspace.user(MEASURED, approve=True), sample)
    return workspace


def after_opening(work: Callable[[User], object], root: Path) -> float:
    with Workspace.open(root) as workspace:
        return seconds(lambda: work(workspace.user(MEASURED)))


def times(data: Path) -> Iterator[Row]:
    sample = samples(data)[0]
    asked = [text for text, _ in questions(sample)]
    calls = {
        "query": lambda user, text: user.query(text),
        "add": lambda user, text: user.add(text),
    }
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        both = [filled(Path(one), sample, USERS), filled(Path(other), sample, 0)]
        for name, call in calls.items():
            first = [
                [after_opening(partial(call, text=text), each.root) for each in both]
                for text in asked[:30]
            ]
            later = [
                [seconds(partial(call, each.user(MEASURED), text)) for each in both]
                for text in asked
            ]
            for how, pairs in (("first", first), ("later", later)):
                among, alone = map(median, zip(*pairs, strict=True))
                detail = f"{among * 1e3:.1f} ms / {alone * 1e3:.1f} ms"
                yield Row(
                    f"{name}, {how} call: among {USERS:,} / alone", among / alone, None, 2, detail
                )
        crowded = both[0]
        size = (crowded.root / ".anymo/events.db").stat().st_size / 1e6
        for count in (1, 100):
            ids = [f"other-{count + number}" for number in range(count)]
            took = seconds(partial(crowded.users.forget, ids))
            yield Row(f"Forgetting {count} of them, s", took, detail=f"a log of {size:.0f} MB")
        for each in both:
            each.close()


def measure(data: Path) -> Iterator[Row]:
    yield from recall(data)
    yield from times(data)
