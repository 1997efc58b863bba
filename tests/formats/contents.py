"""What a saved workspace holds, as JSON, and a comparison that lets later releases add fields."""

import json
from datetime import datetime

from anymo import Item, Pack

# Words that only one stored text has, by the scope that must find them.
_QUERIES = {"memory": "pnpm", "events": "zeppelin", "artifacts": "walrus", "skills": "tidy"}


def of_memory(ws, keys):
    """Return what is approved, what waits, and the whole history of each (namespace, key)."""
    histories = {
        f"{namespace}/{key}": ws.memory.history(key, namespace=namespace, proposals=True)
        for namespace, key in keys
    }
    return {
        "approved": [item.id for item in ws.memory.list()],
        "waiting": [
            {"id": proposal.item.id, "replaces": getattr(proposal.current, "id", None)}
            for proposal in ws.memory.pending()
        ],
        "histories": {name: [of_record(i) for i in items] for name, items in histories.items()},
    }


def of_runs(ws):
    """Return each run's summary, state and events."""
    return [
        {
            "summary": run.to_dict(),
            "state": as_json(ws.runs.replay(run.id)),
            "events": [event.to_dict() for event in ws.runs.events(run.id)],
        }
        for run in ws.runs.list()
    ]


def of_search(ws):
    """Return what the best hit in each scope is from. Scores and snippets are free to change."""
    best = {scope: ws.query(word, sources=[scope])[0] for scope, word in _QUERIES.items()}
    return {
        scope: {"ref": hit.ref, "run_id": hit.run_id, "seq": hit.seq} for scope, hit in best.items()
    }


def of_record(record):
    """Return a record's JSON form, with the public attributes that `to_dict` leaves out."""
    fields = record.to_dict()
    if isinstance(record, Item):
        fields["frontmatter"] = record.frontmatter
    if isinstance(record, Pack):
        fields["text"] = record.text
    return as_json(fields)


def as_json(value):
    """Return the value as it would be read back from a JSON file."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value):
    if isinstance(value, datetime):
        return value.isoformat()
    return {name: getattr(value, name) for name in value.__struct_fields__}


def cut_to(expected, found):
    """Return `found` without the fields that `expected` lacks, at any depth.

    Lists keep their length, and a stored payload is never cut.
    """
    if isinstance(expected, dict) and isinstance(found, dict):
        return {
            name: found[name] if name == "payload" else cut_to(expected[name], found[name])
            for name in expected
            if name in found
        }
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return [cut_to(*pair) for pair in zip(expected, found, strict=True)]
    return found
