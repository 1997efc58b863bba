"""Tells what a person says themselves from what they paste or quote."""

import re
from collections.abc import Iterator

_CODE_BLOCK = r"(?s)```.*?(?:```|\Z)"
# "No. We use pnpm." is one correction, and "e.g." ends nothing.
_SENTENCE_END = r"(?<=[.!?])(?<!\b[Nn]o\.)(?<!e\.g\.)(?<!i\.e\.)\s+"
_SLASH_COMMAND = r"\A/[\w:-]+ +(?=[A-Z][a-z])"  # Not the path in "/tmp is wiped".
_TAGGED = r"(?s)<([A-Za-z][\w-]{0,30})(?:\s[^<>]{0,200})?>.*</\1>"
_QUOTED = r'''(?s)""".*?"""|"[^"]{0,3000}"|“[^“”]{0,3000}”|(?<!\w)'[^'\n]{0,400}'(?!\w)'''
_MOST_WORDS_OF_A_TERM = 4
_WITH_A_REMARK = r"(.*?) ?(?<!\w)\(((?:[^()\s]+ ){4,}[^()\s]+)\)[.!?]?"
_ANNOUNCES_A_PASTE = (
    r"(?im)^.{0,200}\b(?:says?|said|wr[io]tes?|reads|sent|prints?|shows?|got|getting|output|logs?"
    r"|errors?|trace(?:back)?|readme|docs?|guide|ticket|issue|e?mail|message|comment|text|pasted?"
    r"|following|below|translate|summari[sz]e|proofread)\b[^:\n]{0,60}:[ \t\r]*$"
)
_LOG_LINE = (
    r"(?m)^\W{0,3}(?:\d{1,4}[-/:]\d\d[-/:]\d\d|(?:ERROR|WARN(?:ING)?|INFO|DEBUG|FATAL|FAIL(?:ED)?)\b"
    r"|[\w.]{0,60}(?:[Ee]rror|Exception|[Ww]arning|fatal|hint|panic|remote|help)(?:\[\w+\])?:"
    r"|E {2,}|npm (?:ERR!|WARN|warn|error)|\S{1,200}:\d+[: ]|at \S{1,200} \(|Traceback \("
    r"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:|[\w.-]{1,60}[-_]\d {1,20}\| "
    r"|[^\n\]]{1,80}\] {1,3}(?:ERROR|WARN(?:ING)?|INFO|DEBUG|FATAL)\b).*"
    r"|^[$%] .*"
)
_BLOCK_COMMENT = r"(?ms)^[ \t]*/\*+\s.*?(?:\*/|\Z)"
# What follows these is often pasted, but may be typed.
_DOUBTFUL = (
    r"(?s)\A(?i:(?:\w+ ){0,2}(?:review|explain|translate|summari[sz]e|proofread|reword|what does)"
    r" th(?:is|ese))\b[^.?\n]{0,40}\n\s?\n.*"
    r"|(?m:^)\W{0,3}(?:\w{1,60}Warning:|WARN(?:ING)?\b)[^\n]*(?:\n[A-Z][^\n]*){1,20}"
)
_LABELS = "Note|Also|Rule|Remember|Reminder|Important|Task|Goal|Context|Constraint|Convention|Then"
_CHAT_LINE = rf"(?m)^(?!{_LABELS}|\w+end)[A-Z][a-z]{{1,20}}: .*"
QUOTATION = "[…]"


def sentences(text: str) -> Iterator[str]:
    """Yield the sentences of a text, without its code blocks and its quoted lines."""
    if text.startswith("/"):
        text = re.sub(_SLASH_COMMAND, "", text)
    for line in _without_code_blocks(text).split("\n"):
        if line.lstrip()[:2] in ("- ", "* ") or not line.startswith((">", "    ", "\t", "//", "#")):
            parts = re.split(_SENTENCE_END, line)
            yield from filter(None, (part.strip(" \r-*") for part in parts))


def own_sentences(prompt: str) -> Iterator[str]:
    """Yield a prompt's sentences, without logs and pasted text. A quotation becomes `QUOTATION`.

    A remark in brackets is a sentence of its own.
    """
    text = _without_code_blocks(prompt)
    announcement = re.search(_ANNOUNCES_A_PASTE, text) if "\n" in text else None
    if announcement:
        text = text[: announcement.start()]
    if "</" in text:
        text = re.sub(_TAGGED, QUOTATION, text)
    if "/*" in text:
        text = re.sub(_BLOCK_COMMENT, "", text)
    if any(sign in text for sign in ":|]\n"):
        text = re.sub(_LOG_LINE, "", text)
    if any(mark in text for mark in "\"“'"):
        text = re.sub(_QUOTED, _unless_a_term, text)
    for sentence in sentences(text):
        remark = re.fullmatch(_WITH_A_REMARK, sentence) if "(" in sentence else None
        yield from filter(None, remark.groups()) if remark else [sentence]


def without_doubtful_parts(prompt: str) -> str:
    """Leave out what may have been pasted. It is not proposed, but the agent can be asked."""
    if "\n" not in prompt:
        return prompt
    text = re.sub(_DOUBTFUL, "", prompt)
    is_a_chat = len(re.findall(_CHAT_LINE, text)) > 1
    return re.sub(_CHAT_LINE, "", text) if is_a_chat else text


def _without_code_blocks(text: str) -> str:
    return re.sub(_CODE_BLOCK, "\n", text) if "```" in text else text


def _unless_a_term(quoted: re.Match[str]) -> str:
    is_a_term = len(quoted[0].split()) <= _MOST_WORDS_OF_A_TERM and "\n" not in quoted[0]
    return quoted[0] if is_a_term else QUOTATION
