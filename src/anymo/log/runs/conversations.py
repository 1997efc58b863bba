"""Records conversations from other programs as runs, for both hooks and imports."""

import contextlib
import hashlib
import re
from typing import Any, NamedTuple

from anymo.errors import ConflictError
from anymo.log.appending import Appender
from anymo.log.runs.speakers import ASSISTANT, PERSON, by_true_speaker
from anymo.safety.redact import redact, redact_field

# What Anymo gives an agent is wrapped in this tag, and is never captured again as new.
CONTEXT_TAG = "anymo-context"
PATCHED_FILE = r"\*\*\* (?:Add|Update|Delete) File: ([^\n]{1,300})"  # In Codex's patches.
# The arguments in which the clients' tools name a file.
FILE_ARGUMENTS = ("file_path", "filePath", "absolute_path", "target_file", "notebook_path", "path")
# A hook's made-up call id starts with this, where its client gives none.
MADE_UP_CALL = "hook-"
# Gemini CLI adds the files that a prompt names with @ to the prompt, after this line.
ATTACHED_FILES = "\n--- Content from referenced files ---"
# The most characters that are kept of each.
MAX_MESSAGE = 100_000
MAX_OUTPUT = 4000
MAX_ARGUMENT = 2000
_MOST_ITEMS = 30
_DEEPEST = 5
_HIDDEN_TAG = (
    rf"(?i)<(/?)(private|{CONTEXT_TAG}|hook_context|system-reminder|ide_\w{{1,30}})"
    r"(?:\s[^<>]{0,200})?>"
)
# Gemini CLI escapes a hook's context, and may later cut a result so that only its end is left.
_ESCAPED_START = f"&lt;{CONTEXT_TAG}&gt;"
_ESCAPED_END = f"&lt;/{CONTEXT_TAG}&gt;"
_TERMINAL_CODE = r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\0-\x08\x0b-\x1f\x7f]"
_OWN_TOOL = r"(?:^|_)anymo[_.]|[-:/.]anymo_[a-z]"  # Each client has its own prefix.
_OWN_COMMAND = (
    r"""\b(?:anymo|(?i:anymo\.exe))["']?\s+["']?"""
    r"(?:memory|remember|review|learn|query|search|recall|context-pack|prefix|compact|show)"
    r"(?![\w./])|(?<![!\w])\.anymo\b"
    r"|\btools\W{1,2}mcp__\w{0,40}anymo_"  # Codex calls tools from a script.
)
_OWN_FILE = r"\.anymo[/\\]+memory"
_NAMING_ARGUMENTS = (
    "command",
    "cmd",
    "dir_path",
    "include",
    "includePattern",
    "glob",
    "paths",
    *FILE_ARGUMENTS,
)
_UNLABELLED_FIELDS = ("stdout", "stderr", "output", "content")
_WORDLESS_FIELDS = ("type", "base64", "encrypted_content")
# An edit's result may hold the whole file, before and after.
_WHOLE_FILES = (
    "originalFile",
    "originalFileContents",
    "original_file",
    "updated_file",
    "originalContent",
    "oldContent",
    "newContent",
    "filediff",
)
_LEFT_OUT_FIELDS = frozenset(_WORDLESS_FIELDS + _WHOLE_FILES)
_EXIT_LINE = r'(?m)^(?:Exit code:?|Process exited with code) [1-9]|"exit_code": ?[1-9]'
# Other clients give the status after the output. Gemini CLI adds a few lines more.
_LAST_EXIT_LINE = (
    r"(?m)^(?:Exit Code:|Command exited with code|<[^<>\n]* with exit code) -?[1-9]\d*>?"
    r"(?:\n(?:Signal: |Background PIDs: |Process Group PGID: |</untrusted_context>).*)*\s*\Z"
)
_LAST_LINES = 400  # Characters.
# Clients send these as the person's messages, although the person did not type them.
_NOT_TYPED = (
    r"\s*(?:<(?:command-|local-command-|bash-|task-notification|environment_context|turn_aborted"
    r"|user_instructions|permissions )|# AGENTS\.md instructions|\[Request interrupted)"
)


class Entry(NamedTuple):
    """One thing that was said or done, ready to be an event."""

    type: str
    payload: dict[str, Any]
    microseconds: int | None = None


class Conversations:
    """Gives each outside conversation one run, and appends to it."""

    def __init__(self, log: Appender) -> None:
        self.log = log

    def run_id(self, conversation: str) -> str:
        """Compute the id of a conversation's run, which may not exist yet.

        It is a hash, so that no lookup is needed, and salted, so that it reveals nothing.
        """
        named = f"{self.log.store.operator()}\0{conversation}".encode("utf-8", "replace")
        return hashlib.sha256(named).hexdigest()[:20]

    def open(self, conversation: str, client: str, at: int | None = None) -> tuple[str, bool]:
        """Return the id of the conversation's run, and whether this call had to start it."""
        id = self.run_id(conversation)
        if self.log.store.last(id) is None:
            task = f"{client} conversation {conversation[:200]}".strip()
            with contextlib.suppress(ConflictError):  # A parallel hook started it.
                created = {"task": task, "conversation": conversation[:200]}
                self.log.append(id, [("run.created", created)], expected_seq=0, times=[at])
                return id, True
        return id, False

    def oldest_first(self) -> list[str]:
        """List the ids of all runs by the time at which they began."""
        return self.log.store.streams("run.created", by_time=True)[::-1]

    def append(self, run_id: str, entries: list[Entry]) -> int:
        """Append the entries, all or none, and return the sequence number of the last."""
        events = [(entry.type, entry.payload) for entry in entries]
        times = [entry.microseconds for entry in entries]
        return self.log.append(run_id, events, times=times)[-1].seq


def message(speaker: str, text: str, id: str | None = None) -> list[Entry]:
    """Make the entry for a message, or none if it is empty or the client made it up.

    What someone else put in the user's role gets an entry of its own, with its true speaker.
    """
    if speaker == PERSON:
        text = text.partition(ATTACHED_FILES)[0]
    said = bounded(text, MAX_MESSAGE).strip()
    if speaker != ASSISTANT and said.startswith("<command-"):
        said = _slash_command(said)
    if not said:
        return []
    if speaker != ASSISTANT and re.match(_NOT_TYPED, said):
        return []
    parts = by_true_speaker(said) if speaker == PERSON else [(speaker[:200], said)]
    named = {"id": id[:200]} if id else {}
    return [Entry("message", {"speaker": who, "text": part, **named}) for who, part in parts]


def _slash_command(tagged: str) -> str:
    """Claude Code's record of a command, as it was typed. A bare command says nothing."""
    name = tagged.partition("<command-name>")[2].partition("</command-name>")[0]
    arguments = tagged.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    if not (name.strip() and arguments):
        return arguments
    return f"/{name.strip().lstrip('/')} {arguments}"


def is_our_own(tool: str, arguments: Any) -> bool:
    """Tell whether a call uses Anymo itself. Recording it would copy memory, even unapproved."""
    if re.search(_OWN_TOOL, tool):
        return True
    if isinstance(arguments, dict):
        arguments = [arguments.get(name) for name in _NAMING_ARGUMENTS]
    text = text_of(arguments)[:20_000].replace("\n", " ")
    return "anymo" in text.lower() and re.search(_OWN_COMMAND, text) is not None


def tool_call(call_id: str, tool: str, arguments: Any) -> Entry:
    """Make the entry for a tool call, with its arguments cut to size or, for Anymo's, left out."""
    kept = None if is_our_own(tool, arguments) else _bounded_value(arguments, 0, "")
    return Entry("tool.called", {"call_id": call_id[:200], "tool": tool[:200], "arguments": kept})


def tool_result(call_id: str, output: Any, *, failed: bool, is_own: bool) -> Entry:
    """Make the entry for a tool's result. With `is_own`, the output is left out."""
    text = "" if is_own else text_of(output)
    if ".anymo" in text:  # As a search through the project's files would print.
        text = "\n".join(line for line in text.split("\n") if not re.search(_OWN_FILE, line))
    text = bounded(text, MAX_OUTPUT).strip()
    if text.startswith("<untrusted_context>"):  # Gemini CLI wraps a command's output in it.
        text = text.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()
    if failed or reports_failure(output):
        return Entry("tool.returned", {"call_id": call_id[:200], "error": text or "failed"})
    return Entry("tool.returned", {"call_id": call_id[:200], "output": text})


def text_of(content: Any, depth: int = 0) -> str:
    """Gather the words in a client's content, which may be text, blocks or a tool's own object."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        if "image" in str(content.get("type")):
            return ""
        if isinstance(content.get("text"), str):
            return str(content["text"])
        if content.get("llmContent") and depth < _DEEPEST:  # Beside it is a copy for the screen.
            return text_of(content["llmContent"], depth + 1)
        content = _labelled_values(content)
    if isinstance(content, list) and depth < _DEEPEST:
        texts = [text_of(item, depth + 1) for item in content]
        return "\n".join(filter(None, texts))
    return ""


def _labelled_values(fields: dict[str, Any]) -> list[Any]:
    values = []
    for name, value in fields.items():
        if name in _LEFT_OUT_FIELDS:
            continue
        if isinstance(value, str) and value and name not in _UNLABELLED_FIELDS:
            values.append(f"{name}: {value}")
        else:
            values.append(value)
    return values


def bounded(text: str, limit: int) -> str:
    """Remove private parts and secrets from a text, and its middle if it is over `limit`."""
    text = without_hidden(re.sub(_TERMINAL_CODE, "", text))
    text = redact(text)  # Before the cut, which could leave half a secret unrecognisable.
    if len(text) <= limit:
        return text
    head = text[: limit * 2 // 3]
    tail = text[-limit // 3 :]
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def without_hidden(text: str) -> str:
    """Remove from a text what is private, and what a hook or the client added to it."""
    text = _without_hidden_tags(text)
    if _ESCAPED_END not in text:
        return text
    before, _, after = text.rpartition(_ESCAPED_END)
    if after.lstrip().startswith("</hook_context>"):
        return after.lstrip().removeprefix("</hook_context>")
    if _ESCAPED_START in before:
        return before.partition(_ESCAPED_START)[0] + after
    return text


def _without_hidden_tags(text: str) -> str:
    """Tags may nest. A <private> that is never closed hides the rest; another is just a word."""
    if "<" not in text:
        return text
    tags = list(re.finditer(_HIDDEN_TAG, text))
    last_closed = {tag[2].lower(): tag.start() for tag in tags if tag[1]}
    kept = []
    visible_from = 0
    hidden_by = ""
    depth = 0
    for tag in tags:
        is_closing = bool(tag[1])
        name = tag[2].lower()
        if depth == 0 and not is_closing:
            if name == "private" or last_closed.get(name, 0) > tag.start():
                kept.append(text[visible_from : tag.start()])
                hidden_by = name
                depth = 1
        elif depth > 0 and name == hidden_by:
            depth += -1 if is_closing else 1
            visible_from = tag.end()
    if depth == 0:
        kept.append(text[visible_from:])
    return "".join(kept)


def _bounded_value(value: Any, depth: int, name: str) -> Any:
    if isinstance(value, str):
        if len(value) < 200:
            value = redact_field(name, value)
        return bounded(value, MAX_ARGUMENT)
    if depth >= _DEEPEST and isinstance(value, dict | list):
        return "[left out]"
    # Fewer at each level, so that the whole stays small.
    most = max(_MOST_ITEMS >> depth, 3)
    if isinstance(value, dict):
        fields = list(value.items())[:most]
        return {bounded(key, 200): _bounded_value(item, depth + 1, key) for key, item in fields}
    if isinstance(value, list):
        return [_bounded_value(item, depth + 1, name) for item in value[:most]]
    is_nan = value != value
    if is_nan or value in (float("inf"), float("-inf")):
        return None  # JSON has no such numbers.
    return value


def reports_failure(output: Any) -> bool:
    """Tell whether a result that its client calls a success has the marks of a failure."""
    if isinstance(output, dict) and "llmContent" in output:
        return bool(output.get("error")) or reports_failure(text_of(output["llmContent"]))
    if isinstance(output, dict):
        code = output.get("exit_code", output.get("exitCode"))
        return bool(output.get("is_error") or output.get("isError") or code not in (0, None))
    if not isinstance(output, str):
        return False
    if re.search(_EXIT_LINE, output[:300] + output[-100:]):
        return True
    if output.endswith("</hook_context>"):
        output = output.rpartition("<hook_context>")[0]
    end = output[-_LAST_LINES:]
    # The words first, since a hook pays for each pattern that is compiled.
    return ("Code: " in end or " code " in end) and bool(re.search(_LAST_EXIT_LINE, end))
