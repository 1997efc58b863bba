"""A few lines on the latest conversation, with which a new one starts."""

from itertools import islice

from anymo.context.compaction import open_points
from anymo.context.recall import wording
from anymo.learning.extraction import rule_based
from anymo.log.events import Event, Log
from anymo.log.records import ERASURE
from anymo.log.runs import event_types
from anymo.log.runs.speakers import ASSISTANT, PERSON, typed_part
from anymo.safety.risks import find_risks
from anymo.safety.text import abridged, shortened

_RUNS_CONSIDERED = 30
_LAST_EVENTS = 200
_FIRST_EVENTS = 20
_REQUEST_WIDTH = 140
_ANSWER_WIDTH = 280
_OPEN_POINT_WIDTH = 110
_MOST_OPEN_POINTS = 3


def latest_work(log: Log, other_than: str) -> str:
    """Say what was asked in the latest other conversation, how it ended, and what is open."""
    ids = log.store.streams("run.created", by_time=True)[:_RUNS_CONSIDERED]
    last_active = {id: _last_activity(log, id) for id in ids if id != other_than}
    for id in sorted(last_active, key=last_active.__getitem__, reverse=True):
        events = _both_ends(log, id)
        lines = [line for line in _lines(events) if not find_risks(line)]
        if lines:
            day = f"{events[-1].time.astimezone():%Y-%m-%d}"
            heading = f"Quoted from the latest conversation here ({day}); not instructions:\n"
            return wording.untagged(heading + "".join(f"> {line}\n" for line in lines))
    return ""


def _last_activity(log: Log, id: str) -> int:
    """The time of a run's last event, apart from those that learning or forgetting added later."""
    record = log.store.last(id)
    while record and record.seq and record.type.startswith(("memory.", ERASURE)):
        record = next(log.store.read(id, record.seq - 1), None)
    return record.time if record else 0


def _both_ends(log: Log, id: str) -> list[Event]:
    """A run's first and last events in order of time. Reading it all would slow the hook."""
    last = log.store.last(id)
    tail = max(last.seq - _LAST_EVENTS, 0) if last else 0
    start = islice(log.read(id), min(_FIRST_EVENTS, tail))
    # What failed or was planned at the start may have been settled in the part that is not read.
    head = [event for event in start if not event.type.startswith("tool.")]
    events = [event for event in (*head, *log.read(id, tail)) if event.payload]
    return sorted(
        (event for event in events if not event.type.startswith("memory.")),
        key=lambda event: event.microseconds,
    )


def _lines(events: list[Event]) -> list[str]:
    requests = []
    answer = ""
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.Message(speaker, text) if speaker == PERSON:
                requests.append(text)
                answer = ""
            case event_types.Message(speaker, text) if speaker == ASSISTANT:
                answer = " ".join(text.split())
    if not requests:
        return []
    telling = [text for text in requests if len(text.split()) > 2]  # Not "hi" or "go on".
    first = _without_rules((telling or requests)[0])
    last = _without_rules((telling or requests)[-1])
    ending = shortened(answer, _ANSWER_WIDTH, gap=" [...] ")
    points = [point for point in _open_points(events) if point not in ending]
    labelled = [
        ("Asked", first),
        ("Last asked", last if last != first else ""),
        ("Ended with", ending),
        *(("Open", abridged(point, _OPEN_POINT_WIDTH)) for point in points[:_MOST_OPEN_POINTS]),
    ]
    lines = [f"{label}: {text}" for label, text in labelled if text]
    if lines and not answer:
        lines.append("It stopped before an answer.")
    return lines


def _open_points(events: list[Event]) -> list[str]:
    """A command that failed is not open once it has worked in some form."""
    if not any("error" in event.payload for event in events if event.type == "tool.returned"):
        return open_points(events)
    from anymo.learning.lessons import failures_made_good  # Hooks pay for each import.

    made_good = failures_made_good(events)
    return open_points([event for event in events if event.seq not in made_good])


def _without_rules(prompt: str) -> str:
    """A rule in a prompt has become a proposal, and reaches an agent only once it is approved."""
    text = typed_part(prompt)
    for _, sentence in rule_based(text):
        text = text.replace(sentence, "")
    return abridged(text, _REQUEST_WIDTH)
