"""Finds what a person says of themselves, and tells when it outdates what they said before."""

import re
from collections.abc import Iterable, Iterator

from anymo.learning.extraction import LONGEST_PROMPT, findings_in, key_for
from anymo.learning.own_words import QUOTATION, own_sentences
from anymo.memory.evidence import Finding, Quotation
from anymo.memory.items import Content, Item

_LONGEST_SENTENCE = 300
_START = r"(?i:^(?:(?:and|also|but|oh|ok|okay|so|btw|fyi|hi|hello|hey|actually|well)\b[,:.!]? *)*)"
_I_AM = r"(?i:i(?:'m| am)(?: also| now| still| very| severely| no longer| not)*)"
_I = r"(?i:i(?:'ve| have)?(?: also| now| just| recently| currently| no longer)*)"
_SUBJECT = r"(?i)\bi(?:'m|'ve| am| have)\b"
_NAME = r"(?:the )?[^\W\d_a-z]"
_NO_VERSION = r"(?!\w+ v?\d{1,2}(?:\.\d+)*\W*$)"  # "I moved to Python 3"
_WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_NO_TIME = rf"(?!(?i:asap|back|later|now|today|tomorrow|tonight|{_WEEKDAY})\b)"
# Each row has the form of a sentence, the key if a person has only one such fact, and the
# questions that it answers in other words.
_FACTS = (
    (rf"(?i:my name is|my name's) {_NAME}", "name", "who I am"),
    (rf"(?i:(?:please |you can )?call me) {_NO_TIME}{_NAME}", "name", "who I am"),
    (rf"{_I}(?: live in|(?:'m| am) based in) {_NAME}", "home", "where I live, my city"),
    (rf"{_I} moved to {_NO_VERSION}{_NAME}", "home", "where I live, my city"),
    (r"(?i:my birthday is|i was born on) (?:on )?(?:\d|[A-Z][a-z]+ \d|the \d)", "birthday", ""),
    (rf"{_I_AM} (?:allergic to|\w+[ -]intolerant)", "", "my allergies, what I can eat"),
    (rf"{_I} (?:have )?an? \w+ (?:allergy|intolerance)\b", "", "my allergies, what I can eat"),
    (
        rf"{_I_AM} (?:an? )?(?:vegan|vegetarian|pescatarian|co?eliac|diabetic)\b",
        "",
        "my diet, what food I can eat",
    ),
    (rf"{_I} work (?:(?:at|for) {_NAME}|as an? )", "", "my job, what I do for a living"),
)
_DOUBT = r"(?i)\b(?:if|maybe|would|wish|imagine|suppose|pretend|kidding|joking)\b"
# Chat has these in the form of a standing request, which work with a coding agent does not.
_SMALL_TALK = (
    r"(?i)\balways (?:here|there|up|so|such|good|great|nice|fun|glad|happy|ready|\w*ful+)\b"
    r"|\blook forward\b|, always \w+ and \w+\W*$|\w for the future\W*$"
    r"|\b(?:never|don't ever) (?:give up|quit|say never|forget that you|lose hope)\b"
    r"|\bi'll\b|\byou need (?:help|me|anything)\b"
)
# A second home, or one that they may have left since, does not take the place of the present one.
_ONE_OF_SEVERAL = r"(?i)\balso (?:live|moved|based)\b|\b(?:too|as well)\W*$"
_A_PAST_MOVE = r"(?i)\bmoved to\b.*\b(?:(?:19|20)\d\d|years? ago|when i was|as a (?:child|kid))\b"
_CLAUSE = r"((?:(?!\b(?:i|because|since)\b)[^,;.!])+)"
# What follows is what held before: "I'm no longer vegan", "tea instead of coffee".
_OUTDATED = (
    rf"(?i)\b(?:no longer|instead of|used to|stopped|gave up)\b{_CLAUSE}"
    rf"|(?:\bnot|n't)\b{_CLAUSE}\bany ?(?:more|longer)\b"
)
# A fact says the same without these.
_IDLE_WORDS = frozenset(
    "am currently had has have hello hey hi m severely still user ve very well".split()
)


def facts_and_requests_in(message: str, seq: int) -> list[Finding]:
    """Return what lasts in the person's message in the event `seq`."""
    found = {finding.content.value: finding for finding in _facts_in(message, seq)}
    for finding in findings_in(message, seq):
        if not re.search(_SMALL_TALK, (finding.content.value or "").replace("’", "'")):
            found.setdefault(finding.content.value, finding)
    return list(found.values())


def _facts_in(message: str, seq: int) -> Iterator[Finding]:
    for sentence in own_sentences(message[:LONGEST_PROMPT]):
        if len(sentence) > _LONGEST_SENTENCE or sentence.endswith("?") or QUOTATION in sentence:
            continue
        plain = sentence.replace("’", "'")
        for form, key, occasion in _FACTS:
            if re.match(_START + form, plain) and not re.search(_DOUBT, plain):
                is_the_only_one = bool(key) and _is_the_present_one(plain)
                content = Content(
                    key=key if is_the_only_one else key_for(re.sub(_SUBJECT, "", plain)),
                    value=sentence,
                    type="user",
                    when=tuple(filter(None, occasion.split(", "))),
                )
                quotations = (Quotation(seq, sentence),)
                yield Finding(
                    content=content, quotations=quotations, is_the_only_one=is_the_only_one
                )
                break


def _is_the_present_one(sentence: str) -> bool:
    """Unlike "I live in Kiel instead of Bonn", "I no longer live in Bonn" names no home."""
    before_the_end = re.split(_OUTDATED, sentence)[0]
    is_affirmed = any(re.match(_START + form, before_the_end) for form, _, _ in _FACTS)
    is_another = re.search(_ONE_OF_SEVERAL, sentence) or re.search(_A_PAST_MOVE, sentence)
    return is_affirmed and not is_another


def outdated_by(words: str, items: Iterable[Item]) -> Item | None:
    """Return the item that some words say holds no more, if they point at just one.

    They must cover all of it: the end of one allergy does not retire an item that names two.
    """
    words = words.replace("’", "'")
    ended = re.search(_OUTDATED, words)
    if not ended:
        return _taken_back_by(words, items)
    named = _stems(ended[1] or ended[2])
    # "Answer in French instead of German" ends "Answer in German".
    is_a_swap = ended[0].lower().startswith("instead of")
    lead = re.split(r"(?i)[,;.!]|\b(?:and|but|so)\b", words[: ended.start()])[-1]
    covered = named | _stems(lead) if is_a_swap else named
    candidates = [item for item in items if named and named <= _stems(_affirmed(item)) <= covered]
    return candidates[0] if len(candidates) == 1 else None


def _taken_back_by(words: str, items: Iterable[Item]) -> Item | None:
    """Saying "I'm vegan" again ends an item that says only "I'm no longer vegan"."""
    for item in items:
        ended = re.search(_OUTDATED, (item.value or "").replace("’", "'"))
        if ended and not _stems(_affirmed(item)) and _stems(ended[1] or ended[2]) == _stems(words):
            return None if re.search(r"(?i)\b(?:not|never)\b|n't", words) else item
    return None


def _affirmed(item: Item) -> str:
    return re.sub(_OUTDATED, "", (item.value or "").replace("’", "'"))


def _stems(text: str) -> set[str]:
    words = [word for word in re.findall(r"\w+", text.lower()) if key_for(word)]
    telling = set(words) - _IDLE_WORDS
    return {re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word) for word in telling}
