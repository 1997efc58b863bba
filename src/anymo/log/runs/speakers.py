"""Who really wrote a text that a client put in the user's role."""

import re

PERSON = "user"
ASSISTANT = "assistant"
AGENT = "agent"  # Another agent, or the one that started this subagent.
CHANNEL = "channel"  # A webhook, or a chat that is piped in.
SKILL = "skill"
SYSTEM = "system"  # The client itself.
INJECTED = (AGENT, CHANNEL, SKILL, SYSTEM)

_SPEAKER_OF_TAG = {
    "agent-message": AGENT,
    "cross-session-message": AGENT,
    "subagent_notification": AGENT,
    "teammate-message": AGENT,
    "channel": CHANNEL,
    "webhook": CHANNEL,
    "skill": SKILL,
    "environment_context": SYSTEM,
    "hook_context": SYSTEM,
    "hook_prompt": SYSTEM,
    "INSTRUCTIONS": SYSTEM,
    "scheduled-task": SYSTEM,
    "task-notification": SYSTEM,
    "user_instructions": SYSTEM,
    "user_shell_command": SYSTEM,
}
_SPEAKER_OF_OPENING = {
    "Base directory for this skill:": SKILL,
    "Stop hook feedback:": SYSTEM,
    "This session is being continued from a previous conversation": SYSTEM,
}
_SPEAKER_OF_ORIGIN = {"human": PERSON, "channel": CHANNEL, "peer": AGENT, "coordinator": AGENT}
# A tag in the middle of a line is a word, unless it is closed.
_OPENING_TAG = r"(?m)(^[ \t]*)?(?<!`)<([\w-]{5,30})(?:\s[^<>]{0,2000})?>"
_RULE_FILE_HEADING = r"(?m)^# AGENTS\.md instructions"
# Codex's editors put the open files and the selection before what was typed.
_EDITOR_OPENINGS = ("# Context from my IDE setup:", "# Files mentioned by the user:")
_EDITOR_CONTEXT = r"(?sm).*^## My request(?: for Codex)?:"
_DISCLAIMER = r"(?i)not (?:from|typed by) (?:your|the) user|came from an(?:other| external)"


def is_a_person(speaker: str) -> bool:
    """Tell whether a speaker is the user or has a name, as in an imported chat."""
    return speaker.lower() not in (ASSISTANT, "tool", *INJECTED)


def speaker_of_origin(origin: object) -> str:
    """Return who wrote a message, by the `origin` that Claude Code may give it."""
    kind = origin.get("kind") if isinstance(origin, dict) else origin
    if not (kind and isinstance(kind, str)):
        return PERSON
    return _SPEAKER_OF_ORIGIN.get(kind, SYSTEM)


def by_true_speaker(text: str) -> list[tuple[str, str]]:
    """Split a text in the user's role into the person's part and the injected one, in order."""
    for opening, speaker in _SPEAKER_OF_OPENING.items():
        if text.startswith(opening):
            return [(speaker, text)]
    context = re.match(_EDITOR_CONTEXT, text) if text.startswith(_EDITOR_OPENINGS) else None
    if context:
        typed = text[context.end() :].strip()
        return [(SYSTEM, context[0]), *(_around_tags(typed) if typed else [])]
    return _around_tags(text)


def _around_tags(text: str) -> list[tuple[str, str]]:
    speaker, start, end = _injected_part(text)
    if not speaker:
        return [(PERSON, text)]
    before = text[:start].strip()
    after = text[end:].strip()
    is_introduced = before.endswith(":") and "\n" not in before and speaker in (AGENT, CHANNEL)
    if is_introduced or re.search(_DISCLAIMER, before + after):
        return [(speaker, text)]  # What stands around it is the client's own explanation.
    parts = [(PERSON, before), (speaker, text[start:end].strip()), (PERSON, after)]
    return [(speaker, part) for speaker, part in parts if part]


def typed_part(text: str) -> str:
    """Return what the person typed of a text. Version 0.1.0 recorded all of it as theirs."""
    return "\n".join(part for speaker, part in by_true_speaker(text) if speaker == PERSON)


def _injected_part(text: str) -> tuple[str, int, int]:
    """From the first opening tag to the last closing one, so that its text cannot end it early."""
    if "<" not in text and "# AGENTS" not in text:
        return "", 0, 0
    last_closed = {name: text.rfind(f"</{name}>") for name in _SPEAKER_OF_TAG}
    spans = []
    for tag in re.finditer(_OPENING_TAG, text):
        name = tag[2]
        if last_closed.get(name, -1) > tag.start():
            spans.append((tag.start(), last_closed[name] + len(f"</{name}>"), name))
        elif name in last_closed and tag[1] is not None:
            spans.append((tag.start(), len(text), name))
    heading = re.search(_RULE_FILE_HEADING, text)
    if heading:
        is_wrapped = last_closed["INSTRUCTIONS"] > heading.start()
        spans.append((heading.start(), heading.end() if is_wrapped else len(text), "INSTRUCTIONS"))
    if not spans:
        return "", 0, 0
    start, _, name = min(spans)
    return _SPEAKER_OF_TAG[name], start, max(end for _, end, _ in spans)
