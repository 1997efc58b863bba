"""Writes a reply of the MCP tools as plain text, with only what a model needs of it.

Quoted text stands in a fence that it cannot close, under a heading of one line. Only the heading
of what is not a file starts with "[", and it has our words before anyone else's.
"""

from typing import Any

from anymo.memory.items import DEFAULT_NAMESPACE, TRIGGERS
from anymo.safety.text import fence_for, inert
from anymo.search.hits import WEAK_ANSWER, also_on
from anymo.search.whole import SCOPES_WITH_IDS

_Json = dict[str, Any]

_KINDS = {
    "memory": "memory",
    "skills": "skill",
    "tools": "tool",
    "commits": "commit, not reviewed",
    "events": "history, not reviewed",
    "artifacts": "artifact, not reviewed",
}


def as_plain_text(reply: _Json) -> str:
    """Return the text for a reply, given as the tools give it in JSON. Its notices come first."""
    notices = [_one_line(notice) for notice in reply.get("notices", [])]
    if reply.get("weak"):
        notices.append(WEAK_ANSWER)
    return "\n".join([*notices, _body(reply)])


def _body(reply: _Json) -> str:
    match reply:
        case {"results": hits}:
            return "\n".join(map(_hit, hits)) or "No hits."
        case {"items": items}:
            return "\n".join(map(_listed_memory, items)) or "No memories."
        case {"status": _}:
            return _proposal(reply)
        case {"source": _, "value": text}:
            return _quoted(_record_heading(reply), text)
        case {"key": key, "value": None}:
            return _one_line(f"No approved memory has the key {key}.")
    return _quoted(_memory_heading(reply), reply["value"])


def _hit(hit: _Json) -> str:
    heading = _file_heading(hit) if hit["lines"] else _record_heading(hit)
    return _quoted(heading, hit["snippet"])


def _file_heading(hit: _Json) -> str:
    path = hit["path"]
    if path.lstrip().startswith(("[", "`", "~")):  # It would read as a record, or open a fence.
        path = f"./{path}"
    first, last = hit["lines"]
    lines = f"{first}-{last}" if last > first else f"{first}"
    if hit["section"]:
        heading = f"{path}, {hit['section']}, {'lines' if last > first else 'line'} {lines}"
    else:
        heading = f"{path}:{lines}"
    return f"{heading} {also_on(hit['other_lines'])}" if hit["other_lines"] else heading


def _record_heading(record: _Json) -> str:
    source: str = record["source"]
    labels = [_KINDS.get(source, source), *_whereabouts(record)]
    if source in SCOPES_WITH_IDS:
        labels.append(f"id={record['id'].partition(':')[0]}")
    heading = f"[{', '.join(labels)}] {record['title']}"
    if record.get("topic"):
        heading += f", in “{record['topic']}”"
    return heading + _warning(record)


def _memory_heading(item: _Json) -> str:
    labels = ["memory", *_whereabouts(item)]
    if item["type"]:
        labels.append(f"type {item['type']}")
    return f"[{', '.join(labels)}] {item['key']}{_triggers(item)}{_warning(item)}"


def _listed_memory(item: _Json) -> str:
    remarks = ", ".join(_whereabouts(item))
    name = f"{item['key']} ({remarks})" if remarks else item["key"]
    start = " ".join(item["value"].split())
    return _one_line(f"- {name}: {start}{_warning(item)}")


def _proposal(proposal: _Json) -> str:
    remarks = ", ".join([f"id {proposal['id']}", *_whereabouts(proposal)])
    known = ", already" if proposal["duplicate"] else ""
    return _one_line(f"{proposal['key']}: {proposal['status']}{known} ({remarks})")


def _whereabouts(record: _Json) -> list[str]:
    """A memory's namespace and store, unless they are the usual ones."""
    remarks = []
    if record.get("namespace") not in (None, DEFAULT_NAMESPACE):
        remarks.append(f"namespace {record['namespace']}")
    if record.get("store") not in (None, "project"):
        remarks.append(record["store"])
    return remarks


def _triggers(item: _Json) -> str:
    given = [name for name in TRIGGERS if name in item]
    words = [name if item[name] is True else f"{name}: {', '.join(item[name])}" for name in given]
    return f" ({'; '.join(words)})" if words else ""


def _warning(record: _Json) -> str:
    return f" ({record['warning']})" if "warning" in record else ""


def _quoted(heading: str, text: str) -> str:
    fence = fence_for(text)
    return f"{_one_line(heading)}\n{fence}\n{text}\n{fence}"


def _one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")
