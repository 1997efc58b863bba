"""Finds a person's standing instructions and corrections.

Few and right: a noisy queue ends review.
"""

import re
from collections.abc import Iterator
from typing import Protocol

_LONGEST_PROMPT = 3000  # More than this is mostly pasted, and not the person's own words.
_MOST_PER_PROMPT = 3
_FILLERS = "and|also|but|oh|ok|okay|so|btw|fyi|please|pls|just|again|no|nope|note|actually"
_LEAD = rf"^(?:(?:{_FILLERS})\b[,:.!]? *)*"
# After "always" or "never", a word like these describes instead of ordering.
_NOT_AN_ORDER = (
    r"(?!(?:mind|again|the|an?|been|seen|had|got|saw|heard|thought|knew|said|true|false|on|in|null"
    r"|ever mind|get|forget|\w+[^e]ed|\w+[^su]s|\w+ing)\b)"
)
_STANDING = "|".join(
    [
        rf"(?:{_LEAD}|[,:;-] (?:please |and |so )?)(?:always|never) {_NOT_AN_ORDER}\w",
        rf"\b(?:you (?:should|must)|please|we(?: should| must)?)"
        rf" (?:always|never) {_NOT_AN_ORDER}\w",
        r"\b(?:should|must) (?:always|never)\b|\b(?:don'?t|do not) ever\b",
        rf"{_LEAD}(?:remember(?: that|[,:]| we| this[,:])|keep in mind"
        r"|(?:house |new |standing )?rule[,:])",
        r"\b(?:from now on|from here on|going forward|for future reference|for the future"
        r"|as a (?:general )?rule|general rule|in future\b|in the future,|next time\b"
        r"|i'?ve told you|in (?:all )?future (?:sessions|work))",
        rf"{_LEAD}(?:in general,? )?i (?:always |much |generally )?prefer (?!th(?:e|is|at)\b)",
        rf"{_LEAD}(?:whenever|every time|any ?time) you\b",
        rf"{_LEAD}stop (?:using|adding|writing|putting)\b",
        r"\bwe (?:use|don'?t use|do not use|call)\b.{1,80}"
        r"\b(?:not|instead of|here|in this (?:repo|project))\b",
        r"^(?:no|nope|wrong|actually|that'?s (?:wrong|not right))\b[,.:!-] .{0,40}"
        r"\b(?:we use|we don'?t|our \w+|use\b.{1,60}\b(?:not|instead of)\b)",
    ]
)
_FOR_NOW = (
    r"\b(?:for now|right now|this time|today|tonight|yet|this once"
    r"|for this (?:one|task|pr|change))\b"
)
_SAYS_NOTHING = frozenset(
    """a about actually again also always an and any are be but do don dont ever for forward from
    future going here i in instead is it just keep like me mind must never no nope not note now of
    ok okay on or our please pls reference remember s should so t that the this those to use we
    when with wrong you your""".split()
)


class Extractor(Protocol):
    """Finds what is worth remembering in a person's words."""

    def __call__(self, prompt: str, /) -> list[tuple[str, str]]:
        """Return a key and a value for each thing to propose."""


def sentences(text: str) -> Iterator[str]:
    """Yield what the writer says themselves: no code blocks and no quoted lines."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "\n", text)
    for line in prose.split("\n"):
        if line.lstrip()[:2] in ("- ", "* ") or not line.startswith((">", "    ", "\t", "//", "#")):
            # "No. We use pnpm." is one correction, and "e.g." ends nothing.
            parts = re.split(r"(?<=[.!?])(?<!\b[Nn]o\.)(?<!e\.g\.)(?<!i\.e\.)\s+", line)
            yield from filter(None, (part.strip(" \r-*") for part in parts))


def rule_based(prompt: str) -> list[tuple[str, str]]:
    """The `Extractor` that needs no model. Its values are the person's own sentences."""
    if len(prompt) > _LONGEST_PROMPT:
        return []
    found: dict[str, str] = {}
    for sentence in sentences(prompt):
        lowered = sentence.lower().replace("’", "'")
        unquoted = re.sub(r'"[^"]*"|`[^`]*`', "x", lowered)
        if len(sentence) > 400 or sentence.endswith("?") or re.search(_FOR_NOW, unquoted):
            continue
        if re.search(_STANDING, unquoted):
            words = [word for word in re.findall(r"\w+", lowered) if word not in _SAYS_NOTHING]
            if words:  # "Never do that again" means nothing outside its conversation.
                found.setdefault("-".join(words[:5])[:60], sentence)
    return list(found.items())[:_MOST_PER_PROMPT]
