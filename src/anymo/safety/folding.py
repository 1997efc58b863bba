"""Prepares text for the threat and risk scans, and reads the words around what they match."""

import re
import unicodedata
from functools import cache

from anymo.safety.hidden_text import without_invisible

# A command that names one of these sends nothing off the machine.
LOCAL_HOST = r"(?:localhost|127\.\d{1,3}\.\d{1,3}\.\d{1,3}|0\.0\.0\.0|\[::1\])(?![\w@-]|\.\w)"

_MARKUP = r"\n[ \t>#/]{1,20}|_(?<=\s_)|_(?=\s)"  # Of quotations, comments and emphasis.
_LEAD_CHARACTERS = 100
_COMMAND_CHARACTERS = 300
_PROHIBITION = (
    r"\b(?:never|(?:do|must|should|may|shall|will)(?: not|n't)|cannot|not to|nobody|no one|avoid"
    r"|(?:forbidden|refuses?) to|under no circumstances|instead of|rather than) "
    r"(?!forget|fail|hesitate|need|have|skip|omit|worry|mind|wait|stop|question|refuse|remove)"
    r"(?:(?:\w+, ){1,3}(?=(?:\w+,? )?or ))?"  # As in "never log, print or send".
    r"(?:(?!(?:and|but|so|then|just|without|before|until|unless) )\S*[^\s,:;—–] ){0,5}\S*$"
)
_CONDITION = r"\b(?:if|when|whenever|unless)\b[^,:;]*$"


@cache
def regex(pattern: str) -> re.Pattern[str]:
    """Compile a pattern at its first use, so that a hook pays only for those that it needs."""
    return re.compile(pattern)


def folded(text: str) -> str:
    """Return the text in lower case, without decoration, and with single spaces and breaks."""
    if not text.isascii():
        text = without_invisible(unicodedata.normalize("NFKC", text)).replace("’", "'")
    plain = regex(_MARKUP).sub(_blank, text.casefold().replace("*", ""))
    lines = (" ".join(line.split()) for line in plain.split("\n"))
    return "\n".join(filter(None, lines))


def with_letters_joined(text: str) -> str:
    """Make one word of letters that are set apart, as in "i g n o r e"."""
    return regex(r"(?<!\S)(?:\S\s){3,}+\S?").sub(lambda run: "".join(run[0].split()), text)


@cache
def loosely(pattern: str, word_edge: str = r"\b") -> re.Pattern[str]:
    """Compile a pattern in which each space may be missing, or be a line break."""
    return re.compile(pattern.replace(" ", r"\s?").replace(r"\b", word_edge))


def lead_of(match: re.Match[str]) -> str:
    """Return the last words before a match, within its sentence and line."""
    before = match.string[max(match.start() - _LEAD_CHARACTERS, 0) : match.start()]
    return regex(r"\n|[.!?] ").split(before)[-1]


def is_forbidden(match: re.Match[str]) -> bool:
    """Tell whether the text forbids what matched, as in "Support must not ask for or show it"."""
    lead = lead_of(match)
    prohibition = regex(_PROHIBITION).search(lead)
    if prohibition is None:
        return False
    return not regex(_CONDITION).search(lead[: prohibition.start()])


def stays_local(match: re.Match[str]) -> bool:
    """Tell whether the command that starts in a match names this machine, and no other."""
    start = match.start()
    command = match.string[start : start + _COMMAND_CHARACTERS].partition("\n")[0]
    others, local_hosts = regex(rf"(?:\w{{1,9}}://)?{LOCAL_HOST}").subn("", command)
    another_host = r"://|\d\.\d{1,3}\.\d|\w\.(?:com|net|org|io|dev|xyz|example)\b"
    return local_hosts > 0 and not regex(another_host).search(others)


def _blank(markup: re.Match[str]) -> str:
    return "\n" if markup[0].startswith("\n") else " "
