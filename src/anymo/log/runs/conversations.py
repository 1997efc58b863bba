"""Conversations held elsewhere, as runs. Hooks and imports both come in through here."""

import contextlib
import hashlib
import re
from typing import Any

import msgspec

from anymo.errors import ConflictError
from anymo.log.events import Log
from anymo.safety.redact import redact, redact_field

# What Anymo gives an agent is wrapped in this tag, and is never captured again as new.
CONTEXT_TAG = "anymo-context"
PERSON = "user"
MAX_MESSAGE, MAX_OUTPUT, MAX_ARGUMENT = 100_000, 4000, 2000
_MOST_ITEMS, _DEEPEST = 30, 5
_HIDDEN_TAG = (
    rf"(?i)<(/?)(private|{CONTEXT_TAG}|system-reminder|ide_\w{{1,30}})(?:\s[^<>]{{0,200}})?>"
)
_TERMINAL_CODE = r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\0-\x08\x0b-\x1f\x7f]"
_OWN_TOOL = r"(?:^|_)anymo[_.]"
_OWN_COMMAND = r"\banymo (?:memory|query|context-pack|prefix|compact|show)\b|(?<![!\w])\.anymo\b"
_NAMING_ARGUMENTS = ("command", "cmd", "file_path", "path")
# The clients put these in the person's mouth.
_NOT_TYPED = (
    r"\s*(?:<(?:command-|local-command-|bash-|task-notification|environment_context|turn_aborted"
    r"|user_instructions|permissions )|# AGENTS\.md instructions|\[Request interrupted)"
)


class Entry(msgspec.Struct, frozen=True):
    """One thing that was said or done, ready to be an event."""

    type: str
    payload: dict[str, Any]
    microseconds: int | None = None


class Conversations:
    def __init__(self, log: Log) -> None:
        self.log = log

    def run_id(self, conversation: str) -> str:
        """Derived, so that no lookup is needed, and salted, so that it tells nothing of the id."""
        named = f"{self.log.store.operator()}\0{conversation}".encode("utf-8", "replace")
        return hashlib.sha256(named).hexdigest()[:20]

    def open(self, conversation: str, client: str, at: int | None = None) -> tuple[str, bool]:
        """The conversation's run, and whether this call started it."""
        id = self.run_id(conversation)
        if self.log.store.last(id) is None:
            task = f"{client} conversation {conversation[:200]}".strip()
            with contextlib.suppress(ConflictError):  # A parallel hook started it.
                created = {"task": task, "conversation": conversation[:200]}
                self.log.append(id, [("run.created", created)], 0, [at])
                return id, True
        return id, False

    def append(self, run_id: str, entries: list[Entry]) -> int:
        """Returns the sequence number of the last."""
        events = [(entry.type, entry.payload) for entry in entries]
        return self.log.append(run_id, events, None, [e.microseconds for e in entries])[-1].seq


def message(speaker: str, text: str, id: str | None = None) -> list[Entry]:
    said = bounded(text, MAX_MESSAGE).strip()
    if speaker != "assistant" and re.match(_NOT_TYPED, said):
        return []
    payload = {"speaker": speaker[:200], "text": said, **({"id": id[:200]} if id else {})}
    return [Entry("message", payload)] if said else []


def is_our_own(tool: str, arguments: Any) -> bool:
    """Whether a call reads or writes Anymo. Recording it would copy memory, even unapproved."""
    named = (
        [arguments.get(name) for name in _NAMING_ARGUMENTS]
        if isinstance(arguments, dict)
        else arguments
    )
    shown = text_of(named)[:20_000].replace("\n", " ")
    return bool(re.search(_OWN_TOOL, tool) or ("anymo" in shown and re.search(_OWN_COMMAND, shown)))


def tool_call(call_id: str, tool: str, arguments: Any) -> Entry:
    kept = None if is_our_own(tool, arguments) else _bounded_value(arguments, 0, "")
    return Entry("tool.called", {"call_id": call_id[:200], "tool": tool[:200], "arguments": kept})


def tool_result(call_id: str, output: Any, *, failed: bool, is_own: bool) -> Entry:
    text = "" if is_own else text_of(output)
    if ".anymo/" in text:  # As a search through the project's files would print.
        text = "\n".join(line for line in text.split("\n") if ".anymo/memory" not in line)
    text = bounded(text, MAX_OUTPUT).strip()
    outcome = (
        {"error": text or "failed"} if failed or _reports_failure(output) else {"output": text}
    )
    return Entry("tool.returned", {"call_id": call_id[:200], **outcome})


def text_of(content: Any, depth: int = 0) -> str:
    """The words in a client's content, which may be text, blocks or a tool's own object."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        if "image" in str(content.get("type")):
            return ""
        if isinstance(content.get("text"), str):
            return str(content["text"])
        unnamed = ("stdout", "stderr", "output", "content")
        content = [
            f"{name}: {item}" if isinstance(item, str) and item and name not in unnamed else item
            for name, item in content.items()
            if name not in ("type", "base64", "encrypted_content")
        ]
    if isinstance(content, list) and depth < _DEEPEST:
        return "\n".join(filter(None, (text_of(item, depth + 1) for item in content)))
    return ""


def bounded(text: str, limit: int) -> str:
    """Text without its private parts, and with a long middle left out."""
    text = _without_hidden(re.sub(_TERMINAL_CODE, "", text))
    text = redact(text)  # Before the cut, which could leave half a secret unrecognisable.
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[-limit // 3 :]
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def _without_hidden(text: str) -> str:
    """Tags may nest. A <private> that is never closed hides the rest; another is just a word."""
    kept, position, inside, depth = [], 0, "", 0
    tags = list(re.finditer(_HIDDEN_TAG, text)) if "<" in text else []
    last_closed = {tag[2].lower(): tag.start() for tag in tags if tag[1]}
    for tag in tags:
        name = tag[2].lower()
        if not depth and not tag[1]:
            if name == "private" or last_closed.get(name, 0) > tag.start():
                kept.append(text[position : tag.start()])
                inside, depth = name, 1
        elif depth and name == inside:
            depth += -1 if tag[1] else 1
            position = tag.end()
    return "".join(kept) + ("" if depth else text[position:])


def _bounded_value(value: Any, depth: int, name: str) -> Any:
    if isinstance(value, str):
        return bounded(redact_field(name, value) if len(value) < 200 else value, MAX_ARGUMENT)
    if depth >= _DEEPEST and isinstance(value, dict | list):
        return "[left out]"
    # Fewer at each level, so that the whole stays small.
    most = max(_MOST_ITEMS >> depth, 3)
    if isinstance(value, dict):
        fields = list(value.items())[:most]
        return {bounded(key, 200): _bounded_value(item, depth + 1, key) for key, item in fields}
    if isinstance(value, list):
        return [_bounded_value(item, depth + 1, name) for item in value[:most]]
    return value if value == value and value not in (float("inf"), float("-inf")) else None


def _reports_failure(output: Any) -> bool:
    if isinstance(output, dict):
        code = output.get("exit_code", output.get("exitCode"))
        return bool(output.get("is_error") or output.get("isError") or code not in (0, None))
    exit_line = r'(?m)^(?:Exit code:?|Process exited with code) [1-9]|"exit_code": ?[1-9]'
    return isinstance(output, str) and bool(re.search(exit_line, output[:300] + output[-100:]))
