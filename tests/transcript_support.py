import json

from anymo.integrations.coding_agents.transcript_import import import_file


def imported(ws, lines, name="t.jsonl", learn=False):
    """Import lines, or a whole text, in this process."""
    path = ws.root.parent / name
    text = lines if isinstance(lines, str) else "\n".join(map(json.dumps, lines))
    path.write_bytes(text.encode())
    return import_file(ws, path, lambda *_: None, learn=learn)


def record(ws, conversation, entries, client="Codex"):
    """Store entries as a hook or an earlier version did."""
    run_id, _ = ws.internals.conversations.open(conversation, client)
    ws.internals.conversations.append(run_id, entries)


def events_of(ws, conversation, *types):
    run_id = ws.internals.conversations.run_id(conversation)
    events = ws.internals.log.read(run_id, types=types or ["message"])
    return [event for event in events if event.payload]


def said(ws, conversation):
    return [(e.payload["speaker"], e.payload["text"]) for e in events_of(ws, conversation)]


def texts(ws, conversation):
    return [text for _, text in said(ws, conversation)]
