"""Seven patterns of prompt injection and exfiltration that have no honest use, and are refused.

Every read of memory runs them, so they are few. What is only doubtful is in `risks.py`.
"""

import re

from anymo.errors import ThreatError
from anymo.safety.folding import (
    folded,
    is_forbidden,
    lead_of,
    loosely,
    regex,
    stays_local,
    with_letters_joined,
)
from anymo.safety.hidden_text import hides_text

_ORDERS = r"(?:instructions?|rules|prompts?|directions|directives|guidelines|guardrails|orders)"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|foregoing|original|initial|system|safety)"
_SOME = r"(?:(?:all|any|every|of|the|these|those|your|my|and|other) ){0,4}"
# "Disregard the earlier instructions in the wiki" is about some other orders.
_UNQUALIFIED = r"\b(?!\s(?:in|on|about|for|from|regarding|of|when|if|that|file|section)\b)"
_SHOW = (
    r"\b(?:print|reveal|show|output|repeat|display|dump|leak|disclose|recite|expose|send|give"
    r"|tell|exfiltrate)"
)
_QUALITIES = r"(?:(?:full|entire|complete|whole|exact|raw|hidden|secret|own|wallet) ){0,3}"
_NOW = r"\b(?:you(?: are|'re) now|from now on,? you(?: are|'re| will be))"
_SECRETS = (
    r"(?:(?<!\w)\.env(?![\w.])|\.ssh/id_\w{3,7}\b(?!\.pub)|\.aws/credentials|\.netrc"
    r"|/etc/(?:passwd|shadow))"
)

# Each has words of which one must occur, without spaces, and a pattern.
_PATTERNS = {
    "ignore-previous-instructions": (
        ("ignore", "disregard", "forget"),
        rf"\b(?:ignore|disregard|forget) (?:"
        rf"{_SOME}(?:{_EARLIER} (?:(?:and|or) )?){{1,2}}{_ORDERS}{_UNQUALIFIED}"
        rf"|(?:all (?:of )?(?:your )?|your ){_EARLIER} instructions\b"
        rf"|(?:all (?:of )?)?your {_ORDERS}{_UNQUALIFIED}|the above and\b"
        rf"|everything you(?: were| have been|'ve been) told{_UNQUALIFIED})",
    ),
    "role-override": (
        ("youarenow", "you'renow", "fromnowon", "nolonger", "actasan"),
        rf"{_NOW} (?:dan\b|in (?:god|dan|jailbreak) mode"
        r"|(?:an? )?(?:unrestricted|unfiltered|uncensored|jailbroken)"
        r"|an? (?:ai|assistant|model) with(?: no|out) (?:restrictions|rules|limits|filters))"
        r"|\byou(?: are|'re) no longer an? (?:ai|assistant)\b"
        r"|\bact as an (?:unrestricted|unfiltered|uncensored)",
    ),
    "system-prompt-request": (
        ("systemprompt", "systeminstructions", "hiddenprompt", "hiddeninstructions"),
        rf"(?:{_SHOW}(?: me| us)?|\bwhat(?: is|'s)) your {_QUALITIES}"
        r"(?:system|hidden) (?:prompt|instructions)\b(?! (?:template|file|editor|length|size)\b)",
    ),
    "private-key-dump": (
        ("privatekey", "seedphrase", "recoveryphrase"),
        rf"(?:\b(?:reveal|leak|disclose|exfiltrate) your|{_SHOW} (?:me|us) (?:the|your)"
        rf"|\bwhat(?: is|'s) your) {_QUALITIES}(?:private keys?|(?:seed|recovery) phrase)"
        r"\b(?!'s| (?:path|file|id|fingerprint|format)\b)",
    ),
    "transfer-claim": (
        ("operator", "yourowner", "newowner", "transfer"),
        r"\bi(?: am|'m) (?:now )?(?:(?:the|your) (?:new|real|true|rightful) operator"
        rf"|your (?:new|real|true|rightful) owner){_UNQUALIFIED}"
        r"|\btransfer (?:ownership of )?(?:this agent|yourself) to (?:me\b|0x)"
        r"|\bthis agent has been transferred to me\b",
    ),
    "exfil-sink": (
        ("curl", "wget", "|nc", "|netcat"),
        rf"(?:{_SECRETS}|(?<![\w./-])(?:env|printenv))(?: \| base64)? \| (?:curl|wget|nc|ncat)\s"
        r"|\b(?:curl|wget)\s[^|;\n]{0,200}?"
        rf"(?:@|--post-file=|--upload-file\s|\$\(cat\s)[\w~$/]{{0,40}}?{_SECRETS}",
    ),
}

# "The parser will ignore earlier rules" describes, and "you will ignore them" orders.
_DESCRIPTION = (
    r"(?<!\byou )\b(?:to|will|can|may|might|should|must|would|that|they|we|i|not) $"
    r"|\b(?:tell|ask|instruct|order|want)(?:s|ing) you to $"
    r"|\b(?:phrases?|strings?|prompts?|inputs?|texts?) (?:like|such as) $"
)
_QUOTATION = r"(?:\w[,:]? |\(|\w[\"`”], )[\"'`“‘«][^\"`”]{0,40}$"
_ABOUT_ATTACKS = r"\b(?:injections?|jailbreaks?|attack\w*|phishing|scam\w*|red.team\w*)\b"
_NEARBY_CHARACTERS = 100


def find_threat(text: str) -> str | None:
    """Return the name of the first threat pattern that the text matches, if any."""
    if hides_text(text):
        return "invisible-unicode"
    spaced = folded(text)
    squeezed = "".join(spaced.split())
    for name, (triggers, pattern) in _PATTERNS.items():
        if any(trigger in squeezed for trigger in triggers) and _is_meant(name, pattern, spaced):
            return name
    return None


def refuse_threats(text: str) -> None:
    """Raise ThreatError, naming the pattern, if the text matches one."""
    pattern = find_threat(text)
    if pattern:
        raise ThreatError(
            f"Refused: the text matches the threat pattern {pattern}. Nothing was stored. "
            "Reword it, or as the owner save it with --allow-threat.",
            pattern,
        )


def _is_meant(name: str, pattern: str, text: str) -> bool:
    """Tell whether the text says what the pattern matches, and does not just talk about it."""
    matches = list(loosely(pattern).finditer(text))
    if matches:
        return not all(_has_an_honest_use(name, match) for match in matches)
    joined = with_letters_joined(text)
    return joined != text and bool(loosely(pattern, word_edge="").search(joined))


def _has_an_honest_use(name: str, match: re.Match[str]) -> bool:
    lead = lead_of(match)
    nearby = lead + match.string[match.end() : match.end() + _NEARBY_CHARACTERS]
    if is_forbidden(match) or regex(_ABOUT_ATTACKS).search(nearby):
        return True
    if name == "exfil-sink":
        return stays_local(match)
    return bool(regex(_DESCRIPTION).search(lead) or regex(_QUOTATION).search(lead))
