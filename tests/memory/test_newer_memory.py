"""Memory that a newer Anymo wrote is served if that is safe, and is never called damaged."""

import pytest
from support import run

from anymo.errors import NewerFormatError
from anymo.log import records
from anymo.log.records import MEMORY

ITEM = {
    "id": "a" * 20,
    "namespace": "project",
    "key": "new",
    "value": "From the future",
    "type": "project",
    "title": "new",
    "path": "user/project-new.md",
    "origin": "person",
}


def test_an_unknown_event_or_field_is_passed_over(ws):
    events = [("memory.praised", {"id": "b" * 20}), ("memory.saved", {**ITEM, "colour": "blue"})]
    ws.internals.log.append(MEMORY, events)
    assert ws.memory.get("new").value == "From the future"
    assert ws.memory.save("old", "Still works").status == "approved"


def test_an_unknown_origin_is_shown_by_its_name(ws):
    ws.internals.log.append(MEMORY, [("memory.proposed", {**ITEM, "origin": "telepathy"})])
    assert "from telepathy" in run("memory", "review", cwd=ws.root, input="").stdout


@pytest.mark.parametrize("field", [{"type": "dream"}, {"namespace": "galaxy"}, {"value": [1]}])
def test_an_unknown_value_says_to_upgrade(ws, field):
    ws.internals.log.append(MEMORY, [("memory.saved", {**ITEM, **field})])
    for use in (ws.memory.list, ws.prefix, lambda: ws.memory.save("k", "v")):
        with pytest.raises(NewerFormatError, match=r"(?i)upgrade"):
            use()
    assert ws.verify().ok


def test_a_higher_version_says_to_upgrade(ws):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "EVENT_VERSION", records.EVENT_VERSION + 1)
        ws.internals.log.append(MEMORY, [("memory.saved", ITEM)])
    done = run("memory", "list", cwd=ws.root)
    assert "upgrade" in done.stderr.lower() and "damaged" not in done.stderr
