"""What a conversation is about. It is never stored, so a forgotten message leaves no trace."""

import re
from itertools import islice

from anymo.log.events import Event, Log
from anymo.log.runs import event_types
from anymo.log.runs.replay import corrected
from anymo.log.runs.speakers import is_a_person, typed_part
from anymo.safety.text import abridged

_WIDTH = 70
_MESSAGES_TRIED = 12
_FEWEST_WORDS = 3
_SMALL_TALK = (
    r"(?i)^(?:(?:hi|hey|hello|good morning|morning|ok|okay|so|right|thanks|please|can you|could you"
    r"|how are you|are you there)\b(?!-)[\s,.!?]*)+"
)


def topic_of(log: Log, run_id: str) -> str:
    """Return the start of the first request in a run that says something, or "" if it has none."""
    too_short = ""
    for event in _first_messages(log, run_id):
        said = event_types.typed(event.type, event.payload)
        if isinstance(said, event_types.Message) and said.text and is_a_person(said.speaker):
            request = _request_in(typed_part(said.text))
            if len(request.split()) >= _FEWEST_WORDS or not request.isascii():
                return request
            too_short = too_short or request
    return too_short


def _first_messages(log: Log, run_id: str) -> list[Event]:
    """A run's first messages as their corrections leave them, without any that was withdrawn."""
    messages = list(islice(log.read(run_id, types=["message"]), _MESSAGES_TRIED))
    if not messages:
        return []
    corrections = log.read(run_id, types=["correction"])
    return [event for event in corrected([*messages, *corrections]) if event.type == "message"]


def _request_in(text: str) -> str:
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", " ", text).strip()
    line = abridged(re.sub(_SMALL_TALK, "", prose[:1000]), _WIDTH)
    first_sentence = re.match(r"(.{20,}?[.!?])\s", line)
    return first_sentence[1] if first_sentence else line
