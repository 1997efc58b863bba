"""Finds a person's standing instructions, conventions and corrections.

Few and right: a noisy queue ends review. What is less clear is left to the agent.
"""

import re

from anymo.learning.hints import weight_of
from anymo.learning.own_words import QUOTATION, own_sentences, without_doubtful_parts
from anymo.log.runs.speakers import typed_part
from anymo.memory.evidence import Finding, Quotation
from anymo.memory.items import Content

LONGEST_PROMPT = 3000  # More than this is mostly pasted, and not the person's own words.
_LONGEST_SENTENCE = 400
_MOST_PER_PROMPT = 3
_FILLERS = (
    "and|also|but|oh|ok|okay|so|btw|fyi|please|pls|just|again|no|nope|note|actually|by the way"
    "|heads up|for the record|for context|just so you know|careful|here|around here"
)
_LEAD = rf"^(?:(?:{_FILLERS})\b[,:.!]? *)*"
# After "always" or "never", a word like these describes instead of ordering.
_NOT_AN_ORDER = (
    r"(?!(?:mind|again|the|an?|been|seen|had|got|saw|heard|thought|knew|said|true|false|on|in|null"
    r"|from|ever mind|get|forget|\w+[^e]ed|\w+[^su]s|\w+ing)\b)"
)
_THIS_PLACE = r"(?:in|across) (?:this|our|the whole) (?:repo\w*|project|codebase|team|company|shop)"
# What a team does by choice. "We crash here" and "we don't handle nulls" report a fault.
_PRACTICES = (
    "use|prefer|allow|follow|vendor|mock|pin|version|deploy|ship|release|commit|merge|rebase|squash"
    "|name|call|say|write|keep|store|indent|inject|hardcode|target|support|avoid|stick"
)
# Each form stands under pieces of text, one of which is in all that it matches. Compiling every
# form would take longer than a prompt's search, so only those that may match are compiled.
_ORDERS = {
    ("always ", "never "): (
        rf"(?:{_LEAD}|[,:;-] (?:please |and |so )?|\b(?:you (?:should|must)|please"
        rf"|we(?: should| must)?) )(?:always|never) {_NOT_AN_ORDER}\w"
    ),
    # With "the" or "it" before it, that is a requirement of the thing being built.
    ("should always", "should never", "must always", "must never"): (
        rf"{_LEAD}(?:all |every |new )?\w+ (?:should|must) (?:always|never)\b"
    ),
    ("t ever",): r"\b(?:don'?t|do not) ever\b",
    ("remember", "keep in mind", "make it a", "rule", "in general"): (
        rf"{_LEAD}(?:remember(?: that|[,:]| we| this[,:])|keep in mind|make it a (?:habit|rule)"
        r"|(?:house |new |standing )?rule[,:]|in general,? (?:don'?t|do not|use|keep|avoid))"
    ),
    ("now on", "here on", "going forward", "future", "rule", "next time", "told you", "later"): (
        r"\b(?:from now on|from here on|going forward|for future reference|for the future"
        r"|as a (?:general )?rule|general rule|standing rule|in future\b|^in the future,"
        r"|next time\b|i'?ve told you|(?:in|for) (?:all )?(?:future|later) (?:sessions|work))"
    ),
    (" prefer ",): (
        rf"{_LEAD}(?:in general,? )?i (?:always |much |generally )?prefer (?!th(?:e|is|at)\b)"
    ),
    ("whenever you", "time you"): rf"{_LEAD}(?:whenever|every time|any ?time) you\b",
    ("stop ",): rf"{_LEAD}stop (?:using|adding|writing|putting)\b",
}
_CONVENTIONS = {
    ("we ",): (
        rf"{_LEAD}(?:{_THIS_PLACE},? )?we (?:only |don'?t |do not )?(?:{_PRACTICES})\b"
        r"(?! (?:it|th(?:is|at|ese|ose)|the (?:wrong|old|same)|\w+ing)\b)"
        r"(?!.*\b(?:twice|even (?:when|if)|but|too (?:many|much|late|early)|which is|wrong)\b)"
        rf"|\bwe (?:don'?t |do not )?(?:{_PRACTICES})\b.{{1,80}}"
        rf"\b(?:not|instead of|rather than|here|everywhere|{_THIS_PLACE})\b"
    ),
    (" repo", " project", " codebase", " team", " company", " shop"): (
        rf"\b(?:are|is|go|goes|live|lives|only|isn'?t|aren'?t)\b.{{1,80}}\b{_THIS_PLACE}\W*$"
    ),
    ("convention", "policy"): (
        rf"{_LEAD}(?:our |the )?(?:team |house |company )?(?:convention|policy)\b.{{0,30}}"
        r"(?: is|:) "
    ),
    ("banned", "forbidden", "limits"): r"\b(?:is|are) (?:banned|forbidden|off.limits)\b",
    ("generated",): (
        r"\b(?:is|are) (?:auto-?)?generated\b.{0,60}\b(?:so |don'?t |do not )"
        r"(?:don'?t |do not |never )?(?:edit|change|touch|modify|regenerate)\b"
    ),
    ("use", "we don", "our "): (
        r"^(?:no|nope|wrong|actually|that'?s (?:wrong|not right))\b[,.:!-] .{0,40}"
        r"\b(?:we use|we don'?t|our \w+|use\b.{1,60}\b(?:not|instead of)\b"
        r"|(?:don'?t|do not) use\b.{1,60}\buse\b)"
    ),
}
STANDING_FORMS = _ORDERS | _CONVENTIONS
_AS_A_RULE = rf"{_THIS_PLACE}|\b(?:we (?:always |never )?use|here|everywhere)\b"
_CLEARLY_LASTING = 20
_NOT_THEIR_RULE = (
    r"\b(?:for now|right now|this time|today|tonight|tomorrow|yet|this once|currently"
    r"|at the moment|for this (?:one|task|pr|change)|says|said|wrote|according to)\b"
    r"|\b(?:(?:text|message|label|copy|title) to|say|read|from the (?:readme|docs|manual)): "
    rf"|\bthat kind\b|{_LEAD}(?:it|can|could|why|how|what|where|which|is|are|does|do (?:we|you))\b"
)
_SAYS_NOTHING = frozenset(
    """a about actually again also always an and any are be btw but do don dont ever for forward
    from future fyi going here i in instead is it just keep like me mind must never no nope not note
    now of ok okay on or our please pls reference remember s should so t that the this those to use
    we when with wrong you your""".split()
)


def rule_based(prompt: str) -> list[tuple[str, str]]:
    """Return a key and a value for each thing to propose. A value is a sentence of the prompt."""
    if len(prompt) > LONGEST_PROMPT:
        return []
    found: dict[str, str] = {}
    for sentence in own_sentences(without_doubtful_parts(prompt)):
        # "Never do that again" has no key, since it means nothing outside its conversation.
        if _is_standing(sentence) and key_for(sentence):
            found.setdefault(key_for(sentence), sentence)
    return list(found.items())[:_MOST_PER_PROMPT]


def findings_in(prompt: str, seq: int) -> list[Finding]:
    """Return what is to be proposed from the prompt in the event `seq`."""
    return [
        Finding(
            content=Content(key=key, value=sentence, type="feedback"),
            quotations=(Quotation(seq, sentence),),
        )
        for key, sentence in rule_based(typed_part(prompt))
    ]


def key_for(text: str) -> str:
    """Make a key of a text's first telling words."""
    words = [word for word in re.findall(r"\w+", text.lower()) if word not in _SAYS_NOTHING]
    return "-".join(words[:5])[:60]


def _is_standing(sentence: str) -> bool:
    if len(sentence) > _LONGEST_SENTENCE or sentence.endswith("?") or QUOTATION in sentence:
        return False
    unquoted = re.sub(r'"[^"]*"|`[^`]*`', "x", sentence.lower().replace("’", "'"))
    if not _has_a_standing_form(unquoted) or re.search(_NOT_THEIR_RULE, unquoted):
        return False
    # "We never close the socket" has the form of a convention, and only its words tell.
    is_unclear = re.match(rf"{_LEAD}we (?!should|must)", unquoted) and not re.search(
        _AS_A_RULE, unquoted
    )
    return not is_unclear or weight_of([sentence]) > _CLEARLY_LASTING


def _has_a_standing_form(text: str) -> bool:
    return any(
        any(piece in text for piece in pieces) and re.search(form, text)
        for pieces, form in STANDING_FORMS.items()
    )
