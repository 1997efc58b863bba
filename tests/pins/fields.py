"""Lines for the fields of a JSON result."""

import json

# Objects whose keys are data, such as paths and ids. Their values are pinned under `*`.
_MAPS = {
    "checkpoints",
    "documents",
    "files",
    "inputs",
    "open_calls",
    "passed_over",
    "pending_approvals",
    "problems",
    "reasons",
    "renames",
    "score_parts",
    "skipped",
}
# Fields that hold whatever a caller put there.
_FREE_FORM = {"arguments", "payload"}
_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def of_result(label, result):
    """Yield the path of each field in a result, with its JSON type unless it is null."""
    for name, value in json.loads(json.dumps(result)).items():
        yield from _walk(f"{label} gives {name}", name, value)


def _walk(path, name, value):
    if value is None or name in _FREE_FORM:
        yield path
        return
    yield f"{path} is {_TYPES[type(value)]}"
    if isinstance(value, list):
        for each in value:
            yield from _walk(f"{path}[]", "", each)
    elif isinstance(value, dict) and name in _MAPS:
        for each in value.values():
            yield from _walk(f"{path}.*", "", each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _walk(f"{path}.{key}", key, each)


def without_repeats(lines):
    """Return the lines as a set, less each field without a type that also appears with one."""
    lines = set(lines)
    return lines - {line.rpartition(" is ")[0] for line in lines if " is " in line}
