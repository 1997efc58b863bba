"""Whether answers are called weak when they should be, and what the floor of a pack costs."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import releases
from conversations import imported, questions, samples
from ranking import copied
from recall import TUNED_ON, save_rules
from targets import Row, percentage

from anymo import Workspace
from anymo.context.packs import DEFAULT_BUDGET, build_pack, hits_to_offer, packet_of
from anymo.search.hits import is_weak_answer

OFF_TOPIC = json.loads(Path(__file__).with_name("off_topic.json").read_bytes())["questions"]
KEPT_ASIDE = OFF_TOPIC[1::2]


def is_weak(workspace: Workspace, text: str) -> bool:
    hits = workspace.query(text)
    return not hits or is_weak_answer(hits)


def pack_without_a_floor(workspace: Workspace, text: str) -> set[str | None]:
    most = hits_to_offer(DEFAULT_BUDGET)
    hits = workspace.internals.engine.search(text, None, "balanced", most, passages_each=3)
    return {packet.path for packet in build_pack(map(packet_of, hits)).packets}


def code(data: Path) -> Iterator[Row]:
    """The limits were chosen on every other release, from the first."""
    labelled = releases.labelled(data)
    weak = defaultdict(list)
    lost = []
    tokens = []
    for release in labelled[1::2]:
        foreign = [q["text"] for other in labelled if other != release for q in other["queries"]]
        with copied(releases.unpacked(release)) as workspace:
            for query in release["queries"]:
                text = query["text"]
                weak["own"].append(is_weak(workspace, text))
                kept = {packet.path for packet in workspace.context_pack(text).packets}
                found = pack_without_a_floor(workspace, text).intersection(query["relevant"])
                lost += [path not in kept for path in found]
            weak["foreign"] += [is_weak(workspace, text) for text in foreign]
            weak["off"] += [is_weak(workspace, text) for text in KEPT_ASIDE]
            tokens += [workspace.context_pack(text).tokens for text in KEPT_ASIDE]
    yield percentage("Code: own queries called weak", weak["own"], at_most=5)
    yield percentage("Code: labelled files lost to the floor", lost, at_most=1)
    yield percentage("Code: off-topic called weak", weak["off"], at_least=75)
    yield percentage("Code: other projects' queries called weak", weak["foreign"])
    yield Row("Code: mean tokens of an off-topic pack", mean(tokens))


def conversations(data: Path) -> Iterator[Row]:
    """The limits were chosen on the first two conversations."""
    kept_aside = samples(data)[2:]
    weak = defaultdict(list)
    for place, sample in enumerate(kept_aside):
        with imported(sample) as workspace:
            weak["own"] += [is_weak(workspace, text) for text, _ in questions(sample)]
            foreign = questions(kept_aside[place - 1])
            weak["foreign"] += [is_weak(workspace, text) for text, _ in foreign]
            weak["off"] += [is_weak(workspace, text) for text in KEPT_ASIDE]
    yield percentage("LoCoMo: own questions called weak", weak["own"], at_most=5)
    yield percentage("LoCoMo: off-topic called weak", weak["off"], at_least=75)
    yield percentage("LoCoMo: other people's questions called weak", weak["foreign"])


def memory(data: Path) -> Iterator[Row]:
    """Tasks as the queries, of which only those count whose hits have a rule that they need."""
    weak = defaultdict(list)
    for path in sorted((data / "rules").glob("*.json")):
        if path.stem in TUNED_ON:
            continue
        project = json.loads(path.read_bytes())
        with tempfile.TemporaryDirectory() as root, Workspace.open(root) as workspace:
            save_rules(workspace, project)
            for task in project["prompts"]:
                hits = workspace.query(task["text"])
                if any(hit.ref in task["needed"] for hit in hits):
                    weak["own"].append(is_weak_answer(hits))
            weak["off"] += [is_weak(workspace, text) for text in KEPT_ASIDE]
    yield percentage("Memory: own tasks called weak", weak["own"])
    yield percentage("Memory: off-topic called weak", weak["off"], at_least=75)


def measure(data: Path) -> Iterator[Row]:
    yield from code(data)
    yield from conversations(data)
    yield from memory(data)
