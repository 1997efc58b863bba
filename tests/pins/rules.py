"""Decides whether the surface that is found keeps the promises of the one that is pinned.

Each line is a promise, so a pinned line that is no longer found is a break. The forms that need
more than that are:

    CALL takes NAME                 An argument. It is required unless it has a default, and a
                                    call that is already pinned cannot gain a required one.
    CALL takes NAME default VALUE   See `changed` below.
    CALL takes NAME at least N      A limit, as is `at most N`. A wider one keeps the promise.
    RESULT PATH is TYPE             A field. One that was only ever seen as null has no type.

One form is written by hand. It says that callers who leave the argument out notice no difference:

    changed CALL takes NAME default OLD -> NEW because REASON
"""

import re

_ARGUMENT = re.compile(r"(?P<call>.+?) takes (?P<name>\S+)")
_LIMIT = re.compile(r"(?P<start>.+ takes \S+ at (?P<side>least|most) )(?P<number>\S+)")
_CHANGE = re.compile(
    r"changed (?P<start>.+? takes \S+ default )(?P<old>.+) -> (?P<new>.+?) because \S.*"
)


def breaks(pinned, found):
    """Return a sentence for each way in which `found` would break a released program."""
    records = {line for line in pinned if line.startswith("changed ")}
    changes = [match for match in map(_CHANGE.fullmatch, records) if match]
    malformed = records - {match[0] for match in changes}
    kept = _with_earlier_defaults(_with_untyped_fields(found), changes)
    lost = [line for line in pinned - records - kept if not _has_wider_limit(line, found)]
    return [
        *(f"Gone: {line}" for line in sorted(lost)),
        *(f"Newly required: {line}" for line in sorted(_newly_required(pinned, found))),
        *(f"Not `OLD -> NEW because REASON`: {line}" for line in sorted(malformed)),
    ]


def additions(pinned, found):
    """Return the lines that are found and not yet pinned."""
    return found - _with_untyped_fields(pinned)


def _with_untyped_fields(lines):
    return lines | {line.rpartition(" is ")[0] for line in lines if " is " in line}


def _with_earlier_defaults(found, changes):
    kept = set(found)
    for _ in changes:  # A default may have changed more than once.
        for change in changes:
            if change["start"] + change["new"] in kept:
                kept.add(change["start"] + change["old"])
    return kept


def _has_wider_limit(line, found):
    limit = _LIMIT.fullmatch(line)
    if not limit:
        return False
    start = limit["start"]
    numbers = [float(other.removeprefix(start)) for other in found if other.startswith(start)]
    if limit["side"] == "least":
        return any(number < float(limit["number"]) for number in numbers)
    return any(number > float(limit["number"]) for number in numbers)


def _newly_required(pinned, found):
    optional = {line.partition(" default ")[0] for line in found if " default " in line}
    for line in found - pinned - optional:
        argument = _ARGUMENT.fullmatch(line)
        if argument and argument["call"] in pinned and not argument["name"].startswith("*"):
            yield line
