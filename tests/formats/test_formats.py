"""Each folder here is a .anymo/ as a release wrote it. Add one for a new format; change none."""

import json
import shutil
from pathlib import Path

import pytest

from anymo import Workspace

FORMATS = sorted(path.parent for path in Path(__file__).parent.glob("*/contents.json"))


def contents(ws):
    (run,) = ws.runs.list()
    keys = [(item.key, item.namespace) for item in ws.memory.list()]
    histories = [ws.memory.history(key, namespace=ns, proposals=True) for key, ns in keys]
    return {
        "checkpoint": ws.verify().checkpoint,
        "run": [run.id, run.task, run.status, ws.runs.replay(run.id).plan],
        "events": [[e.type, e.time.isoformat(), e.payload] for e in ws.runs.events(run.id)],
        "memory": [[i.id, i.key, i.value, i.status, i.path] for each in histories for i in each],
        "pending": [[p.item.key, p.item.value] for p in ws.memory.pending()],
        "prefix": ws.prefix(run.id),
        "artifact": ws.query("walrus", sources=["artifacts"])[0].snippet,
    }


@pytest.mark.parametrize("saved", FORMATS, ids=lambda path: path.name)
def test_a_released_format_opens_whole_and_takes_writes(root, saved):
    shutil.copytree(saved / "state", root / ".anymo")
    expected = json.loads((saved / "contents.json").read_bytes())
    with Workspace.open(root) as ws:
        assert contents(ws) == expected
        ws.memory.save("new", "fact")
        assert ws.verify(expected["checkpoint"]).ok
