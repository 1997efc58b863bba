"""Reads messages in OpenAI's and Anthropic's forms, and decides which conversation each is in."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import msgspec

from anymo.errors import InputError
from anymo.log.events import Event, Log, as_event, as_unchecked_event
from anymo.log.runs.speakers import ASSISTANT, PERSON
from anymo.log.times import parse_time

MOST_MESSAGES = 10_000
MOST_CHARACTERS = 1_000_000  # In one message.
MOST_CHARACTERS_IN_ALL = 16_000_000
TOOL = "tool"
_LONGEST_LABEL = 1000
_EVENTS_LOOKED_BACK = 50  # Notes on what was learned may follow the latest message.
_PAUSE_MICROSECONDS = 3600 * 10**6  # After this, messages without a conversation start a new one.
# Well within what a datetime holds, or one message would fail every later search of its user.
_EARLIEST_SECOND = -(10**10)
_LATEST_SECOND = 10**11
_ROLES = {"user": PERSON, "assistant": ASSISTANT, "tool": TOOL, "function": TOOL}
# These are the application's words, sent again with every request and often quoting memory.
_INSTRUCTIONS = ("system", "developer")
_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}

Messages = str | Mapping[str, Any] | Sequence[Any]


class Message(msgspec.Struct, frozen=True):
    """What one party said."""

    role: str
    text: str
    name: str = ""
    id: str = ""
    microseconds: int | None = None
    conversation: str = ""


def read_messages(messages: Messages) -> list[Message]:
    """Return the messages that have text, or raise InputError, which names a position."""
    if isinstance(messages, str):
        messages = {"role": "user", "content": messages}
    if isinstance(messages, Mapping) or hasattr(messages, "model_dump"):
        messages = [messages]
    if not isinstance(messages, list | tuple):
        raise InputError('Messages are a list such as [{"role": "user", "content": "Hello"}].')
    if len(messages) > MOST_MESSAGES:
        raise InputError(f"Add up to {MOST_MESSAGES:,} messages at a time. Nothing was stored.")
    read: list[Message] = []
    for position, message in enumerate(messages):
        try:
            read += _read(_as_fields(message))
        except InputError as error:
            raise InputError(f"messages[{position}]: {error} Nothing was stored.") from None
    if sum(len(message.text) for message in read) > MOST_CHARACTERS_IN_ALL:
        raise InputError(
            f"Add up to {MOST_CHARACTERS_IN_ALL:,} characters at a time. Nothing was stored."
        )
    return read


def record(log: Log, run_id: str, messages: Sequence[Message], conversation: str) -> list[Event]:
    """Append messages to a user's history, all or none, and return their events."""
    if not messages:
        return []
    previous = None if conversation else _latest_message(log, run_id)
    events = [("message", payload) for payload in _payloads(messages, conversation, previous)]
    records = log.append(run_id, events, times=[message.microseconds for message in messages])
    return list(map(as_unchecked_event, records))


def _latest_message(log: Log, run_id: str) -> Event | None:
    last = log.store.last(run_id)
    if last is None or last.type == "message":
        return as_event(last) if last else None
    latest = list(log.read(run_id, max(last.seq - _EVENTS_LOOKED_BACK, 0), ["message"]))
    return latest[-1] if latest else None


def _payloads(
    messages: Sequence[Message], conversation: str, previous: Event | None
) -> Iterator[dict[str, Any]]:
    now = time.time_ns() // 1000
    last_time = previous.microseconds if previous else None
    last_payload = previous.payload if previous and previous.payload else {}
    unnamed_thread = None if "conversation" in last_payload else last_payload.get("thread")
    for message in messages:
        moment = now if message.microseconds is None else message.microseconds
        follows_a_pause = last_time is None or abs(moment - last_time) > _PAUSE_MICROSECONDS
        if follows_a_pause or not unnamed_thread:
            unnamed_thread = thread_of(f"\0{moment}")
        last_time = moment
        payload = {"speaker": message.name or message.role, "text": message.text}
        if message.name:
            payload["role"] = message.role
        if message.id:
            payload["id"] = message.id
        named = conversation or message.conversation
        if named:
            yield payload | {"thread": thread_of(named), "conversation": named}
        else:
            yield payload | {"thread": unnamed_thread}


def thread_of(conversation: str) -> str:
    """Return the id under which a conversation's messages are ranked as turns."""
    return hashlib.sha256(conversation.encode("utf-8", "surrogatepass")).hexdigest()[:20]


def checked_label(what: str, label: object) -> str:
    """Return a name or an id as text, which is empty if there is none, or raise InputError."""
    if label is None:
        return ""
    if not isinstance(label, str | int) or len(str(label)) > _LONGEST_LABEL:
        raise InputError(f"The {what} is text of up to {_LONGEST_LABEL:,} characters.")
    return str(label)


def _as_fields(value: Any) -> Any:
    """The SDKs give their replies as Pydantic models."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _read(fields: Any) -> list[Message]:
    if not isinstance(fields, Mapping):
        raise InputError(f"A message is a dict with a role and content, not {_kind(fields)}.")
    role = fields.get("role")
    if role is None and fields.get("type") == "function_call_output":
        return _read({"role": TOOL, "content": fields.get("output")})
    if role is None and _is_an_item_without_a_message(fields):
        return []
    if not isinstance(role, str) or role.lower() not in (*_ROLES, *_INSTRUCTIONS):
        raise InputError(f"The role is one of: {', '.join([*_ROLES, *_INSTRUCTIONS])}.")
    role = role.lower()
    content = fields.get("content")
    if content is None and role != ASSISTANT:  # An assistant may only call tools.
        raise InputError("It has no content.")
    said, results = _texts_in((fields.get("refusal") or "") if content is None else content)
    if len(said) + len(results) > MOST_CHARACTERS:
        raise InputError(f"A message may have up to {MOST_CHARACTERS:,} characters.")
    if role in _INSTRUCTIONS:
        return []
    name = checked_label("name", fields.get("name"))
    id = checked_label("id", fields.get("id"))
    moment = _microseconds(fields.get("timestamp"))
    conversation = checked_label("conversation", fields.get("conversation"))
    found = [
        Message(TOOL, results, id=id, microseconds=moment, conversation=conversation),
        Message(_ROLES[role], said, name, id=id, microseconds=moment, conversation=conversation),
    ]
    return [message for message in found if message.text.strip()]


def _is_an_item_without_a_message(fields: Mapping[str, Any]) -> bool:
    """Tell whether it is an item of OpenAI's Responses API that says nothing, such as a call.

    Any other text without a role is refused, so that it does not get lost unnoticed.
    """
    type = fields.get("type")
    has_text = "text" in fields or "content" in fields
    return type == "reasoning" or (type not in (None, "message") and not has_text)


def _texts_in(content: Any, *, is_a_result: bool = False) -> tuple[str, str]:
    """Return what was said, and what tools returned, which Anthropic puts in the user's role."""
    if isinstance(content, str):
        return content, ""
    if not isinstance(content, list | tuple):
        raise InputError(f"The content is text or a list of parts, not {_kind(content)}.")
    said = []
    results = []
    for part in map(_as_fields, content):
        if isinstance(part, str):
            part = {"type": "text", "text": part}
        if not isinstance(part, Mapping) or not isinstance(part.get("type"), str):
            raise InputError("Each part of the content is a dict with a type.")
        if part["type"] in _TEXT_FIELDS:
            text = part.get(_TEXT_FIELDS[part["type"]])
            if not isinstance(text, str):
                raise InputError(f"A part of the type {part['type']} has no text.")
            said.append(text)
        elif part["type"] == "tool_result" and not is_a_result:
            result, _ = _texts_in(part.get("content") or "", is_a_result=True)
            results.append(result)
    return "\n".join(said), "\n".join(results)


def _microseconds(timestamp: object) -> int | None:
    if timestamp is None:
        return None
    if isinstance(timestamp, str | date):
        microseconds = parse_time(timestamp, start_of_day=True)
        if _EARLIEST_SECOND <= microseconds // 10**6 < _LATEST_SECOND:
            return microseconds
        raise InputError(f"The timestamp {timestamp} is out of range.")
    if isinstance(timestamp, int | float) and 0 <= timestamp < _LATEST_SECOND:
        return round(timestamp * 10**6)
    raise InputError("The timestamp is a datetime, a time in ISO 8601, or seconds since 1970.")


def _kind(value: object) -> str:
    return f"of the type {type(value).__name__}"
